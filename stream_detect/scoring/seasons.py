"""Seasons: what a series does in each five minutes of the day, and each half hour of the week.

The day's bins also hold hourly rhythms and scheduled jobs. The week corrects the day, for
weekends, much as in Holt-Winters with two seasons. Each counts only as far as it has proved right,
so a series with no rhythm is untouched.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Record, record
from stream_detect.compiled import helper
from stream_detect.scoring import baseline
from stream_detect.scoring.baseline import TINY
from stream_detect.scoring.tuning import Tuning

DAY_BINS, WEEK_BINS = 288, 336
DAYS_IN_WEEK = 7
BINS_PER_WEEK_BIN = DAYS_IN_WEEK * DAY_BINS // WEEK_BINS

# `centre` counts from the profile's anchor, and `spread` is how far forecasts missed there.
# `kept` counts the visits in a row at which the series left its plain level as expected.
BIN = record(centre="f4", spread="f4", visits="u1", kept="u1")
# The values of the bin that is being passed through. It is learned once it is over.
VISIT = record(count="f8", total="f8", errors="f8", squares="f8", worst="f8")
# The running regression of values on a season's effect, whose slope is that season's weight.
FIT = record(products="f8", squares="f8")
PROFILE = record(
    anchor="f8",
    bin="i8",  # the one being visited, counted from 1970 in local time
    amplitude="f8",  # the effect's mean absolute value
    day=VISIT,
    week=VISIT,
    day_fit=FIT,
    week_fit=FIT,
)
LARGEST = 1e37  # for single precision


class Effect(NamedTuple):
    """Counted from the series' level."""

    day: float  # as the bins have it
    week: float
    trusted_day: float  # and as far as that is believed
    trusted_week: float
    spread: float  # 0 if this time of day is new
    doubt: float
    swing: float  # to the next bin
    known: bool  # this time has been seen before, in every season


NO_EFFECT = Effect(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, False)


class Standing(NamedTuple):
    """What the baseline says of the series."""

    level: float
    spread: float
    gap: float  # between its values, in days


@helper
def _spread(seen: Record, usual: Standing) -> float:
    """A few values can be calm by chance, so they lean on the usual spread."""
    own, bins_per_value = np.float64(seen.spread), min(usual.gap * DAY_BINS + TINY, 1.0)
    lean = bins_per_value / (bins_per_value + (np.float64(seen.visits) - 1))
    return float(own + max(usual.spread - own, 0.0) * lean)


@helper
def _trusted(fit: Record, seen: Record, effect: float, spread: float, tuning: Tuning) -> float:
    """By the season's overall record, or by this bin's own if it stands out, as a job's does."""
    slope = fit.products / (fit.squares + TINY)
    overall = min(max(2 * slope - 0.5, 0.0), 1.0)  # what is near 0 or 1 is so by chance
    own = effect**2 / (effect**2 + (tuning.clip * spread) ** 2 + TINY)
    return float(effect * max(overall, own * own * (seen.visits > 1)))


@helper
def _doubt(seen: Record, effect: float, trusted: float) -> float:
    return float(max(abs(effect - trusted), abs(effect) / np.float64(seen.visits) ** 2))


@helper
def _swing(profile: Record, days: Array, bin: int, usual: Standing, tuning: Tuning) -> float:
    following = days[(bin + 1) % DAY_BINS]
    swing = abs(np.float64(following.centre - days[bin % DAY_BINS].centre))
    if following.visits <= 1:
        return float(swing * following.visits)
    return _trusted(profile.day_fit, following, swing, _spread(following, usual), tuning)


@helper
def _half_hour_mean(days: Array, half_hour: int) -> float:
    total, known, first = 0.0, 0, half_hour * BINS_PER_WEEK_BIN % DAY_BINS
    for bin in range(first, first + BINS_PER_WEEK_BIN):
        total += np.float64(days[bin].centre)
        known += int(days[bin].visits > 0)
    return total / max(known, 1)


@helper
def expect(
    profile: Record, days: Array, weeks: Array, bin: int, usual: Standing, tuning: Tuning
) -> Effect:
    """`weeks` is empty for a season of one day."""
    today = days[bin % DAY_BINS]
    if not today.visits:
        return NO_EFFECT
    day, spread = profile.anchor - usual.level + np.float64(today.centre), _spread(today, usual)
    trusted_day = _trusted(profile.day_fit, today, day, spread, tuning)
    doubt, swing = _doubt(today, day, trusted_day), _swing(profile, days, bin, usual, tuning)
    if not len(weeks):
        return Effect(day, 0.0, trusted_day, 0.0, spread, doubt, swing, True)
    half_hour = bin // BINS_PER_WEEK_BIN
    weekday = weeks[half_hour % WEEK_BINS]
    if not weekday.visits:  # it may be the first weekend
        doubt = max(doubt, abs(trusted_day) + 2 * profile.amplitude)
        return Effect(day, 0.0, trusted_day, 0.0, spread, doubt, swing, False)
    daily = _half_hour_mean(days, half_hour)
    week, weekly_spread = np.float64(weekday.centre) - daily, _spread(weekday, usual)
    trusted_week = _trusted(profile.week_fit, weekday, week, weekly_spread, tuning)
    # This weekday may not keep to the day's shape, as at the minute when work would begin.
    shape = min(abs(np.float64(today.centre) - daily), 2 * np.float64(weekday.spread))
    doubt = max(doubt, _doubt(weekday, week, trusted_week), shape)
    spread = max(spread, weekly_spread)
    return Effect(day, week, trusted_day, trusted_week, spread, doubt, swing, True)


@helper
def certain(effect: Effect, usual: Standing) -> Effect:
    spread = min(effect.spread, usual.spread)
    return Effect(effect.day, effect.week, effect.day, effect.trusted_week, spread, 0.0, 0.0, True)


@helper
def is_skipped(profile: Record, days: Array, value: float, usual: Standing) -> bool:
    """Whether this value ends a bin that has always held a job, and today has not.

    A job that fills only part of its bin gives it a wide spread, which would hide that.
    """
    seen, visit = days[profile.bin % DAY_BINS], profile.day
    if seen.kept < DAYS_IN_WEEK or (visit.count + 1.5) * usual.gap * DAY_BINS < 1:
        return False
    mean = (visit.total + value - profile.anchor) / (visit.count + 1)
    return bool(abs(profile.anchor + mean - usual.level) < usual.spread)


@helper
def _learn_bin(seen: Record, visit: Record, plain: float, usual: float, tuning: Tuning) -> None:
    """`plain` is where the bin would lie without this season."""
    centre, squares = visit.total / visit.count, visit.squares / visit.count
    reach = tuning.clip * max(np.float64(seen.spread), usual)
    one_off = abs(seen.centre - plain) > tuning.worse * max(abs(centre - plain), reach)
    if seen.visits == 0 or (seen.visits == 1 and one_off):
        scatter = np.sqrt(max(squares - (visit.errors / visit.count) ** 2, 0.0))
        seen.centre, seen.spread, seen.visits = centre, min(scatter, LARGEST), 1
        return
    is_kept = (centre - plain) * np.sign(seen.centre - plain) > tuning.hold * usual
    seen.kept = min(seen.kept + 1, 255) * is_kept
    # From now on a surprise is clipped, so that one fault is not expected again tomorrow.
    seen.visits = min(seen.visits, 254) + 1
    visits = np.float64(seen.visits)
    spread = max(np.sqrt(squares), visit.worst / tuning.clip)  # a job may fill little of its bin
    spread = min(spread, 2 * reach, LARGEST)
    seen.centre += baseline.clipped(centre - seen.centre, reach) / min(visits, tuning.season_memory)
    # After a wild day it must not stay deaf for weeks.
    memory = 2 if spread * tuning.clip < seen.spread else tuning.season_memory
    seen.spread += (spread - seen.spread) / min(visits - 1, memory)


@helper
def _end_visit(
    bins: Array, visit: Record, bin: int, plain: float, usual: Standing, tuning: Tuning
) -> None:
    """A key that skips bins speaks for those around its own."""
    if not visit.count:
        return
    per_day = DAY_BINS if len(bins) == DAY_BINS else DAY_BINS // BINS_PER_WEEK_BIN
    span = max(int(min(usual.gap, tuning.steady_gap) * per_day + 0.5), 1)
    for near in range(bin - span // 2, bin + (span + 1) // 2):
        _learn_bin(bins[near % len(bins)], visit, plain, usual.spread, tuning)
    visit.count = visit.total = visit.errors = visit.squares = visit.worst = 0


@helper
def move(
    profile: Record, days: Array, weeks: Array, bin: int, usual: Standing, tuning: Tuning
) -> None:
    """Go on to this bin. A straggler from the bin before does not end the visit."""
    if 0 <= profile.bin - bin <= 1:
        return
    if not profile.bin:
        profile.anchor = usual.level
    _end_visit(days, profile.day, profile.bin, usual.level - profile.anchor, usual, tuning)
    half_hour = profile.bin // BINS_PER_WEEK_BIN
    if len(weeks) and bin // BINS_PER_WEEK_BIN != half_hour:
        _end_visit(weeks, profile.week, half_hour, _half_hour_mean(days, half_hour), usual, tuning)
    profile.bin = bin


@helper
def _add(visit: Record, value: float, error: float) -> None:
    visit.count += 1
    visit.total += value
    visit.errors += error
    visit.squares += error * error
    visit.worst = max(visit.worst, abs(error))


@helper
def note_value(profile: Record, effect: Effect, value: float, level: float) -> None:
    error = baseline.clipped(value - level - effect.day - effect.week, LARGEST)
    value = baseline.clipped(value - profile.anchor, LARGEST)
    _add(profile.day, value, error)
    _add(profile.week, value, error)


@helper
def _regress(fit: Record, effect: float, gap: float, reach: float, pace: float) -> None:
    """No value and no bin has more than a bounded say."""
    if effect:
        say = effect / (effect * effect + reach * reach)
        fit.products += say * baseline.clipped(gap, 2 * abs(effect) + reach) - pace * fit.products
        fit.squares += say * effect - pace * fit.squares


@helper
def weigh(profile: Record, effect: Effect, gap: float, reach: float, pace: float) -> None:
    """Learn how far to believe each season. `gap` is the value less the level."""
    _regress(profile.day_fit, effect.day, gap - effect.trusted_week, reach, pace)
    _regress(profile.week_fit, effect.week, gap - effect.trusted_day, reach, pace)
    size = min(abs(effect.trusted_day), profile.amplitude * 2 + reach)
    profile.amplitude += max(pace, 1 / (profile.day_fit.squares + 1)) * (size - profile.amplitude)


@helper
def shift(profile: Record, days: Array, weeks: Array, amount: float, held: float) -> None:
    """Move to a new level, at which the last `held` days were. Bins new since then are there."""
    if not days[(profile.bin + 1) % DAY_BINS].visits:
        return  # on the first day, a shift may be the rhythm itself
    profile.anchor += amount
    profile.day.total -= amount * profile.day.count
    profile.week.total -= amount * profile.week.count
    half_hour = profile.bin // BINS_PER_WEEK_BIN
    for back in range(1, min(int(held * WEEK_BINS / DAYS_IN_WEEK) + 1, len(weeks))):
        seen = weeks[(half_hour - back) % WEEK_BINS]
        if seen.visits == 1:
            seen.centre = baseline.clipped(seen.centre - amount, LARGEST)
