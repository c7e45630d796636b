"""The kernels of calibration. They share the histogram's helpers, so they share a file.

A histogram gives the body of a distribution, and an exponential fitted to its top gives the tail.
Everything here is in surprise, -ln p.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints, Singles
from stream_detect.compiled import helper, kernel
from stream_detect.detectors.base import SHARED_MODEL

# A histogram is one row: these fields, then the surprise at each bin's edge, then the counts.
TOTAL, NEXT_FIT, TAIL_SLOPE, OVERFLOW, CURVE = range(5)
FIRST_FIT = 32  # scores


class Scale(NamedTuple):
    """How a kind of score is binned, and what is believed of it before any is seen."""

    lowest: float
    width: float  # of a bin
    memory: float  # the total at which counts are halved
    prior_events: float  # the weight of the belief that scores are surprise already
    prior_excess: float  # the mean excess expected in the tail
    prior_weight: float  # of that belief, in scores of the tail
    thinness: float  # the tail is the top sqrt(total) / thinness scores
    ignored: float  # top scores that do not shape the tail: the first faults may have been counted


LOG_RAW = Scale(-4.25, 1 / 64, 2.0**21, 0.0, 0.15, 4.0, 2.0, 2.0)
PER_KEY = Scale(0.0, 1 / 8, 2.0**17, 100.0, 1.0, 15.0, 2.0, 2.0)
FINAL = Scale(0.0, 1 / 8, 2.0**22, 500.0, 1.0, 15.0, 6.0, 2.0)
YOUNG_FINAL = FINAL._replace(prior_events=200.0)  # young keys' scores need more correction
SEQUENCE = Scale(0.0, 1 / 8, 2.0**22, 0.0, 3.0, 4.0, 2.0, 0.0)
STEEPEST = 0.375  # surprise per bin; any steeper, and a slight drift would look like a fault
IGNORE_PER = 600  # scores for each one ignored; with fewer, it may be all there is of a rare mode

PROVEN_AFTER = 512  # the age from which a key may count as quiet, which changes its scores
AGE_BANDS = (1, 2, 4, 8, 16, 64, PROVEN_AFTER, 2048)  # keys of one age err alike
OLDER = 5  # the first band whose keys are judged by their own baseline alone

# Raw scores are pooled by kind of key, so that noisy keys do not flatten the quiet ones' scale.
# A key's first event is judged by the spread between keys, which says nothing of its later ones.
KINDS = NEW_KEY, YOUNG_KEY, NOISY_KEY, QUIET_KEY = range(4)
WILD, TAME_SHARE = 3.5, 0.002  # a quiet key has fewer than this share of values that far out
WILDNESS_MEMORY = 4096  # events of a key
ENOUGH = 500  # scores of one kind, before it is no longer rated as the kind before it

# Faults are not counted, or they would blunt the next alert. A fault is an event beyond what a
# stream this long should show, or one of a crowd far larger than its p-value allows.
SUSPECT = 8  # the least surprise of a fault
FAULTS_AFTER = 300  # scores; with fewer, the tail is too uncertain
FAULT_MARGIN = 2.0
CROWD_MEMORY = 16384  # events
CROWD_ODDS = 4
# But what a key does in over 1% of its events, after an allowance, is its habit, and is counted.
HABIT = 0.01
EXCURSION_ALLOWANCE, SPIKE_ALLOWANCE = 1000.0, 10.0
SPIKE_GAP, ONSET_GAP = 2, 8  # events since the key's last suspect, beyond which one is such
# A key's habits. ECHO counts down from its last suspect: a single cannot hold an old key's age.
HABIT_COLUMNS = EXCURSION_DEBT, SPIKE_DEBT, ECHO, WILDNESS = range(4)

REFIT_AT = 13.0  # sequence surprise
AUDIBLE = 6.5  # sequence surprise below this is chance, and would blur the others' ranking


def size(bins: int) -> int:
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
    place = max(score - scale.lowest, 0.0) / scale.width
    if place >= bins:
        return float(histogram[CURVE + bins] + (place - bins) * histogram[TAIL_SLOPE])
    edge = int(place)
    below = histogram[CURVE + edge]
    return float(below + (place - edge) * (histogram[CURVE + edge + 1] - below))


@helper
def _tail(counts: Singles, overflow: float, total: float, scale: Scale) -> tuple[int, float]:
    """The tail's first bin, and its surprise per bin."""
    wanted = max(15.0, np.rint(np.sqrt(total) / scale.thinness))
    ignored = min(scale.ignored, total // IGNORE_PER)
    start, tail, occupied = len(counts), 0.0, 0
    excess = overflow * wanted / max(counts[-1], wanted) if counts[-1] > ignored else 0.0
    while tail < wanted and start > 1:  # the lowest bin is for scores with nothing to say
        start -= 1
        if tail + counts[start] > ignored:
            excess += (tail if tail > ignored else tail / 2) + min(counts[start], wanted - tail) / 2
            occupied += counts[start] > 0
        tail += counts[start]
    used = max(min(tail, wanted) - ignored, 0.0)
    doubt = scale.prior_weight / (used + scale.prior_weight)
    own = max(excess / max(used, 1), 0.5) * scale.width
    mean = own + doubt * (scale.prior_excess - own)
    if occupied < 3:  # tied scores only seem to have a steep tail
        mean = max(mean, scale.prior_excess)
    return start, min(scale.width / mean, STEEPEST)


@kernel
def _fit(histogram: Singles, scale: Scale) -> None:
    """Work out the surprise at each bin's edge, and its slope beyond the last."""
    bins = (len(histogram) - CURVE) // 2
    curve, counts = histogram[CURVE : CURVE + bins + 1], histogram[CURVE + bins + 1 :]
    keep, total = 0.5 if histogram[TOTAL] >= scale.memory else 1.0, 0.0
    histogram[OVERFLOW] *= keep
    for index in range(bins):
        counts[index] *= keep
        total += counts[index]
    start, slope = _tail(counts, histogram[OVERFLOW], total, scale)
    ignored = min(scale.ignored, total // IGNORE_PER)
    above, prior, fade, fitted = total, scale.prior_events, np.exp(-scale.width), 0.0
    for edge in range(1, bins + 1):
        above -= counts[edge - 1]
        prior *= fade
        if edge > start:
            fitted += slope
        elif prior or counts[edge - 1]:
            fitted = np.log((total + scale.prior_events) / max(above + prior, 1))
        seen = np.log(total / above) if edge > start and above >= ignored + 0.9 else fitted
        # A cliff would flag every event that shares one value at the top of a bin.
        rise = 0.25 if counts[edge - 1] > max(2 * above, 8) else 1.0
        curve[edge] = max(curve[edge - 1], min(fitted, seen, curve[edge - 1] + rise))
    histogram[TOTAL], histogram[TAIL_SLOPE] = total, slope
    histogram[NEXT_FIT] = total + min(total // 4, 4096)


@helper
def _count(histogram: Singles, scale: Scale, score: float) -> None:
    bins = (len(histogram) - CURVE) // 2
    place = max(score - scale.lowest, 0.0) / scale.width
    histogram[CURVE + bins + 1 + int(min(place, bins - 1))] += 1
    if place > bins:
        histogram[OVERFLOW] += min(place - bins, 16 * bins)
    histogram[TOTAL] += 1
    if histogram[TOTAL] >= max(histogram[NEXT_FIT], FIRST_FIT):
        _fit(histogram, scale)


@helper
def _best_known(kind_totals: Floats, kind: int) -> int:
    """Where keys of one kind are rare, their few scores may all be faults."""
    if kind == NEW_KEY and kind_totals[kind] < FIRST_FIT:
        return YOUNG_KEY
    while kind > YOUNG_KEY and kind_totals[kind] < min(kind_totals[kind - 1], ENOUGH):
        kind -= 1
    return kind


@helper
def _wildness(point: Singles) -> float:
    wild = 0
    for feature in range(len(point)):
        wild += abs(point[feature]) > WILD
    return wild / max(len(point), 1)


@helper
def _is_fault(crowds: Floats, surprise: float, known: float, onset: bool) -> bool:
    """`crowds` counts recent episodes by their whole surprise; its first cell is a clock."""
    level, crowd = int(min(surprise, len(crowds) - 1)), 0.0
    for other in range(level, min(2 * level - SUSPECT + 3, len(crowds))):
        crowd += crowds[other]
    crowds[level] += onset
    allowed = 1.5 + CROWD_ODDS * CROWD_MEMORY * np.exp(-level)
    return bool(surprise > np.log(known) + FAULT_MARGIN or crowd > allowed)


@helper
def _withhold(
    crowds: Floats, habits: Singles, band_debts: Floats, band: int, surprise: float, known: float
) -> bool:
    """Whether a suspect event is a fault, and not yet a habit of its key or of keys of its age."""
    since = ONSET_GAP + 1 - habits[ECHO]
    spike, onset = since > SPIKE_GAP, since > ONSET_GAP
    habits[ECHO] = ONSET_GAP + 1
    if not _is_fault(crowds, surprise, known, onset):
        return False
    debt = SPIKE_DEBT if spike else EXCURSION_DEBT
    allowance = SPIKE_ALLOWANCE if spike else EXCURSION_ALLOWANCE
    habits[debt] = min(habits[debt] + 1, 2 * allowance)
    band_debts[band] += spike
    return bool(habits[debt] < allowance and band_debts[band] < SPIKE_ALLOWANCE + known / 50)


@helper
def _pool(
    histograms: Singles, handicaps: Floats, ceilings: Floats, voices: Floats, age: int, logs: Floats
) -> tuple[float, float, float]:
    """Rate an event's voices. Returns the loudest, its ceiling, and the scores known of any."""
    pooled, most, known = 0.0, np.inf, 0.0
    for voice in range(len(logs)):
        logs[voice] = np.nan if age < 0 else np.log(voices[voice] + 1e-9)
        surprise = np.nan
        if histograms[voice, NEXT_FIT] and not np.isnan(logs[voice]):
            ceiling = 2 + ceilings[voice] * logs[voice] if ceilings[voice] else np.inf
            surprise = min(_rate(histograms[voice], LOG_RAW, logs[voice]), ceiling)
            loud = surprise - handicaps[voice]
            pooled, most = max(pooled, loud), ceiling if loud > pooled else most
            known = max(known, histograms[voice, TOTAL])
        voices[voice] = surprise
    return pooled, most, known


@helper
def _pass_time(crowds: Floats, habits: Singles, band_debts: Floats, band: int) -> None:
    for kind in (EXCURSION_DEBT, SPIKE_DEBT):
        habits[kind] = max(habits[kind] - HABIT, 0)
    habits[ECHO] = max(habits[ECHO] - 1, 0)
    band_debts[band] = max(band_debts[band] - HABIT, 0)
    crowds[0] += 1
    if crowds[0] >= CROWD_MEMORY / 16:
        crowds[0] = 0
        for level in range(SUSPECT, len(crowds)):
            crowds[level] *= 15 / 16


@kernel
def rate_points(
    raw_histograms: Array,
    kind_totals: Floats,
    key_histograms: Array,
    final_histograms: Array,
    key_habits: Singles,
    band_debts: Floats,
    crowds: Floats,
    handicaps: Floats,
    ceilings: Floats,
    voices: Floats,
    slots: Ints,
    models: Ints,
    points: Singles,
    ages: Ints,
    stepped: Bools,
    learn: Bools,
    logs: Floats,
    result: Floats,
) -> None:
    """Turn `voices[voice, event]` into surprise and pool them. Clears `learn` for faults."""
    for event in range(len(slots)):
        age, habits, own = ages[event], key_habits[slots[event]], key_histograms[models[event]]
        band = _band(age)
        kind = NOISY_KEY if band >= OLDER else YOUNG_KEY if age else NEW_KEY
        kind += age >= PROVEN_AFTER and habits[WILDNESS] < TAME_SHARE
        histograms = raw_histograms[_best_known(kind_totals, kind)]
        pooled, most, known = _pool(histograms, handicaps, ceilings, voices[:, event], age, logs)
        adjusted = _rate(own, PER_KEY, pooled)
        # The first key to reach an age is rated with the younger ones.
        peers = band
        while 0 < peers < OLDER and not final_histograms[peers, NEXT_FIT]:
            peers -= 1
        surprise = min(_rate(final_histograms[peers], FINAL, adjusted), most)
        if known and (band >= OLDER or final_histograms[peers, NEXT_FIT]):
            result[event] = surprise
        if not learn[event]:
            continue
        _pass_time(crowds, habits, band_debts, band)
        suspect = min(surprise, pooled) > SUSPECT and known >= FAULTS_AFTER and not stepped[event]
        if suspect and _withhold(crowds, habits, band_debts, band, surprise, known):
            learn[event] = False
            continue
        for voice in range(len(logs)):
            if not np.isnan(logs[voice]):
                _count(raw_histograms[kind, voice], LOG_RAW, logs[voice])
        wilder = _wildness(points[event]) - habits[WILDNESS]
        habits[WILDNESS] += wilder / min(age + 1, WILDNESS_MEMORY)
        kind_totals[kind] += 1
        if known:
            _count(final_histograms[band], FINAL if band >= OLDER else YOUNG_FINAL, adjusted)
            if models[event] != SHARED_MODEL:
                _count(own, PER_KEY, pooled)


@kernel
def add_sequences(
    histograms: Array,
    shares: Floats,
    voices: Floats,
    trusted: Floats,
    alone: bool,
    ages: Ints,
    learn: Bools,
    result: Floats,
) -> None:
    """Merge p-values by their weighted harmonic mean, which holds however they are related."""
    for event in range(len(ages)):
        band, points = _band(ages[event]), result[event]
        loud, rest = -np.inf, 1.0
        for voice in range(len(voices)):
            raw, histogram = voices[voice, event], histograms[voice, band]
            if np.isnan(raw) or ages[event] < 0:
                voices[voice, event] = np.nan
                continue
            rest -= shares[voice]
            surprise = _rate(histogram, SEQUENCE, raw) if histogram[NEXT_FIT] else 0.0
            if learn[event]:
                if surprise > REFIT_AT:
                    histogram[NEXT_FIT] = 1  # fit now, or one episode could spend all of alpha
                _count(histogram, SEQUENCE, raw)
            surprise = voices[voice, event] = max(surprise, trusted[voice, event])
            audible = surprise if alone else min(surprise, 4 * (surprise - AUDIBLE))
            if audible > 0:
                loud = np.logaddexp(loud, audible + np.log(shares[voice]))
        if rest < 1:
            if np.isnan(points):
                result[event] = max(loud, 0.0)
            else:
                points = max(points + np.log(max(rest, 1e-9)), points / 2)
                result[event] = np.logaddexp(loud, points) if loud > -np.inf else points
