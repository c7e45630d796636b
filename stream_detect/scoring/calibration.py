"""Evidence to a p-value, by the evidence that normal events have given.

A histogram gives the body of its distribution, and an exponential fitted to its top gives the
tail: peaks over a threshold. Young keys err more, so each band of ages has a histogram. Faults are
left out, or they would blunt the next alert.
"""

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints, Record, Singles, record
from stream_detect.compiled import helper, kernel, plain_python
from stream_detect.detectors.steps import Steps
from stream_detect.scoring.forecast import Forecast
from stream_detect.scoring.tuning import Tuning
from stream_detect.state import State

BINS, BINS_PER_UNIT = 512, 64  # of ln(1 + evidence)
AGE_BANDS = (1, 2, 4, 8, 16)  # the events at which each after the first begins
GROWN = len(AGE_BANDS)  # the last band
MEMORY = 2.0**22  # scores; single precision would not count far beyond
SLIPS = 2.0  # scores
MARGIN = 0.95  # scores are a little low, so that the promise holds while estimates catch up
HISTOGRAM = record(
    seen="f8",  # scores: in all, and since the last fit
    fresh="f8",
    reach="f8",  # in deviations: about as far out as the few farthest values that were counted
    fault="f8",  # the score beyond which a stream this long should show none
)


def declare(state: State) -> None:
    state.shared.declare("histograms", (GROWN + 1,), HISTOGRAM)
    state.shared.declare("counts", (GROWN + 1, BINS), np.float32)
    state.shared.declare("curves", (GROWN + 1, BINS + 1), np.float32)  # scores at the bins' edges


def plan(steps: Steps, state: State, combined: Array, forecast: Forecast, tuning: Tuning) -> Floats:
    """Each event's score: -log10 p, or NaN while too few have been seen."""
    shared, scores = state.shared, np.empty(len(combined))
    arrays = shared["histograms"][0], shared["counts"][0], shared["curves"][0]
    steps.add(_calibrate, *arrays, combined, forecast.events, forecast.learn_usual, tuning, scores)
    return scores


def warming(state: State, ages: Ints, tuning: Tuning) -> Bools:
    """Whether a key of each age would get no score."""
    warm = np.cumsum(state.shared["histograms"][0]["seen"] >= 2 * tuning.young)
    result: Bools = warm[np.searchsorted(AGE_BANDS, ages, "right")] == 0
    return result


def score_of(state: State, evidence: float) -> float:
    """What the oldest keys would score."""
    band = np.flatnonzero(state.shared["histograms"][0]["seen"]).max(initial=0)
    place, curve = plain_python(place_of)(evidence), state.shared["curves"][0, band]
    return MARGIN * float(np.interp(place, np.arange(BINS + 1), curve))


@helper
def place_of(evidence: float) -> float:
    """In bins."""
    return float(np.log1p(evidence) * BINS_PER_UNIT)


@helper
def evidence_at(place: float) -> float:
    return float(np.expm1(place / BINS_PER_UNIT))


@helper
def _stretched(place: float, power: float) -> float:
    return float(np.exp(power * place / BINS_PER_UNIT))


@helper
def _fit(histogram: Record, counts: Singles, curve: Singles, grown: bool, tuning: Tuning) -> None:
    # Keys with only a few values have far longer tails, which a negative power stands for.
    power, slips = (tuning.tail_power, SLIPS) if grown else (-tuning.tail_power, 0.5)
    # Counts weigh in proportion to when they came, as a young monitor's evidence is unsteady.
    kept, total = max(1 - histogram.fresh / min(histogram.seen, MEMORY), 0.5), 0.0
    for bin in range(BINS):
        counts[bin] *= kept
        total += counts[bin]
    start, above, mass = BINS, 0.0, 0.0
    while above < min(max(tuning.young, np.sqrt(total) / 8), total / 2):
        start -= 1
        # A few faults may have slipped in, so the very highest count only as the next one does.
        height = _stretched(start + 0.5, power)
        mass = (above * height if above <= slips else mass) + counts[start] * height
        above += counts[start]
    slope = 1 / (np.log(10) * (mass - above * _stretched(start, power)) / max(above - slips, 1.0))
    above, vouched_for = total, np.log10(total) + grown
    for edge in range(1, BINS + 1):
        above -= counts[edge - 1]
        low, high = evidence_at(edge - 1), evidence_at(edge)
        rise = slope * (_stretched(edge, power) - _stretched(edge - 1, power))
        # Tied or few scores only seem to have a steep tail, so the evidence itself sets a limit.
        steepest = 2 if curve[edge - 1] < vouched_for else 1
        fitted = curve[edge - 1] + min(rise, steepest * (high - low)) if edge > start else np.inf
        counted = np.log10(total / above) if above > slips else np.inf
        curve[edge] = min(fitted, counted, 2 * high)
    histogram.fault = np.log10(histogram.seen) + min(tuning.early / histogram.seen, 2.0)
    histogram.reach, histogram.fresh = histogram.reach * kept**0.25, 0


@helper
def _score(curve: Singles, place: float) -> float:
    """Within a bin it rises just enough to rank events, as all of them may be tied at its top."""
    edge = min(int(place), BINS)
    rise = min(curve[edge + 1] - curve[edge], 0.1) if edge < BINS else curve[BINS] / BINS
    return float(MARGIN * (curve[edge] + (place - edge) * rise))


@kernel
def _calibrate(
    histograms: Array,
    counts: Singles,
    curves: Singles,
    combined: Array,
    events: Array,
    learn: Bools,
    tuning: Tuning,
    scores: Floats,
) -> None:
    enough = 2 * tuning.young
    for event in range(len(scores)):
        scores[event] = np.nan
        if np.isnan(combined[event].evidence):
            continue
        band = 0
        for least in AGE_BANDS:
            band += int(events[event].age >= least)
        known = band  # the first keys to reach an age are rated with the younger ones
        while known and histograms[known].seen < enough:
            known -= 1
        place, seen = place_of(combined[event].evidence), histograms[known].seen
        if seen >= enough:
            scores[event] = _score(curves[known], place)
        if not learn[event]:
            continue
        histogram, bin = histograms[band], min(int(place), BINS - 1)
        inherits = known < band and seen >= enough
        # A long tail is continuous. A value far beyond its end need not be as rare to be a fault.
        reach, deviations = max(histogram.reach, tuning.gross), combined[event].deviations
        apart = deviations > tuning.worse * reach and seen > tuning.early
        if inherits:
            most = tuning.early if band == GROWN else tuning.least_memory
            histogram.seen, histogram.fresh = min(seen, most), 0
            for other in range(BINS):
                counts[band, other] = counts[known, other] * histogram.seen / seen
        elif scores[event] > MARGIN * (histogram.fault - apart):
            settled = seen >= 2 * tuning.least_memory or combined[event].gross
            if events[event].held or (band == GROWN and settled):
                continue
            # So early it may be the first sight of a long tail. It counts, but as less.
            while curves[band, bin] > histogram.fault * (1 if band == GROWN else 2):
                bin -= 1
        if deviations > reach:
            histogram.reach = np.sqrt(reach * min(deviations, tuning.worse * reach))
        counts[band, bin] += 1
        histogram.seen, histogram.fresh = histogram.seen + 1, histogram.fresh + 1
        due = histogram.fresh >= min(histogram.seen / 8, tuning.early) or histogram.seen == enough
        if due or inherits:
            _fit(histogram, counts[band], curves[band], band == GROWN, tuning)
