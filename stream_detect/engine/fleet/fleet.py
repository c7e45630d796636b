"""What a monitor's labels let it know of keys together: deploys, peers and newcomers."""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Bools, Ints
from stream_detect.config.monitor import Monitor
from stream_detect.engine.alerting.conditions import When
from stream_detect.engine.fleet.groups import Groups
from stream_detect.engine.fleet.newcomers import Newcomers
from stream_detect.engine.fleet.peers import Outlets, Peers
from stream_detect.engine.fleet.restarts import Restarts, is_restarting
from stream_detect.engine.keys.labels import Labels
from stream_detect.engine.points import Points
from stream_detect.scoring import Verdicts
from stream_detect.scoring.inheritance import Inheritance
from stream_detect.state import State


class Placing(NamedTuple):
    """Where some points stand in the fleet, before they are scored."""

    groups: Ints
    restarted: Ints
    settling: Bools
    unsteady: Bools  # settling, or just restarted, and so not to be learned from
    arrivals: dict[int, int]  # the slot of a peer to copy, by the row at which a key begins


class Fleet:
    def __init__(
        self, state: State, monitor: Monitor, labels: Labels, heirs: Inheritance, outlets: Outlets
    ) -> None:
        self.groups, self._labels = Groups(state, monitor), labels
        self._restarts = Restarts(state, self.groups, monitor)
        self.peers = self._newcomers = None
        if monitor.peers:
            self.peers = Peers(state, monitor, self.groups, outlets)
            features = len(monitor.measures)
            self._newcomers = Newcomers(state, self.groups, features, heirs, outlets.incidents)

    def place(self, points: Points) -> Placing:
        # An event counts for its own labels; a window closes before the event that closes it.
        positions = points.positions + (points.batch is not None)
        membership = self._labels.membership(points.slots, positions)
        groups = self.groups.rows(points.slots, membership)
        arrivals, settling = {}, np.zeros(len(points), bool)
        if self._newcomers:
            arrivals = self._newcomers.arrivals(points, groups)
            settling = self._newcomers.settling(points)
        unsteady = settling | is_restarting(membership, points.clock)
        return Placing(groups, membership.restarted, settling, unsteady, arrivals)

    def excuses(
        self, points: Points, placing: Placing, verdicts: Verdicts, muted: Bools
    ) -> dict[str, Bools]:
        """Learn from the points. By the setting that excuses it: [point, feature]."""
        groups, restarted, settling, *_ = placing
        learn = ~muted & ~np.isnan(verdicts.scores)
        excused = {"labels": self._restarts.excuses(points, groups, restarted, verdicts, learn)}
        if self._newcomers and settling.any():
            excused["peers"] = self._newcomers.excuses(points, groups, verdicts)
            muted = muted | self._newcomers.starting(points)
        if self.peers:
            self.peers.add(points, verdicts, muted)
        return excused

    def review(self, when: When, at_fault: Bools) -> None:
        assert self.peers and self._newcomers
        if review := self.peers.review(when, at_fault):
            self._newcomers.review(review, when.clock, at_fault)
