"""Folds a key's flagged points into an incident: a `firing` alert, and in the end one `resolved`.

A new or much worse fault meanwhile sends another `firing` alert. An incident ends after
`resolve_after` points in a row at which its features are there, unflagged and not held by the
gate, or when they stop coming.
"""

from collections.abc import Callable, Container
from typing import NamedTuple

import msgspec
import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints, Record, record
from stream_detect.compiled import helper, kernel
from stream_detect.config.monitor import Monitor
from stream_detect.engine.alerting.alerts import Alerts, Tally, repeated
from stream_detect.engine.output import Alert
from stream_detect.engine.points import Points, Stretch
from stream_detect.engine.time import idleness
from stream_detect.engine.time.clock import EARLY, NEVER
from stream_detect.events.batch import NO_TIME
from stream_detect.scoring import Verdicts
from stream_detect.scoring.forecast import MASK_BITS
from stream_detect.scoring.tuning import Tuning
from stream_detect.scoring.verdicts import RANGE
from stream_detect.state import State

BYTES_PER_INCIDENT = 1000

INCIDENT = record(
    heard="i8",  # counted from EARLY
    gap="i8",
    flagged="i8",  # points; 0 while no incident is open
    last_flagged="i8",
    suspects="i8",  # the set of features at fault
    peak="f8",  # its highest score, and evidence
    evidence="f4",
    told="f4",  # its jump at its last alert
    quiet="i4",  # points since it was last flagged or held, and since its last jump
    since_jump="i4",
    trend="?",  # whether it has been told of as one
)
CHANGE = record(
    kind="i8", row="i8", flagged="i8", last="i8", deadline="i8", peak="f8", features="i8"
)
OPENED, WORSENED, DEEPENED, ADOPTED, CALMED, TIMED_OUT = range(6)
MOST_CHANGES = 3  # at one point
DEEPER = 1.02  # times its evidence so far, for a point to be looked at as the farthest


class Flags(NamedTuple):
    flagged: Bools
    abrupt: Bools
    may_fire: Bools  # any other can only keep an incident open


class _Rows(NamedTuple):
    slots: Ints
    times: Ints
    clock: Ints
    heard: Ints
    scores: Floats
    flagged: Bools
    abrupt: Bools
    may_fire: Bools


class Incidents:
    def __init__(self, state: State, monitor: Monitor, alerts: Alerts, tuning: Tuning) -> None:
        # None times out before this. It is saved because it decides when a shuffle's clock moves.
        state.shared.declare("incidents_due", (), np.int64)
        self._due = state.shared["incidents_due"]
        state.keys.declare("incident", (), INCIDENT)
        # When each open incident began, and its firing alert, packed to a third of a dict's size.
        self._open: dict[int, bytes] = state.keys.declare_objects("incident")
        self._keys, self._monitor, self._alerts, self._tuning = state.keys, monitor, alerts, tuning
        self._due[0] = NEVER

    def __len__(self) -> int:
        return len(self._open)

    def expect_gaps(self, slots: Ints, gaps: Ints) -> None:
        """Without a usual gap, a key's first incident could time out before its second event."""
        self._keys["incident"]["gap"][slots] = gaps

    def fold(
        self,
        stretch: Stretch,
        points: Points,
        verdicts: Verdicts,
        flags: Flags,
        firing: Callable[[Ints], list[Alert]],
    ) -> None:
        """`firing` makes the alerts of the rows that open or worsen incidents."""
        given = _Rows(
            points.slots, points.times, points.clock, points.heard, verdicts.scores, *flags
        )
        changes = np.empty(MOST_CHANGES * len(points), CHANGE)
        count, due = _fold(
            *(given, verdicts.combined, verdicts.events, self._monitor.resolve_after, self._tuning),
            *(self._keys["incident"], changes),
        )
        self._due[0] = min(self._due[0], due)
        if not count:
            return
        changes = changes[:count]
        rows, fires = changes["row"], changes["kind"] <= WORSENED
        fired = iter(firing(rows[fires]) if fires.any() else ())
        timed_out, deadlines = changes["kind"] == TIMED_OUT, changes["deadline"]
        columns = (
            *(changes, points.slots[rows]),
            np.where(timed_out, stretch.positions(deadlines), points.positions[rows]),
            np.where(timed_out, deadlines, points.clock[rows]),
            *(points.times[rows], points.partitions[rows], points.offsets[rows]),
        )
        for change, slot, position, clock, time, *source in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            kind, row, flagged, last, _, peak, features = change
            if kind == DEEPENED:
                self._note_farthest(slot, features, points.values[row], verdicts, row)
                continue
            if kind == ADOPTED:
                self._note_levels(slot, features, verdicts.expected[row], verdicts.adopted[row])
                continue
            if kind == OPENED:
                alert = next(fired)
                self._open[slot] = msgspec.msgpack.encode((time, alert))
            elif kind == WORSENED:
                alert = repeated(next(fired), msgspec.msgpack.decode(self._open[slot])[1])
            elif kind == CALMED:
                alert = self._end(slot, time, "normal", flagged, peak, last, tuple(source))
            else:
                alert = self._end(slot, clock, "idle", flagged, peak, last)
            self._alerts.add(position, clock, slot, alert)

    def _note_farthest(
        self, slot: int, features: int, values: Floats, verdicts: Verdicts, row: int
    ) -> None:
        began, alert = msgspec.msgpack.decode(self._open[slot])
        normal = verdicts.expected[row].tolist(), verdicts.spread[row].tolist()
        named = enumerate(zip(self._monitor.feature_names, values.tolist(), *normal, strict=True))
        fields = [
            {"name": name, "value": value, "expected": expected}
            | {"low": expected - RANGE * spread, "high": expected + RANGE * spread}
            for feature, (name, value, expected, spread) in named
            if features >> feature % MASK_BITS & 1 and abs(value - expected) > RANGE * spread > 0
        ]
        if fields:
            alert["farthest"] = max([alert.get("farthest", fields[0]), *fields], key=_distance)
            self._open[slot] = msgspec.msgpack.encode((began, alert))

    def _note_levels(self, slot: int, features: int, old: Floats, new: Floats) -> None:
        began, alert = msgspec.msgpack.decode(self._open[slot])
        levels = {each["name"]: each for each in alert.get("adopted", ())}
        for feature, name in enumerate(self._monitor.feature_names):
            if features >> feature % MASK_BITS & 1 and np.isfinite(new[feature]):
                levels.setdefault(name, {"name": name, "old": float(old[feature])})
                levels[name]["new"] = float(new[feature])
        self._open[slot] = msgspec.msgpack.encode((began, alert | {"adopted": [*levels.values()]}))

    def time_out(self, stretch: Stretch) -> None:
        """End the incidents of keys that have stopped. The others' end at their next point."""
        now = int(stretch.moments.clock[-1])
        if now < self._due[0]:
            return
        slots = np.fromiter(self._open, np.int64)
        deadlines = idleness.deadlines(self._keys["incident"][slots])
        over = deadlines <= now
        self._due[0] = deadlines[~over].min(initial=NEVER)
        positions = stretch.positions(deadlines[over]).tolist()
        for slot, position, deadline in zip(
            slots[over].tolist(), positions, deadlines[over].tolist(), strict=True
        ):
            self._close(slot, position, deadline, deadline, "idle")

    def rewind(self, now: int) -> None:
        """Stream time has gone back, so no key was last heard later than this."""
        heard = self._keys["incident"]["heard"]
        heard[heard > now - EARLY], self._due[0] = now - EARLY, now

    def retire(self, slots: Ints, position: int, clock: int, reason: str) -> None:
        for slot in slots[self._keys["incident"]["flagged"][slots] > 0].tolist():
            self._close(slot, position, clock, NO_TIME if clock == EARLY else clock, reason)

    def dismiss(self, incidents: Container[str], clock: int) -> None:
        opened = [slot for slot, alert in self._alerts_by_slot() if alert["incident"] in incidents]
        self.retire(np.array(opened, np.int64), 0, clock, "dismissed")

    def at_fault(self) -> Bools:
        """[key, feature]: whether it is in an open incident."""
        rows, bits = self._keys["incident"], np.arange(len(self._monitor.measures)) % MASK_BITS
        suspects = rows["suspects"] * (rows["flagged"] > 0)
        found: Bools = suspects[:, None] >> bits & 1 > 0
        return found

    def _close(self, slot: int, position: int, clock: int, time: int, reason: str) -> None:
        row = self._keys["incident"][slot]
        alert = self._end(
            slot, time, reason, int(row.flagged), float(row.peak), int(row.last_flagged)
        )
        row.flagged = 0
        self._alerts.add(position, clock, slot, alert)

    def _end(
        self,
        slot: int,
        time: int,
        reason: str,
        flagged: int,
        peak: float,
        last: int,
        source: tuple[int, ...] | None = None,
    ) -> Alert:
        began, firing = msgspec.msgpack.decode(self._open.pop(slot))
        duration = None if began == NO_TIME else max(last - began, 0)
        reason = "adopted" if reason == "normal" and "adopted" in firing else reason
        return self._alerts.resolved(firing, time, reason, Tally(flagged, peak, duration), source)

    def firing_alert(self, slot: int) -> Alert | None:
        return msgspec.msgpack.decode(self._open[slot])[1] if slot in self._open else None

    def firing_alerts(self) -> list[Alert]:
        return [alert for _, alert in self._alerts_by_slot()]

    def _alerts_by_slot(self) -> list[tuple[int, Alert]]:
        return [(slot, msgspec.msgpack.decode(packed)[1]) for slot, packed in self._open.items()]

    def assume(self, firing: dict[int, Alert]) -> None:
        """Take just these, by slot, as the open incidents. Nothing is reported."""
        rows = self._keys["incident"]
        for slot in self._open.keys() - firing.keys():
            rows[slot].flagged = 0
            del self._open[slot]
        for slot, alert in firing.items():
            began = int(np.datetime64(alert["time"].removesuffix("Z"), "us").astype(np.int64))
            if slot not in self._open:
                row = rows[slot]
                row.flagged, row.quiet, row.last_flagged, row.peak = 1, 0, began, alert["score"]
                row.suspects, row.evidence, row.told = 0, np.inf, np.inf
            self._open[slot] = msgspec.msgpack.encode((began, alert))
        self._due[0] = EARLY  # the next `time_out` finds the true one

    def bytes(self, slots: Ints) -> Ints:
        sizes: Ints = (self._keys["incident"]["flagged"][slots] > 0) * BYTES_PER_INCIDENT
        return sizes

    def next_deadline(self) -> int:
        return int(self._due[0]) if self._open else NEVER


def _distance(field: Alert) -> float:
    """From the expected value, as a share of the normal range."""
    return float(abs(field["value"] - field["expected"]) / (field["high"] - field["low"] or 1))


@kernel
def _fold(
    given: _Rows,
    combined: Array,
    events: Array,
    resolve_after: int,
    tuning: Tuning,
    keys: Array,
    changes: Array,
) -> tuple[int, int]:
    """Returns the number of changes, and a time before which none of these keys times out."""
    count, due = 0, NEVER
    for row in range(len(given.slots)):
        key, event, found = keys[given.slots[row]], events[row], combined[row]
        if key.flagged and idleness.deadline(key) <= given.clock[row]:
            count = _change(changes, count, TIMED_OUT, row, key, 0)
        # Missing values are no recovery.
        missing = key.flagged > 0 and key.suspects > 0 and key.suspects & ~event.missing == 0
        if given.flagged[row] or not missing:
            idleness.hear(key, given.heard[row] - EARLY)
        may_fire = given.may_fire[row]
        if given.flagged[row] and (key.flagged or may_fire):
            trend = event.trend & found.suspects != 0 and found.jump < 1
            if not key.flagged:
                count = _change(changes, count, OPENED, row, key, 0)
                key.peak = key.evidence = key.suspects = key.since_jump = 0
                key.last_flagged, key.trend, key.told = given.times[row], trend, found.jump
            elif may_fire and _is_worse(
                key, given.abrupt[row], event, found, resolve_after, tuning
            ):
                count = _change(changes, count, WORSENED, row, key, 0)
                key.since_jump, key.trend, key.told = 0, key.trend or trend, found.jump
            elif may_fire and found.evidence > DEEPER * key.evidence:
                count = _change(changes, count, DEEPENED, row, key, found.suspects)
            key.flagged, key.quiet = key.flagged + 1, 0
            key.last_flagged = max(key.last_flagged, min(given.times[row], given.heard[row]))
            key.peak = max(key.peak, given.scores[row])
            if may_fire:  # or it would be no news when it may
                key.evidence = max(key.evidence, found.evidence)
                key.suspects |= found.suspects
        if not key.flagged:
            continue
        jumps = given.abrupt[row] and found.jump * tuning.leeway >= key.told  # and is no echo
        key.since_jump = 0 if jumps else min(key.since_jump + 1, resolve_after)
        adopted = event.adopted & key.suspects
        if adopted:
            count = _change(changes, count, ADOPTED, row, key, adopted)
        if event.held & key.suspects:
            key.quiet = 0
        elif not (given.flagged[row] or missing or event.age < 0):
            key.quiet += 1
        if key.quiet >= resolve_after:
            count = _change(changes, count, CALMED, row, key, 0)
        else:
            due = min(due, idleness.deadline(key))
    return count, due


@helper
def _is_worse(
    key: Record, abrupt: bool, event: Record, found: Record, resolve_after: int, tuning: Tuning
) -> bool:
    """After a calm: a jump, another feature's fault or a trend. Or far more of the same."""
    trend = event.climbed & found.suspects != 0 and found.jump < 1
    another = found.size >= 1 and found.suspects & ~key.suspects != 0
    # Until the short forecast has caught up with a shift, it misses more as it is.
    lagging = event.held & key.suspects != 0 and key.flagged < tuning.hold * tuning.medium
    jumped = abrupt and (found.jump >= max(tuning.leeway, key.told) or not lagging)
    if key.since_jump >= resolve_after and (jumped or another or (trend and not key.trend)):
        return True
    # A step's jump grows by itself over its first few points.
    if abrupt and found.jump >= (2 + tuning.burst / key.flagged) * max(key.told, 1.0):
        return True
    return bool(found.evidence >= max(tuning.worse * key.evidence, tuning.gross))


@helper
def _change(changes: Array, count: int, kind: int, row: int, key: Record, features: int) -> int:
    change = changes[count]
    change.kind, change.row, change.features = kind, row, features
    change.flagged, change.last, change.peak = key.flagged, key.last_flagged, key.peak
    change.deadline = idleness.deadline(key)
    if kind >= CALMED:
        key.flagged = 0
    return count + 1
