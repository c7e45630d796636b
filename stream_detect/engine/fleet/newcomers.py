"""A new key starts with a copy of what the most typical of its peers has learned.

Until it has settled it learns nothing, and may be anywhere in its group's range. Then its normal
moves to its own level, as far as that range allows.
"""

import numpy as np

from stream_detect.arrays import Bools, Ints, record
from stream_detect.engine.alerting.incidents import Incidents
from stream_detect.engine.fleet.groups import Groups
from stream_detect.engine.fleet.peers import MEMORY, Review
from stream_detect.engine.fleet.restarts import BRIEFLY, NOISE
from stream_detect.engine.points import Points
from stream_detect.engine.time.clock import EARLY
from stream_detect.scoring import Verdicts
from stream_detect.scoring.inheritance import Inheritance
from stream_detect.state import State

MODEL = record(slot="i8", hash="u8", gap="i8")  # the key that newcomers copy
RANGE = record(share="f8", amount="f8")  # how far from the group's normal a key may lie


class Newcomers:
    def __init__(
        self, state: State, groups: Groups, features: int, heirs: Inheritance, incidents: Incidents
    ) -> None:
        state.keys.declare("met", (), np.bool_)
        state.keys.declare("settling", (), np.int64)  # since when, counted from EARLY
        groups.table.declare("model", (), MODEL)
        groups.table.declare("range", (features,), RANGE)
        self._keys, self._groups, self._heirs = state.keys, groups.table, heirs
        self._incidents = incidents

    def arrivals(self, points: Points, groups: Ints) -> dict[int, int]:
        """The rows at which keys begin that have a peer to copy, and that peer's slot."""
        rows = np.flatnonzero(~self._keys["met"][points.slots])
        slots, firsts = np.unique(points.slots[rows], return_index=True)
        self._keys["met"][slots] = True
        rows = np.sort(rows[firsts][self._heirs.is_blank(slots)])
        models = self._groups["model"][groups[rows]]
        is_there = self._keys["hash"][models["slot"]] == np.maximum(models["hash"], 1)
        rows, peers = rows[is_there], models["slot"][is_there]
        self._keys["settling"][points.slots[rows]] = points.clock[rows] - EARLY
        self._incidents.expect_gaps(points.slots[rows], models["gap"][is_there])
        return dict(zip(rows.tolist(), peers.tolist(), strict=True))

    def settling(self, points: Points) -> Bools:
        return self._keys["settling"][points.slots] > 0

    def starting(self, points: Points) -> Bools:
        """These say nothing of the level at which their key will settle."""
        since = self._keys["settling"][points.slots]
        return (since > 0) & (points.clock - EARLY - since < BRIEFLY)

    def excuses(self, points: Points, groups: Ints, verdicts: Verdicts) -> Bools:
        """[point, feature]: whether it is a newcomer's, and within its group's range."""
        excused, rows = np.zeros(points.values.shape, bool), np.flatnonzero(self.settling(points))
        ranges, expected = self._groups["range"][groups[rows]], verdicts.expected[rows]
        reach = ranges["amount"] + ranges["share"] * np.abs(expected)
        reach += NOISE * verdicts.spread[rows]
        excused[rows] = np.abs(points.values[rows] - expected) <= reach
        return excused

    def review(self, review: Review, now: int, at_fault: Bools) -> None:
        self._settle(review, now)
        rows = np.flatnonzero(~np.isnan(review.comparison.departure))
        found, places = review.comparison, (review.groups[rows], review.features[rows])
        reach = (found.high - found.expected)[rows]
        ranges, is_ratio = self._groups["range"], found.is_ratio[rows]
        ranges["share"][places] = reach / np.where(is_ratio, found.expected[rows], np.inf)
        ranges["amount"][places] = reach * ~is_ratio
        self._choose_models(review, rows, at_fault)

    def _settle(self, review: Review, now: int) -> None:
        since = self._keys["settling"]
        rows = np.flatnonzero(since[review.slots])
        slots, features, expected = (
            review.slots[rows],
            review.features[rows],
            review.own_expected[rows],
        )
        ranges = self._groups["range"][review.groups[rows], features]
        reach = ranges["amount"] + ranges["share"] * np.abs(expected)
        self._heirs.move(slots, features, np.clip(review.means[rows] - expected, -reach, reach))
        since[slots] = 0
        since[(since > 0) & (now - EARLY - since > MEMORY)] = 0  # it sends too seldom to tell

    def _choose_models(self, review: Review, rows: Ints, at_fault: Bools) -> None:
        """Only where most keys send steadily, as a copy takes the memory of a whole model."""
        slots, departures = review.slots[rows], np.abs(review.comparison.departure[rows])
        oddness = np.bincount(slots, departures, minlength=self._keys.rows)
        slots = np.unique(slots)
        groups = self._keys["group"][slots]
        steady, absent = (
            np.bincount(each, minlength=self._groups.rows) for each in (groups, review.absent)
        )
        self._groups["model"][absent > steady] = 0
        fit = (steady >= absent)[groups] & self._heirs.has_model(slots)
        slots = slots[fit & ~at_fault[slots].any(axis=1) & (self._keys["settling"][slots] == 0)]
        hashes, groups = self._keys["hash"][slots], self._keys["group"][slots]
        order = np.lexsort((hashes, oddness[slots], groups))
        groups, firsts = np.unique(groups[order], return_index=True)
        models = self._groups["model"]
        models["slot"][groups], models["hash"][groups] = slots[order[firsts]], hashes[order[firsts]]
        models["gap"][groups] = self._keys["peer"]["gap"][slots[order[firsts]]]
