"""The short forecast: what the next value should be, given the last few.

It blends the normal, a clipped medium mean and a fast mean, by their recent errors. Where order
means nothing, as in payments, the normal errs least and so takes the weight.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Record, record
from stream_detect.compiled import helper
from stream_detect.scoring import baseline
from stream_detect.scoring.baseline import TINY
from stream_detect.scoring.tuning import Tuning

RECENT = record(
    count="f8",
    medium="f8",
    fast="f8",
    medium_season="f8",  # the same two means of the season's effect
    fast_season="f8",
    slow_error="f8",  # each forecast's mean absolute error, and their blend's
    medium_error="f8",
    fast_error="f8",
    error="f8",
    magnitude="f8",  # the mean forecast over the same time
    burst="f8",  # the mean of the last few errors, in deviations
)
DEVIATION_PER_ERROR = np.sqrt(np.pi / 2)  # under a normal law


class Normal(NamedTuple):
    """What the baseline and the season expect of a value."""

    level: float
    effect: float  # of the season, added to the level
    spread: float
    excess: float  # the part of the spread that is special to this time of day
    doubt: float  # by how much the effect may be wrong, as it has seldom been seen
    swing: float  # of the effect within the next few minutes, which may come early
    step: float


@helper
def beyond_doubt(normal: Normal, departure: float) -> float:
    """Less what the season is unsure of. A doubt well within the noise counts for little."""
    if not normal.doubt:
        return departure
    doubt = normal.doubt / (1 + (normal.spread / normal.doubt) ** 2)
    return departure - baseline.clipped(departure, doubt)


@helper
def _nearer(gap: float, season_moved: float) -> float:
    """A season may excuse a jump. One that fails to come is for the gate to find."""
    return gap if abs(gap) < abs(gap - season_moved) else gap - season_moved


@helper
def error(
    own: Record, normal: Normal, value: float, signed: bool, tuning: Tuning
) -> tuple[float, float, float]:
    """How far the value is from the forecast, and the deviation to expect: now, and usually."""
    departure = value - normal.level - normal.effect
    if own.count < tuning.young:
        return departure, max(normal.spread, normal.doubt / 2), normal.spread
    # Inverse squared errors, multiplied out.
    unit = 1 / (own.slow_error + own.medium_error + own.fast_error + TINY)
    slow_error, medium_error = own.slow_error * unit + 1e-30, own.medium_error * unit + 1e-30
    fast_error = own.fast_error * unit + 1e-30
    slow, medium = (medium_error * fast_error) ** 2, (slow_error * fast_error) ** 2
    fast = (slow_error * medium_error) ** 2
    gap = slow * beyond_doubt(normal, departure)
    gap += medium * (value - own.medium) + fast * (value - own.fast)
    moved = medium * (normal.effect - own.medium_season) + fast * (normal.effect - own.fast_season)
    miss = _nearer(gap, moved) / (slow + medium + fast)
    usual = max(DEVIATION_PER_ERROR * own.error, normal.step / 2)
    if not signed:  # an amount or a count is noisier while it is larger
        usual *= min(max((value - miss) / (own.magnitude + usual), 1.0), 2 * tuning.worse)
    # In so far as the forecast follows the series, how days differ is nothing to it.
    excess = normal.excess * min(tuning.clip * slow / (slow + medium + fast), 1.0)
    # The season's steps are known only roughly: the next, and those that the means lag behind.
    excess = max(excess, max(normal.swing, abs(moved) / (slow + medium + fast)) / 2 - usual)
    unsure = 1 + 2 * tuning.young / own.count
    return miss, np.sqrt((usual * usual + excess * excess) * unsure), usual


@helper
def learn(
    own: Record, normal: Normal, value: float, miss: float, deviation: float, tuning: Tuning
) -> None:
    if not own.count:
        own.medium = own.fast = normal.level
    own.count += 1
    rate, reach = 1 / min(own.count, tuning.error_memory), tuning.clip * deviation
    slow = min(abs(value - normal.level - normal.effect), 2 * reach + tuning.clip * own.slow_error)
    medium = _nearer(value - own.medium, normal.effect - own.medium_season)
    fast = _nearer(value - own.fast, normal.effect - own.fast_season)
    own.slow_error += rate * (slow - own.slow_error)
    own.medium_error += rate * (min(abs(medium), 2 * reach) - own.medium_error)
    own.fast_error += rate * (min(abs(fast), 2 * reach) - own.fast_error)
    own.error += rate * (min(abs(miss), reach) - own.error)
    own.magnitude += rate * (value - miss - own.magnitude)
    reach = max(reach, tuning.clip * DEVIATION_PER_ERROR * own.medium_error)
    tame, rate = value - medium + baseline.clipped(medium, reach), 1 / tuning.medium
    own.medium += rate * (tame - own.medium)
    own.medium_season += rate * (normal.effect - own.medium_season)
    own.fast += tuning.fast * (value - own.fast)
    own.fast_season += tuning.fast * (normal.effect - own.fast_season)
