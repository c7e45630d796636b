"""How a move compares with a series' own past: its usual daily peak, its largest, and its range.

Deviations say little of a series that spikes every day, and too much of one that has been calm
for an hour. These yardsticks are in the series' own units, and so depend on neither.
"""

from stream_detect.arrays import Record, record
from stream_detect.compiled import helper
from stream_detect.detectors.base import OWN_MODEL_AFTER
from stream_detect.scoring import baseline
from stream_detect.scoring.baseline import Noise
from stream_detect.scoring.tuning import Tuning

YEAR = 365  # days
PEAKS = record(
    days="f8",  # that have been learned, with the part of today
    today="f8",  # the largest move: today, on a usual day, and of all
    usual="f8",
    largest="f8",
    unrest="f8",  # the mean move of late, in deviations
    mean="f8",  # of the last few values, and its records, which fade
    low="f8",
    high="f8",
)


@helper
def _smoothed(mean: float, value: float, tuning: Tuning) -> float:
    return mean + (value - mean) * (1 / tuning.medium)


@helper
def _unrest(own: Record, change: float, tuning: Tuning) -> float:
    return _smoothed(own.unrest, min(change, tuning.leeway * tuning.hold), tuning)


@helper
def record_factor(share_of_range: float, tuning: Tuning) -> float:
    if not share_of_range:
        return 1.0
    return float((1 + share_of_range / tuning.record_margin) ** tuning.record_power)


@helper
def beyond_records(own: Record, value: float, noise: Noise, tuning: Tuning) -> float:
    """As in `baseline`, for the recent mean. It moves less, so its margin counts for more."""
    mean = _smoothed(own.mean, value, tuning)
    margin = tuning.hold * max(mean - own.high, own.low - mean) - noise.deviation
    return float(margin / max(own.high - own.low, 2 * noise.spread)) if margin > 0 else 0.0


@helper
def prominence(own: Record, change: float, deviation: float, tuning: Tuning) -> float:
    """The move over the usual peak, times itself over the largest, times the unrest of late."""
    usual = max((own.usual or own.today) / deviation, 1.0)
    largest = max(max(own.largest, own.today) / deviation, 1.0)
    over_largest = max(change / largest, tuning.record_margin)
    return float(change / usual * over_largest * _unrest(own, change, tuning))


@helper
def start(own: Record, base: Record) -> None:
    """The records of the values so far stand in for what was not kept of them."""
    own.today, own.mean = (base.high - base.low) / 4, base.level
    if own.today > baseline.WILD * max(base.variance**0.5, base.step):
        own.today = 0
    own.low, own.high = (base.level + base.low) / 2, (base.level + base.high) / 2


@helper
def settle(own: Record, level: float, spread: float) -> None:
    """At a new normal, which the recent mean may not have reached."""
    own.low, own.high = min(own.low, level - spread), max(own.high, level + spread)


@helper
def learn_value(own: Record, value: float, level: float, pace: float, tuning: Tuning) -> None:
    own.mean = _smoothed(own.mean, value, tuning)
    baseline.fade_records(own, own.mean, level, pace / 2)


@helper
def learn_move(own: Record, change: float, deviation: float, gap: float, tuning: Tuning) -> None:
    """For a key that sends seldom, a day is as many values as earn a model."""
    own.unrest = _unrest(own, change, tuning)
    own.today = max(own.today, change * deviation)
    before, own.days = int(own.days), own.days + min(gap, 1 / OWN_MODEL_AFTER)
    if int(own.days) == before:
        return
    peak, own.today = max(own.today, deviation), 0.0
    if before < tuning.patience:  # a fault on the first days must not become the usual peak
        own.usual = min(own.usual, tuning.worse * peak)
    surprise = min(peak / (own.usual or peak), 1 / tuning.record_margin)
    own.usual = (own.usual or peak) * surprise ** (1 / min(before + 1, 2 * tuning.memory))
    # It fades sooner while it is young: a job or a rush was a surprise only until it was learned.
    fading = 1 / min(2 * own.days, YEAR)
    own.largest = max(own.largest * (own.usual / (own.largest or peak)) ** fading, peak)
    own.largest = min(own.largest, own.usual / tuning.record_margin)
