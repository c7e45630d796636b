"""One value of one feature of one key: how it differs from its forecast, and what is learned of it.

The normal is the baseline plus the season, and a value's departure is measured from that. Its
change is measured from the short forecast, which follows wherever the series goes.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Record, record
from stream_detect.compiled import helper
from stream_detect.scoring import baseline, gate, peaks, population, recent, seasons
from stream_detect.scoring.gate import Reading
from stream_detect.scoring.recent import Normal
from stream_detect.scoring.seasons import Effect, Standing
from stream_detect.scoring.tuning import Tuning

FRAME = record(centre="f8", unit="f8")
LARGEST = 1e12  # deviations; squares of it still fit single precision


class Series(NamedTuple):
    """Its state. From `recent` to `frame` it stays empty until its key has a model."""

    baseline: Record
    population: Record
    recent: Record
    peaks: Record
    gate: Record
    frame: Record
    profile: Record
    days: Array
    weeks: Array


class Moment(NamedTuple):
    """How its key stands at this event. Times are in days."""

    age: float
    gap: float  # the usual one between its events
    pace: float  # the weight of one value in the slow means
    bin: int
    has_model: bool
    has_profile: bool
    named_season: bool
    length: float  # of the gate's mean, in events
    trailing: float  # the time over which the feature adds up; 0 if it does not
    trust: float  # the share of this value's departure that is believed


class Look(NamedTuple):
    value: float  # as far as it is believed
    normal: Normal
    effect: Effect
    unseen: bool  # not scored: the feature is new, or this time is to a season that the user named
    expected: float
    departure: float
    spread: float  # allowing for the season's doubt
    returned: bool  # to the level before the last adoption, which is then what is expected
    miss: float  # of the short forecast, and its deviation
    deviation: float
    unit: float  # that deviation, without what is special to this time of day
    jump: float  # that miss in those deviations, and its mean over the last few values
    burst: float
    change: float  # the geometric mean of those two
    reading: Reading


@helper
def _standing(own: Series, at: Moment) -> Standing:
    spread = max(np.sqrt(own.baseline.variance), own.baseline.step / 2, baseline.TINY)
    return Standing(own.baseline.level, spread, at.gap)


@helper
def pass_time(own: Series, at: Moment, tuning: Tuning) -> None:
    if at.has_profile and at.bin != own.profile.bin:
        seasons.move(own.profile, own.days, own.weeks, at.bin, _standing(own, at), tuning)


@helper
def _normal(own: Series, effect: Effect, value: float, tuning: Tuning) -> Normal:
    step = baseline.resolution(own.baseline, own.population.usual_jump, value, tuning)
    level, variance = population.expect(own.population, own.baseline, step, tuning)
    spread, excess = np.sqrt(variance), 0.0
    if effect.spread:
        spread = min(max(spread, effect.spread / tuning.leeway), effect.spread * 2)
        spread = max(spread, step / 2, baseline.TINY)
        excess = np.sqrt(max(spread * spread - variance, 0.0))
    trusted = effect.trusted_day + effect.trusted_week
    return Normal(level, trusted, spread, excess, effect.doubt, effect.swing, step)


@helper
def look(own: Series, at: Moment, value: float, tuning: Tuning) -> Look:
    """It changes nothing."""
    effect = seasons.NO_EFFECT
    if at.has_profile:
        effect = seasons.expect(
            own.profile, own.days, own.weeks, at.bin, _standing(own, at), tuning
        )
        if seasons.is_skipped(own.profile, own.days, value, _standing(own, at)):
            effect = seasons.certain(effect, _standing(own, at))
    normal = _normal(own, effect, value - (value - own.baseline.last) * (1 - at.trust), tuning)
    expected, spread = normal.level + normal.effect, max(normal.spread, normal.doubt / 2)
    value -= (value - expected) * (1 - at.trust)
    returned = gate.is_return(own.gate, value - expected, spread, at.age, tuning)
    expected -= own.gate.adopted * returned
    is_new = at.has_model and own.population.count < tuning.young
    unseen = is_new or (at.named_season and not effect.known)
    means_something = (
        own.population.count >= 2 and abs(value - expected) > normal.step / 8 and not unseen
    )
    departure = (value - expected) * means_something

    miss, deviation, unit = recent.error(own.recent, normal, value, own.population.signed, tuning)
    # A jump is no fault in so far as it leads back to normal.
    sure = recent.beyond_doubt(normal, departure)
    jump = baseline.clipped(miss, abs(sure if effect.known else departure) + deviation) / deviation
    jump = baseline.clipped(jump, LARGEST) * (
        means_something and (miss * departure > 0 or not own.gate.held)
    )
    # Without a model it is not known whether errors come in runs, so half of each is assumed to.
    burst = own.recent.burst + (jump - own.recent.burst) * (
        1 / tuning.burst if at.has_model else 0.5
    )

    reading = gate.read(own.gate, sure / normal.spread, at.length, tuning)
    return Look(
        value,
        normal,
        effect,
        unseen,
        expected,
        departure,
        spread,
        returned,
        miss,
        deviation,
        unit,
        jump,
        burst,
        np.sqrt(abs(jump) * min(abs(burst), abs(jump))),
        reading,
    )


@helper
def frame(own: Series, seen: Look, move: bool, tuning: Tuning) -> tuple[float, float]:
    """The normal and its deviation as detectors see them.

    They move in steps, so that stored points stay true and a tight cluster stays tight.
    """
    offset, kept = own.frame.centre - seen.normal.level, own.frame.unit
    if abs(offset) + abs(seen.spread - kept) < tuning.frame * kept:
        return seen.expected + offset, kept
    if move:
        own.frame.centre, own.frame.unit = seen.normal.level, seen.spread
    return seen.expected, seen.spread


@helper
def _move_normal(own: Series, at: Moment, amount: float, held: float) -> None:
    own.baseline.level += amount
    peaks.settle(own.peaks, own.baseline.level, own.baseline.variance**0.5)
    if at.has_profile:
        seasons.shift(own.profile, own.days, own.weeks, amount, held)


@helper
def _forget_first_days(base: Record, at: Moment, error: float, tuning: Tuning) -> None:
    """Their variance had the rhythm in it. So an error weighs by the square of the key's age."""
    rate = 3 * at.gap / (at.age + at.gap + baseline.TINY) - at.pace
    base.variance += min(max(rate, 0.0), 1 / tuning.young) * (error * error - base.variance)


@helper
def _learn_normal(own: Series, at: Moment, seen: Look, value: float, tuning: Tuning) -> None:
    normal, shared = seen.normal, own.population
    if at.trailing:
        # A trailing total climbs by small steps, which a young key would follow however far.
        out = abs(seen.departure) / normal.spread * (shared.count >= tuning.young)
        if at.age < at.trailing and out < tuning.hold:
            population.teach_value(shared, value, normal.step, tuning)
        if at.age < at.trailing or (out > tuning.leeway and not at.has_model):
            return
    baseline.learn(own.baseline, value, normal.effect, normal.spread, at.pace, tuning)
    if seen.effect.spread:
        reach = tuning.clip * normal.spread
        if own.profile.amplitude > normal.spread / 2:
            _forget_first_days(own.baseline, at, baseline.clipped(seen.departure, reach), tuning)
        seasons.weigh(own.profile, seen.effect, value - normal.level, reach, at.pace)
    if own.baseline.count <= tuning.young:
        population.teach_value(shared, value, normal.step, tuning)
    if own.baseline.count < tuning.least_memory:
        population.teach_spread(shared, own.baseline, normal.step, tuning)


@helper
def learn(own: Series, at: Moment, seen: Look, given: float, tuning: Tuning) -> bool:
    """Returns whether the gate has adopted its shift."""
    base, chart, normal = own.baseline, own.gate, seen.normal
    value, change, adopts = seen.value, abs(given - base.last) * at.trust, False
    noise = baseline.Noise(seen.spread, seen.deviation)
    if baseline.beyond_records(base, value, noise, tuning) > baseline.WILD:
        # It may be an error code, beside which no fault would look large. A second is believed.
        baseline.note_records(base, value, at.pace)
        return False
    if not base.step and 2 <= base.count < tuning.young:
        population.teach_jump(own.population, change, tuning)
    baseline.note_step(base, change, normal.step, tuning)
    if abs(seen.departure) <= normal.step and not chart.held:
        baseline.note_return(base, change, normal.step, tuning)
    baseline.note_records(base, value, at.pace)
    own.population.signed |= value < 0
    # A job or a rush is learned although it is held. What lasts for half a day is no rhythm.
    lasting = chart.held > 0 and at.age > chart.since + 0.5
    if at.has_profile and own.profile.bin == at.bin and not lasting:
        seasons.note_value(own.profile, seen.effect, value, normal.level)
    if at.has_model:
        if not own.peaks.days:
            peaks.start(own.peaks, base)
        peaks.learn_value(own.peaks, value, base.level, at.pace, tuning)
        peaks.learn_move(own.peaks, seen.change, seen.unit, at.gap, tuning)
        recent.learn(own.recent, normal, value, seen.miss, seen.deviation, tuning)
        own.recent.burst = baseline.clipped(seen.burst, tuning.least_memory)
        gate.follow(chart, seen.reading, change, at.length, at.pace, tuning)
        adopts = chart.held > 0 and gate.hold(chart, seen.departure, normal.spread, at.age, tuning)
        chart.returns = (chart.returns + 1) * seen.returned
    if adopts:
        _move_normal(own, at, chart.shift, at.age - chart.since)
        base.count, base.variance = min(base.count, tuning.least_memory), chart.shift_variance
        gate.adopt(chart, at.age, tuning)
    elif chart.returns >= tuning.young:
        _move_normal(own, at, -chart.adopted, 0.0)
        chart.adopted_until, own.recent.medium = 0, base.level + own.recent.medium_season
    elif gate.is_learning(chart, at.length) and not seen.returned:
        _learn_normal(own, at, seen, value, tuning)
    base.last = given
    return adopts
