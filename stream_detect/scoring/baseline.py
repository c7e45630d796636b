"""Each key's running mean and variance per feature, which turn values into deviations.

A young key leans on the population of keys. Single outliers are learned clipped. A run of them is
not learned at all until it has lasted long enough to be the new normal, and then it is at once.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Hashes, Ints, Singles
from stream_detect.compiled import helper, kernel
from stream_detect.detectors.base import ADOPT_AFTER
from stream_detect.detectors.steps import Steps
from stream_detect.state import State

COUNT, MEAN, VARIANCE, LAST = range(4)
STEP = 4  # about the smallest change between values; half of it is the least deviation
RUN, RUN_COUNT, RUN_MEAN, RUN_VARIANCE = range(5, 9)
FORMER_MEAN, FORMER_DEVIATION = range(9, 11)  # the level before the last adopted shift
# The population's row holds COUNT, MEAN and VARIANCE over young keys' values, and then:
WITHIN_COUNT, WITHIN_LOG_VARIANCE, WITHIN_UNLIKENESS, NEGATIVE = range(3, 7)
# The jumps by which young keys left a flat line, on a log scale, and the values that stayed on one.
JUMPS, JUMP_MEAN, JUMP_VARIANCE, STAYS, USUAL_JUMP = range(7, 12)

MEMORY = 2048  # events after which a value's weight has fallen to 1/e
CLIP = 3.0  # deviations by which one value may pull at the baseline
OUTLIER = 4.0  # deviations
SUSTAINED = 4  # outliers, net of a quarter of the values between them, that make a run
YOUNG = 16  # events for which a key leans on the population
NEAR, FEW = 7, 8  # deviations and steps: within either, a coarse feature is no gross fault
RARE_JUMPS = 0.002  # of values on a flat line; fewer are faults, and set no scale
LARGEST = 1e12  # deviations; squares of it still fit single precision
HUGE = 1e150  # likewise for values, in double precision


class Standardised(NamedTuple):
    points: Singles  # [event, feature]
    present: Bools
    expected: Floats
    spread: Floats
    signed: Bools  # whether any key has had a value below zero
    ages: Ints  # [event]: those of its key learned before it; -1 if it has nothing to score
    usual: Bools  # false for an outlier in a run
    stepped: Bools  # a coarse feature, such as a small count, is a few steps out, and that is all
    learned: Bools
    learned_usual: Bools


def declare(state: State, features: int) -> None:
    state.keys.declare("age", (), np.int64)
    state.keys.declare("baseline", (features, FORMER_DEVIATION + 1))
    state.shared.declare("population", (features, USUAL_JUMP + 1))


def plan(
    steps: Steps, state: State, slots: Ints, values: Floats, categories: Hashes, learn: Bools
) -> Standardised:
    """Express each value in deviations from what its key expected, and then learn it."""
    result = Standardised(
        np.empty(values.shape, np.float32),
        np.empty(values.shape, np.bool_),
        np.empty(values.shape),
        np.empty(values.shape),
        np.empty(values.shape, np.bool_),
        np.empty(len(slots), np.int64),
        *np.empty((4, len(slots)), np.bool_),
    )
    ages, baselines = state.keys["age"], state.keys["baseline"]
    population = state.shared["population"][0]
    steps.add(_standardise, ages, baselines, population, slots, values, categories, learn, *result)
    return result


def describe(state: State, slot: int) -> list[dict[str, float]]:
    """Each feature's count, mean and deviation, and the length of any run of outliers."""
    return [
        {
            "count": int(row[COUNT]),
            "mean": float(row[MEAN]),
            "deviation": float(np.sqrt(row[VARIANCE])),
            "outliers_in_run": max(int(row[RUN]), 0),
        }
        for row in state.keys["baseline"][slot]
    ]


@helper
def _absorb(row: Floats, first: int, value: float) -> None:
    """Welford's update of the count, mean and variance that start at this column."""
    row[first] += 1
    rate = 1 / min(row[first], MEMORY)
    gap = value - row[first + 1]
    row[first + 1] += rate * gap
    row[first + 2] = (1 - rate) * (row[first + 2] + rate * gap * gap)


@helper
def _resolution(row: Floats, population: Floats, value: float) -> tuple[float, float]:
    """The least change that means anything, and the least variance.

    A flat line has no scale of its own. Where other keys' lines jump, as refunds do from zero,
    their jumps give it one.
    """
    step, jump = row[STEP], population[USUAL_JUMP] if row[COUNT] >= 2 else 0.0
    if not step:
        level = row[LAST] if row[LAST] or jump else value
        step = max(abs(level) / 100, jump or (level == np.floor(level)))
    least = max(step, jump) if row[VARIANCE] < step * step / 4 else step
    return step, max(least * least / 4, 1e-300)


@helper
def _teach_jump(population: Floats, jump: float) -> None:
    if not jump:
        population[STAYS] += 1
        return
    _absorb(population, JUMPS, np.log(jump))
    if population[JUMPS] >= max(3, RARE_JUMPS * population[STAYS]):
        # The more they differ, the less they say of another key's.
        population[USUAL_JUMP] = np.exp(population[JUMP_MEAN] - population[JUMP_VARIANCE] / 4)


@helper
def _next_step(step: float, change: float, young: bool, guessed: bool) -> float:
    """Track the first percentile of changes. Spikes on a flat line must not raise it."""
    if young and guessed and change < 100 * step:
        return change
    if change < step:
        return change if young else max(change, step * 0.9)
    return step * 1.001 if change < 32 * step else step


@helper
def _chance(count: float) -> float:
    """The variance of the logarithm of a variance estimated from this many normal values."""
    freedom = count - 1
    return 2 / freedom + 2 / freedom**2 + 1 / freedom**3


@helper
def _lean_on_population(row: Floats, population: Floats, floor: float) -> tuple[float, float]:
    """The mean and variance of a young key's next value, under a two-level normal model."""
    count = row[COUNT]
    total = max(population[VARIANCE], floor)
    if count == 0:
        return population[MEAN], total
    within = np.exp(population[WITHIN_LOG_VARIANCE]) if population[WITHIN_COUNT] else total
    own = max(row[VARIANCE] * count / max(count - 1, 1), floor)
    # A key's own spread counts for more, the more keys' spreads differ beyond chance.
    unlikeness = max(population[WITHIN_UNLIKENESS], 0.1) if population[WITHIN_COUNT] > 64 else 1
    trust = (
        max(unlikeness / (unlikeness + _chance(count)), (count / YOUNG) ** 4) if count > 1 else 0
    )
    variance = max(within ** (1 - trust) * own**trust, own * trust**2, floor)
    gap = population[MEAN] - row[MEAN]
    between = max(total - within, total / 16, gap * gap / 4)
    pull = variance / (variance + count * between)
    return row[MEAN] + pull * gap, variance + pull * between


@helper
def _teach_population(row: Floats, population: Floats, value: float, floor: float) -> None:
    reach = 2 * CLIP * np.sqrt(max(population[VARIANCE], floor))
    if population[COUNT] >= YOUNG:
        value = min(max(value, population[MEAN] - reach), population[MEAN] + reach)
    _absorb(population, COUNT, value)
    if row[COUNT] >= 2:
        population[WITHIN_COUNT] += 1
        own = np.log(max(row[VARIANCE] * row[COUNT] / (row[COUNT] - 1), floor))
        rate = 1 / min(population[WITHIN_COUNT], MEMORY)
        gap = own - population[WITHIN_LOG_VARIANCE]
        population[WITHIN_LOG_VARIANCE] += rate * gap
        beyond = min(gap * gap, 100) - _chance(row[COUNT])
        population[WITHIN_UNLIKENESS] += rate * (beyond - population[WITHIN_UNLIKENESS])


@helper
def _drop_wild_start(row: Floats, value: float) -> None:
    """Nothing could clip the first two values, so the third says if one of them was wild."""
    first, second = 2 * row[MEAN] - row[LAST], row[LAST]
    near, far = (first, second) if abs(value - first) < abs(value - second) else (second, first)
    if abs(value - far) > 30 * abs(value - near):
        row[COUNT], row[MEAN], row[VARIANCE] = 1, near, 0


@helper
def _learn(row: Floats, value: float, mean: float, deviation: float, returning: bool) -> None:
    count, gap = row[COUNT], abs(value - mean)
    outlier = count >= 2 and gap > OUTLIER * deviation
    if row[RUN] > 0 and (value > mean) == (row[RUN_MEAN] > mean):
        outlier = gap > OUTLIER / 2 * deviation  # a run goes on more easily than it begins
    # A feature that wanders out in small steps is followed, unless it gets very far.
    sudden = abs(value - row[LAST]) > deviation or gap > 1.5 * OUTLIER * deviation or returning
    if row[RUN] > 0 or (outlier and sudden):
        if row[RUN] <= 0:
            row[RUN] = row[RUN_COUNT] = 0
        row[RUN] += 1 if outlier else -0.25
        # One wild value must not become the new level's spread, be it this one or an earlier.
        if outlier and abs(row[RUN_MEAN] - mean) + np.sqrt(row[RUN_VARIANCE]) > 10 * gap:
            row[RUN_COUNT] = 0
        reach = 3 * (abs(row[RUN_MEAN] - mean) + np.sqrt(row[RUN_VARIANCE]) + deviation)
        if not row[RUN_COUNT]:
            reach = np.inf
        _absorb(row, RUN_COUNT, min(max(value, mean - reach), mean + reach))
    sustained = outlier and row[RUN] >= SUSTAINED
    # A baseline younger than the run has only seen one of the key's modes.
    outgrown = count < ADOPT_AFTER / 2 and row[RUN_COUNT] >= count
    # Learning each step of a steep climb would let the baseline climb along.
    climbing = outlier and row[RUN] > 0 and abs(row[LAST] - mean) > OUTLIER / 2 * deviation
    if sustained and returning:
        row[MEAN], row[VARIANCE] = row[FORMER_MEAN], row[FORMER_DEVIATION] ** 2
        row[RUN] = row[FORMER_DEVIATION] = 0
    elif sustained and (outgrown or row[RUN] >= min(count, ADOPT_AFTER)):
        row[FORMER_MEAN], row[FORMER_DEVIATION] = mean, deviation * (count >= YOUNG)
        row[COUNT], row[MEAN], row[VARIANCE] = row[RUN_COUNT], row[RUN_MEAN], row[RUN_VARIANCE]
        row[RUN] = 0
    elif not (sustained or returning or climbing):
        reach = (CLIP + 3 / count) * deviation if count >= 2 else np.inf
        _absorb(row, COUNT, min(max(value, mean - reach), mean + reach))
        if count > 8 * MEMORY:
            row[FORMER_DEVIATION] = 0


@kernel
def _standardise(
    key_ages: Ints,
    baselines: Array,
    populations: Floats,
    slots: Ints,
    values: Floats,
    categories: Hashes,
    learn: Bools,
    points: Singles,
    present: Bools,
    expected: Floats,
    spread: Floats,
    signed: Bools,
    ages: Ints,
    usual: Bools,
    stepped: Bools,
    learned: Bools,
    learned_usual: Bools,
) -> None:
    for event in range(len(slots)):
        slot = slots[event]
        empty, settled, coarse, near = True, True, False, True
        for field in range(categories.shape[1]):
            empty &= not categories[event, field]
        for feature in range(values.shape[1]):
            row, population = baselines[slot, feature], populations[feature]
            given = present[event, feature] = np.isfinite(values[event, feature])
            value = min(max(values[event, feature], -HUGE), HUGE) if given else row[LAST]
            step, floor = _resolution(row, population, value)
            young = row[COUNT] < YOUNG
            if young:
                mean, variance = _lean_on_population(row, population, floor)
            else:
                mean, variance = row[MEAN], max(row[VARIANCE], floor)
            deviation = np.sqrt(variance)
            # When a fault outlasted its adoption and then ends, that is no new fault.
            returning = abs(value - row[FORMER_MEAN]) < OUTLIER * row[FORMER_DEVIATION] and (
                abs(value - mean) > OUTLIER * deviation
            )
            centre = expected[event, feature] = row[FORMER_MEAN] if returning else mean
            unit = spread[event, feature] = row[FORMER_DEVIATION] if returning else deviation
            signed[event, feature] = population[NEGATIVE] > 0
            points[event, feature] = 0
            if not given:
                continue
            point = (value - centre) / unit if abs(value - centre) > step / 8 else 0.0
            if population[COUNT] >= 2:
                points[event, feature] = min(max(point, -LARGEST), LARGEST)
            if learn[event]:
                if young and row[COUNT] >= 2 and not row[STEP]:
                    _teach_jump(population, abs(value - row[LAST]))
                if row[COUNT] and value != row[LAST]:
                    row[STEP] = _next_step(step, abs(value - row[LAST]), young, not row[STEP])
                if row[COUNT] == 2:
                    _drop_wild_start(row, value)
                _learn(row, value, mean, deviation, returning)
                row[LAST] = value
                if young:
                    _teach_population(row, population, value, floor)
                if value < 0:
                    population[NEGATIVE] = 1
            empty = False
            settled &= row[RUN] < SUSTAINED or abs(point) <= OUTLIER / 2
            coarse |= step >= deviation and abs(point) > 1
            near &= abs(point) < NEAR or (step >= deviation and abs(value - centre) < FEW * step)
        ages[event] = -1 if empty else key_ages[slot]
        usual[event], stepped[event] = settled, coarse and near
        learned[event] = learn[event] and not empty
        learned_usual[event] = learned[event] and settled
        key_ages[slot] += learned[event]
