"""The forecast over a batch: its state, each key's own time, and the arrays that it fills."""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Hashes, Ints, Record, Singles, record
from stream_detect.compiled import columns, helper, kernel, prefetch
from stream_detect.config.units import DAY
from stream_detect.detectors.base import SHARED_MODEL, Measures, ahead
from stream_detect.detectors.steps import Steps
from stream_detect.scoring import baseline, gate, peaks, population, recent, seasons, series
from stream_detect.scoring.baseline import Noise
from stream_detect.scoring.series import LARGEST, Look, Moment, Series
from stream_detect.scoring.tuning import Tuning
from stream_detect.state import State, Table

HISTORY = record(
    events="i8",
    model="i4",  # the key's row in `state.models`
    profile="i4",  # its row in the table of profiles, where row 0 stands for none
    heard="i8",  # stream time at its last event
    age="f8",  # in days, like its usual gap between events
    gap="f8",
    bin="i8",  # of its last event, and how many it has been in
    bins="i8",
)
# What is known of one value. Only explanations and the combiner read it.
VALUE = record(
    expected="f8",  # the normal
    spread="f8",
    centre="f8",  # what `points` count from
    adopted="f8",  # the new normal if one is adopted, and otherwise NaN
    beyond="f4",  # how far outside the earlier values it lies, as a share of their range
    prominence="f4",  # as in `peaks`, with its records; 0 if it is slight, and NaN without a model
    familiar="f4",  # its series' largest move over its departure, if that is above 1
    foreseen="f4",  # the short forecast and its deviation, in the units of `points`
    foreseen_spread="f4",
    signed="?",  # whether any key has had a value below zero
    routine="?",  # its series goes a quarter as far on a usual day
    repeated="?",  # or is a flat line that has ever done so
    trend="?",
    held="?",
)
# What is known of one event. A set of features is the bits of one number.
EVENT = record(
    age="i8",  # the events of its key before it; -1 if it has nothing to score
    gap="f8",  # the usual one between them, in days
    held="i8",
    adopted="i8",
    missing="i8",
    trend="i8",
    climbed="i8",
)
MASK_BITS = 63  # further features share them
HUGE = 1e150  # squares of a value this large still fit double precision
UNKNOWN = -(2**61)  # a time or a bin
FULL_TRUST, NO_FAULTS = np.empty((0, 0)), np.empty((0, 0, 2))


class Given(NamedTuple):
    slots: Ints
    values: Floats  # [event, feature]
    categories: Hashes
    learn: Bools
    times: Ints  # of the stream; empty where there are none
    bins: Ints  # of the events' own local times; empty without a season
    trust: Floats = FULL_TRUST  # [event, feature]: the share of a departure that is believed
    # [event, feature, 2]: so many deviations below normal, or above, is a fault and never learned.
    faults: Floats = NO_FAULTS


class Settings(NamedTuple):
    length: float  # of the gate's mean, in events
    week_bins: int  # 0 for a season of one day
    named_season: bool  # the user vouches for it, so a time that is new to it is not scored
    trailing: Floats  # the days over which each feature adds up; 0 if it does not


class Forecast(NamedTuple):
    """Those without a comment are as `detectors.base.Events` has them."""

    values: Array  # [event, feature] of VALUE
    events: Array  # of EVENT
    points: Singles
    units: Floats  # its `spread`
    present: Bools
    usual: Bools
    learn: Bools
    learn_usual: Bools
    measured: Floats  # [measure, feature, event]: the first four of `Measures`
    grain: Singles

    @property
    def measures(self) -> Measures:
        departure, change, shift, stillness = self.measured[..., : len(self.events)]
        foreseen = self.values["foreseen"], self.values["foreseen_spread"]
        return Measures(departure, change, shift, stillness, *foreseen, self.grain)


class _Learned(NamedTuple):
    histories: Array
    baselines: Array
    populations: Array
    recents: Array
    peaks: Array
    gates: Array
    frames: Array
    profiles: Array
    days: Array
    weeks: Array


def declare(state: State, features: int) -> None:
    state.keys.declare("history", (), HISTORY)
    state.keys.declare("baseline", (features,), baseline.BASELINE)
    state.shared.declare("population", (features,), population.POPULATION)
    state.models.declare("recent", (features,), recent.RECENT)
    state.models.declare("peaks", (features,), peaks.PEAKS)
    state.models.declare("gate", (features,), gate.GATE)
    state.models.declare("frame", (features,), series.FRAME)
    profiles = state.tables["profiles"] = Table(rows=1)
    profiles.declare("taken", (), np.bool_)
    profiles.declare("profile", (features,), seasons.PROFILE)
    profiles.declare("days", (features, seasons.DAY_BINS), seasons.BIN)
    profiles.declare("weeks", (features, seasons.WEEK_BINS), seasons.BIN)


def plan(steps: Steps, state: State, given: Given, settings: Settings, tuning: Tuning) -> Forecast:
    """Forecast each value, measure how it differs, and then learn from it."""
    shape, events = given.values.shape, len(given.slots)
    usual, learn, learn_usual = np.empty((3, events), np.bool_)
    forecast = Forecast(
        np.empty(shape, VALUE),
        np.empty(events, EVENT),
        np.empty(shape, np.float32),
        np.empty(shape),
        np.empty(shape, np.bool_),
        usual,
        learn,
        learn_usual,
        columns(4, shape[1], events),
        np.empty(events, np.float32),
    )
    keys, models, profiles = state.keys, state.models, state.tables["profiles"]
    learned = _Learned(
        *(keys["history"], keys["baseline"], state.shared["population"][0]),
        *(models["recent"], models["peaks"], models["gate"], models["frame"]),
        *(profiles["profile"], profiles["days"], profiles["weeks"]),
    )
    steps.add(_forecast, learned, given, settings, tuning, forecast)
    return forecast


@helper
def _pass_time(key: Record, given: Given, event: int, tuning: Tuning) -> None:
    elapsed = 1 / tuning.untimed_day
    if len(given.times):
        time, known = given.times[event], key.events > 0 and key.heard > UNKNOWN
        elapsed = max(time - key.heard, 0) * (1 / DAY) if known else 0.0
        key.heard = time
    key.age += elapsed
    key.gap += (elapsed - key.gap) / min(max(key.events, 1), tuning.young)
    key.events += 1
    if len(given.bins) and given.bins[event] != key.bin:
        key.bin, key.bins = given.bins[event], key.bins + 1


@helper
def _prefetch_keys(learned: _Learned, given: Given, event: int) -> None:
    prefetch(learned.histories, ahead(given.slots, event + 4))
    slot = ahead(given.slots, event + 2)
    model, profile = learned.histories[slot].model, learned.histories[slot].profile
    prefetch(learned.baselines, slot)
    prefetch(learned.recents, model)
    prefetch(learned.peaks, model)
    prefetch(learned.gates, model)
    prefetch(learned.frames, model)
    if profile and len(given.bins):
        prefetch(learned.profiles, profile)
        bin = ahead(given.bins, event + 2)
        for feature in range(given.values.shape[1]):
            prefetch(learned.days[profile, feature], bin % seasons.DAY_BINS)
            half_hour = bin // seasons.BINS_PER_WEEK_BIN
            prefetch(learned.weeks[profile, feature], half_hour % seasons.WEEK_BINS)


@helper
def _measure(out: Forecast, event: int, feature: int, seen: Look, scored: bool) -> None:
    absent = 0.0 if scored else np.nan
    out.present[event, feature] = scored
    out.measured[0, feature, event] = min(abs(seen.departure) / seen.spread, LARGEST) + absent
    out.measured[1, feature, event] = seen.change + absent
    out.measured[2, feature, event] = seen.reading.shift + absent
    out.measured[3, feature, event] = seen.reading.stillness + absent


@helper
def _describe(told: Record, own: Series, at: Moment, seen: Look, tuning: Tuning) -> None:
    told.expected, told.spread, told.adopted = seen.expected, seen.spread / at.trust, np.nan
    told.signed, told.held = own.population.signed, own.gate.held > 0
    away = seen.reading.shift > tuning.clip and abs(seen.departure) > seen.spread
    gradual = away and abs(seen.jump) < 2 * tuning.clip
    told.trend = gradual and gate.is_trend(own.gate, at.length, tuning)


@helper
def _compare(told: Record, own: Series, at: Moment, seen: Look, tuning: Tuning) -> None:
    """With what the series has done before."""
    past, noise = own.peaks, Noise(seen.spread, seen.deviation)
    # At a level that is held or was left, records come naturally.
    settled = gate.is_learning(own.gate, at.length) and not seen.returned
    beyond = baseline.beyond_records(own.baseline, seen.value, noise, tuning) * settled
    told.beyond = min(beyond, LARGEST)
    calmer = min(seen.spread / (np.sqrt(own.baseline.variance) + baseline.TINY), 1.0)
    usual = past.usual * calmer * (past.days > tuning.patience)
    told.routine = abs(seen.departure) < tuning.worse * usual
    blips = max(past.largest, past.today) * (own.baseline.repeats > baseline.MOSTLY)
    told.repeated = abs(seen.departure) < tuning.worse * blips
    told.prominence = 0 if past.days else np.nan
    told.familiar = min(max(past.largest / max(abs(seen.departure), seen.spread), 1.0), LARGEST)
    if past.days and (seen.change > tuning.leeway or beyond):
        found = peaks.prominence(past, seen.change, seen.unit, tuning)
        for share in beyond, peaks.beyond_records(past, seen.value, noise, tuning):
            found *= peaks.record_factor(share * settled, tuning)
        told.prominence = min(found, LARGEST**3)


@helper
def _is_fault(given: Given, event: int, feature: int, told: Record) -> bool:
    if not len(given.faults):
        return False
    departure = (given.values[event, feature] - told.expected) / told.spread
    below, above = given.faults[event, feature, 0], given.faults[event, feature, 1]
    return bool(departure <= below or departure >= above)


@kernel
def _forecast(
    learned: _Learned, given: Given, settings: Settings, tuning: Tuning, out: Forecast
) -> None:
    features = given.values.shape[1]
    for event in range(len(given.slots)):
        _prefetch_keys(learned, given, event)
        slot, summary = given.slots[event], out.events[event]
        key, has_categories, has_values = learned.histories[slot], False, False
        for field in range(given.categories.shape[1]):
            has_categories |= given.categories[event, field] != 0
        for feature in range(features):
            has_values |= np.isfinite(given.values[event, feature])
        age, learn = key.events, given.learn[event] and (has_categories or has_values)
        days, has_fault = key.age, False
        if learn:
            _pass_time(key, given, event, tuning)
        elif len(given.times) and key.events and not given.learn[event]:
            key.heard = given.times[event]  # or a hold would be adopted as soon as a mute ends
        pace = min(key.gap * (1 / tuning.memory), 1 / tuning.least_memory)
        bin = given.bins[event] if len(given.bins) else UNKNOWN
        model, profile = key.model, key.profile
        has_model, has_profile = model != SHARED_MODEL, profile > 0 and bin != UNKNOWN
        held = adopted = missing = trend = climbed = 0
        any_scored, usual, grain = has_categories, True, 0.0
        for feature in range(features):
            own = Series(
                learned.baselines[slot, feature],
                learned.populations[feature],
                learned.recents[model, feature],
                learned.peaks[model, feature],
                learned.gates[model, feature],
                learned.frames[model, feature],
                learned.profiles[profile, feature],
                learned.days[profile, feature],
                learned.weeks[profile, feature, : settings.week_bins],
            )
            told = out.values[event, feature]
            at = Moment(
                key.age,
                key.gap,
                pace,
                bin,
                has_model,
                has_profile,
                settings.named_season,
                settings.length,
                settings.trailing[feature],
                given.trust[event, feature] if len(given.trust) else 1.0,
            )
            there = np.isfinite(given.values[event, feature])
            value = (
                baseline.clipped(given.values[event, feature], HUGE) if there else own.baseline.last
            )
            if learn:
                series.pass_time(own, at, tuning)
            seen = series.look(own, at, value, tuning)
            scored = there and not seen.unseen
            _measure(out, event, feature, seen, scored)
            _describe(told, own, at, seen, tuning)
            _compare(told, own, at, seen, tuning)

            is_fault = _is_fault(given, event, feature, told)
            learns, has_fault = learn and there and not is_fault, has_fault or is_fault
            told.centre, unit = series.frame(own, seen, learns and has_model, tuning)
            per_unit, out.units[event, feature] = 1 / unit, unit
            point = (seen.value - told.centre) * per_unit if scored and seen.departure else 0.0
            out.points[event, feature] = baseline.clipped(point, LARGEST)
            foreseen = (seen.value - seen.miss - told.centre) * per_unit
            told.foreseen = baseline.clipped(foreseen, LARGEST)
            told.foreseen_spread = min(seen.deviation * per_unit, LARGEST)
            grain += min(seen.normal.step * per_unit, 1.0) * scored

            bit = 1 << feature % MASK_BITS
            if learns and series.learn(own, at, seen, value, tuning):
                told.adopted, adopted = seen.expected + own.gate.adopted, adopted | bit
            trend |= bit * told.trend
            climbed |= bit * (told.trend and gate.has_climbed(own.gate))
            held, missing = held | bit * (own.gate.held > 0), missing | bit * (not scored)
            any_scored, usual = (
                any_scored or scored,
                usual and gate.is_learning(own.gate, at.length),
            )
        if has_fault:  # the key gets no older, or a hold would be adopted as soon as it ends
            key.age, learn = days, False
        summary.age, summary.held = age if any_scored else -1, held
        summary.adopted, summary.missing, summary.trend = adopted, missing, trend
        summary.climbed, summary.gap = climbed, key.gap
        out.usual[event], out.grain[event] = usual, grain / max(features, 1)
        out.learn[event], out.learn_usual[event] = (
            learn and any_scored,
            learn and any_scored and usual,
        )
