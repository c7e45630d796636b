"""Monitors for samples of metrics, where each series must have a model of its own."""

import math
import re
from collections import Counter, defaultdict
from fnmatch import fnmatchcase
from itertools import pairwise
from statistics import quantiles
from typing import Any, NamedTuple

from msgspec.structs import replace

from stream_detect.config.units import SECOND
from stream_detect.events.roles import (
    TIME_WORDS,
    Profile,
    as_feature,
    as_number,
    as_times,
    profiles,
    words_of,
)
from stream_detect.onboarding import fleets
from stream_detect.onboarding.draft import Draft, Sample, Settings, given, monitor
from stream_detect.onboarding.percentages import percentages
from stream_detect.onboarding.senders import of_senders
from stream_detect.onboarding.times import choose_time, time_settings

# Prometheus's conventions, also as Telegraf passes them on; then Telegraf's and collectd's own.
CONVENTIONS = ("*_total", "*_count", "*_sum", "*.counter")
KNOWN_COUNTERS = (
    *("net.bytes_*", "net.packets_*", "net.err_*", "net.drop_*", "nstat.*", "cpu.time_*"),
    *("diskio.*[se]", "kernel.context_switches", "kernel.interrupts", "kernel.processes_forked"),
    *("swap.in", "swap.out", "system.uptime", "interface.if_*", "disk.disk_*"),
)
# A runtime's and an exporter's own housekeeping, and times, which jump by design.
NOISE = (
    *("go_gc_*", "go_memstats_*", "go_sched_*", "python_gc_*", "promhttp_*", "scrape_*"),
    "process_virtual_memory_*",
    *("*_created", "*_timestamp", "*_timestamp_seconds", "*_start_time_seconds"),
)
LEVELS = re.compile(r"(?<![a-z])(used|usage|free|available|percent|size|temp|memory|mem)")
FEWEST_RISES = 20  # without a fall, to show a counter
NAME_FIELDS = {
    "metric",
    "metric name",
    "metricname",
    "measurement",
    "name",
    "series",
    "kpi",
    "signal",
}
KIND_WORDS = {"type", "kind", "field", "variable", "parameter", "item", "counter", "unit"}
VALUE_FIELDS = {"value", "val", "metric value", "reading", "average"}
LABEL_FIELDS = {"quantile", "le", "version", "code", "status", "cpu", "core"}
SERIES = ["name", "labels"]
LEAST_CHANGE = given(min_change=("5%", "a steady series can be unusual without mattering"))
PER_SECOND = 1, 1e3, 1e6, 1e9  # the units in which times are told
DAY_SECONDS = 86_400

Readings = dict[tuple[str, ...], list[float]]  # by series, in order of time


def of_series(sample: Sample, time: str | None) -> Draft:
    """For the events of `input.series`, and of OpenTelemetry's metrics."""
    assert sample.input
    settings, events = sample.input, sample.events
    fields = {each.path: each for each in profiles(events[:5000])}
    beside = [each for path, each in fields.items() if path != "value"]
    when = fields[time] if time else choose_time(beside, len(events[:5000]))
    counters: list[str] = []
    if settings.series:
        names = {str(event.get("name")) for event in events}
        ignored = _ignored(names, _clocks(events, when))
        names = {name for name in names if not _matches(name, tuple(ignored))}
        events = [event for event in events if str(event.get("name")) in names]
        plain = [event for event in events if event.get("type") != "histogram"]
        counters, gauges = _counters(_readings(plain, SERIES, "value", when))
        series = replace(
            settings.series, counters=_patterns(counters), gauges=gauges, ignored=ignored
        )
        settings = replace(settings, series=series)
    labels = {"metric": "name"} | fleets.named_labels(beside)
    labelled = fleets.settings(labels)
    levels = [
        event
        for event in events
        if event.get("type") == "gauge" and event.get("name") not in counters
    ]
    monitors = _of_gauges(
        Gauges(levels, "name", SERIES, ["value"], labels), ["type == gauge"], True
    )
    totals = [e for e in events if e.get("type") == "counter" or e.get("name") in counters]
    rated = _of_counters(
        _readings(totals, SERIES, "value", when), SERIES, "value", "type == counter"
    )
    monitors.append(rated + labelled)
    if not settings.series or any(event.get("type") == "histogram" for event in events):
        features = ["median(buckets)", "p95(buckets)"]
        timing = monitor("histograms", key=SERIES, where="type == histogram", features=features)
        monitors.append(timing + LEAST_CHANGE + labelled)
    monitors += of_senders(events, beside, when, are_metrics=True)
    return Draft(time_settings(when), settings, monitors)


def _of_counters(readings: Readings, key: list[str], value: str, where: str) -> Settings:
    steps = [later > earlier for each in readings.values() for earlier, later in pairwise(each)]
    lone = None if steps and all(steps) else 2
    persistence = lone, "a counter that mostly stands still takes a lone step now and then"
    rated = monitor("counters", key=key, where=where, features=[f"rate({value})"])
    return rated + given(persistence=persistence) + LEAST_CHANGE


class Gauges(NamedTuple):
    events: list[dict[str, Any]]
    name: str  # the field with the metric's
    key: list[str]
    features: list[str]  # the value first
    labels: fleets.Labels


def _of_gauges(gauges: Gauges, tests: list[str], timed: bool) -> list[Settings]:
    """Those that run out have monitors of their own, with a limit."""
    events, name, key, features, labels = gauges
    values, limited = defaultdict(list), defaultdict(list)
    for event in events:
        values[str(event.get(name))].append(event.get(features[0]))
    # Such a series may as well be the share that is free.
    by_state = {event.get(name) for event in events if "state=" in str(event.get("labels"))}
    for metric, limit in percentages(values).items():
        if limit.is_certain and metric not in by_state and '"' not in metric:
            limited[limit].append(metric)

    def of_some(title: str, about: str, names: list[str], test: list[str], first: Any) -> Settings:
        own = [event for event in events if str(event.get(name)) in names]
        group = fleets.peers(own, key, labels, features) if timed else None
        watched = [first, *map(as_feature, features[1:])]
        where = " and ".join(tests + test) or None
        settings = monitor(title, about, key=key, where=where, features=watched)
        return settings + fleets.settings(labels, group)

    apart = [metric for names in limited.values() for metric in names]
    others, value = [each for each in values if each not in apart], as_feature(features[0])
    about = "a model for each series"
    monitors = [of_some("gauges", about, others, _among(name, "not in", apart), value)]
    monitors[0] += LEAST_CHANGE
    for limit, names in limited.items():
        title = f"{limit.resource}-{limit.side}-{limit.limit}"
        limited_value, test = {features[0]: limit.settings(timed)}, _among(name, "in", names)
        monitors.append(of_some(title, limit.comment, names, test, limited_value))
    return monitors


def _among(field: str, operator: str, names: list[str]) -> list[str]:
    """The test of a filter, if there are any names."""
    listed = ", ".join(f'"{each}"' for each in names if '"' not in each)
    field = field if re.fullmatch(r"[\w.]+", field) else f'"{field}"'
    return [f"{field} {operator} [{listed}]"] if listed else []


def name_and_value(
    events: list[dict[str, Any]], fields: list[Profile]
) -> tuple[Profile, Profile] | None:
    """Of flat rows where one column names a metric, and another holds its value."""
    numbers = (each for each in fields if each.role == "number")
    if not (
        value := next((each for each in numbers if " ".join(each.words) in VALUE_FIELDS), None)
    ):
        return None

    def is_name(each: Profile) -> bool:
        named = " ".join(each.words) in NAME_FIELDS
        if each.role != "text" or not 1 < each.distinct <= len(each.values) / 2:
            return False
        return named or (
            bool(KIND_WORDS & set(each.words)) and _parts(events, each.path, value.path)
        )

    names = sorted(
        filter(is_name, fields), key=lambda each: (each.words == ["name"], each.path.count("."))
    )
    return (names[0], value) if names else None


def _parts(events: list[dict[str, Any]], name: str, value: str) -> bool:
    """Whether the values of some of its kinds have nothing in common."""
    kinds = defaultdict(list)
    for event in events:
        if not math.isnan(number := as_number(event.get(value))):
            kinds[str(event.get(name))].append(number)
    ranges = [quantiles(each, n=10) for each in kinds.values() if len(each) >= 10]
    return bool(ranges) and max(each[0] for each in ranges) > min(each[-1] for each in ranges)


def _is_label(field: Profile) -> bool:
    named = field.role in ("text", "id", "flag") or " ".join(field.words) in LABEL_FIELDS
    return named and 0 < field.distinct <= len(field.values) / 2


def of_rows(
    events: list[dict[str, Any]],
    fields: list[Profile],
    name: Profile,
    value: Profile,
    time: Profile | None,
) -> tuple[list[Profile], list[Settings]]:
    """The fields that are used, and the monitors."""
    series = [name, *(each for each in fields if each not in (name, value) and _is_label(each))]
    numbers = [each for each in fields if each.role == "number" and each not in series]
    key, paths = [each.path for each in series], [each.path for each in numbers]
    readings = _readings(events, key, value.path, time) if time else {}
    counters = _counters(readings)[0]
    labels = {"metric": name.path} | fleets.named_labels(series[1:])
    levels = [event for event in events if str(event.get(name.path)) not in counters]
    gauges = Gauges(levels, name.path, key, sorted(paths, key=value.path.__ne__), labels)
    monitors = _of_gauges(gauges, _among(name.path, "not in", counters), bool(time))
    for where in _among(name.path, "in", counters):
        totals = {each: own for each, own in readings.items() if each[0] in counters}
        monitors.append(_of_counters(totals, key, value.path, where) + fleets.settings(labels))
    return series + numbers, monitors


def _readings(
    events: list[dict[str, Any]], key: list[str], value: str, time: Profile | None
) -> Readings:
    """The key begins with the metric's name."""
    times = as_times([event.get(time.path if time else "") for event in events])
    readings = defaultdict(list)
    for event in (events[row] for row in times.argsort(kind="stable")):
        if event.get(key[0]) is not None and not math.isnan(number := as_number(event.get(value))):
            readings[tuple(str(event.get(path)) for path in key)].append(number)
    return readings


def _counters(readings: Readings) -> tuple[list[str], list[str]]:
    """The names of counters, and of gauges that are named like counters."""
    rises, falls = Counter[str](), Counter[str]()
    for (metric, *_), numbers in readings.items():
        rises[metric] += sum(later > earlier for earlier, later in pairwise(numbers))
        # A counter that is reset falls to near nothing.
        falls[metric] += sum(
            earlier / 2 < later < earlier or later < 0 for earlier, later in pairwise(numbers)
        )
        falls[metric] += max(sum(later < earlier for earlier, later in pairwise(numbers)) - 2, 0)
    counters, gauges = [], []
    for metric in sorted(rises):
        conventional = _matches(metric, CONVENTIONS)
        is_shown = rises[metric] >= FEWEST_RISES and not LEVELS.search(metric.lower())
        if not falls[metric] and (conventional or is_shown or _matches(metric, KNOWN_COUNTERS)):
            counters.append(metric)
        elif conventional:
            gauges.append(metric)
    return counters, gauges


def _clocks(events: list[dict[str, Any]], time: Profile | None) -> set[str]:
    """The metrics that tell a recent time. A count can pass for one, so the name must agree."""
    named = [each for each in events if TIME_WORDS & set(words_of(str(each.get("name"))))]
    seconds = as_times([each.get(time.path if time else "") for each in named]) / SECOND
    return {
        str(event.get("name"))
        for event, now in zip(named, seconds.tolist(), strict=True)
        if any(abs(as_number(event.get("value")) / unit - now) < DAY_SECONDS for unit in PER_SECOND)
    }


def _ignored(names: set[str], clocks: set[str]) -> list[str]:
    """Noise, times, and sums that would page for a second time what their quantiles have."""
    sums = sorted(name.removesuffix("_sum") for name in names if name.endswith("_sum"))
    told = [f"{_literal(each)}_sum" for each in sums if names & {each, f"{each}_bucket"}]
    noise = [each for each in NOISE if any(fnmatchcase(name, each) for name in names)]
    noise += sorted(_literal(each) for each in clocks if not _matches(each, NOISE))
    return noise + (["*_sum"] if told and len(told) == len(sums) else told)


def _literal(name: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", name)


def _patterns(counters: list[str]) -> list[str]:
    """The conventions hold for names that the sample missed, too."""
    others = (name for name in counters if not _matches(name, CONVENTIONS))
    return [*CONVENTIONS, *map(_literal, others)]


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def of_spans(sample: Sample) -> Draft:
    features = {
        "rate": "count",
        "errors": {"value": "share", "where": "error == true", "direction": "up"},
        "median": {"value": "median(duration_ms)", "direction": "up"},
        "slowest": {"value": "p95(duration_ms)", "direction": "up"},
    }
    requests = monitor("requests", key=["service", "operation"], window="1m", features=features)
    events, fields = sample.events, profiles(sample.events)
    time = choose_time(fields, len(events))
    labels = fleets.named_labels(fields) | {"operation": "operation"}
    monitors = [requests + fleets.settings(labels), *of_senders(events, fields, time)]
    return Draft(time_settings(time), sample.input, monitors)
