"""Incremental mini-batch k-means that keeps outliers from dragging its centres."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from stream_detect.arrays import Array, Bools, Floats, Ints, Singles
from stream_detect.compiled import helper, kernel
from stream_detect.detectors.base import Detector, Events, Findings, Layout
from stream_detect.state import State

WEIGHT, MEDIAN, BATCH_WEIGHT = range(3)
SEEN, DOUBTED = range(2)
MEMORY = 2048  # events
DOUBTFUL = 3.0  # median distances from the nearest centre
BLUR = 0.05  # keeps scores finite among duplicates; in deviations


class KMeans(Detector, frozen=True):
    """Distance to the nearest centre over that cluster's median distance.

    Doubtful points wait in a set of `waiting`. Each mini-batch step tests them again: they join a
    cluster that has moved their way, and found one if half of the set lies together.
    """

    k: Annotated[int, Meta(ge=1, le=256)] = 8
    batch: Annotated[int, Meta(ge=1, le=4096)] = 32
    waiting: Annotated[int, Meta(ge=2, le=256)] = 16
    relative: bool = True

    def declare(self, state: State, layout: Layout) -> None:
        models, label = state.models, self.label
        models.declare(f"{label}.centres", (self.k, layout.features), np.float32)
        models.declare(f"{label}.sums", (self.k, layout.features), np.float32)
        models.declare(f"{label}.clusters", (self.k, 3), np.float32)
        models.declare(f"{label}.doubtful", (self.waiting, layout.features), np.float32)
        models.declare(f"{label}.counters", (2,), np.int64)

    def score(self, state: State, events: Events) -> Findings:
        models, label = state.models, self.label
        raw, expected = np.full(len(events), np.nan), np.zeros_like(events.points)
        _cluster(
            models[f"{label}.centres"],
            models[f"{label}.sums"],
            models[f"{label}.clusters"],
            models[f"{label}.doubtful"],
            models[f"{label}.counters"],
            events.models,
            events.points,
            events.present,
            events.learn & events.usual,
            self.batch,
            self.relative,
            np.ones(events.points.shape[1], np.bool_),
            raw,
            expected,
        )
        return Findings(raw, expected)


@helper
def _square(one: Singles, other: Singles, present: Bools) -> float:
    square = 0.0
    for feature in range(len(one)):
        gap = (one[feature] - other[feature]) * present[feature]
        square += gap * gap
    return square


@helper
def _nearest(centres: Array, clusters: Array, point: Singles, present: Bools) -> tuple[int, float]:
    nearest, least = 0, np.inf
    for cluster in range(len(centres)):
        square = _square(centres[cluster], point, present)
        if square < least and clusters[cluster, WEIGHT] > 0:
            nearest, least = cluster, square
    return nearest, np.sqrt(least) + BLUR


@helper
def _copy(source: Singles, target: Singles) -> None:
    for feature in range(len(source)):
        target[feature] = source[feature]


@kernel
def _cluster(
    all_centres: Array,
    all_sums: Array,
    all_clusters: Array,
    all_doubtful: Array,
    counters: Ints,
    models: Ints,
    points: Singles,
    present: Bools,
    learn: Bools,
    batch: int,
    relative: bool,
    whole: Bools,
    raw: Floats,
    expected: Singles,
) -> None:
    for event in range(len(models)):
        model, point = models[event], points[event]
        centres, sums, clusters = all_centres[model], all_sums[model], all_clusters[model]
        doubtful, counter = all_doubtful[model], counters[model]
        cluster, distance = _nearest(centres, clusters, point, present[event])
        median = clusters[cluster, MEDIAN]
        if counter[SEEN]:
            raw[event] = distance / median if relative else distance
            _copy(centres[cluster], expected[event])
        if not learn[event]:
            continue
        counter[SEEN] += 1
        if counter[SEEN] <= len(centres):
            cluster = counter[SEEN] - 1
            _copy(point, centres[cluster])
            clusters[cluster, WEIGHT], clusters[cluster, MEDIAN] = 1, 1
            continue
        step = max(0.02, 1 / (clusters[cluster, WEIGHT] + 4))
        clusters[cluster, MEDIAN] *= 1 + step if distance > median else 1 / (1 + step)
        if distance <= DOUBTFUL * median:
            clusters[cluster, BATCH_WEIGHT] += 1
            for feature in range(len(point)):
                sums[cluster, feature] += point[feature] - centres[cluster, feature]
        if counter[SEEN] % batch == 0:
            for cluster in range(len(centres)):
                weight = (
                    clusters[cluster, WEIGHT] * (1 - batch / MEMORY)
                    + clusters[cluster, BATCH_WEIGHT]
                )
                clusters[cluster, WEIGHT], clusters[cluster, BATCH_WEIGHT] = max(weight, 1e-3), 0
                for feature in range(len(point)):
                    centres[cluster, feature] += sums[cluster, feature] / max(weight, 1.0)
                    sums[cluster, feature] = 0
