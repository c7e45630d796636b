"""Raw scores to surprise, -ln p, by the distribution of the scores seen so far.

A histogram gives the body of a distribution, and an exponential fitted to its top gives the tail.
Detectors of single events pass through three histograms: one per detector makes them comparable,
one per key keeps a noisy key from blunting a quiet one, and one per band of key ages makes the
result exact. Each detector of sequences has one histogram per band, and a fixed share of alpha.
"""

from collections.abc import Mapping

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints, Singles
from stream_detect.compiled import helper, kernel
from stream_detect.detectors.base import Detector
from stream_detect.state import State

# A histogram is one row: these fields, then the surprise at each bin's edge, then the counts.
TOTAL, NEXT_FIT, TAIL_SLOPE, CURVE = range(4)

# A scale is: the lowest score, the width of a bin, the total at which counts are halved, the
# weight in events of the belief that scores are surprise already, the mean excess that is expected
# in the tail, and the weight of that belief.
Scale = tuple[float, float, float, float, float, float]
LOG_RAW = (-4.25, 1 / 64, 2.0**21, 0.0, 0.15, 4.0)
PER_KEY = (0.0, 1 / 8, 2.0**17, 100.0, 1.0, 15.0)
SURPRISE = (0.0, 1 / 8, 2.0**22, 200.0, 1.0, 15.0)
RAW_BINS, KEY_BINS, SURPRISE_BINS = 1024, 128, 512

FIRST_FIT = 32  # scores that a histogram needs
AGE_BANDS = (1, 2, 4, 8, 16, 64, 256, 2048)  # keys of one age err alike
OLDER = 5  # the first band whose keys are judged by their own baseline alone

# Gross outliers are not counted, so that faults do not blunt the next alert.
GROSS_MARGIN = 4.0  # gross is what e^4 streams of this length would show once
GROSS_AFTER = 200  # scores; with fewer, the tail is too uncertain to call anything gross
# Unless they are frequent enough to be a key's habit: this share of its events, and a burst more.
GROSS_SHARE = 0.01
GROSS_BURST = 20.0
EXCURSION_WEIGHT = 0.02  # the later events of one excursion say little about habits

HEAD_START = 16384  # events over which a sequence detector's own scale gives way to its histogram
QUIET = 3.0  # sequence surprise below this is chance, and would only blur the ranking


class Calibration:
    """Turns one monitor's raw scores into a single surprise for each event."""

    def __init__(self, state: State, detectors: Mapping[str, Detector]) -> None:
        self._state = state
        shares = np.array([detector.share for detector in detectors.values()])
        self._shares = shares / (1 if (shares == 0).any() else shares.sum())
        self._points, self._sequences = np.flatnonzero(shares == 0), np.flatnonzero(shares)
        bands = len(AGE_BANDS) + 1
        state.keys.declare("gross", (), np.float32)
        state.shared.declare("gross", (bands,))
        state.models.declare("key_histogram", (_size(KEY_BINS),), np.float32)
        for name, shape in {
            "raw_histograms": (2, len(self._points), _size(RAW_BINS)),
            "final_histograms": (bands, _size(SURPRISE_BINS)),
            "sequence_histograms": (len(self._sequences), bands, _size(SURPRISE_BINS)),
        }.items():
            state.shared.declare(name, shape, np.float32)

    def surprise(
        self, raws: Floats, slots: Ints, models: Ints, ages: Ints, learn: Bools, usual: Bools
    ) -> Floats:
        """Rate each event, then count it. `raws[detector, event]` become surprise in place."""
        state, result = self._state, np.full(len(slots), np.nan)
        shared = state.shared
        if len(self._points):
            _rate_points(
                shared["raw_histograms"][0],
                state.models["key_histogram"],
                shared["final_histograms"][0],
                state.keys["gross"],
                shared["gross"][0],
                self._points,
                raws,
                slots,
                models,
                ages,
                learn,
                usual,
                np.empty(len(self._points)),
                result,
            )
        if len(self._sequences):
            histograms = shared["sequence_histograms"][0]
            _add_sequences(histograms, self._sequences, self._shares, raws, ages, learn, result)
        return result

    def warming(self, ages: Ints) -> Bools:
        """Whether a key of each age would get no score."""
        bands = np.searchsorted(AGE_BANDS, ages, side="right")
        if not len(self._points):
            return bands <= OLDER
        shared, older = self._state.shared, bands >= OLDER
        fitted = shared["raw_histograms"][0, :, :, NEXT_FIT].any(axis=1)[older.astype(int)]
        banded = shared["final_histograms"][0, bands, NEXT_FIT] > 0
        result: Bools = ~(fitted & (older | banded))
        return result


def _size(bins: int) -> int:
    return CURVE + 2 * bins + 1


@helper
def _band(age: int) -> int:
    band = 0
    for least in AGE_BANDS:
        band += age >= least
    return band


@helper
def _rate(histogram: Singles, scale: Scale, score: float) -> float:
    if histogram[NEXT_FIT] == 0:
        return score
    bins = (len(histogram) - CURVE) // 2
    place = max(score - scale[0], 0.0) / scale[1]
    if place >= bins:
        return float(histogram[CURVE + bins] + (place - bins) * histogram[TAIL_SLOPE])
    edge = int(place)
    below = histogram[CURVE + edge]
    return float(below + (place - edge) * (histogram[CURVE + edge + 1] - below))


@kernel
def _fit(histogram: Singles, scale: Scale) -> None:
    """Work out the surprise at each bin's edge, and its slope beyond the last."""
    _, width, memory, prior_events, prior_excess, prior_weight = scale
    bins = (len(histogram) - CURVE) // 2
    curve, counts = histogram[CURVE : CURVE + bins + 1], histogram[CURVE + bins + 1 :]
    total = 0.0
    for index in range(bins):
        if histogram[TOTAL] >= memory:
            counts[index] /= 2
        total += counts[index]
    wanted = max(15.0, np.sqrt(total) / 2)
    start, tail, excess = bins, 0.0, 0.0
    while tail < wanted:
        start -= 1
        excess += tail + counts[start] / 2
        tail += counts[start]
    slope = min(width * (wanted + prior_weight) / (excess * width + prior_weight * prior_excess), 1)
    above, prior, fade, fitted = total, prior_events, np.exp(-width), 0.0
    for edge in range(1, bins + 1):
        above -= counts[edge - 1]
        prior *= fade
        if edge <= start:
            if prior or counts[edge - 1]:
                fitted = np.log((total + prior_events) / (above + prior))
            surprise = fitted
        else:
            fitted += slope
            surprise = min(fitted, np.log(total / above)) if above >= 0.9 else fitted
        # A cliff would flag every event that shares one value at the top of a bin.
        curve[edge] = max(curve[edge - 1], min(surprise, curve[edge - 1] + 1))
    histogram[TOTAL], histogram[TAIL_SLOPE] = total, slope
    histogram[NEXT_FIT] = total + min(total // 4, 4096)


@helper
def _count(histogram: Singles, scale: Scale, score: float) -> None:
    bins = (len(histogram) - CURVE) // 2
    histogram[CURVE + bins + 1 + int(min(max(score - scale[0], 0.0) / scale[1], bins - 1))] += 1
    histogram[TOTAL] += 1
    if histogram[TOTAL] >= max(histogram[NEXT_FIT], FIRST_FIT):
        _fit(histogram, scale)


@kernel
def _rate_points(
    raw_histograms: Array,
    key_histograms: Array,
    final_histograms: Array,
    key_debts: Singles,
    band_debts: Floats,
    members: Ints,
    raws: Floats,
    slots: Ints,
    models: Ints,
    ages: Ints,
    learn: Bools,
    usual: Bools,
    logs: Floats,
    result: Floats,
) -> None:
    for event in range(len(slots)):
        band, slot = _band(ages[event]), slots[event]
        histograms, final = raw_histograms[int(band >= OLDER)], final_histograms[band]
        largest = total = voices = 0.0
        for number in range(len(members)):
            raw = raws[members[number], event]
            logs[number] = np.nan if ages[event] < 0 else np.log(raw + 1e-9)
            surprise = np.nan
            if histograms[number, NEXT_FIT] and not np.isnan(logs[number]):
                surprise = _rate(histograms[number], LOG_RAW, logs[number])
                largest, total, voices = max(largest, surprise), total + surprise, voices + 1
            raws[members[number], event] = surprise
        own = key_histograms[models[event]]
        pooled = (largest + total / voices) / 2 if voices else 0.0
        adjusted = _rate(own, PER_KEY, pooled)
        surprise = _rate(final, SURPRISE, adjusted)
        if voices and (band >= OLDER or final[NEXT_FIT]):
            result[event] = surprise
        if not learn[event]:
            continue
        key_debts[slot] = max(key_debts[slot] - GROSS_SHARE, 0)
        band_debts[band] = max(band_debts[band] - GROSS_SHARE, 0)
        known = histograms[0, TOTAL]
        if surprise > 9 and known >= GROSS_AFTER and surprise > np.log(known) + GROSS_MARGIN:
            weight = 1.0 if usual[event] else EXCURSION_WEIGHT
            key_debts[slot] = min(key_debts[slot] + weight, 2 * GROSS_BURST)
            band_debts[band] += weight
            if key_debts[slot] < GROSS_BURST and band_debts[band] < GROSS_BURST + known / 50:
                continue
        for number in range(len(members)):
            if not np.isnan(logs[number]):
                _count(histograms[number], LOG_RAW, logs[number])
        if voices:
            _count(final, SURPRISE, adjusted)
            if models[event]:
                _count(own, PER_KEY, pooled)


@kernel
def _add_sequences(
    histograms: Array,
    members: Ints,
    shares: Floats,
    raws: Floats,
    ages: Ints,
    learn: Bools,
    result: Floats,
) -> None:
    """Merge p-values by their weighted harmonic mean, which holds however they are related."""
    for event in range(len(ages)):
        band, points = _band(ages[event]), result[event]
        top, rest = 0.0 if np.isnan(points) else points, 1.0
        for number in range(len(members)):
            member = members[number]
            raw, histogram = raws[member, event], histograms[number, band]
            if np.isnan(raw) or ages[event] < 0:
                raws[member, event] = np.nan
                continue
            if raw > 0:
                seen = 0.0
                for other in range(OLDER, histograms.shape[1]):
                    seen += histograms[number, other, TOTAL]
                trust = min(seen / HEAD_START, 1.0) ** 2
                raws[member, event] = raw + trust * (_rate(histogram, SURPRISE, raw) - raw)
            if learn[event]:
                _count(histogram, SURPRISE, raw)
            top, rest = max(top, raws[member, event]), rest - shares[member]
        if rest == 1:
            continue
        odds = 0.0 if np.isnan(points) else max(rest, 0.0) * np.exp(points - top)
        for member in members:
            surprise = raws[member, event]
            if surprise > QUIET:
                odds += shares[member] * np.exp(min(surprise, 2 * (surprise - QUIET)) - top)
        result[event] = max(top + np.log(odds + (1 - max(rest, 0.0)) * np.exp(-top)), 0.0)
