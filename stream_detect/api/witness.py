"""Watches an engine's output for one key of one monitor, and tells what it made of one moment."""

from typing import Any, NamedTuple

import numpy as np

from stream_detect.arrays import Floats, Ints
from stream_detect.config import Monitor
from stream_detect.engine import Output
from stream_detect.engine.alerting.alerts import iso
from stream_detect.engine.alerting.explanations import accounts, clause, finite
from stream_detect.engine.control.selection import key_hash
from stream_detect.engine.features.filters import passes
from stream_detect.engine.keys.names import key_hashes
from stream_detect.engine.output import Alert, Scored
from stream_detect.engine.time.clock import NEVER
from stream_detect.events.batch import Batch
from stream_detect.scoring.verdicts import Explanation

BEFORE, AFTER = 60, 12  # points around the moment that are kept for a chart
TIME, FLAGGED = range(2)  # a kept point; each feature's value, low and high follow

Told = dict[str, Any]


class _Point(NamedTuple):
    time: int
    scored: Scored
    row: int


class Witness:
    """`at` is in microseconds. NEVER asks for the key's latest point."""

    def __init__(self, monitor: Monitor, key: str, at: int) -> None:
        self.monitor, self.key, self.at = monitor, key, at
        length = monitor.window_us
        self._latest = at if at == NEVER or not length else (at // length + 1) * length
        self._point: _Point | None = None
        self._filtered: int | None = None  # the time of the last event that `where` left out
        self._history: Floats = np.empty((0, 2 + 3 * len(monitor.measures)))
        self._alerts: list[Alert] = []
        self.knows_key = False

    @property
    def points_after(self) -> int:
        return int(np.count_nonzero(self._history[:, TIME] > self._latest))

    @property
    def has_point(self) -> bool:
        return self._point is not None or self._filtered is not None

    def assume(self, firing: list[Alert]) -> None:
        """These incidents are open already."""
        own = self.monitor.name, self.key
        self._alerts += [each for each in firing if (each["monitor"], each["key"]) == own]

    def see(self, batch: Batch) -> None:
        """Events on their way into the engine."""
        monitor = self.monitor
        if not monitor.filter:
            return
        own = key_hashes(batch, monitor.key_fields) == key_hash(self.key, len(monitor.key_fields))
        own &= batch.times < self._latest if monitor.window_us else batch.times <= self._latest
        if len(times := batch.times[own & ~passes(monitor.filter, batch)]):
            self._filtered = max(int(times.max()), self._filtered or -NEVER)
            self.knows_key = True

    def add(self, output: Output) -> None:
        self.assume(output.alerts)
        for scored in output.scored.get(self.monitor.name, ()):
            slots = [
                each for each in np.unique(scored.slots).tolist() if scored.names[each] == self.key
            ]
            if not slots:
                continue
            rows, self.knows_key = np.flatnonzero(np.isin(scored.slots, slots)), True
            self._keep(scored, rows)
            if len(rows := rows[scored.times[rows] <= self._latest][::-1]):
                row = int(rows[scored.times[rows].argmax()])
                if self._point is None or scored.times[row] >= self._point.time:
                    self._point = _Point(int(scored.times[row]), scored, row)

    def _keep(self, scored: Scored, rows: Ints) -> None:
        _, low, high = scored.band(rows)
        columns = scored.times[rows], scored.flagged[rows], scored.values[rows], low, high
        kept = np.concatenate([self._history, np.column_stack(columns)])
        kept = kept[np.argsort(kept[:, TIME], kind="stable")]
        place = int(np.searchsorted(kept[:, TIME], self._latest, "right"))
        self._history = kept[max(place - BEFORE, 0) : place + AFTER]

    def tell(self) -> Told | None:
        """None if the key had no event until then."""
        point, filtered, length = self._point, self._filtered, self.monitor.window_us
        if length and self.at != NEVER and self.knows_key:
            if point and point.time == self._latest:
                return self._of_point(point)
            if filtered is not None and filtered >= self._latest - length:
                return self._unscored(
                    self._latest, "no event of this window passed `where`", "where"
                )
            return self._unscored(self._latest, "the window has no events, or has not closed yet")
        if filtered is not None and not length and (point is None or filtered > point.time):
            return self._unscored(filtered, "the event did not pass `where`", "where")
        return point and self._of_point(point)

    def _unscored(self, time: int, summary: str, *held: str) -> Told:
        monitor, length = self.monitor, self.monitor.window_us
        shown = iso(time) or ""
        latest = {each["incident"]: each for each in self._alerts if each["time"] <= shown}
        # An alert that is its own incident never resolves, and holds only at its time.
        firing = [
            each
            for each in latest.values()
            if each["status"] == "firing"
            and (each["id"] != each["incident"] or each["time"] == shown)
        ]
        return {
            "monitor": monitor.name,
            "key": self.key,
            "time": shown,
            "window": {"start": iso(time - length), "end": shown} if length else None,
            "score": None,
            "warming": False,
            "flagged": False,
            "held_back_by": list(held),
            "cause": None,
            "summary": summary,
            "fields": [],
            "culprits": [],
            "incidents": firing,
            "history": self._spell_history(),
        }

    def _of_point(self, point: _Point) -> Told:
        scored, rows = point.scored, np.array([point.row])
        assert scored.points is not None
        score = finite(float(scored.verdicts.scores[point.row]))
        held = [name for name, each in scored.held.items() if each[point.row]]
        found, is_odd = scored.verdicts.explain(rows), "alpha" not in held
        if not is_odd:  # a detector's own range is drawn to show why a point lies outside it
            found = Explanation(*scored.band(rows), found.blame, found.cause)
        [account] = accounts(self.monitor, scored.points, rows, found, found.blame)
        [every] = accounts(self.monitor, scored.points, rows, found, found.blame + 1)
        is_empty = all(each["value"] is None for each in every.fields)
        summary = account.summary if is_odd else "; ".join(map(clause, account.fields))
        if score is None:
            held = [name for name in held if name != "alpha"]
            held += ["where"] * (is_empty and any(each.where for each in self.monitor.measures))
        return self._unscored(point.time, summary, *held) | {
            "score": score and round(score, 3),
            "warming": score is None and not is_empty,
            "flagged": bool(scored.flagged[point.row]),
            "cause": account.cause if is_odd else None,
            "fields": every.fields,
            "culprits": account.culprits or [],
        }

    def _spell_history(self) -> list[dict[str, Any]]:
        names, spelled = self.monitor.feature_names, []
        for point in self._history:
            numbers = point[2:].reshape(3, len(names)).T.tolist()
            fields = {
                name: dict(zip(("value", "low", "high"), map(finite, own), strict=True))
                for name, own in zip(names, numbers, strict=True)
            }
            time, flagged = iso(int(point[TIME])), bool(point[FLAGGED])
            spelled.append({"time": time, "flagged": flagged, "fields": fields})
        return spelled
