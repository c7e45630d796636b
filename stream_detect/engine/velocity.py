"""Features that relate an event to the key's earlier ones: trailing totals, rates and gaps.

An event whose time is too far ahead to believe gets no value, and leaves no trace.
"""

import math

import numpy as np

from stream_detect.arrays import Floats, Ints
from stream_detect.compiled import helper, kernel
from stream_detect.config.features import Feature
from stream_detect.engine.filters import inputs
from stream_detect.engine.points import Events
from stream_detect.state import Table

PIECES = 8  # a trailing total is exact up to this many events in its period
MISDATED = 15 * 60_000_000  # a memory this far in the future came from a wrong time

FIRST, LAST, TOTAL = range(3)  # a piece: neighbouring events, merged
KNOWN, TIME, VALUE = range(3)  # a key's previous reading


class Steps:
    """From each reading of a counter to the key's next: the increase, and the seconds between."""

    def __init__(self, keys: Table, name: str, feature: Feature) -> None:
        keys.declare(name, (3,))
        self._keys, self._name, self._feature = keys, name, feature

    def take(self, events: Events) -> tuple[Floats, Floats]:
        increases, seconds = np.full((2, len(events.slots)), np.nan)
        values, state = inputs(self._feature, events.batch), self._keys[self._name]
        times, heard = events.batch.times, events.moments.heard
        _step(events.slots, times, heard, values, state, increases, seconds)
        return increases, seconds


class EventFeature:
    """Computes one feature of a per-event monitor."""

    def __init__(self, keys: Table, name: str, feature: Feature) -> None:
        self._keys, self._name, self._feature = keys, name, feature
        if feature.period:
            keys.declare(name, (PIECES + 1, 3))  # the last row holds the number of pieces
        elif feature.function != "value":
            self._steps = Steps(keys, name, feature)

    def values(self, events: Events) -> Floats:
        feature = self._feature
        if feature.function == "value":
            return inputs(feature, events.batch)
        if feature.period:
            totals = np.full(len(events.slots), np.nan)
            values, state = inputs(feature, events.batch), self._keys[self._name]
            times, heard = events.batch.times, events.moments.heard
            _trail(events.slots, times, heard, values, feature.period, state, totals)
            return totals.round() if feature.is_count else totals
        increases, seconds = self._steps.take(events)
        return ratio(increases, seconds) if feature.function == "rate" else seconds


def ratio(amounts: Floats, units: Floats) -> Floats:
    """NaN where there are no units."""
    with np.errstate(over="ignore", invalid="ignore"):
        return amounts / np.where(units > 0, units, np.nan)


@kernel
def _step(
    slots: Ints,
    times: Ints,
    heard: Ints,
    values: Floats,
    state: Floats,
    increases: Floats,
    seconds: Floats,
) -> None:
    for row in range(len(slots)):
        previous, time, value = state[slots[row]], times[row], values[row]
        if math.isnan(value) or time > heard[row]:
            continue
        if previous[KNOWN] and previous[TIME] <= heard[row] + MISDATED:
            if time < previous[TIME]:
                continue  # overtaken by a later reading, and so no sign of a reset
            increases[row] = value - previous[VALUE] if value >= previous[VALUE] else value
            seconds[row] = (time - previous[TIME]) / 1e6
        previous[KNOWN], previous[TIME], previous[VALUE] = 1.0, time, value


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
