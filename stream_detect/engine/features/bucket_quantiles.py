"""A quantile of what a key's histogram has counted since its previous one.

OpenTelemetry sends a histogram whole. Prometheus sends each edge alone, in any order, and the
quantile belongs to the event that completes a scrape.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Bytes, Floats, Ints, Record, record
from stream_detect.compiled import helper, kernel
from stream_detect.config.features import Feature
from stream_detect.engine.features.filters import passes
from stream_detect.engine.features.velocity import MISDATED
from stream_detect.engine.points import Events
from stream_detect.events.values.buckets import (
    ALONE,
    BOUND_LETTERS,
    COUNT_LETTERS,
    EDGE_LETTERS,
    FIRST_LETTER,
    MOST_EDGES,
    RUNNING,
)
from stream_detect.state import Table

# An edge's latest total and its time. One that came alone also has what it gained since when.
EDGE = record(bound="f4", gain="f4", total="f8", time="i8", since="i8")
NO_GAIN = np.iinfo(np.int64).min  # in place of `since`
MISSED_SCRAPES = 3  # after which an edge is taken to be gone
POINT = record(bound="f8", count="f8")  # an edge of the histogram at hand


class _Histograms(NamedTuple):
    slots: Ints
    times: Ints
    data: Bytes
    starts: Ints
    sizes: Ints  # 0 for one that is not wanted


class _Answers(NamedTuple):
    quantiles: Floats
    columns: Ints  # of each in `values`
    values: Floats
    is_part: Bools


class BucketQuantiles:
    """The features that read one field, by their columns."""

    def __init__(self, keys: Table, features: dict[int, Feature]) -> None:
        self._name, self._feature = f"feature{min(features)}", features[min(features)]
        keys.declare(self._name, (MOST_EDGES,), EDGE)
        keys.declare(f"{self._name}_edges", (), np.int64)
        self._keys, self._columns = keys, np.array(list(features))
        self._quantiles = np.array([each.quantile or 0.0 for each in features.values()])

    def fill(self, events: Events, values: Floats) -> Bools:
        """Fill its columns. Returns which events are lone edges that complete no scrape."""
        feature, batch = self._feature, events.batch
        texts, wanted = batch.texts[feature.field or ""], batch.times <= events.moments.heard
        wanted &= passes(feature.where, batch) if feature.where else True
        data = np.require(texts.data, requirements="W")  # or the kernel compiles twice
        sizes = (texts.ends - texts.starts) * wanted
        given = _Histograms(events.slots, batch.times, data, texts.starts, sizes)
        out = _Answers(self._quantiles, self._columns, values, np.zeros(len(batch), bool))
        state = self._keys[self._name], self._keys[f"{self._name}_edges"]
        _read(given, *state, np.empty((2, MOST_EDGES + 1), POINT), out)
        return out.is_part


@kernel
def _read(given: _Histograms, state: Array, sizes: Ints, scratch: Array, out: _Answers) -> None:
    totals, gains = scratch[0], scratch[1]
    for row in range(len(given.slots)):
        slot, time, start = given.slots[row], given.times[row], given.starts[row]
        size, known, had = given.sizes[row] // EDGE_LETTERS, state[slot], sizes[slot]
        if size > MOST_EDGES or given.sizes[row] % EDGE_LETTERS:
            size = 0
        for edge in range(size):
            at = start + edge * EDGE_LETTERS
            bits = _number(given.data, at, BOUND_LETTERS) & RUNNING - 1
            totals[edge].bound = gains[edge].bound = np.uint32(bits).view(np.float32)
            count = _number(given.data, at + BOUND_LETTERS, COUNT_LETTERS)
            totals[edge].count = gains[edge].count = count
        marks = _number(given.data, start, BOUND_LETTERS) if size else 0
        if marks & ALONE:
            sizes[slot], is_news = _take_edge(known, had, totals[0], time)
            size = _gather(known, sizes[slot], gains) if is_news else 0
            out.is_part[row] = not size
        elif marks & RUNNING and had and time < known[0].time <= time + MISDATED:
            size = 0  # overtaken by a later reading
        elif marks & RUNNING:
            if had and totals[size - 1].count >= known[had - 1].total:  # or it was reset
                _subtract(gains, size, known, had)
            for edge in range(size):
                _set(known[edge], totals[edge], time)
            sizes[slot], size = size, size if had else 0
        for each in range(len(out.columns)):
            value = _quantile(gains, size, out.quantiles[each]) if size else math.nan
            out.values[row, out.columns[each]] = value


@helper
def _number(data: Bytes, at: int, letters: int) -> int:
    number = 0
    for letter in range(letters):
        number |= (int(np.int64(data[np.uint64(at + letter)])) - FIRST_LETTER & 63) << 6 * letter
    return number


@helper
def _set(edge: Record, given: Record, time: int) -> None:
    edge.bound, edge.total = given.bound, given.count
    edge.time, edge.since = time, NO_GAIN


@helper
def _take_edge(known: Array, size: int, given: Record, time: int) -> tuple[int, bool]:
    """Keeps the edges in order. Returns their number, and whether this one has a new gain."""
    place = 0
    while place < size and known[place].bound < given.bound:
        place += 1
    if place == size or known[place].bound != given.bound:
        if size >= MOST_EDGES - (given.bound < math.inf):  # the last edge always has room
            return size, False
        for later in range(size, place, -1):
            known[later] = known[later - 1]
        _set(known[place], given, time)
        return size + 1, False
    before, gain = known[place].time, given.count - known[place].total
    if time <= before <= time + MISDATED:
        return size, False  # repeated, or overtaken
    _set(known[place], given, time)
    if before > time:
        return size, False
    known[place].since, known[place].gain = before, gain
    kept = 0
    for edge in range(size):
        if known[edge].time >= time - MISSED_SCRAPES * (time - before):
            if kept < edge:
                known[kept] = known[edge]
            kept += 1
    return kept, True


@helper
def _gather(known: Array, size: int, gains: Array) -> int:
    """The gains, after a lower bound, if all edges have them for one period. Else 0."""
    last, was_reset = known[size - 1], False
    for edge in range(size):
        if known[edge].time != last.time or known[edge].since != last.since:
            return 0
        was_reset |= known[edge].gain < (known[edge - 1].gain if edge else 0)  # a bucket fell
    gains[0].bound, gains[0].count = min(known[0].bound, 0.0), 0.0
    for edge in range(size):
        gains[edge + 1].bound = known[edge].bound
        gains[edge + 1].count = known[edge].total if was_reset else known[edge].gain
    return size + 1 if size > 1 and last.bound == math.inf else 0


@helper
def _subtract(edges: Array, size: int, known: Array, had: int) -> None:
    """An exponential histogram's edges change, but only to fewer or to farther ones."""
    earlier = 0
    for edge in range(size):
        while earlier + 1 < had and known[earlier + 1].bound <= edges[edge].bound:
            earlier += 1
        edges[edge].count -= known[earlier].total


@helper
def _quantile(edges: Array, size: int, quantile: float) -> float:
    """Values count as spread evenly over their bucket, or as at the start of an endless one."""
    rank, edge = quantile * edges[size - 1].count, 0
    if not edges[size - 1].count > 0:
        return math.nan
    while edge < size - 1 and (edges[edge].count < rank or edges[edge].count <= 0):
        edge += 1
    lower, upper = edges[max(edge - 1, 0)], edges[edge]
    if not edge or math.isinf(upper.bound):
        return float(lower.bound)
    share = (rank - lower.count) / (upper.count - lower.count)
    return float(lower.bound + (upper.bound - lower.bound) * share)
