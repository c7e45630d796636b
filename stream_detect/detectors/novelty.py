"""A value far from every value that the key has sent: a new extreme, or one in an empty gap."""

from typing import ClassVar

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints, record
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

SPAN = record(low=np.float64, high=np.float64, last_seen=np.float64)
COUNTER = record(seen=np.int64, spans=np.int64)
MOST_SPANS = 12
MEMORY = 8192  # events without a visit, after which a span is forgotten
WARM_UP = 32  # events
JOIN = 0.02  # of the range: a value this near widens a span instead of starting one
POWER = 0.4  # of the gap in the score


class Novelty(Detector, frozen=True):
    """Keeps, for each feature, a few spans that cover all its values, and measures the gap."""

    cause: ClassVar[Cause] = "value"
    by_feature: ClassVar[bool] = True
    plain: ClassVar[float] = 1.3
    weight: ClassVar[float] = 0.25
    ordinary: ClassVar[tuple[float, float]] = (1.0, 1.25)

    def declare(self, state: State, layout: Layout) -> None:
        state.models.declare(f"{self.label}.spans", (MOST_SPANS + 1, layout.features, 3))
        state.models.declare(f"{self.label}.counters", (layout.features, 2), np.int64)

    def plan(self, state: State, events: Events) -> Findings:
        raw = np.empty(events.values.shape[::-1])
        events.steps.add(
            _measure,
            as_records(state.models[f"{self.label}.spans"], SPAN),
            as_records(state.models[f"{self.label}.counters"], COUNTER),
            events.models,
            events.values,
            events.spread,
            events.present,
            events.learn,
            raw,
        )
        return Findings(raw)


@helper
def _remove(spans: Array, count: int, span: int) -> None:
    for later in range(span, count - 1):
        spans[later] = spans[later + 1]


@helper
def _insert(spans: Array, count: int, place: int, value: float, now: int) -> int:
    """Start a span, in order. If there are too many, the two closest become one."""
    for later in range(count, place, -1):
        spans[later] = spans[later - 1]
    spans[place].low, spans[place].high, spans[place].last_seen = value, value, now
    if count < MOST_SPANS:
        return count + 1
    first = 0
    for span in range(count):
        if spans[span + 1].low - spans[span].high < spans[first + 1].low - spans[first].high:
            first = span
    spans[first].high = spans[first + 1].high
    spans[first].last_seen = max(spans[first].last_seen, spans[first + 1].last_seen)
    _remove(spans, count + 1, first + 1)
    return count


@kernel
def _measure(
    all_spans: Array,
    counters: Array,
    models: Ints,
    values: Floats,
    spread: Floats,
    present: Bools,
    learn: Bools,
    raw: Floats,
) -> None:
    for event in range(len(models)):
        model = models[event]
        for feature in range(values.shape[1]):
            raw[feature, event] = 1 if present[event, feature] else np.nan
            if model == SHARED_MODEL or not present[event, feature]:
                continue
            spans, counter = all_spans[model, :, feature], counters[model, feature]
            value, count, now = values[event, feature], counter.spans, counter.seen
            nearest, gap = 0, np.inf
            for span in range(count):
                distance = max(spans[span].low - value, value - spans[span].high, 0.0)
                if distance < gap:
                    nearest, gap = span, distance
            if gap > 0 and count:
                extent = spans[count - 1].high - spans[0].low
                gap = min(gap / (JOIN * max(extent, 4 * spread[event, feature])), 1 / JOIN)
                if now >= WARM_UP:
                    raw[feature, event] = (1 + gap) ** POWER
            if not learn[event]:
                continue
            if gap <= 1:
                spans[nearest].low = min(spans[nearest].low, value)
                spans[nearest].high = max(spans[nearest].high, value)
                spans[nearest].last_seen = now
            else:
                place = nearest + (count > 0 and value > spans[nearest].high)
                count = _insert(spans, count, place, value, now)
            if now % 256 == 0:
                for span in range(count - 1, -1, -1):
                    if now - spans[span].last_seen > MEMORY:
                        _remove(spans, count, span)
                        count -= 1
            counter.spans, counter.seen = count, now + 1
