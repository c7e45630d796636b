"""OpenTelemetry's metrics, spans and logs. Its JSON and its Protobuf give the same tree."""

from functools import cached_property, reduce

import numpy as np

from stream_detect.arrays import Bools, Floats, Ints
from stream_detect.config.input import Input
from stream_detect.events.batch import NO_TIME
from stream_detect.events.cells import BOOLEAN, END, INSTANT, KIND, NULL, START, TEXT, Spans
from stream_detect.events.feeds import otlp_messages, series
from stream_detect.events.feeds.series_names import HEXADECIMAL, Pairs, join_columns, spell_labels
from stream_detect.events.feeds.tree import Nodes, Tree, either, hashed, positions, scattered
from stream_detect.events.feeds.unnest import FeedEvents, Unread, unnest
from stream_detect.events.rejects import MALFORMED
from stream_detect.events.values import buckets, scalars
from stream_detect.events.values.texts import is_among

# Those that a sample shows. Any other attribute can be named too.
WHEREABOUTS = (
    *("host.name", "service.instance.id", "service.version", "cloud.availability_zone"),
    *("cloud.region", "k8s.namespace.name", "k8s.cluster.name", "deployment.environment.name"),
)
SHARED_FIELDS = ("time", "service", *(f"resource.{key}" for key in WHEREABOUTS))
METRIC_FIELDS = (*SHARED_FIELDS, *series.FIELDS, "unit")
SPAN_FIELDS = (*SHARED_FIELDS, "operation", "duration_ms", "error", "trace_id")
LOG_FIELDS = (*SHARED_FIELDS, "severity", "message", "trace_id")

KINDS = ("gauge", "sum", "histogram", "exponentialHistogram", "summary")
SUM, HISTOGRAM, EXPONENTIAL, SUMMARY = range(1, 5)
# These describe a process at length, and never tell two apart.
DESCRIPTIONS = ("telemetry.", "os.", "process.command", "process.executable.", "process.runtime.")
TRACE_ID_BYTES = 16
NO_RECORDED_VALUE = 1  # the lowest bit of a point's flags


class Attributes:
    """Those of some holders, looked through once however many are wanted."""

    def __init__(self, tree: Tree, holders: Nodes, path: str = "attributes") -> None:
        self._tree, self._holders, self._path = tree, holders, path

    @cached_property
    def _pairs(self) -> Pairs:
        tree = self._tree
        owners, pairs = tree.items(tree.get(self._holders, self._path))
        names = hashed(tree.spans(tree.get(pairs, "key")))
        return Pairs(owners, names, _plain(tree, tree.get(pairs, "value")))

    def get(self, key: str) -> Nodes:
        owners, names, values = self._pairs
        named = np.flatnonzero(is_among(names, key))
        return scattered(owners[named], values[named], len(self._holders))

    def labels(self) -> Spans:
        tree, count = self._tree, len(self._holders)
        spelled = spell_labels(tree, self._pairs, count, lambda key: key.startswith(DESCRIPTIONS))
        return tree.spans(tree.add_texts(spelled))


class Signal:
    """The items of a request, each with the attributes of its resource."""

    def __init__(self, tree: Tree, records: Unread, signal: str, items: str) -> None:
        resources = unnest(tree, _requests(tree, records, signal), f"resource{signal}")
        self.resources = Attributes(tree, resources.field(f"resource{signal}.resource"))
        inner = unnest(tree, resources.field(f"resource{signal}"), f"scope{signal}.{items}")
        self.items, self.owners = inner.field(f"scope{signal}.{items}"), inner.rows
        self._records = resources.rows

    def events(self, own: Attributes, owners: Ints) -> FeedEvents:
        """With the fields that all signals have."""

        def field(path: str) -> Nodes:
            holder, _, key = {"service": "resource.service.name"}.get(path, path).partition(".")
            if holder == "resource":
                return self.resources.get(key)[owners]
            return own.get(key) if holder == "attributes" else np.zeros_like(owners)

        return FeedEvents(self._records[owners], field)


def _requests(tree: Tree, records: Unread, signal: str) -> Nodes:
    starts, ends, reasons, _ = records
    is_json = ends > starts
    is_json[is_json] = tree.data[starts[is_json]] == ord("{")
    roots, rules = np.zeros_like(starts), otlp_messages.rules(f"otlp_{signal.lower()}")
    for rows in (np.flatnonzero(is_json), np.flatnonzero(~is_json & (reasons == 0))):
        faults = np.zeros_like(rows)
        if is_json[rows].any():
            roots[rows] = tree.add_json(starts[rows], ends[rows], faults)
        elif len(rows):
            roots[rows] = tree.add_protobuf(starts[rows], ends[rows], faults, *rules)
        reasons[rows] = faults
    # JSON of another signal, or of no OTLP at all, must not pass for an empty request.
    is_foreign = (tree.get(roots, f"resource{signal}") == 0) & (ends - starts > len("{}"))
    reasons[is_foreign & (reasons == 0)] = MALFORMED
    return roots


def spans(tree: Tree, records: Unread, _: Input) -> FeedEvents:
    signal = Signal(tree, records, "Spans", "spans")
    items = signal.items
    ends = _times(tree, items, "endTimeUnixNano")

    def errors() -> Nodes:
        failed = tree.is_among(tree.get(items, "status.code"), "2", "STATUS_CODE_ERROR")
        return tree.add(BOOLEAN, failed.astype(np.int64))

    return signal.events(Attributes(tree, items), signal.owners).having(
        time=lambda: _instants(tree, ends),
        operation=lambda: tree.get(items, "name"),
        duration_ms=lambda: tree.add_numbers(_elapsed(tree, items, ends) / 1e3),
        error=errors,
        trace_id=lambda: _trace_ids(tree, items),
    )


def logs(tree: Tree, records: Unread, _: Input) -> FeedEvents:
    signal = Signal(tree, records, "Logs", "logRecords")
    items = signal.items
    own, observed = (_times(tree, items, each) for each in ("timeUnixNano", "observedTimeUnixNano"))
    return signal.events(Attributes(tree, items), signal.owners).having(
        time=lambda: _instants(tree, np.where(own == NO_TIME, observed, own)),
        severity=lambda: tree.get(items, "severityText"),
        message=lambda: _messages(tree, tree.get(items, "body")),
        trace_id=lambda: _trace_ids(tree, items),
    )


def _messages(tree: Tree, bodies: Nodes) -> Nodes:
    """A body is the message, or a map that holds it."""
    messages = _plain(tree, bodies)
    if messages.all():
        return messages
    members = Attributes(tree, bodies, "kvlistValue.values")
    return reduce(either, map(members.get, ("message", "msg", "log")), messages)


def metrics(tree: Tree, records: Unread, _: Input) -> FeedEvents:
    signal = Signal(tree, records, "Metrics", "metrics")
    bodies, kinds = np.zeros((2, len(signal.items)), np.int64)
    for number, kind in enumerate(KINDS):
        if len(rows := np.flatnonzero(bodies == 0)):
            bodies[rows], kinds[rows] = tree.get(signal.items[rows], kind), number
    which, points = tree.items(tree.get(bodies, "dataPoints"))
    kinds, resources = kinds[which], signal.owners[which]
    times, attributes = _times(tree, points, "timeUnixNano"), Attributes(tree, points)
    # Such a point only says that a scrape has failed. Its zeros would look like a reset.
    is_recorded = _numbers_or_zero(tree, points, "flags") % 2 != NO_RECORDED_VALUE
    temporality = tree.get(bodies, "aggregationTemporality")
    is_delta = tree.is_among(temporality, "1", "AGGREGATION_TEMPORALITY_DELTA")[which]
    is_monotonic = tree.is_among(tree.get(bodies, "isMonotonic"), "true")[which]
    is_histogram = (kinds == HISTOGRAM) | (kinds == EXPONENTIAL)
    is_counter = (is_monotonic & ~is_delta) | (kinds == SUMMARY)
    types = np.select([is_histogram, is_counter], [series.HISTOGRAM, series.COUNTER], series.GAUGE)

    def values() -> Nodes:
        """A delta is rated here. A running total needs its previous point, so `rate` does that."""
        doubles = tree.get(points * (kinds <= SUM), "asDouble")
        whole = tree.get(points * (kinds <= SUM) * (doubles == 0), "asInt")
        amounts = tree.numbers(doubles + whole + tree.get(points * (kinds > SUM), "count"))
        amounts[(kinds > SUM) & np.isnan(amounts)] = 0  # both encodings leave out a zero
        deltas = np.flatnonzero(is_delta)
        seconds = _elapsed(tree, points[deltas], times[deltas]) / 1e6
        amounts[deltas] /= np.where(seconds > 0, seconds, np.nan)
        return tree.add_numbers(np.where(is_recorded, amounts, np.nan))

    def labels() -> Nodes:
        shared, own = signal.resources.labels(), attributes.labels()
        return tree.add_texts(join_columns(tree, [shared.take(resources), own], b","))

    def histograms() -> Nodes:
        """It packs even when there are no points, so that a warm-up compiles that."""
        packed = np.repeat(tree.add(NULL, np.zeros(1, np.int64)), len(points))
        for kind, pack in ((HISTOGRAM, _explicit), (EXPONENTIAL, _exponential)):
            if len(rows := np.flatnonzero((kinds == kind) & is_recorded)) or not len(points):
                packed[rows] = pack(tree, points[rows], ~is_delta[rows])
        return packed

    return signal.events(attributes, resources).having(
        time=lambda: _instants(tree, times),
        name=lambda: tree.get(signal.items, "name")[which],
        labels=labels,
        type=lambda: series.type_names(tree, types),
        value=values,
        buckets=histograms,
        unit=lambda: tree.get(signal.items, "unit")[which],
    )


def _explicit(tree: Tree, points: Nodes, cumulative: Bools) -> Nodes:
    owners, counts = tree.items(tree.get(points, "bucketCounts"))
    layouts, which = tree.without_repeats(tree.get(points, "explicitBounds"))
    bound_owners, bounds = tree.items(layouts)
    sizes = np.bincount(bound_owners, minlength=len(layouts))
    sizes, firsts = sizes[which], (np.cumsum(sizes) - sizes)[which]
    places, edges = positions(owners), np.append(tree.numbers(bounds), np.inf)
    uppers = edges[np.where(places < sizes[owners], firsts[owners] + places, -1)]
    groups = places >> buckets.coarsening(owners, len(points))[owners]
    lowest = np.minimum(edges[np.where(sizes > 0, firsts, -1)], 0), np.zeros(len(points))
    return tree.add_texts(
        buckets.pack(owners, groups, uppers, tree.numbers(counts), *lowest, cumulative)
    )


def _exponential(tree: Tree, points: Nodes, cumulative: Bools) -> Nodes:
    """Bucket i ends at 2 ** ((i + 1) / 2 ** scale)."""
    owners, counts = tree.items(tree.get(points, "positive.bucketCounts"))
    scales = _numbers_or_zero(tree, points, "scale").clip(-10, 20)
    offsets = _numbers_or_zero(tree, points, "positive.offset").clip(-(2**31), 2**31).astype(int)
    shifts = buckets.coarsening(owners, len(points))
    groups = (offsets[owners] + positions(owners)) >> shifts[owners]
    steps = 2.0 ** (shifts - scales)
    with np.errstate(over="ignore"):
        uppers, lowest = 2 ** ((groups + 1) * steps[owners]), 2 ** ((offsets >> shifts) * steps)
    zeros = _numbers_or_zero(tree, points, "zeroCount")
    return tree.add_texts(
        buckets.pack(owners, groups, uppers, tree.numbers(counts), lowest, zeros, cumulative)
    )


def _plain(tree: Tree, values: Nodes) -> Nodes:
    """What an AnyValue holds, unless that is an array or a map."""
    owners, members = tree.members(values)
    return scattered(owners, members * tree.is_scalar(members), len(values))


def _numbers_or_zero(tree: Tree, holders: Nodes, path: str) -> Floats:
    """Both encodings leave out a zero."""
    nodes = tree.get(holders, path)
    return np.nan_to_num(tree.numbers(nodes)) if nodes.any() else np.zeros(len(nodes))


def _times(tree: Tree, holders: Nodes, name: str) -> Ints:
    cells, times = tree.cells(tree.get(holders, name)), np.empty_like(holders)
    scalars.read_times(cells.data, cells.table, 0, ord("."), -3, times)
    return np.where(times > 0, times, NO_TIME)


def _instants(tree: Tree, times: Ints) -> Nodes:
    return tree.add(np.where(times == NO_TIME, NULL, INSTANT), times)


def _elapsed(tree: Tree, holders: Nodes, ends: Ints) -> Floats:
    starts = _times(tree, holders, "startTimeUnixNano")
    return np.where((starts != NO_TIME) & (ends >= starts), ends - starts, np.nan)


def _trace_ids(tree: Tree, holders: Nodes) -> Nodes:
    """In hexadecimal, as JSON has them already."""
    ids = tree.get(holders, "traceId")
    cells = tree.cells(ids).table[:, 0]
    raw = np.flatnonzero(
        (cells[:, END] - cells[:, START] == TRACE_ID_BYTES) & (cells[:, KIND] == TEXT)
    )
    octets = tree.data[cells[raw, START, None] + np.arange(TRACE_ID_BYTES)]
    letters = HEXADECIMAL[np.stack([octets >> 4, octets & 15], axis=-1)].ravel()
    bounds = np.arange(len(raw) + 1) * 2 * TRACE_ID_BYTES
    ids[raw] = tree.add_texts(Spans(letters, bounds[:-1], bounds[1:]))
    return ids
