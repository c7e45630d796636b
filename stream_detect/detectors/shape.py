"""A stretch of recent values unlike any earlier stretch."""

from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from msgspec import Meta

from stream_detect.arrays import Array, Bools, Floats, Ints, Singles, record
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

COUNTER = record(
    seen=np.float64,
    typical=np.float64,  # distance to the most similar stretch
    record=np.float64,  # the largest such distance of late
    away=np.float64,  # rises with each event of an excursion, and falls with each other one
)
RUN = record(
    value=np.float64,  # a feature's last
    changes=np.float64,
    repeats=np.float64,  # of that value
    longest=np.float64,  # the most repeats of any earlier value
)
NOVEL = 10.3  # the score of a record that is clear, but that normal noise could still have set
FLAT = 32  # repeats of one value, beyond twice the most so far, that make a flat line
STRIDE = 4  # events that are averaged into one step of a stretch
RECORD_MEMORY = 4096  # events in which the record distance sinks by 1/e towards the typical one
EXCURSION = 1.3  # a long one raises the record this much more, so that its adoption sets none
MARGIN = 0.05  # of the record, to beat it clearly
SPIKE = 4.0  # deviations; such an event is judged at once, or a later one would take the blame
BLUR = 0.02  # deviations; a smaller distance is no difference


class _Stretches(NamedTuple):
    steps: Singles  # [model, feature, lag]
    squares: Singles  # [model, lag]: the squared distance to the stretch that ended then
    sums: Singles  # [model, feature]: the step that is not yet complete
    runs: Array  # [model, feature] of RUN
    counters: Array  # of COUNTER


class _Series(NamedTuple):
    """As `Events` has them."""

    models: Ints
    values: Floats
    points: Singles
    learn: Bools
    usual: Bools


class Shape(Detector, frozen=True):
    """The distance from the last `length` events to the most similar stretch in `history`.

    It is compared with the largest such distance of late, so a series that is always erratic
    has to outdo itself. Older events of a stretch weigh less, which lets every distance be
    updated from its last value.
    """

    cause: ClassVar[Cause] = "shape"
    plain: ClassVar[float] = 0.5
    ordinary: ClassVar[tuple[float, float]] = (4.0, 6.0)

    length: Annotated[int, Meta(ge=2 * STRIDE, le=4096)] = 64
    history: Annotated[int, Meta(ge=8 * STRIDE, le=65536)] = 512

    def __post_init__(self) -> None:
        if self.history < 4 * self.length:
            raise ValueError("history must be at least four times length")

    def declare(self, state: State, layout: Layout) -> None:
        models, label, steps = state.models, self.label, self.history // STRIDE
        models.declare(f"{label}.steps", (layout.features, steps), np.float32)
        models.declare(f"{label}.squares", (steps,), np.float32)
        models.declare(f"{label}.sums", (layout.features,), np.float32)
        models.declare(f"{label}.repeats", (layout.features, 4))
        models.declare(f"{label}.counters", (4,))

    def plan(self, state: State, events: Events) -> Findings:
        models, label = state.models, self.label
        learned = _Stretches(
            models[f"{label}.steps"],
            models[f"{label}.squares"],
            models[f"{label}.sums"],
            as_records(models[f"{label}.repeats"], RUN),
            as_records(models[f"{label}.counters"], COUNTER),
        )
        series = _Series(events.models, events.values, events.points, events.learn, events.usual)
        raw, expected, blame = events.unscored(), events.per_feature(), events.per_feature()
        length, lags, features = self.length // STRIDE, self.history // STRIDE, expected.shape[1]
        scratch = np.empty(lags, np.float32), np.empty(features, np.float32)
        events.steps.add(_compare, learned, series, length, scratch, raw, expected, blame)
        return Findings(raw, expected, blame=blame)


@helper
def _tamed(point: float) -> float:
    """Spikes grow only as a square root, or they would be all the shape there is."""
    return float(point / np.sqrt(1 + abs(point) / 2))


@helper
def _extend(steps: Array, squares: Singles, step: Singles, rate: float, longer: Singles) -> None:
    """Each lag's weighted squared distance once the stretch includes this step."""
    keep, weight = np.float32(1 - rate), np.float32(rate)
    for lag in range(len(longer)):
        longer[lag] = keep * squares[lag]
    for feature in range(len(step)):
        value, earlier = step[feature], steps[feature]
        for lag in range(len(longer)):
            gap = earlier[lag] - value
            longer[lag] += weight * gap * gap


@helper
def _least(squares: Singles) -> int:
    bits = squares.view(np.int32)  # ordered like the floats, and their minimum is vectorised
    least = bits[0]
    for lag in range(len(bits)):
        least = min(least, bits[lag])
    lag = 0
    while bits[lag] != least:
        lag += 1
    return lag


@helper
def _push(row: Singles, value: float) -> None:
    older, newer = row[1:], row[:-1]
    for lag in range(len(older) - 1, -1, -1):
        older[lag] = newer[lag]
    row[0] = value


@helper
def _stuck(runs: Array, values: Floats, learn: bool, blame: Singles) -> float:
    """A flat line is close to any noise, so it is found by outlasting all earlier ones instead."""
    surprise = 0.0
    for feature in range(len(values)):
        run, value = runs[feature], values[feature]
        if value == run.value:
            if run.changes >= FLAT and run.repeats + 1 == 2 * run.longest + FLAT:
                surprise = blame[feature] = NOVEL + 8 * FLAT / (run.repeats + 1)
            run.repeats += learn
        elif learn and not np.isnan(value):
            run.value, run.changes = value, run.changes + 1
            run.longest, run.repeats = max(run.longest, run.repeats), 0
    return surprise


@kernel
def _compare(
    learned: _Stretches,
    series: _Series,
    length: int,
    scratch: tuple[Singles, Singles],
    raw: Floats,
    expected: Singles,
    blame: Singles,
) -> None:
    models, values, points, learn, usual = series
    longer, step = scratch
    for event in range(len(models)):
        model = models[event]
        if model == SHARED_MODEL:
            raw[event] = 0
            continue
        steps, squares = learned.steps[model], learned.squares[model]
        sums, counter = learned.sums[model], learned.counters[model]
        known, phase = divmod(int(counter.seen), STRIDE)
        complete = phase == STRIDE - 1
        spike = False
        for feature in range(len(step)):
            spike |= abs(points[event, feature]) > SPIKE
            step[feature] = sums[feature] + _tamed(points[event, feature]) / STRIDE
            if learn[event]:
                sums[feature] = 0 if complete else step[feature]
        if learn[event]:
            counter.seen += 1
            counter.away = max(counter.away + (-1 if usual[event] else 1), 0)
        # Stretches that overlap this one, or that began too lately to have a distance, are out.
        usable = min(known - 2 * length, len(squares))
        warm = usable >= len(squares) / 2
        stuck = _stuck(learned.runs[model], values[event], learn[event], blame[event])
        raw[event] = stuck
        if not complete and not spike:
            continue
        lags = min(known, len(squares))
        _extend(steps, squares, step, 2 / (length + 1), longer[:lags])
        if usable > length:
            lag = length + _least(longer[length:usable])
            distance = np.sqrt(longer[lag]) + BLUR
            lead = distance - counter.record
            if warm and lead > BLUR / 100:
                # Normal noise seldom beats its record by a quarter of the typical distance.
                clear, unlikely = lead / counter.record / MARGIN, 4 * lead / counter.typical
                surprise = max(NOVEL + min(1.5 * np.log(clear), 0.7 * unlikely), 1)
                raw[event] = max(raw[event], surprise)
                for feature in range(len(step)):
                    expected[event, feature] = steps[feature, lag]
                    square = (step[feature] - steps[feature, lag]) ** 2
                    for back in range(min(length, len(squares) - lag - 1)):
                        square += (steps[feature, back] - steps[feature, back + lag + 1]) ** 2
                    blame[event, feature] = np.sqrt(square)
            if learn[event] and complete:
                rate = max(1 / (known - 3 * length), STRIDE / RECORD_MEMORY)
                # While the history is still filling, distances are larger than they will be.
                sink = STRIDE / RECORD_MEMORY if warm else 1 / (3 * length)
                counter.typical += max(rate, sink) * (distance - counter.typical)
                counter.record += (counter.typical - counter.record) * sink
            if learn[event]:
                counter.record = max(
                    counter.record, distance * (EXCURSION if counter.away > 128 else 1)
                )
        if learn[event] and complete:
            for lag in range(lags):
                squares[lag] = longer[lag]
            for feature in range(len(step)):
                _push(steps[feature], step[feature])
