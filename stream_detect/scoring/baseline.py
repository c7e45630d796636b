"""A series' slow level and variance, its resolution, and its records."""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Record, record
from stream_detect.compiled import helper
from stream_detect.scoring.tuning import Tuning

BASELINE = record(
    count="f8",
    level="f8",
    variance="f8",
    last="f8",
    step="f8",  # about the smallest change between values
    repeats="f8",  # the share of values of late that were the same as the last
    low="f8",  # records, which fade
    high="f8",
)
MOSTLY = 0.6  # the share of repeats that makes a line flat
WILD = 100.0  # times the range of the other values, for one to be no measurement
TINY = 1e-300  # in place of a zero that would be divided by


class Noise(NamedTuple):
    spread: float  # around the normal
    deviation: float  # around the short forecast


@helper
def clipped(value: float, reach: float) -> float:
    return min(max(value, -reach), reach)


@helper
def absorb(moments: Record, gap: float, error: float, pace: float) -> None:
    """Welford's update. All values weigh alike until that is less than `pace`.

    `gap` is the value less the level, and `error` is what a season leaves of that.
    """
    moments.count += 1
    rate = max(1 / moments.count, pace)
    moments.level += rate * gap
    moments.variance = (1 - rate) * (moments.variance + rate * error * error)


@helper
def learn(
    own: Record, value: float, effect: float, spread: float, pace: float, tuning: Tuning
) -> None:
    """Clipped, though loosely while the spread is itself a guess."""
    if own.count == 2:
        _drop_wild_start(own, value, tuning)
    gap, reach = value - own.level, np.inf
    if own.count >= 2:
        reach = tuning.clip * spread * (1 + tuning.young / 4 / own.count)
    within = min(max(gap, min(effect, 0.0) - reach), max(effect, 0.0) + reach)
    absorb(own, within, clipped(gap - effect, reach), pace)


@helper
def _drop_wild_start(own: Record, value: float, tuning: Tuning) -> None:
    """Nothing could clip the first two values, so the third says if one of them was wild."""
    first, second = 2 * own.level - own.last, own.last
    near, far = (first, second) if abs(value - first) < abs(value - second) else (second, first)
    if abs(value - far) > 2 * tuning.young * abs(value - near):
        own.count, own.level, own.variance = 1, near, 0


@helper
def resolution(own: Record, usual_jump: float, value: float, tuning: Tuning) -> float:
    """The least change that means anything.

    A flat line has shown none. Where other keys' lines jump, as refunds do from zero, their jumps
    stand in. Otherwise it is 1% of the value, or 1 for a whole number.
    """
    if own.step:
        is_flat = own.repeats > MOSTLY or own.variance < own.step**2
        return float(max(own.step, usual_jump * (is_flat and own.count < tuning.least_memory)))
    level = own.last if own.last or usual_jump else value
    return float(max(abs(level) / 100, usual_jump or level % 1 == value % 1 == 0))


@helper
def note_step(own: Record, change: float, step: float, tuning: Tuning) -> None:
    """Follow the smallest changes. A mostly flat line has only its jumps to give it a scale."""
    if own.count:
        own.repeats += ((not change) - own.repeats) / min(own.count + 4, 2 * tuning.young)
    if not (own.count and change):
        return
    is_young, is_flat = own.count < tuning.least_memory, own.repeats > MOSTLY
    roomy = 2 * change - (change % 1 == 0)  # a jump is then one deviation; a count's step stays 1
    if own.count == 1:
        own.step = min(change, 100 * step)
    elif is_young and (is_flat or own.variance < step * step / 4):
        wanted = roomy if is_flat else change
        own.step = min(max(wanted, step / tuning.leeway), step * tuning.leeway)
    elif is_flat and change < 2 * tuning.young * step:
        # It follows the larger jumps. A spike is none of them.
        own.step = min(max(roomy, step * (1 - 0.25 / tuning.young)), step * (1 + 1 / tuning.young))
    elif own.count < tuning.young:
        own.step = min(change, step)
    elif change < step:
        own.step = max(change, step * (1 - 1 / tuning.young))
    else:
        own.step = step * (1 + (change < 2 * tuning.young * step) * (0.25 / tuning.least_memory))


@helper
def note_return(own: Record, change: float, step: float, tuning: Tuning) -> None:
    """A flat line that comes straight back from far away is coarser than it seemed."""
    if own.repeats > MOSTLY and change > 2 * tuning.young * step:
        own.step = step * tuning.worse


@helper
def beyond_records(own: Record, value: float, noise: Noise, tuning: Tuning) -> float:
    """How far outside the earlier values it lies, as a share of their range."""
    margin = max(value - own.high, own.low - value) - noise.deviation  # noise sets records too
    if margin <= 0 or own.count < tuning.young:
        return 0.0
    luck = 1 + 2 * tuning.young / own.count  # a short series sets records all the time
    return float(margin / max(own.high - own.low, tuning.hold * noise.spread) / luck)


@helper
def note_records(own: Record, value: float, pace: float) -> None:
    """They sink towards the level, at half the pace of memory, and sooner while it is young."""
    fading = max(pace / 2, 0.25 / own.count) if own.count else 1.0
    fade_records(own, value, own.level if own.count else value, fading)


@helper
def fade_records(own: Record, value: float, level: float, fading: float) -> None:
    own.low = min(value, own.low + fading * (level - own.low))
    own.high = max(value, own.high + fading * (level - own.high))
