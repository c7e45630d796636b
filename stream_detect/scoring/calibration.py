"""Raw scores to surprise, -ln p, by the distribution of the scores seen so far.

A histogram gives the body of the distribution, and an exponential fitted to its top gives the
tail. Gross outliers are left out while they stay rare, so that faults do not blunt the next alert.
"""

from dataclasses import dataclass

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints
from stream_detect.compiled import helper, kernel
from stream_detect.state import Table

TOTAL, NEXT_FIT, TAIL_SLOPE, GROSS_FROM, DEBT = range(5)
GROSS_MARGIN = 4.0  # gross is what e^4 streams of this length would show only once
GROSS_AFTER = 100  # events; with fewer, the tail is too uncertain to call anything gross
GROSS_SHARE = 0.01  # of all events; beyond it, and a burst, they are learned as normal
GROSS_BURST = 500


@dataclass(frozen=True)
class Scale:
    """How a kind of score is binned, and what is assumed of it before any is seen."""

    lowest: float
    width: float
    bins: int
    memory: float  # counts are halved when they add up to this
    prior_events: float  # the weight of the belief that scores are surprise already
    prior_excess: float  # the mean excess of a score in the tail
    prior_weight: float  # the weight of that belief, in events of the tail


class Calibration:
    """A group of histograms in each row of a table."""

    def __init__(self, table: Table, name: str, scale: Scale, groups: int = 1) -> None:
        self._table, self._name, self._scale = table, name, scale
        table.declare(f"{name}.counts", (groups, scale.bins), np.float32)
        table.declare(f"{name}.curve", (groups, scale.bins + 1), np.float32)
        table.declare(f"{name}.summary", (groups, 5))

    def surprise(self, histograms: Ints, scores: Floats, learn: Bools, needs: Floats) -> Floats:
        """Rate each score by its histogram, then count it. NaN until that has what it `needs`."""
        scale, result = self._scale, np.empty(len(scores))
        _calibrate(
            self._table[f"{self._name}.counts"].reshape(-1, scale.bins),
            self._table[f"{self._name}.curve"].reshape(-1, scale.bins + 1),
            self._table[f"{self._name}.summary"].reshape(-1, 5),
            histograms,
            scores,
            learn,
            needs,
            scale.lowest,
            scale.width,
            scale.memory,
            scale.prior_events,
            scale.prior_excess,
            scale.prior_weight,
            result,
        )
        return result

    def totals(self) -> Floats:
        """How many scores each histogram holds."""
        return self._table[f"{self._name}.summary"].reshape(-1, 5)[:, TOTAL]


@helper
def _fit(
    counts: Array,
    curve: Array,
    summary: Floats,
    width: float,
    prior_events: float,
    prior_excess: float,
    prior_weight: float,
) -> None:
    """Work out the surprise at each bin's lower edge, and its slope beyond the last bin."""
    total, bins = summary[TOTAL], len(counts)
    wanted = min(max(15.0, np.sqrt(total) / 2), total)
    start, tail, excess = bins, 0.0, 0.0
    while start > 0 and tail < wanted:
        start -= 1
        excess += tail + counts[start] / 2
        tail += counts[start]
    mean_excess = (excess * width + prior_weight * prior_excess) / (wanted + prior_weight)
    slope = min(width / mean_excess, 1.0)
    above, at_start = total, 0.0
    curve[0] = 0
    for edge in range(1, bins + 1):
        above -= counts[edge - 1]
        fitted = np.inf if edge <= start else at_start + (edge - start) * slope
        if above >= 0.5:
            prior = prior_events * np.exp(-edge * width) if prior_events and edge <= start else 0.0
            fitted = min(fitted, np.log((total + prior_events) / (above + prior)))
        # A cliff would flag every event that shares one value at the top of a bin.
        curve[edge] = max(curve[edge - 1], min(fitted, curve[edge - 1] + 1))
        if edge <= start:
            at_start = curve[edge]
    summary[TAIL_SLOPE] = slope
    summary[GROSS_FROM] = np.log(total + 1) + GROSS_MARGIN if total >= GROSS_AFTER else np.inf


@kernel
def _calibrate(
    all_counts: Array,
    curves: Array,
    summaries: Floats,
    histograms: Ints,
    scores: Floats,
    learn: Bools,
    needs: Floats,
    lowest: float,
    width: float,
    memory: float,
    prior_events: float,
    prior_excess: float,
    prior_weight: float,
    result: Floats,
) -> None:
    bins = all_counts.shape[1]
    for event in range(len(scores)):
        histogram, score = histograms[event], scores[event]
        if histogram < 0 or np.isnan(score):
            result[event] = score
            continue
        counts, curve, summary = all_counts[histogram], curves[histogram], summaries[histogram]
        place = max(score - lowest, 0.0) / width
        index = int(min(place, bins - 1))
        if summary[NEXT_FIT] == 0:
            surprise = score
        elif place < bins:
            surprise = curve[index] + (place - index) * (curve[index + 1] - curve[index])
        else:
            surprise = curve[bins] + (place - bins) * summary[TAIL_SLOPE]
        result[event] = surprise if summary[TOTAL] >= needs[histogram % len(needs)] else np.nan
        if not learn[event]:
            continue
        summary[DEBT] = max(summary[DEBT] - GROSS_SHARE, 0.0)
        if summary[NEXT_FIT] and surprise > summary[GROSS_FROM] and summary[DEBT] < GROSS_BURST:
            summary[DEBT] += 1
            continue
        counts[index] += 1
        summary[TOTAL] += 1
        if summary[TOTAL] >= max(summary[NEXT_FIT], 24):
            if summary[TOTAL] >= memory:
                summary[TOTAL] /= 2
                for index in range(bins):
                    counts[index] /= 2
            _fit(counts, curve, summary, width, prior_events, prior_excess, prior_weight)
            summary[NEXT_FIT] = summary[TOTAL] + min(summary[TOTAL] // 8, 4096)
