"""Features that relate an event to the key's earlier ones: trailing totals and gaps.

An event whose time is too far ahead to believe gets no value, and leaves no trace.
"""

import math

import numpy as np

from stream_detect.arrays import Array, Floats, Ints, record
from stream_detect.compiled import helper, kernel
from stream_detect.config.features import Feature
from stream_detect.engine.features.filters import inputs
from stream_detect.engine.points import Events
from stream_detect.engine.stored_rows import as_records, width
from stream_detect.engine.time.clock import NEAR
from stream_detect.state import Table

PIECES = 8  # a trailing total is exact up to this many events in its period
MISDATED = NEAR  # a memory this far in the future came from a wrong time

PIECE = record(first="f8", last="f8", total="f8")  # neighbouring events, merged
PREVIOUS = record(known="f8", time="f8", spare="f8")  # a key's previous event


class EventFeature:
    """Computes one feature of a per-event monitor."""

    def __init__(self, keys: Table, name: str, feature: Feature) -> None:
        self._keys, self._name, self._feature = keys, name, feature
        if feature.period:
            keys.declare(name, (PIECES + 1, width(PIECE)))  # the last one's `first` is their number
        elif feature.function != "value":
            keys.declare(name, (width(PREVIOUS),))

    def values(self, events: Events) -> Floats:
        feature = self._feature
        if feature.function == "value":
            return inputs(feature, events.batch)
        out = np.full(len(events.slots), np.nan)
        given = (
            events.slots,
            events.batch.times,
            events.moments.heard,
            inputs(feature, events.batch),
        )
        if feature.period:
            _trail(*given, feature.period, as_records(self._keys[self._name], PIECE), out)
        else:
            _gaps(*given, as_records(self._keys[self._name], PREVIOUS), out)
        return out.round() if feature.is_count else out


@kernel
def _gaps(slots: Ints, times: Ints, heard: Ints, values: Floats, state: Array, out: Floats) -> None:
    for row in range(len(slots)):
        previous, time = state[slots[row]], times[row]
        if math.isnan(values[row]) or time > heard[row]:
            continue
        if previous.known and previous.time <= heard[row] + MISDATED:
            if time < previous.time:
                continue
            out[row] = (time - previous.time) / 1e6
        previous.known, previous.time = 1.0, time


@kernel
def _trail(
    slots: Ints, times: Ints, heard: Ints, values: Floats, period: int, state: Array, out: Floats
) -> None:
    for row in range(len(slots)):
        if times[row] > heard[row]:
            continue
        pieces, time = state[slots[row]], float(times[row])
        count = int(pieces[PIECES].first)
        if count and pieces[count - 1].last > heard[row] + MISDATED:
            count = 0
        if count:
            time = max(time, pieces[count - 1].last)
        while count and pieces[0].last <= time - period:
            count = _remove(pieces, count, 0)
        if not math.isnan(values[row]):
            if count == PIECES:
                count = _merge_closest(pieces)
            pieces[count].first, pieces[count].last = time, time
            pieces[count].total = values[row]
            count += 1
        pieces[PIECES].first = count
        out[row] = _total(pieces, count, time - period)


@helper
def _remove(pieces: Array, count: int, removed: int) -> int:
    for piece in range(removed, count - 1):
        pieces[piece] = pieces[piece + 1]
    return count - 1


@helper
def _merge_closest(pieces: Array) -> int:
    best, shortest = 0, math.inf
    for piece in range(PIECES - 1):
        span = pieces[piece + 1].last - pieces[piece].first
        if span < shortest:
            best, shortest = piece, span
    pieces[best].last = pieces[best + 1].last
    pieces[best].total += pieces[best + 1].total
    return _remove(pieces, PIECES, best + 1)


@helper
def _total(pieces: Array, count: int, start: float) -> float:
    """A piece that began before the period counts by the share of it that lies within."""
    total = 0.0
    for piece in range(count):
        first, last = pieces[piece].first, pieces[piece].last
        total += pieces[piece].total * (1.0 if first > start else (last - start) / (last - first))
    return total
