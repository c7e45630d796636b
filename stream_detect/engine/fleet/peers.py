"""Finds keys that are unlike their peers, however slowly they became so.

At regular reviews, each key's mean since the last is compared with its group's. A departure must
last for hours, since a sudden one is for the key's own model to find, and it is told of once.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints, record
from stream_detect.compiled import kernel
from stream_detect.config.monitor import Monitor
from stream_detect.config.units import HOUR, MINUTE, WEEK
from stream_detect.engine.alerting.alerts import Alerts
from stream_detect.engine.alerting.conditions import Conditions, When
from stream_detect.engine.alerting.incidents import Incidents
from stream_detect.engine.control.oversight import Oversight
from stream_detect.engine.fleet.comparison import Means, PeerRanges, allowing_for, compare
from stream_detect.engine.fleet.groups import EVERYONE, Groups
from stream_detect.engine.points import Points
from stream_detect.engine.time import idleness
from stream_detect.engine.time.clock import EARLY
from stream_detect.scoring import Verdicts
from stream_detect.state import State

NAME = "peers"  # among the conditions
PERIOD = HOUR  # between reviews, each of which cuts a batch in two
FIRST_PERIOD = 15 * MINUTE  # while some key has had too few
FEWEST_VALUES, FEWEST_REVIEWS = 4, 4
MEMORY = 6 * HOUR  # of a key's lasting departure
LASTING = 2 / 3  # of the range. Its mean lags behind a drift, and a job of two hours gets less far
PLACE_MEMORY = WEEK  # of its usual ratio to its peers
ONCE_IN = WEEK  # for which it must have been like its peers to be news again

# Times count from EARLY.
REVIEWS = record(last="i8", due="i8")
PEER = record(heard="i8", gap="i8", partition="i8", offset="i8")
SUMS = record(count="f8", value="f8", expected="f8", spread="f8")  # since the last review
STANDING = record(reviews="f4", lasting="f4", log_ratio="f4", departed="i8")


class Review(NamedTuple):
    """A row for each feature of a key that had enough values."""

    slots: Ints
    features: Ints
    groups: Ints
    means: Floats
    own_expected: Floats
    comparison: PeerRanges
    absent: Ints  # the groups of keys that had too few


class _Rows(NamedTuple):
    slots: Ints
    heard: Ints
    partitions: Ints
    offsets: Ints
    values: Floats
    expected: Floats
    spread: Floats
    left_out: Bools


class Outlets(NamedTuple):
    alerts: Alerts
    conditions: Conditions
    oversight: Oversight
    incidents: Incidents


class Peers:
    def __init__(self, state: State, monitor: Monitor, groups: Groups, outlets: Outlets) -> None:
        state.shared.declare("reviews", (), REVIEWS)
        state.keys.declare("peer", (), PEER)
        state.keys.declare("sums", (len(monitor.measures),), SUMS)
        state.keys.declare("standing", (len(monitor.measures),), STANDING)
        groups.table.declare("reviewed", (), np.int64)
        self._keys, self._groups, self._reviews = (
            state.keys,
            groups.table,
            state.shared["reviews"][0],
        )
        self._monitor, (self._alerts, self._conditions, self._oversight, _) = monitor, outlets

    @property
    def due(self) -> int:
        return int(max(self._reviews.due, 1)) + EARLY

    def add(self, points: Points, verdicts: Verdicts, left_out: Bools) -> None:
        normal = map(np.ascontiguousarray, (points.values, verdicts.expected, verdicts.spread))
        source = points.slots, points.heard, points.partitions, points.offsets
        _add(_Rows._make((*source, *normal, left_out)), self._keys["peer"], self._keys["sums"])

    def rewind(self, now: int) -> None:
        self._reviews.last, self._reviews.due = now - EARLY, now - EARLY + FIRST_PERIOD

    def review(self, when: When, at_fault: Bools) -> Review | None:
        """`at_fault` says which features of which keys are in an open incident already."""
        now, sums, group_of = when.clock - EARLY, self._keys["sums"], self._keys["group"]
        self._end_stopped(when)
        # A group waits until its keys have sent enough values, on average.
        counts = sums["count"].max(axis=1)
        spare = np.bincount(group_of, (counts - FEWEST_VALUES) * (counts > 0))
        is_due = (counts > 0) & (spare >= 0)[group_of] & (group_of != EVERYONE)
        if not is_due.any():
            self._reviews.last = self._reviews.last or now
            self._reviews.due = now + max(FIRST_PERIOD, (now - self._reviews.last) // 2)
            return None
        slots, features = np.nonzero((sums["count"] >= FEWEST_VALUES) & is_due[:, None])
        own, groups = sums[slots, features], group_of[slots]
        means, expected, spreads = (
            own[name] / own["count"] for name in ("value", "expected", "spread")
        )
        compared = Means(groups * sums.shape[1] + features, means, spreads, own["count"])
        found = compare(compared)
        absent = group_of[is_due & (counts < FEWEST_VALUES)]
        sums[is_due] = 0
        review = Review(slots, features, groups, means, expected, found, absent)
        rows = np.flatnonzero(~np.isnan(found.departure))
        usual = np.exp(self._keys["standing"]["log_ratio"][slots, features], dtype=float)
        sharper = review._replace(comparison=allowing_for(usual, compared, found))
        self._tell_news(sharper, self._departing(sharper, rows, now), when, at_fault)
        self._learn_places(review, rows[found.is_ratio[rows]], now)
        self._end_returned(slots[rows], when)
        reviews = self._keys["standing"]["reviews"][slots[rows], features[rows]]
        period = FIRST_PERIOD if (reviews < FEWEST_REVIEWS).any() else PERIOD
        self._groups["reviewed"][groups], self._reviews.last, self._reviews.due = (
            now,
            now,
            now + period,
        )
        return review

    def _departing(self, review: Review, rows: Ints, now: int) -> Ints:
        """Learn from these rows. Returns those that are outside the range, and long have been."""
        places = review.slots[rows], review.features[rows]
        own, departure = self._keys["standing"][places], review.comparison.departure[rows]
        own["reviews"] += 1
        elapsed = now - self._groups["reviewed"][review.groups[rows]]
        rate = np.maximum(1 / own["reviews"], np.clip(elapsed / MEMORY, 0, 1 / FEWEST_REVIEWS))
        own["lasting"] += rate * (departure.clip(-2, 2) - own["lasting"])
        self._keys["standing"][places] = own
        has_lasted = own["lasting"] * np.sign(departure) >= LASTING
        departs: Bools = (np.abs(departure) >= 1) & has_lasted & (own["reviews"] >= FEWEST_REVIEWS)
        return rows[departs]

    def _learn_places(self, review: Review, rows: Ints, now: int) -> None:
        """A passing fault teaches no more than the end of the range would."""
        places, found = (review.slots[rows], review.features[rows]), review.comparison
        own, elapsed = self._keys["standing"], now - self._groups["reviewed"][review.groups[rows]]
        ratios = review.means[rows].clip(found.low[rows], found.high[rows]) / found.expected[rows]
        rate = np.maximum(
            1 / own["reviews"][places], np.clip(elapsed / PLACE_MEMORY, 0, 1 / FEWEST_REVIEWS)
        )
        own["log_ratio"][places] += rate * (np.log(ratios) - own["log_ratio"][places])

    def _tell_news(self, review: Review, rows: Ints, when: When, at_fault: Bools) -> None:
        departed, now = self._keys["standing"]["departed"], when.clock - EARLY
        slots, features = review.slots[rows], review.features[rows]
        is_news = (now - departed[slots, features] > ONCE_IN) & ~at_fault[slots, features]
        departed[slots[~is_news], features[~is_news]] = now
        rows, slots = rows[is_news], slots[is_news]
        for slot in np.unique(slots).tolist():
            own = rows[slice(*np.searchsorted(slots, [slot, slot + 1]))]
            if not self._oversight.excuses_unlikeness(slot, when.position, when.clock):
                departed[slot, review.features[own]] = now
                self._tell(review, own, when)

    def _end_returned(self, compared: Ints, when: When) -> None:
        """It is over once no feature that has departed is even a third of the way out."""
        slots = np.array(self._conditions.slots(NAME), np.int64)
        own = self._keys["standing"][slots]
        is_told = when.clock - EARLY - own["departed"] <= ONCE_IN
        is_back = ~(is_told & (np.abs(own["lasting"]) >= LASTING / 2)).any(axis=1)
        is_known = np.isin(slots, compared)
        for slot, known in zip(slots[is_back].tolist(), is_known[is_back].tolist(), strict=True):
            self._conditions.end(slot, NAME, when, "normal" if known else "forgotten")

    def _tell(self, review: Review, rows: Ints, when: When) -> None:
        found, slot = review.comparison, int(review.slots[rows[0]])
        rows = rows[np.argsort(-np.abs(found.departure[rows]), kind="stable")]
        columns = {"value": review.means} | {
            name: getattr(found, name) for name in ("expected", "low", "high")
        }
        fields = [
            {"name": self._monitor.feature_names[review.features[row]]}
            | {name: float(np.nan_to_num(column[row])) for name, column in columns.items()}
            for row in rows
        ]
        key, score = self._keys["peer"][slot], min(float(found.score[rows[0]]), 300.0)
        source = int(key.partition), int(key.offset)
        alert = self._alerts.unlike_peers(slot, when.position, when.time, source, fields, score)
        self._conditions.fire(slot, NAME, when, alert)

    def _end_stopped(self, when: When) -> None:
        slots = np.array(self._conditions.slots(NAME), np.int64)
        for slot in slots[idleness.deadlines(self._keys["peer"][slots]) <= when.clock].tolist():
            self._conditions.end(slot, NAME, when, "idle")
            self._keys["standing"]["departed"][slot] = 0  # it is news again if it comes back so


@kernel
def _add(rows: _Rows, peers: Array, sums: Array) -> None:
    for row in range(len(rows.slots)):
        peer = peers[rows.slots[row]]
        idleness.hear(peer, rows.heard[row] - EARLY)
        peer.partition, peer.offset = rows.partitions[row], rows.offsets[row]
        if rows.left_out[row]:
            continue
        for feature in range(sums.shape[1]):
            own, value = sums[rows.slots[row], feature], rows.values[row, feature]
            if np.isfinite(value):
                own.count, own.value = own.count + 1, own.value + value
                own.expected += rows.expected[row, feature]
                own.spread += rows.spread[row, feature]
