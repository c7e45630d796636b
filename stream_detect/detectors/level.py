"""A lasting shift of a feature's level, even one too small to show in any single event."""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from stream_detect.arrays import Array, Bools, Floats, Ints, Singles
from stream_detect.compiled import helper, kernel
from stream_detect.detectors.base import (
    ADOPT_AFTER,
    SHARED_MODEL,
    Cause,
    Detector,
    Events,
    Findings,
    Layout,
)
from stream_detect.state import State

COUNT, LEVEL, USUAL, LEVEL_VARIANCE, NOISE_VARIANCE, RUN = range(6)
MEMORY = 2048  # events
CLIP = 3.0  # deviations by which one event may pull at the level
SHIFTED = 3.0  # a level that is out by this much is not learned, until it has lasted


class Level(Detector, frozen=True):
    """How far the mean of about `length` events is from its usual value, in its own deviations.

    A feature that wanders has shown few independent levels so far, and gets a wider berth.
    """

    cause: ClassVar[Cause] = "level"
    share: ClassVar[float] = 0.1

    length: Annotated[int, Meta(ge=2, le=1024)] = 32

    def declare(self, state: State, layout: Layout) -> None:
        state.models.declare(f"{self.label}.levels", (layout.features, 6))

    def score(self, state: State, events: Events) -> Findings:
        raw, blame = np.full(len(events), np.nan), np.zeros_like(events.points)
        _track(
            state.models[f"{self.label}.levels"],
            events.models,
            events.values,
            events.spread,
            events.present,
            events.learn,
            self.length,
            raw,
            blame,
        )
        return Findings(raw, blame=blame)


@helper
def _learn(row: Floats, level: float, noise: float, shifted: bool) -> None:
    row[LEVEL] = level
    row[RUN] = row[RUN] + 1 if shifted else max(row[RUN] - 0.25, 0)
    if row[RUN] >= ADOPT_AFTER:
        row[COUNT] = row[RUN] = 0
    elif not shifted:
        row[COUNT] += 1
        rate, gap = 1 / min(row[COUNT], MEMORY), level - row[USUAL]
        row[USUAL] += rate * gap
        row[LEVEL_VARIANCE] = (1 - rate) * (row[LEVEL_VARIANCE] + rate * gap * gap)
        row[NOISE_VARIANCE] += rate * (noise * noise - row[NOISE_VARIANCE])


@kernel
def _track(
    levels: Array,
    models: Ints,
    values: Floats,
    spread: Floats,
    present: Bools,
    learn: Bools,
    length: int,
    raw: Floats,
    blame: Singles,
) -> None:
    rate, by_chance = 2 / (length + 1), np.log(values.shape[1])
    for event in range(len(models)):
        if models[event] == SHARED_MODEL:
            continue
        largest = 0.0
        for feature in range(values.shape[1]):
            if not present[event, feature]:
                continue
            row, deviation = levels[models[event], feature], spread[event, feature]
            value, count = values[event, feature], row[COUNT]
            if count == 0:
                if learn[event]:
                    _learn(row, min(max(value, -1e150), 1e150), 0.0, False)
                continue
            noise = min(max(value - row[LEVEL], -CLIP * deviation), CLIP * deviation)
            level = row[LEVEL] + noise * (rate if count >= length else 1 / (count + 1))
            shift = 0.0
            if count >= 4 * length:
                steady = max(row[NOISE_VARIANCE], deviation * deviation / 16) * rate / 2
                variance = max(row[LEVEL_VARIANCE], steady)
                shift = (level - row[USUAL]) ** 2 / (variance * np.sqrt(variance / steady))
                blame[event, feature], largest = np.sqrt(min(shift, 1e24)), max(largest, shift)
            if learn[event]:
                _learn(row, level, noise, shift > SHIFTED**2)
        raw[event] = max(6 * np.log1p(min(largest, 1e24) / 4) - by_chance, 0)
