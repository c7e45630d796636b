"""Every exported metric: its name, meaning and labels."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from stream_detect.metrics.histogram import Histogram
from stream_detect.metrics.pages import count_pages
from stream_detect.metrics.totals import MonitorTotals, Totals

Samples = Iterable[tuple[tuple[str, ...], float]]

# The engine's name for a figure -> the metric's name and help.
COUNTS = {
    "events": ("events", "Events that the monitor took in"),
    "scored": ("scored", "Events or windows that were given a score"),
    "flagged": ("flagged", "Events or windows that were flagged"),
    "suppressed": ("suppressed", "Events or windows beyond alpha that an alert rule held back"),
    "filtered": ("filtered_events", "Events that the monitor's filter left out"),
    "late": ("late_events", "Events that came after their window had closed, or after `lateness`"),
    "backfilled": ("backfilled_events", "Late events of hours that their key had been through"),
    "stray": ("stray_events", "Events whose time was implausibly far ahead"),
    "missing": ("missing_values", "Feature values that were absent or not a finite number"),
    "evicted": ("evicted_keys", "Keys forgotten to stay under the memory cap"),
    "expired": ("expired_keys", "Keys forgotten because they were idle"),
}
GAUGES = {
    "keys": ("keys", "Keys being tracked"),
    "warming": ("warming_keys", "Keys that have not yet sent enough to have a model of their own"),
    "incidents": ("open_incidents", "Incidents that have fired and not yet resolved"),
    "bytes": ("state_bytes", "Memory held by learned state"),
}
BAND = {
    "value": "The value of a feature",
    "expected": "The value that was expected",
    "low": "The lower end of the normal range",
    "high": "The upper end of the normal range",
}


@dataclass(frozen=True)
class Families:
    """Builds metrics that carry the prefix and the configuration's name."""

    name: str

    def counter(self, metric: str, help: str, labels: list[str], samples: Samples) -> Metric:
        family = CounterMetricFamily(f"stream_detect_{metric}", help, labels=["name", *labels])
        for values, number in samples:
            family.add_metric([self.name, *values], number)
        return family

    def gauge(self, metric: str, help: str, labels: list[str], samples: Samples) -> Metric:
        family = GaugeMetricFamily(f"stream_detect_{metric}", help, labels=["name", *labels])
        for values, number in samples:
            family.add_metric([self.name, *values], number)
        return family

    def histogram(
        self, metric: str, help: str, labels: list[str], samples: dict[tuple[str, ...], Histogram]
    ) -> Metric:
        family = HistogramMetricFamily(f"stream_detect_{metric}", help, labels=["name", *labels])
        for values, histogram in samples.items():
            family.add_metric([self.name, *values], histogram.buckets(), histogram.total)
        return family


def families(totals: Totals, ready: bool, now: float) -> Iterator[Metric]:
    make = Families(totals.config.name)
    yield make.gauge("ready", "1 if /readyz answers ok", [], [((), ready)])
    yield from _worker(make, totals)
    yield from _monitors(make, totals)
    yield from _pages(make, totals)
    yield from _worst(make, totals.monitors)
    yield from _bands(make, totals.monitors, now)


def _worker(make: Families, totals: Totals) -> Iterator[Metric]:
    for metric, help, number in [
        ("records", "Records consumed and committed, rejects included", totals.records),
        ("lost_records", "Records that were deleted before they were read", totals.lost_records),
        ("restarts", "Returns to the committed state after an error", totals.restarts),
        ("snapshots", "Snapshots of a partition's state", totals.snapshots),
        ("snapshot_bytes", "Bytes written to the state topic", totals.snapshot_bytes),
        ("snapshot_seconds", "Time spent taking snapshots", totals.snapshot_seconds),
        ("rejected_commands", "Commands that could not be read", totals.rejected_commands),
    ]:
        yield make.counter(metric, help, [], [((), number)])
    yield make.gauge("mutes", "Mutes in force", [], [((), totals.mutes)])
    rejects = [((reason,), count) for reason, count in totals.rejects.items()]
    yield make.counter("rejects", "Records that could not be used", ["reason"], rejects)
    lags = [((str(partition),), part.lag) for partition, part in totals.partitions.items()]
    yield make.gauge("lag_records", "Records waiting in an owned partition", ["partition"], lags)
    committed = [((), totals.committed_at)]
    yield make.gauge("last_commit_timestamp_seconds", "When it last committed", [], committed)
    help = "Time from a record's timestamp to its commit"
    yield make.histogram("latency_seconds", help, [], {(): totals.latency})


def _monitors(make: Families, totals: Totals) -> Iterator[Metric]:
    monitors = totals.monitors

    def reported(monitor: str, figure: str) -> list[float]:
        engines = [part.gauges for part in totals.partitions.values() if monitor in part.gauges]
        return [gauges[monitor][figure] for gauges in engines]

    for figure, (metric, help) in COUNTS.items():
        counts = [((name,), monitor.counts[figure]) for name, monitor in monitors.items()]
        yield make.counter(metric, help, ["monitor"], counts)
    for figure, (metric, help) in GAUGES.items():
        sums = [((name,), sum(reported(name, figure))) for name in monitors]
        yield make.gauge(metric, help, ["monitor"], sums)
    alphas = [((name,), max(values)) for name in monitors if (values := reported(name, "alpha"))]
    yield make.gauge("alpha", "The chance that a normal event is flagged", ["monitor"], alphas)
    waits = [((name,), max(values)) for name in monitors if (values := reported(name, "lateness"))]
    yield make.gauge("lateness_seconds", "How long windows wait for events", ["monitor"], waits)
    alerts = [
        ((name, *labels), count)
        for name, monitor in monitors.items()
        for labels, count in monitor.alerts.items()
    ]
    yield make.counter("alerts", "Alerts committed", ["monitor", "kind", "status"], alerts)
    scores: dict[tuple[str, ...], Histogram] = {
        (name,): monitor.scores for name, monitor in monitors.items()
    }
    yield make.histogram("score", "Scores, as -log10 of the p-value", ["monitor"], scores)


def _pages(make: Families, totals: Totals) -> Iterator[Metric]:
    yield make.counter("pages", "Pages committed", ["kind", "status"], totals.pages.items())
    family = make.gauge("open_pages", "Pages that have fired and not yet resolved", [], [])
    counts = count_pages(make.name, totals.config.monitors, totals.open_pages)
    if not totals.config.has_labels:  # the pages are the alerts
        for part in totals.partitions.values():
            for monitor, gauges in part.gauges.items():
                series = frozenset([("name", make.name), ("monitor", monitor)])
                counts[series] += int(gauges["incidents"])
    for series, count in counts.items():
        family.add_sample(family.name, dict(series), count)
    yield family


def _worst(make: Families, monitors: dict[str, MonitorTotals]) -> Iterator[Metric]:
    labels = ["monitor", "seat", "key", "field"]
    scores: list[tuple[tuple[str, ...], float]] = []
    bands: list[tuple[tuple[str, ...], list[float]]] = []
    for name, monitor in monitors.items():
        for number, seat in monitor.worst.seats.items():
            key = seat.reading.key if monitor.settings.export_keys else ""
            field = "" if seat.feature is None else monitor.settings.feature_names[seat.feature]
            values = (name, str(number), key, field)
            scores.append((values, seat.reading.score))
            if seat.feature is not None:
                bands.append((values, seat.reading.bands[seat.feature]))
    yield make.gauge("worst_score", "The recent score of one of the worst keys", labels, scores)
    yield from _band(make, "worst", labels, bands)


def _bands(make: Families, monitors: dict[str, MonitorTotals], now: float) -> Iterator[Metric]:
    scores: list[tuple[tuple[str, ...], float]] = []
    bands: list[tuple[tuple[str, ...], list[float]]] = []
    for name, monitor in monitors.items():
        for key, score, own in monitor.bands.readings(now):
            scores += [((name, key), score)] if math.isfinite(score) else []
            fields = [(name, key, field) for field in monitor.settings.feature_names]
            bands += zip(fields, own, strict=True)
    yield make.gauge("band_score", "The score of a selected key", ["monitor", "key"], scores)
    yield from _band(make, "band", ["monitor", "key", "field"], bands)
    full = [((name,), monitor.bands.is_full(now)) for name, monitor in monitors.items()]
    yield make.gauge("bands_full", "1 if the cap keeps selected keys out", ["monitor"], full)


def _band(
    make: Families, prefix: str, labels: list[str], bands: list[tuple[tuple[str, ...], list[float]]]
) -> Iterator[Metric]:
    for index, (part, help) in enumerate(BAND.items()):
        samples = [(values, band[index]) for values, band in bands if math.isfinite(band[index])]
        yield make.gauge(f"{prefix}_{part}", help, labels, samples)
