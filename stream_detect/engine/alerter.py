"""From points to alerts: the part of a monitor that is the same for events and for windows."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from stream_detect.arrays import Bools, Floats, Ints
from stream_detect.config.commands import Feedback
from stream_detect.config.monitor import Monitor
from stream_detect.engine.alerting.alerts import Alerts
from stream_detect.engine.alerting.budget import Budget
from stream_detect.engine.alerting.conditions import Conditions, When
from stream_detect.engine.alerting.excuses import Excuses
from stream_detect.engine.alerting.explanations import accounts
from stream_detect.engine.alerting.incidents import Flags, Incidents
from stream_detect.engine.alerting.limits import LimitWatch
from stream_detect.engine.alerting.rules import Rules
from stream_detect.engine.control.feedback import are_faults
from stream_detect.engine.control.oversight import Oversight
from stream_detect.engine.fleet.fleet import Fleet, Placing
from stream_detect.engine.fleet.peers import NAME as PEERS
from stream_detect.engine.fleet.peers import Outlets
from stream_detect.engine.keys.labels import Labels
from stream_detect.engine.model import Model
from stream_detect.engine.output import Alert, Scored
from stream_detect.engine.points import Points, Stretch
from stream_detect.engine.time.clock import NEVER
from stream_detect.state import State


class Surroundings(NamedTuple):
    alerts: Alerts
    labels: Labels | None
    oversight: Oversight
    timed: bool
    secret: bytes | None
    share: float


class Alerter:
    def __init__(self, state: State, monitor: Monitor, surroundings: Surroundings) -> None:
        alerts, labels, self._oversight, timed, secret, share = surroundings
        self.model = Model(state, monitor, timed, secret)
        self.incidents = Incidents(state, monitor, alerts, self.model.scorer.tuning)
        self._budget = Budget(state, monitor, share, timed, self.model.scorer.tuning)
        self._rules = Rules(state, monitor)
        self._conditions = conditions = Conditions(state, alerts)
        self._limits = [
            LimitWatch(state, monitor, each, alerts, conditions) for each in monitor.limits
        ]
        self._timers: list[Incidents | LimitWatch] = [self.incidents, *self._limits]
        self._fleet = None
        if labels and timed and monitor.measures:
            outlets = Outlets(alerts, conditions, self._oversight, self.incidents)
            self._fleet = Fleet(state, monitor, labels, self.model.heirs, outlets)
        self._state, self._monitor, self._alerts = state, monitor, alerts

    @property
    def alpha(self) -> float:
        """The one in force."""
        return self._monitor.fixed_alpha or self._budget.alpha

    @property
    def open_count(self) -> int:
        return len(self.incidents) + len(self._conditions)

    def judge(self, stretch: Stretch, points: Points, counts: Counter[str]) -> Scored:
        muted, lessons = self._oversight.mutes.covering(points), self._oversight.lessons
        placing = self._fleet.place(points) if self._fleet else None
        ordinary = ~muted & ~lessons.has_confirmed_value(points)
        faults = lessons.fault_bounds(points)
        learn = ordinary & ~placing.unsteady if placing else ordinary
        verdicts = self.model.score(points, learn, faults, placing.arrivals if placing else {})
        ordinary &= ~are_faults(faults, points, verdicts)
        excused: dict[str, Bools] = {}
        if self._fleet and placing:
            excused = self._fleet.excuses(points, placing, verdicts, muted)
        for each in excused.values():
            ordinary &= ~each.any(axis=1)
        if alpha := self._monitor.fixed_alpha:
            beyond, abrupt = verdicts.scores >= -math.log10(alpha), verdicts.combined["jump"] >= 1
        else:
            beyond, abrupt = self._budget.spend(points, verdicts, ordinary)
        names = self._state.keys.objects["name"]
        columns = points.offsets, points.times, points.slots, points.values
        scored = Scored(*columns, verdicts, beyond, names, batch=points.batch, points=points)
        scored.flagged = self._rules.let_through(points, scored, beyond)
        if (dismissed := lessons.excuses(points, scored)) is not None:
            excused["feedback"] = dismissed
        scored.held |= {"alpha": ~beyond, "mutes": muted}
        self._alert(stretch, scored, Excuses(excused), abrupt, placing)
        for limit in () if points.unfinished else self._limits:
            limit.watch(stretch, points, muted)
        flagged = int(np.count_nonzero(scored.flagged))
        counts["scored"] += len(points) - int(np.count_nonzero(np.isnan(verdicts.scores)))
        counts["flagged"] += flagged
        counts["suppressed"] += int(np.count_nonzero(beyond)) - flagged
        return scored

    def _alert(
        self,
        stretch: Stretch,
        scored: Scored,
        excuses: Excuses,
        abrupt: Bools,
        placing: Placing | None,
    ) -> None:
        """Leaves flagged only the points that may alert."""
        points, verdicts, flagged = scored.points, scored.verdicts, scored.flagged
        assert points is not None

        def blame(rows: Ints) -> Floats:
            return self._rules.blame(points, scored, rows, verdicts.explain(rows))

        def firing(rows: Ints) -> list[Alert]:
            found = verdicts.explain(rows)
            for at in np.flatnonzero(placing.settling[rows]).tolist() if placing else ():
                found.cause[at] = "peers"
            at_fault = excuses.lessen(self._rules.blame(points, scored, rows, found), rows)
            told = accounts(self._monitor, points, rows, found, at_fault)
            return self._alerts.firing(points, scored, rows, told)

        excused = excuses.held_back(flagged, blame)
        scored.held |= excused
        scored.flagged = flagged & ~np.any([scored.held["mutes"], *excused.values()], axis=0)
        each_alone = self._monitor.emit == "events"
        flags = Flags(flagged & (not each_alone), abrupt, scored.flagged)
        self.incidents.fold(stretch, points, verdicts, flags, firing)
        if each_alone and len(rows := np.flatnonzero(scored.flagged)):
            places = (
                each[rows].tolist() for each in (points.positions, points.clock, points.slots)
            )
            for placed in zip(*places, firing(rows), strict=True):
                self._alerts.add(*placed)

    @property
    def review_due(self) -> int:
        """The stream time before whose first event `review` must be called."""
        return self._fleet.peers.due if self._fleet and self._fleet.peers else NEVER

    def review(self, position: int, now: int) -> None:
        assert self._fleet
        self._fleet.review(When.at(position, now), self.incidents.at_fault())

    def time_out(self, stretch: Stretch) -> None:
        for each in self._timers:
            each.time_out(stretch)

    def next_deadline(self) -> int:
        return min(each.next_deadline() for each in self._timers)

    def rewind(self, now: int) -> None:
        for each in self._timers:
            each.rewind(now)
        if self._fleet and self._fleet.peers:
            self._fleet.peers.rewind(now)

    def dismiss(self, feedback: Feedback, now: int) -> None:
        covered = filter(feedback.covers, self.incidents.firing_alerts())
        self.incidents.dismiss({alert["incident"] for alert in covered}, now)
        self._conditions.dismiss(feedback, When.at(0, now))

    def tidy(self) -> None:
        if self._fleet:
            self._fleet.groups.release_empty()

    def bytes(self, slots: Ints) -> Ints:
        """What each key holds beyond its row."""
        shared = self._fleet.groups.bytes() // max(len(slots), 1) if self._fleet else 0
        own = self.model.scorer.model_bytes(slots) + self.incidents.bytes(slots)
        return own + self._conditions.bytes(slots) + shared

    def forget(self, slots: Ints, position: int, now: int, reason: str) -> None:
        self.incidents.retire(slots, position, now, reason)
        self._conditions.retire(slots, When.at(position, now), reason)
        self.model.scorer.forget(slots)

    def describe(self, slot: int) -> dict[str, Any]:
        known = self.model.scorer.describe(slot)
        names = self._monitor.feature_names
        known["features"] = [
            {"name": name, **each} for name, each in zip(names, known["features"], strict=True)
        ]
        return known | {"alpha": self.alpha, "incident": self.incidents.firing_alert(slot)}

    def restored(self, now: int) -> None:
        self.model.restored()
        watched = [limit.name for limit in self._limits] + [PEERS] * bool(self._monitor.peers)
        self._conditions.keep_only(watched, When.at(0, now))
        if self._fleet:
            self._fleet.groups.restored()
