"""The history of a bounded set of keys, as the extremes within each bucket of time."""

import numpy as np

from stream_detect.arrays import Floats, Ints
from stream_detect.compiled import helper, kernel
from stream_detect.engine.output import Scored
from stream_detect.report.axis import BUCKETS, Axis

# Every plane is merged by maximum, so the lower edges are stored negated. NaN is "nothing yet".
LEAST, GREATEST, BAND_LOW, BAND_HIGH, LEAST_FLAGGED, GREATEST_FLAGGED = range(6)
HIGHEST_KEPT = 16
MOST_SERIES = 1024  # keys times features


@helper
def _raise(cell: Floats, plane: int, feature: int, value: float) -> None:
    if value == value and not value <= cell[plane, feature]:
        cell[plane, feature] = value


@kernel
def _absorb(
    traces: Ints,
    buckets: Ints,
    values: Floats,
    low: Floats,
    high: Floats,
    scores: Floats,
    planes: Floats,
    peaks: Floats,
) -> None:
    for row in range(len(traces)):
        trace, score = traces[row], scores[row]
        if trace < 0:
            continue
        if score > peaks[trace]:
            peaks[trace] = score
        cell = planes[trace, buckets[row]]
        for feature in range(values.shape[1]):
            _raise(cell, LEAST, feature, -values[row, feature])
            _raise(cell, GREATEST, feature, values[row, feature])
            if score == score:
                _raise(cell, BAND_LOW, feature, -low[row, feature])
                _raise(cell, BAND_HIGH, feature, high[row, feature])


class Traces:
    """Follows the first keys from the start, and any later key from the batch where it alerts."""

    def __init__(self, features: int) -> None:
        self._room = min(128, max(16, MOST_SERIES // max(features, 1)))
        self.planes = np.full((self._room, BUCKETS, 6, features), np.nan)
        self.incidents = np.full((self._room, BUCKETS), np.nan)
        self.peaks = np.zeros(self._room)
        self.by_key: dict[str, int] = {}
        self._began_late = np.zeros(self._room, np.bool_)
        self._slots = [0] * self._room
        self._batch, self._alerted_in = 0, np.full(self._room, -2)
        self._wanted: set[str] = set()

    def keep(self, keys: list[str]) -> None:
        """The first of these keep their places, since pages lead to them."""
        self._wanted = set(keys[: self._room * 2 // 3])

    def highest(self) -> dict[str, float]:
        """The peak scores of the keys that are shown, the highest first."""
        keys = sorted(self.by_key, key=lambda key: -self.peaks[self.by_key[key]])
        return {key: float(self.peaks[self.by_key[key]]) for key in keys[:HIGHEST_KEPT]}

    def began_late(self, key: str) -> bool:
        return bool(self._began_late[self.by_key[key]])

    def rebin(self, old: Axis, new: Axis) -> None:
        if (old.shift, old.start >> old.shift) == (new.shift, new.start >> new.shift):
            return
        targets, firsts = np.unique(new.buckets(old.starts()), return_index=True)
        for array in (self.planes[: len(self.by_key)], self.incidents[: len(self.by_key)]):
            merged = np.fmax.reduceat(array, firsts, axis=1)
            array.fill(np.nan)
            array[:, targets] = merged

    def add(self, scored: Scored, buckets: Ints, alerting: set[str]) -> None:
        self._batch += 1
        traces, verdicts = self._traces_of(scored, alerting), scored.verdicts
        values, low, high = map(np.ascontiguousarray, (scored.values, *scored.band()[1:]))
        scores, planes = verdicts.scores, self.planes
        _absorb(traces, buckets, values, low, high, scores, planes, self.peaks)
        rows = np.flatnonzero(scored.flagged & (traces >= 0))
        if len(rows):
            at_fault = verdicts.explain(rows).blame[:, : values.shape[1]] >= 1
            flagged = np.where(at_fault, values[rows], np.nan)
            edges = np.stack([-flagged, flagged], axis=1)
            np.fmax.at(planes[:, :, LEAST_FLAGGED:], (traces[rows], buckets[rows]), edges)

    def shade(self, key: str, first_bucket: int, last_bucket: int) -> None:
        self.incidents[self.by_key[key], first_bucket : last_bucket + 1] = 1

    def _traces_of(self, scored: Scored, alerting: set[str]) -> Ints:
        """Each row's trace, or -1. The engine reuses slots, so keys are known by their names."""
        slots, scores = scored.slots, scored.verdicts.scores
        row_of_slot = np.full(int(slots.max()) + 1, -1)
        row_of_slot[slots] = np.arange(len(slots))
        if len(self.by_key) < self._room:
            for row in row_of_slot[row_of_slot >= 0][: self._room].tolist():
                self._admit(scored, row)
        flagged = np.flatnonzero(scored.flagged)
        worst_first = flagged[np.argsort(-scores[flagged])] if alerting else flagged[:0]
        each_keys_worst = worst_first[np.sort(np.unique(slots[worst_first], return_index=True)[1])]
        rows = [row for row in each_keys_worst.tolist() if scored.key(row) in alerting]
        for row in rows[: self._room]:
            self._admit(scored, row)
        trace_of_slot = np.full(len(row_of_slot), -1)
        for key, trace in self.by_key.items():
            slot = self._slots[trace]
            row = int(row_of_slot[slot]) if slot < len(row_of_slot) else -1
            if row >= 0 and scored.key(row) == key:
                trace_of_slot[slot] = trace
        return trace_of_slot[slots]

    def _admit(self, scored: Scored, row: int) -> None:
        key, score = scored.key(row), scored.verdicts.scores[row]
        if key not in self.by_key and len(self.by_key) < self._room:
            self.by_key[key] = len(self.by_key)
        elif key not in self.by_key:
            if (weakest := self._weaker_than(score)) is None:
                return
            trace = self.by_key[key] = self.by_key.pop(weakest)
            self.planes[trace] = self.incidents[trace] = np.nan
            self.peaks[trace] = score
            self._began_late[trace] = True
        if scored.flagged[row]:
            self._alerted_in[self.by_key[key]] = self._batch
        self._slots[self.by_key[key]] = int(scored.slots[row])

    def _weaker_than(self, score: float) -> str | None:
        """A key gives way to any that has alerted since, unless it is among the highest."""
        top = self.peaks >= np.sort(self.peaks)[-HIGHEST_KEPT]
        claims = np.where(top | (self._alerted_in >= self._batch - 1), self.peaks, 0).tolist()
        peaks = self.peaks.tolist()
        claim, _, key = min(
            (claims[trace], peaks[trace], key)
            for key, trace in self.by_key.items()
            if key not in self._wanted
        )
        return key if score > claim else None
