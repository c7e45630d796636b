"""Distance from the running mean under the running covariance."""

from typing import ClassVar, NamedTuple

import numpy as np

from stream_detect.arrays import Array, Floats, Singles, record
from stream_detect.compiled import helper, kernel, prefetch
from stream_detect.detectors import quantiles
from stream_detect.detectors.base import (
    Detector,
    Events,
    Findings,
    Layout,
    Sample,
    ahead,
    as_records,
)
from stream_detect.state import State

COUNTER = record(seen=np.float64, cut=np.float64)  # a point is far beyond the distance `cut`
MEMORY = 2048  # events
FAR_SHARE = 0.15
RIDGE = 5e-3  # added to each variance, so that a singular covariance has an inverse


class _Moments(NamedTuple):
    means: Floats  # [model, feature]
    covariances: Floats  # [model, feature, feature]
    precisions: Floats  # their inverses, as last computed
    counters: Array  # of COUNTER


class Mahalanobis(Detector, frozen=True):
    """Finds points whose features are each ordinary, but whose combination is not."""

    plain: ClassVar[float] = 0.7

    def declare(self, state: State, layout: Layout) -> None:
        square = (layout.features, layout.features)
        state.models.declare(f"{self.label}.mean", (layout.features,))
        state.models.declare(f"{self.label}.covariance", square)
        state.models.declare(f"{self.label}.precision", square)
        state.models.declare(f"{self.label}.counters", (2,))

    def plan(self, state: State, events: Events) -> Findings:
        models, label = state.models, self.label
        moments = _Moments(
            models[f"{label}.mean"],
            models[f"{label}.covariance"],
            models[f"{label}.precision"],
            as_records(models[f"{label}.counters"], COUNTER),
        )
        raw, expected, spread = events.unscored(), events.per_feature(), events.per_feature()
        gap = np.empty(events.points.shape[1])
        events.steps.add(_measure, moments, events.sample, gap, raw, expected, spread)
        return Findings(raw, expected, spread)


@helper
def _dot(one: Floats, other: Floats) -> float:
    total = 0.0
    for feature in range(len(one)):
        total += one[feature] * other[feature]
    return total


@helper
def _invert(covariance: Floats, ridge: float, inverse: Floats) -> None:
    """Gauss-Jordan in place. The ridge makes the matrix positive definite: no pivoting."""
    size = len(covariance)
    for row in range(size):
        for column in range(size):
            inverse[row, column] = covariance[row, column] + ridge * (row == column)
    for pivot in range(size):
        scale = 1 / inverse[pivot, pivot]
        inverse[pivot, pivot] = 1
        for column in range(size):
            inverse[pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor = inverse[row, pivot]
                inverse[row, pivot] = 0
                for column in range(size):
                    inverse[row, column] -= factor * inverse[pivot, column]


@kernel
def _measure(
    moments: _Moments, sample: Sample, gap: Floats, raw: Floats, expected: Singles, spread: Singles
) -> None:
    means, covariances, precisions, counters = moments
    models, points, present, learn = sample
    size = points.shape[1]
    for event in range(len(models)):
        model, soon = models[event], ahead(models, event + 4)
        prefetch(means, soon)
        prefetch(covariances, soon)
        prefetch(precisions, soon)
        prefetch(counters, soon)
        mean, covariance, precision = means[model], covariances[model], precisions[model]
        counter = counters[model]
        whole = True
        for feature in range(size):
            gap[feature] = (points[event, feature] - mean[feature]) * present[event, feature]
            whole &= present[event, feature]
        distance = 0.0
        if counter.seen:
            # A missing feature takes its likeliest value, which leaves the others' own distance.
            for _ in range(0 if whole else 16):
                for feature in range(size):
                    if not present[event, feature]:
                        gap[feature] -= _dot(precision[feature], gap) / precision[feature, feature]
            square = 0.0
            for feature in range(size):
                pull, variance = _dot(precision[feature], gap), 1 / precision[feature, feature]
                square += pull * gap[feature]
                expected[event, feature] = points[event, feature] - pull * variance
                spread[event, feature] = np.sqrt(variance)
            distance = np.sqrt(max(square, 0.0))
            raw[event] = distance + 0.1
        if not learn[event]:
            continue
        counter.seen += 1
        seen = counter.seen
        if seen <= 2:
            counter.cut = np.sqrt(size) + 1
        far = distance > counter.cut
        shrink = (counter.cut / distance) ** 2 if far else 1.0
        counter.cut = max(quantiles.moved(counter.cut, far, FAR_SHARE, seen), 1.0)
        rate = max(2 / (seen + 1), 1 / MEMORY)
        for row in range(size):
            mean[row] += rate * shrink * gap[row]
            weight = rate * shrink * shrink * gap[row]
            for column in range(size):
                covariance[row, column] += weight * gap[column] - rate * covariance[row, column]
            if not (present[event, row] or mean[row]):
                covariance[row, row] = 1  # it has never come, which does not make it constant
        if int(seen) % max(32, size) == 0 or seen < 32:
            _invert(covariance, RIDGE + size / (seen * seen) * 4, precision)
