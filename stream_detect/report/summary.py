"""All that the report keeps about one monitor."""

import heapq
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from stream_detect.config.monitor import Monitor
from stream_detect.config.units import DAY
from stream_detect.engine.alerting.alerts import is_repeated
from stream_detect.engine.output import Alert, Scored
from stream_detect.events.batch import NO_TIME
from stream_detect.report.alphas import Alphas
from stream_detect.report.axis import Axis, plausible_range
from stream_detect.report.sample import PointSample
from stream_detect.report.traces import GREATEST_FLAGGED, Traces

TOP_INCIDENTS = 15
FEATURES_SHOWN = 4


@dataclass(frozen=True)
class ListedIncident:
    firing: Alert
    resolved: Alert | None = None
    worst_repeat: Alert | None = None  # of its further `firing` alerts
    repeats: int = 0

    @property
    def peak(self) -> float:
        """A limit ranks above every outlier, and a silence, which has no score, below."""
        if self.firing["kind"] == "limit":
            return math.inf
        alerts = self.firing, self.resolved, self.worst_repeat
        return float(max(each.get("score") or 0 for each in alerts if each))

    def repeated(self, alert: Alert) -> "ListedIncident":
        worst = max(self.worst_repeat or alert, alert, key=lambda each: each["score"] or 0)
        return replace(self, worst_repeat=worst, repeats=self.repeats + 1)


def position(alert: Alert) -> int:
    if alert.get("time") is None:
        return int(alert["source"]["offset"])
    return round(datetime.fromisoformat(alert["time"]).timestamp() * 1e6)


class MonitorSummary:
    def __init__(self, monitor: Monitor) -> None:
        features = len(monitor.feature_names)
        self.monitor = monitor
        self.counts: Counter[str] = Counter()
        self.fired: Counter[str] = Counter()  # by kind
        self.blamed: Counter[str] = Counter()  # how often each field led an alert
        self.axis: Axis | None = None
        self.timed = True
        self.traces = Traces(features)
        self.alphas = Alphas(monitor.fixed_alpha, monitor.resolve_after)
        self.ordinary = PointSample(1500, features)
        self.outliers = PointSample(300, features)
        self._random = np.random.default_rng(0)
        self._open: dict[str, ListedIncident] = {}
        self.top: list[ListedIncident] = []

    def add(self, parts: list[Scored], alerts: list[Alert], counts: Mapping[str, int]) -> None:
        self.counts.update(counts)
        alerting = {alert["key"] for alert in alerts if alert["status"] == "firing"}
        for scored in parts:
            if len(scored.slots):
                self._add_scores(scored, alerting)
        for alert in alerts:
            self._add_alert(alert)
        self.top = heapq.nlargest(TOP_INCIDENTS, self.top, key=lambda each: each.peak)

    def finish(self) -> None:
        """Shade and rank the incidents that are still open at the end."""
        for incident in self._open.values():
            self._shade(incident.firing, None)
        everything, self._open = [*self.top, *self._open.values()], {}
        self.top = heapq.nlargest(TOP_INCIDENTS, everything, key=lambda each: each.peak)

    @property
    def days(self) -> float:
        """Zero if the rows have no times."""
        return (self.axis.end - self.axis.start) / DAY if self.axis and self.timed else 0

    @property
    def has_many_keys(self) -> bool:
        return len(self.traces.by_key) > 1

    def most_flagged(self, key: str) -> list[str]:
        """The key's features that get a chart, in the monitor's order."""
        flagged = self.traces.planes[self.traces.by_key[key], :, GREATEST_FLAGGED]
        columns = np.argsort(-np.isfinite(flagged).sum(axis=0), kind="stable")[:FEATURES_SHOWN]
        return [self.monitor.feature_names[each] for each in sorted(columns)]

    def feature_at_fault(self, alert: Alert) -> str:
        names = self.monitor.feature_names
        return next((each["name"] for each in alert["fields"] if each["name"] in names), names[0])

    def _add_scores(self, scored: Scored, alerting: set[str]) -> None:
        self.timed = bool(scored.times[0] != NO_TIME)
        positions = scored.times if self.timed else scored.offsets
        start, end = plausible_range(positions, self.axis)
        old = self.axis or Axis(start, start)
        self.axis = old.covering(start, end)
        self.traces.rebin(old, self.axis)
        self.traces.add(scored, self.axis.buckets(positions), alerting)
        scores = scored.verdicts.scores
        self.alphas.add(scored.slots, scores)
        ordinary = ~(scored.flagged | np.isnan(scores))
        self.ordinary.add(scored, ordinary, self._random.random(len(scores)))
        self.outliers.add(scored, scored.flagged, scores)

    def _add_alert(self, alert: Alert) -> None:
        if alert["status"] == "resolved":
            if incident := self._open.pop(alert["incident"], None):
                self._shade(incident.firing, alert)
                self.top.append(replace(incident, resolved=alert))
            return
        self.fired[alert["kind"]] += 1
        if alert["kind"] == "outlier":
            self.blamed.update(field["name"] for field in alert["fields"][:1])
        if self.monitor.emit == "events" and alert["kind"] == "outlier":
            self._shade(alert, alert)
            self.top.append(ListedIncident(alert))
        elif is_repeated(alert):
            self._open[alert["incident"]] = self._open[alert["incident"]].repeated(alert)
        else:
            self._open[alert["incident"]] = ListedIncident(alert)

    def _shade(self, first: Alert, last: Alert | None) -> None:
        if self.axis and first["key"] in self.traces.by_key:
            span = np.array([position(first), position(last) if last else self.axis.end])
            self.traces.shade(first["key"], *self.axis.buckets(span).tolist())
