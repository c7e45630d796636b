"""Categorical outliers: how unlikely this value is for this key.

Values are counted in tallies of fixed size: a small one for a young key, a larger one for a key
with a model of its own, and one for the population, which counts a value when it is new to a key.
"""

from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from msgspec import Meta

from stream_detect.arrays import Array, Bools, Floats, Hashes, Ints, Record, Singles, record
from stream_detect.compiled import helper, kernel
from stream_detect.detectors.base import (
    SHARED_MODEL,
    Cause,
    Detector,
    Events,
    Findings,
    Layout,
    as_records,
)
from stream_detect.state import State

# A tally is rows of WAYS marks, then their counts. A mark is 24 bits of a value's hash, which a
# single holds exactly, and it picks the row. A full row gives up its least count.
WAYS = 8
POPULATION_ROWS = 1024
SUMMARY = record(
    total=np.float32,  # events
    top=np.float32,  # the largest count
    once=np.float32,  # values that came once and not again
    lately=np.float32,  # the recent share of new values
)
NOVELTY = record(
    repeats=np.float64,  # young keys' events after their first
    new_values=np.float64,  # those of them with a new value
)
MEMORY = 65536  # events, at which all counts fade
RECENT = 16  # events
ORDINARY = 0.25  # all chances above this score alike, so that no everyday value can alert
GOLDEN = 0.6180339887498949
FADE = 0.6  # leaves no count at exactly 1, which stands for a value seen once


class _Keys(NamedTuple):
    small_tallies: Singles  # [slot, field]
    large_tallies: Singles  # [model, field]
    summaries: Array  # [slot, field] of SUMMARY


class _Population(NamedTuple):
    tallies: Singles  # [field]
    summaries: Array  # likewise, of SUMMARY
    novelties: Array  # of NOVELTY


class _Categories(NamedTuple):
    """As `Events` has them."""

    slots: Ints
    models: Ints
    categories: Hashes
    learn: Bools


class Rare(Detector, frozen=True):
    """Scores by the chance of a value at least this unusual, to the power of -1/8.

    The chance of a new value is estimated from the values seen only once (Good-Turing), so it is
    near 1 where values are always new, and falls for as long as a key keeps to those it has used.
    """

    cause: ClassVar[Cause] = "category"
    plain: ClassVar[float] = 0.4
    # Scores creep up as a key ages, so its own percentiles would make each new high look rare.
    ordinary: ClassVar[tuple[float, float]] = (1.1, 1.43)

    size: Annotated[int, Meta(ge=WAYS, le=65536)] = 128

    def declare(self, state: State, layout: Layout) -> None:
        rows = {"keys": 1, "models": -(-self.size // WAYS), "shared": POPULATION_ROWS}
        for name, count in rows.items():
            shape = (layout.categories, count, 2 * WAYS)
            state.tables[name].declare(f"{self.label}.tally", shape, np.float32)
        state.keys.declare(f"{self.label}.summary", (layout.categories, 4), np.float32)
        state.shared.declare(f"{self.label}.summary", (layout.categories, 4), np.float32)
        state.shared.declare(f"{self.label}.novelty", (layout.categories, 2))

    def plan(self, state: State, events: Events) -> Findings:
        label = self.label
        raw, blame = np.empty(len(events)), np.zeros(events.categories.shape, np.float32)
        keys = _Keys(
            state.keys[f"{label}.tally"],
            state.models[f"{label}.tally"],
            as_records(state.keys[f"{label}.summary"], SUMMARY),
        )
        population = _Population(
            state.shared[f"{label}.tally"][0],
            as_records(state.shared[f"{label}.summary"][0], SUMMARY),
            as_records(state.shared[f"{label}.novelty"][0], NOVELTY),
        )
        given = _Categories(events.slots, events.models, events.categories, events.learn)
        events.steps.add(_rate, keys, population, given, raw, blame)
        return Findings(raw, blame=blame)


@helper
def _row(tally: Singles, mark: float) -> int:
    return (int(mark) - 1) * len(tally) >> 24


@helper
def _count(tally: Singles, mark: float) -> float:
    row, count = tally[_row(tally, mark)], 0.0
    for way in range(WAYS):
        count += row[WAYS + way] * (row[way] == mark)
    return count


@helper
def _store(tally: Singles, mark: float, count: float) -> None:
    row, chosen = tally[_row(tally, mark)], 0
    for way in range(WAYS):
        if row[way] == mark:
            chosen = way
            break
        if row[WAYS + way] < row[WAYS + chosen]:
            chosen = way
    row[chosen], row[WAYS + chosen] = mark, count


@helper
def _learn(tally: Singles, summary: Record, mark: float, count: float) -> None:
    _store(tally, mark, count + 1)
    summary.total += 1
    summary.top = max(summary.top, count + 1)
    summary.once += int(count == 0) - int(count == 1)
    lately = summary.lately + ((count == 0) - summary.lately) / RECENT
    summary.lately = lately if lately > 1e-6 else 0  # subnormal numbers are slow
    if summary.total >= MEMORY:
        summary.total *= FADE
        summary.top *= FADE
        summary.once *= FADE
        for row in range(len(tally)):
            for way in range(WAYS):
                tally[row, WAYS + way] *= FADE


@helper
def _move_out(small: Singles, large: Singles) -> None:
    for way in range(WAYS):
        if small[0, way]:
            _store(large, small[0, way], small[0, WAYS + way])
        small[0, way] = small[0, WAYS + way] = 0


@helper
def _chance(summary: Record, count: float, prior_events: float) -> float:
    """The chance of a new value, plus this one's count as a share of the commonest one's."""
    if not summary.total:
        return 1.0
    new = (summary.once + 0.5) / (summary.total + prior_events)
    # Only the start of a flood of new values is odd. The rest would blunt every key's calibration.
    new = max(new, summary.lately**4)
    return float(min(new + count / summary.top, 1.0))


@kernel
def _rate(
    keys: _Keys, population: _Population, given: _Categories, raw: Floats, blame: Singles
) -> None:
    slots, models, categories, learn = given
    for event in range(len(slots)):
        slot, model, largest = slots[event], models[event], 0.0
        young = model == SHARED_MODEL
        for field in range(categories.shape[1]):
            if not categories[event, field]:
                continue
            mixed = categories[event, field] * np.uint64(0x9E3779B97F4A7C15)
            mark = float(mixed >> np.uint64(40)) + 1
            small, summary = keys.small_tallies[slot, field], keys.summaries[slot, field]
            tally = small if young else keys.large_tallies[model, field]
            count = _count(small if small[0, 0] else tally, mark)
            novelty = population.novelties[field]
            chance = _chance(summary, count, (novelty.repeats + 1) / (novelty.new_values + 1) / 2)
            elsewhere = 0.0
            if not count:
                elsewhere = _count(population.tallies[field], mark)
                chance *= _chance(population.summaries[field], elsewhere, 0.5)
            # Spread ties out, or all the new values of a stretch would be flagged or none.
            chance *= 1 - summary.total * GOLDEN % 1 / 2
            unusual = 1 / np.sqrt(np.sqrt(np.sqrt(min(chance / ORDINARY, 1.0))))
            blame[event, field], largest = unusual - 1, max(largest, unusual)
            if not learn[event]:
                continue
            if young and summary.total:
                kept = 1 - 1 / MEMORY
                novelty.repeats = novelty.repeats * kept + 1
                novelty.new_values = novelty.new_values * kept + (count == 0)
            if small[0, 0] and not young:
                _move_out(small, tally)
            _learn(tally, summary, mark, count)
            if not count:
                _learn(population.tallies[field], population.summaries[field], mark, elsewhere)
        raw[event] = largest if largest else np.nan
