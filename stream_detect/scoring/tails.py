"""Makes detectors' raw scores comparable, by each key's own percentiles of them.

A channel is a detector, or one feature of a detector that scores each. Its 90th and 99th percentile
fix a generalised Pareto tail, and so the rarity of a score: roughly -log10 p. Its size is the
score over those percentiles. A long tail makes a big value less rare, but no smaller.
"""

import numpy as np

from stream_detect.arrays import Record, record
from stream_detect.compiled import helper
from stream_detect.scoring.tuning import Tuning

SCALE = record(count="f4", p90="f4", p99="f4")


@helper
def percentiles(scale: Record, member: Record, tuning: Tuning) -> tuple[float, float]:
    p90 = max(np.float64(scale.p90), member.least_p90)
    return p90, max(np.float64(scale.p99), member.least_p99, p90 * tuning.least_tail)


@helper
def rarity(raw: float, p90: float, p99: float) -> float:
    """1 at the 90th percentile and 2 at the 99th. The tail is never lighter than exponential."""
    if raw <= p99 or p99 <= 2 * p90:
        low = raw <= p90
        return (0 if low else 2) + (raw if low else raw - p99) / (p90 if low else p99 - p90)
    growth = p99 / p90 - 1  # of the tail's width with each decade
    return float(2 + np.log1p((raw - p99) / (p99 - p90) * (1 - 1 / growth)) / np.log(growth))


@helper
def track(scale: Record, raw: float, p90: float, p99: float, tuning: Tuning) -> None:
    """Stochastic approximation: a percentile steps up when it is passed, and otherwise sinks."""
    scale.count += 1
    count = min(
        max(np.float64(scale.count), tuning.quantile_start),
        tuning.quantile_start / tuning.quantile_step,
    )
    step = tuning.quantile_start * (p99 - p90) / (count * p99)
    scale.p90 = p90 * (1 + step / 4 * ((raw > p90) - 0.1))
    scale.p99 = p99 * (1 + step * ((raw > p99) - 0.01))


@helper
def start(scale: Record, raw: float, tuning: Tuning) -> None:
    """A distance has no scale to start from. Its first scores give a mean and a mean gap."""
    scale.count += 1
    gap = min(raw, tuning.hold * scale.p90 or raw) - scale.p90
    scale.p90 += gap / scale.count
    scale.p99 += (abs(gap) * (scale.count > 1) - scale.p99) / scale.count
    if scale.count >= tuning.young:
        scale.p90, scale.p99 = scale.p90 + 2 * scale.p99, scale.p90 + 5 * scale.p99
