"""Features that relate an event to the key's earlier ones: trailing totals and gaps.

An event whose time is too far ahead to believe gets no value, and leaves no trace.
"""

import math

import numpy as np

from stream_detect.arrays import Floats, Ints
from stream_detect.compiled import helper, kernel
from stream_detect.config.features import Feature
from stream_detect.engine.features.filters import inputs
from stream_detect.engine.points import Events
from stream_detect.engine.time.clock import NEAR
from stream_detect.state import Table

PIECES = 8  # a trailing total is exact up to this many events in its period
MISDATED = NEAR  # a memory this far in the future came from a wrong time

FIRST, LAST, TOTAL = range(3)  # a piece: neighbouring events, merged
KNOWN, TIME = range(2)  # a key's previous event


class EventFeature:
    """Computes one feature of a per-event monitor."""

    def __init__(self, keys: Table, name: str, feature: Feature) -> None:
        self._keys, self._name, self._feature = keys, name, feature
        if feature.period:
            keys.declare(name, (PIECES + 1, 3))  # the last row holds the number of pieces
        elif feature.function != "value":
            keys.declare(name, (3,))  # as released, with a spare column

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
            _trail(*given, feature.period, self._keys[self._name], out)
        else:
            _gaps(*given, self._keys[self._name], out)
        return out.round() if feature.is_count else out


@kernel
def _gaps(
    slots: Ints, times: Ints, heard: Ints, values: Floats, state: Floats, out: Floats
) -> None:
    for row in range(len(slots)):
        previous, time = state[slots[row]], times[row]
        if math.isnan(values[row]) or time > heard[row]:
            continue
        if previous[KNOWN] and previous[TIME] <= heard[row] + MISDATED:
            if time < previous[TIME]:
                continue
            out[row] = (time - previous[TIME]) / 1e6
        previous[KNOWN], previous[TIME] = 1.0, time


@kernel
def _trail(
    slots: Ints, times: Ints, heard: Ints, values: Floats, period: int, state: Floats, out: Floats
) -> None:
    for row in range(len(slots)):
        if times[row] > heard[row]:
            continue
        pieces, time = state[slots[row]], float(times[row])
        count = int(pieces[PIECES, 0])
        if count and pieces[count - 1, LAST] > heard[row] + MISDATED:
            count = 0
        if count:
            time = max(time, pieces[count - 1, LAST])
        while count and pieces[0, LAST] <= time - period:
            count = _remove(pieces, count, 0)
        if not math.isnan(values[row]):
            if count == PIECES:
                count = _merge_closest(pieces)
            pieces[count, FIRST], pieces[count, LAST] = time, time
            pieces[count, TOTAL] = values[row]
            count += 1
        pieces[PIECES, 0] = count
        out[row] = _total(pieces, count, time - period)


@helper
def _remove(pieces: Floats, count: int, removed: int) -> int:
    for piece in range(removed, count - 1):
        for column in range(3):
            pieces[piece, column] = pieces[piece + 1, column]
    return count - 1


@helper
def _merge_closest(pieces: Floats) -> int:
    best, shortest = 0, math.inf
    for piece in range(PIECES - 1):
        span = pieces[piece + 1, LAST] - pieces[piece, FIRST]
        if span < shortest:
            best, shortest = piece, span
    pieces[best, LAST] = pieces[best + 1, LAST]
    pieces[best, TOTAL] += pieces[best + 1, TOTAL]
    return _remove(pieces, PIECES, best + 1)


@helper
def _total(pieces: Floats, count: int, start: float) -> float:
    """A piece that began before the period counts by the share of it that lies within."""
    total = 0.0
    for piece in range(count):
        first, last = pieces[piece, FIRST], pieces[piece, LAST]
        total += pieces[piece, TOTAL] * (1.0 if first > start else (last - start) / (last - first))
    return total
