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

COUNT, LEVEL, USUAL, LEVEL_VARIANCE, NOISE_VARIANCE, RUN, BASELINE, LATEST = range(8)
MEMORY = 2048  # events
WARM_UP = 4  # lengths
CLIP = 4.0  # deviations; one event cannot move the level far
SHIFTED = 2.0  # a level that is out by this much is not learned, until it has lasted
UNSURE = 512  # events; the usual level is not sure before then, so it takes more


class Level(Detector, frozen=True):
    """How far the mean of about `length` events is from its usual value, in its own deviations.

    A feature that wanders has shown few independent levels so far, and gets a wider berth.
    """

    cause: ClassVar[Cause] = "level"
    share: ClassVar[float] = 0.03

    length: Annotated[int, Meta(ge=2, le=1024)] = 32

    @property
    def warm_up(self) -> int:
        return WARM_UP * self.length

    def declare(self, state: State, layout: Layout) -> None:
        state.models.declare(f"{self.label}.levels", (layout.features, LATEST + 1))

    def plan(self, state: State, events: Events) -> Findings:
        raw, blame = events.unscored(), events.per_feature()
        events.steps.add(
            _track,
            state.models[f"{self.label}.levels"],
            events.models,
            events.points,
            events.expected,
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
    points: Singles,
    expected: Floats,
    spread: Floats,
    present: Bools,
    learn: Bools,
    length: int,
    raw: Floats,
    blame: Singles,
) -> None:
    rate = 2 / (length + 1)
    for event in range(len(models)):
        if models[event] == SHARED_MODEL:
            continue
        largest, warm = 0.0, False
        for feature in range(points.shape[1]):
            if not present[event, feature]:
                continue
            row = levels[models[event], feature]
            baseline, deviation = expected[event, feature], spread[event, feature]
            # A baseline that jumps has adopted a new level, and so does this detector.
            count = row[COUNT] if abs(baseline - row[BASELINE]) < deviation else 0.0
            value = baseline + deviation * min(max(points[event, feature], -CLIP), CLIP)
            noise = value - row[LEVEL]
            level = row[LEVEL] + noise * (rate if count >= length else 1 / (count + 1))
            latest = row[LATEST] + (value - row[LATEST]) * (4 * rate if count else 1.0)
            shift = 0.0
            if count >= WARM_UP * length:
                warm = True
                steady = max(row[NOISE_VARIANCE], deviation * deviation / 1024) * rate / 2
                variance = max(row[LEVEL_VARIANCE], steady)
                # The very latest values must agree, or a shift would echo after it has ended.
                gap = level - row[USUAL]
                gap = max(min(abs(gap), 1.5 * (latest - row[USUAL]) * np.sign(gap)), 0)
                shift = gap * gap / (variance * np.sqrt(variance / steady))
                blame[event, feature], largest = np.sqrt(shift), max(largest, shift)
            if learn[event]:
                row[COUNT], row[BASELINE], row[LATEST] = count, baseline, latest
                _learn(
                    row, level, noise * (count > 0), shift > SHIFTED**2 * (1 + UNSURE / (count + 1))
                )
        if warm:
            raw[event] = max(6 * np.log1p(largest / 4) - np.log(points.shape[1]), 0)
