"""What people have said of incidents: `false` excuses their like, and `real` is never learned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from stream_detect.arrays import Bools, Floats, Hashes
from stream_detect.config.commands import Feedback
from stream_detect.config.monitor import Monitor
from stream_detect.config.units import SECOND
from stream_detect.engine.control.selection import Selector, Subjects, text_hash
from stream_detect.engine.output import Alert, Scored
from stream_detect.engine.points import Points
from stream_detect.scoring.forecast import NO_FAULTS
from stream_detect.scoring.verdicts import RANGE, Verdicts

MARGIN = 1.25  # times a false alert's size, for another to be like it
UNBOUNDED = np.array([-np.inf, np.inf])


@dataclass
class _Dismissal:
    """Sizes are by feature, as shares of the expected value, so that they suit a whole group."""

    keys: Hashes
    labels: dict[str, str] | None
    down: Floats
    up: Floats
    categories: set[tuple[int, np.uint64]] = field(default_factory=set)
    causes: set[str] = field(default_factory=set)
    silence: int = 0


class Lessons:
    def __init__(self, monitor: Monitor, selector: Selector) -> None:
        self._monitor, self._selector = monitor, selector
        self._columns = {name: at for at, name in enumerate(monitor.feature_names)}
        self.take([])

    def take(self, commands: Iterable[Feedback]) -> None:
        """This is now all the feedback in force."""
        self._dismissals: list[_Dismissal] = []
        self._confirmed_rare: dict[tuple[int, np.uint64], list[str]] = defaultdict(list)  # keys
        bounds: dict[str, Floats] = {}
        for each in commands:
            alerts = [alert for alert in each.alerts if alert["monitor"] == self._monitor.name]
            if alerts and each.verdict == "false":
                self._dismissals.append(self._dismissal(alerts, each.labels))
            for alert in alerts if each.verdict == "real" else ():
                unbounded = np.tile(UNBOUNDED, (len(self._columns), 1))
                self._confirm(alert, bounds.setdefault(alert["key"], unbounded))
                for rare in self._rare(alert):
                    self._confirmed_rare[rare].append(alert["key"])
        keys = self._selector.key_hashes(bounds)
        self._confirmed = np.sort(keys)
        self._bounds = np.array(list(bounds.values()))[np.argsort(keys)]

    def _dismissal(self, alerts: list[Alert], labels: dict[str, str] | None) -> _Dismissal:
        keys = self._selector.key_hashes({alert["key"] for alert in alerts})
        like = _Dismissal(keys, labels, *np.zeros((2, len(self._columns))))
        like.causes = {alert["cause"] for alert in alerts}
        # That a key may differ from its peers says nothing of how it may differ from itself.
        for alert in (each for each in alerts if "peers" not in each["detectors"]):
            if alert["kind"] == "silence":
                like.silence = max(like.silence, int((alert.get("duration") or 0) * SECOND))
            for column, value, expected, reach in self._measured(alert):
                sizes = like.up if value > expected else like.down
                size = abs(value - expected) / _unit(expected, reach)
                sizes[column] = max(sizes[column], size)
            like.categories.update(self._rare(alert))
        return like

    def _confirm(self, alert: Alert, bounds: Floats) -> None:
        """What lies halfway from normal to the fault, or further, counts as the fault.

        That is in deviations, since a fault at night may be an ordinary value by day.
        """
        for column, value, expected, reach in self._measured(alert):
            side, nearer = (1, min) if value > expected else (0, max)
            if value != expected and reach > 0:
                halfway = (value - expected) / (reach / RANGE) / 2
                bounds[column, side] = nearer(bounds[column, side], halfway)

    def _rare(self, alert: Alert) -> Iterator[tuple[int, np.uint64]]:
        """Each category at fault: its column, and the hash of its value."""
        for each in alert["fields"]:
            if isinstance(each["value"], str) and each["name"] in self._monitor.categories:
                yield self._monitor.categories.index(each["name"]), text_hash(each["value"])

    def _measured(self, alert: Alert) -> Iterator[tuple[int, float, float, float]]:
        """Each feature at fault: its column, value, expected value, and half its normal range."""
        fields = [*alert["fields"], *([alert["farthest"]] if "farthest" in alert else [])]
        for each in fields if alert["kind"] == "outlier" else ():
            value, expected, high = each["value"], each["expected"], each["high"]
            is_number = not isinstance(value, str) and None not in (value, expected, high)
            if is_number and each["name"] in self._columns:
                yield self._columns[each["name"]], value, expected, high - expected

    def fault_bounds(self, points: Points) -> Floats:
        """[point, feature, 2]: the departures at which its key's real incidents begin."""
        if not len(self._confirmed):
            return NO_FAULTS
        keys = self._selector.of_points(points).keys
        bounds = np.tile(UNBOUNDED, (*points.values.shape, 1))
        rows = np.flatnonzero(np.isin(keys, self._confirmed))
        bounds[rows] = self._bounds[np.searchsorted(self._confirmed, keys[rows])]
        return bounds

    def has_confirmed_value(self, points: Points) -> Bools:
        """Which points have the rare category of a real incident of their key."""
        found = np.zeros(len(points), bool)
        for (column, value), names in self._confirmed_rare.items():
            named = np.isin(self._selector.of_points(points).keys, self._selector.key_hashes(names))
            found |= self._has(points, column, value) & named
        return found

    def excuses(self, points: Points, scored: Scored) -> Bools | None:
        """[point, feature then category]: for flagged points, what is like a false alert."""
        if not (self._dismissals and len(rows := np.flatnonzero(scored.flagged))):
            return None
        features, categories = len(self._columns), self._monitor.categories
        excused = np.zeros((len(points), features + len(categories)), bool)
        subjects = self._selector.of_points(points).take(rows)
        for like in self._dismissals:
            own = rows[self._concerns(like, subjects)]
            expected, spread = scored.verdicts.expected[own], scored.verdicts.spread[own]
            change, unit = points.values[own] - expected, _unit(expected, RANGE * spread)
            size = np.where(change > 0, like.up, like.down)
            # During a slight shift, single values fall anywhere in the normal range.
            reach = np.maximum((MARGIN * size * unit + spread) * (size > 0), RANGE * spread)
            is_like = (np.abs(change) <= reach) & (like.up + like.down > 0)
            if "shape" not in like.causes:  # a stuck value is within the normal range too
                is_like[np.array(scored.verdicts.explain(own).cause, str) == "shape"] = False
            excused[own, :features] |= is_like
            for column, value in like.categories:
                excused[own, features + column] |= self._has(points, column, value)[own]
        return excused

    def may_differ_from_peers(self, subject: Subjects) -> bool:
        peers = (each for each in self._dismissals if "peers" in each.causes)
        return any(self._concerns(each, subject)[0] for each in peers)

    def _has(self, points: Points, column: int, value: np.uint64) -> Bools:
        assert points.batch
        found: Bools = points.batch.texts[self._monitor.categories[column]].hashes == value
        return found

    def ordinary_silence(self, subject: Subjects) -> int:
        lengths = (each.silence for each in self._dismissals if self._concerns(each, subject)[0])
        return int(MARGIN * max(lengths, default=0))

    def _concerns(self, like: _Dismissal, subjects: Subjects) -> Bools:
        named: Bools = np.isin(subjects.keys, like.keys)
        if like.labels is None:
            return named
        return named | self._selector.matching(like.labels, subjects)


def are_faults(bounds: Floats, points: Points, verdicts: Verdicts) -> Bools:
    """Which points lie beyond their `fault_bounds`."""
    if not len(bounds):
        return np.zeros(len(points), bool)
    with np.errstate(all="ignore"):
        departures = (points.values - verdicts.expected) / verdicts.spread
    beyond = (departures <= bounds[..., 0]) | (departures >= bounds[..., 1])
    return np.asarray(beyond.any(axis=1))


def _unit(expected: Floats | float, reach: Floats | float) -> Floats:
    return np.maximum(np.maximum(np.abs(expected), reach), np.finfo(float).tiny)
