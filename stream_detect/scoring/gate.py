"""The one place that decides between a fault and a new normal: learn, hold or adopt.

It is an EWMA control chart of a series' departures from normal. While their mean is far out, or
they are far too wild or too still, the normal is held. After a day the new level is adopted,
unless the series is still moving away. `length` is the span of the chart's mean, in events.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Record, record
from stream_detect.compiled import helper
from stream_detect.scoring import baseline
from stream_detect.scoring.tuning import Tuning

GATE = record(
    count="f8",
    smooth="f8",  # the mean departure of late, in deviations
    latest="f8",  # the same over a quarter as many values
    variance="f8",  # of `smooth`, in normal times
    unrest="f8",  # the mean size of departures, over those two spans
    latest_unrest="f8",
    run="f8",  # values from when `smooth` was last ordinary until now, or until a hold began
    steepest="f8",  # the largest change between values since then
    activity="f8",  # the mean change between values: of late, and in normal times
    usual_activity="f8",
    changes="f8",  # values that differed from the last, in normal times
    quiet="f8",  # values for which activity has been far lower, and the most there have been
    longest_quiet="f8",
    held="f8",  # values so far in this hold
    adopted="f8",  # the last shift that was, and until what age it can be undone
    adopted_until="f8",
    returns="f8",  # values in a row at the level before it
    since="f8",  # the key's age in days when the hold began, and when it was last reviewed
    reviewed="f8",
    shift="f8",  # the departure during the hold, its variance, and itself at that review
    shift_variance="f8",
    reviewed_shift="f8",
    previous="f8",  # departure
)


class Reading(NamedTuple):
    departure: float  # in deviations, clipped
    smooth: float
    latest: float
    ordinary: float  # the deviation of `smooth`
    shift: float  # of the level, in those deviations
    stillness: float  # 1 or more for a series that is stuck


@helper
def read(own: Record, departure: float, length: float, tuning: Tuning) -> Reading:
    """The chart with this departure, in deviations, added."""
    departure = baseline.clipped(departure, tuning.leeway * tuning.hold)
    smooth = own.smooth + (departure - own.smooth) * (2 / (length + 1))
    latest = own.latest + (departure - own.latest) * (2 / (length / 4 + 1))
    # A young chart has seen few independent means, so it gets a wider berth.
    ordinary = np.sqrt(max(own.variance, 1 / length) * (1 + 4 * length / (own.count + 1)))
    # The latest values must agree, or a shift would echo after it has ended.
    agreed = max(min(abs(smooth), tuning.leeway * latest * np.copysign(1.0, smooth)), 0.0)
    stillness = 0.0
    if own.quiet and own.changes > 2 * length:
        stillness = own.quiet / (length + 2 * tuning.hold * own.longest_quiet)
    return Reading(departure, smooth, latest, ordinary, agreed / ordinary, stillness)


@helper
def _run_at_full_size(own: Record) -> float:
    """The run, made longer by how far the latest values are ahead of the mean."""
    return float(own.run * abs(own.latest) / (abs(own.smooth) + baseline.TINY))


@helper
def has_climbed(own: Record) -> bool:
    """Whether a hold has gone further than any of its steps."""
    return bool(own.held > 0 and abs(own.shift) > 2 * own.steepest)


@helper
def is_trend(own: Record, length: float, tuning: Tuning) -> bool:
    """Whether it has climbed, or has come on so slowly that a step would have been seen sooner."""
    run = own.run if own.held else _run_at_full_size(own)
    slowly = run > length and own.steepest < 2 * tuning.clip * own.usual_activity
    return bool(slowly or has_climbed(own))


@helper
def is_return(own: Record, departure: float, spread: float, age: float, tuning: Tuning) -> bool:
    """Whether the value is back at the level before the last adoption, which is no new fault."""
    if age >= own.adopted_until or abs(departure) <= tuning.clip * spread:
        return False
    return bool(abs(departure + own.adopted) < tuning.hold * spread)


@helper
def is_learning(own: Record, length: float) -> bool:
    """The start of a hold is still learned, clipped, so that frequent bursts become a habit."""
    return bool(own.held <= length / 2)


@helper
def follow(
    own: Record, reading: Reading, change: float, length: float, pace: float, tuning: Tuning
) -> None:
    """Take in a reading, and the value's change from the last. Begins, keeps or ends a hold."""
    own.count += 1
    rate = max(1 / own.count, pace)
    own.smooth, own.latest = reading.smooth, reading.latest
    own.unrest += (abs(reading.departure) - own.unrest) * (2 / (length + 1))
    own.latest_unrest += (abs(reading.departure) - own.latest_unrest) * (2 / (length / 4 + 1))
    own.steepest = max(own.steepest * (1 if own.run else 1 - 1 / tuning.young), change)
    own.run = own.run if own.held else (own.run + 1) * (abs(own.smooth) > reading.ordinary)

    change = min(change, 2 * tuning.clip * own.usual_activity or change)
    own.activity += (change - own.activity) * (2 / tuning.young)
    if own.activity * tuning.stillness / (2 if own.quiet else 1) < own.usual_activity:
        own.quiet += 1
    else:
        own.longest_quiet = max(own.longest_quiet * (1 - pace / 2), own.quiet)
        own.quiet, own.changes = 0, own.changes + (change > 0)
        own.usual_activity += rate * (change - own.usual_activity)

    limit = tuning.hold / 2 if own.held else tuning.hold
    unrest = min(own.unrest, tuning.leeway * own.latest_unrest)
    away = reading.shift > limit or unrest * tuning.leeway > limit or reading.stillness >= 1
    own.held = own.held + 1 if away else 0
    if own.held == 1:
        own.run = _run_at_full_size(own)
    if is_learning(own, length):
        square = baseline.clipped(own.smooth, tuning.clip * reading.ordinary) ** 2
        own.variance += rate * (square - own.variance)


@helper
def hold(own: Record, departure: float, spread: float, age: float, tuning: Tuning) -> bool:
    """Follow the level during a hold. Returns whether it is time to adopt it."""
    if own.held == 1:
        own.since = own.reviewed = age
        own.shift = own.previous = own.reviewed_shift = own.shift_variance = 0
    rate = 4 / (own.held + 3)  # the later part of the hold counts most
    gap, earlier = departure - own.shift, own.previous - own.shift
    own.shift += rate * min(max(gap, min(earlier, 0)), max(earlier, 0))  # a median, against spikes
    reach = tuning.clip * max(np.sqrt(own.shift_variance), spread)
    own.shift_variance += rate * (baseline.clipped(gap, reach) ** 2 - own.shift_variance)
    own.previous = departure
    # It is reviewed every half day, and goes on while the shift grows, up to the length of memory.
    longest = min(tuning.patience * own.since, tuning.memory)
    if age <= own.reviewed + min(longest, 1.0) / 2 or own.held < tuning.young / 2:
        return False
    growth = (abs(own.shift) - abs(own.reviewed_shift)) / (age - own.reviewed)
    moving = growth > abs(own.shift) / (age - own.since) / 4
    own.reviewed, own.reviewed_shift = age, own.shift
    return bool(age - own.since >= longest or not moving)


@helper
def adopt(own: Record, age: float, tuning: Tuning) -> None:
    """The caller has moved the normal by `shift`."""
    own.adopted, own.adopted_until = own.shift, age + 2 * tuning.memory
    own.usual_activity = own.activity
    own.smooth = own.latest = own.unrest = own.run = own.held = own.quiet = 0
    own.changes = 0  # stillness at the new level is no news
