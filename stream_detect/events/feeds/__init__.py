"""Records that are not one flat event each. A feed says where in a tree of them its events are."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stream_detect.arrays import Bytes, Ints
from stream_detect.config.input import Input
from stream_detect.events.cells import KIND, Cells, Fanout, Spans
from stream_detect.events.feeds import connect, otlp, series
from stream_detect.events.feeds.binary import EVERYTHING, Growth, Pieces, TypeReader
from stream_detect.events.feeds.tree import Nodes, Tree, positions
from stream_detect.events.feeds.unnest import FeedEvents, Unread, unnest
from stream_detect.events.objects import document, opened, python_value
from stream_detect.events.rejects import (
    LARGEST_RECORD,
    MOST_EVENTS,
    NOT_AN_OBJECT,
    TOMBSTONE,
    TOO_LARGE,
    TOO_MANY,
)
from stream_detect.events.schemas.layouts import TypeLayout
from stream_detect.events.schemas.wanted import wanted_of

BYTES_AT_ONCE = 1 << 20  # a tree takes up to 40 times as much
SAMPLED_EVENTS, MOST_PATHS, MOST_SCHEMAS = 5000, 1000, 64
SAMPLED_BYTES, TRANSLATED_BYTES = 8 << 20, 1 << 20
SAMPLED_POINTS = 20_000  # or lines: a counter or a varying word shows only when it comes again
OTLP_FIELDS = {
    "otlp_metrics": otlp.METRIC_FIELDS,
    "otlp_spans": otlp.SPAN_FIELDS,
    "otlp_logs": otlp.LOG_FIELDS,
}


class Writers(NamedTuple):
    """The schemas of records. Whatever has none is JSON, unless it has a reason to be rejected."""

    layouts: list[TypeLayout]
    which: Ints  # by record; -1 for none
    reasons: Ints

    def take(self, rows: Ints | slice) -> "Writers":
        return Writers(self.layouts, self.which[rows], self.reasons[rows])


def _roots(tree: Tree, records: Unread) -> Nodes:
    starts, ends, reasons, roots = records
    if len(rows := np.flatnonzero((roots == 0) & (reasons == 0))):
        faults = np.zeros_like(rows)
        roots[rows] = tree.add_json(starts[rows], ends[rows], faults)
        reasons[rows] = faults
    return roots


def _json(tree: Tree, records: Unread, settings: Input) -> FeedEvents:
    events = unnest(tree, _roots(tree, records), settings.unnest or "", optional=True)
    return series.samples(tree, events, settings.series) if settings.series else events


def _text(tree: Tree, records: Unread, settings: Input) -> FeedEvents:
    from stream_detect.events.feeds.lines import lines  # polars is slow to import

    return lines(tree, records, settings)


FEEDS: dict[str, Callable[[Tree, Unread, Input], FeedEvents]] = {
    "json": _json,
    "connect": connect.rows_of_tables,
    "otlp_metrics": otlp.metrics,
    "otlp_spans": otlp.spans,
    "otlp_logs": otlp.logs,
    "text": _text,
}


class Feed:
    """A format whose cells have a row for each event, and one for each record that is rejected."""

    def __init__(self, settings: Input, paths: Sequence[str | None]) -> None:
        self._settings, self._paths = settings, paths
        self._numbers_elements = settings.feed not in ("connect", "text")
        # An array must be entered, even if nothing in it is read.
        wanted = [
            *paths,
            f"{settings.unnest}.*",
            *(settings.series.paths if settings.series else ()),
        ]
        self._level = lru_cache(MOST_SCHEMAS)(partial(TypeReader, wanted=wanted_of(wanted)))

    def cells(self, data: Bytes, starts: Ints, ends: Ints, writers: Writers | None = None) -> Cells:
        tree, unread = _unread(Spans(data, starts, ends))
        sizes, tables, rows = ends - starts, [], []
        is_large = sizes > BYTES_AT_ONCE  # alone, its limits cannot depend on neighbours
        cuts = np.flatnonzero((np.diff(np.cumsum(sizes) // BYTES_AT_ONCE) != 0) | is_large[:-1]) + 1
        for first, stop in pairwise([0, *cuts.tolist(), len(starts)]):
            portion = slice(first, stop)
            own = Unread._make(each[portion] for each in unread)
            nodes, owners = self._portion(tree, own, writers and writers.take(portion))
            tables.append(tree.cells(nodes).table)
            rows.append(owners + first)
            tree.clear()
        owners = np.concatenate(rows)
        fanout = Fanout(len(starts), owners, positions(owners) if self._numbers_elements else None)
        return Cells(tree.data, np.concatenate(tables), unread.reasons[owners], fanout)

    def _portion(self, tree: Tree, unread: Unread, writers: Writers | None) -> tuple[Nodes, Ints]:
        """The nodes by path and row, and each row's record."""
        if writers:
            _follow_schemas(tree, unread, writers, self._level)
        events, reasons = FEEDS[self._settings.feed](tree, unread, self._settings), unread.reasons
        counts = np.bincount(events.rows, minlength=len(reasons))
        reasons[counts > MOST_EVENTS] = TOO_MANY
        nodes = np.empty((len(self._paths), len(events.rows)), np.int64)
        for column, path in enumerate(self._paths):
            nodes[column] = 0 if path is None else events.field(path)
        rows = events.rows
        if len(rejected := np.flatnonzero(reasons)):
            kept = reasons[rows] == 0
            places = np.searchsorted(rows[kept], rejected)
            rows, nodes = (
                np.insert(rows[kept], places, rejected),
                np.insert(nodes[:, kept], places, 0, 1),
            )
        return nodes, rows


def _unread(records: Spans) -> tuple[Tree, Unread]:
    data, starts, ends = records
    reasons = np.where(starts < 0, TOMBSTONE, TOO_LARGE * (ends - starts > LARGEST_RECORD))
    usable = reasons == 0
    first = starts[usable].min(initial=len(data))
    tree = Tree(data[first : ends[usable].max(initial=0)])
    return tree, Unread((starts - first) * usable, (ends - first) * usable, reasons, 0 * starts)


def _follow_schemas(
    tree: Tree, records: Unread, writers: Writers, level_of: Callable[[TypeLayout], TypeReader]
) -> None:
    starts, ends, reasons, roots = records
    np.copyto(reasons, writers.reasons, where=reasons == 0)
    growth = Growth(tree, reasons)
    for number, layout in enumerate(writers.layouts):
        if len(rows := np.flatnonzero((writers.which == number) & (reasons == 0))):
            roots[rows] = level_of(layout).grow(growth, Pieces(starts[rows], ends[rows], rows))
    reasons[(writers.which >= 0) & (reasons == 0) & tree.is_scalar(roots)] = NOT_AN_OBJECT
    roots[reasons != 0] = 0


def as_json(records: Spans, writers: Writers | None, share: float) -> Spans:
    """For a sample: slowly, and only this share of a megabyte. What cannot be read is empty."""
    if not writers:
        return records
    rows = _first_rows(records, share * TRANSLATED_BYTES)
    tree, unread = _unread(records.take(rows))
    _follow_schemas(tree, unread, writers.take(rows), partial(TypeReader, wanted=EVERYTHING))
    values = zip(records.take(rows).values(), unread.roots.tolist(), unread.reasons, strict=True)
    return Spans.of(
        [
            json.dumps(tree.python_value(root)).encode() if root else b"" if reason else value
            for value, root, reason in values
        ]
    )


def _first_rows(records: Spans, size: float) -> Ints:
    """Those that begin within so many bytes."""
    sizes = records.ends - records.starts
    return np.flatnonzero(np.cumsum(sizes) - sizes < size)


def sample(settings: Input, records: Spans) -> tuple[list[dict[str, Any]], list[int]]:
    """The first events by path, slowly, and the record of each."""
    paths = offered(settings, records)
    cells = Feed(settings, paths).cells(*records.take(_first_rows(records, SAMPLED_BYTES)))
    assert cells.fanout
    most = SAMPLED_POINTS if settings.series or settings.feed == "text" else SAMPLED_EVENTS
    rows = np.flatnonzero(cells.reasons == 0)[:most]
    events = [
        {
            path: python_value(cells, row, column)
            for column, path in enumerate(paths)
            if cells.table[row, column, KIND]
        }
        for row in rows.tolist()
    ]
    return events, cells.fanout.rows[rows].tolist()


def offered(settings: Input, records: Spans) -> list[str]:
    """The paths that the feed has, as far as these records show."""
    if settings.feed in OTLP_FIELDS:
        return list(OTLP_FIELDS[settings.feed])
    if settings.feed == "text":
        from stream_detect.events.feeds.lines import fields  # polars is slow to import

        return fields(settings)
    paths = dict.fromkeys(series.FIELDS if settings.series else ())
    for each in map(document, records.take(slice(200)).values()):
        if settings.feed == "connect" and isinstance(each, dict) and "schema" in each:
            each = each.get("payload", each)
        with suppress(RecursionError):
            paths |= dict.fromkeys(_paths(each, "", f"{settings.unnest}."))
    own = f"{settings.series.value}." if settings.series else "."
    holders = {"", *(path.rpartition(".")[0] for path in paths)} - set(series.FIELDS)
    return [path for path in paths if path not in holders and not path.startswith(own)][:MOST_PATHS]


def _paths(value: Any, prefix: str, unnested: str) -> Iterator[str]:
    value = opened(value)
    if isinstance(value, list) and unnested.startswith(prefix):
        for item in value[:200]:
            yield from _paths(item, prefix, unnested)
    elif isinstance(value, dict) and value.keys() != {"scale", "value"}:
        for name, member in value.items():
            yield from _paths(member, f"{prefix}{name}.", unnested)
    else:
        yield prefix[:-1]
