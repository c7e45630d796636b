"""knn, density and radius: three readings of one search through a window of recent points."""

from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from msgspec import Meta

from stream_detect.arrays import Array, Bools, Floats, Singles, record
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

COUNTER = record(
    seen=np.float64,
    stored=np.float64,  # points that have ever entered the window
    credit=np.float64,  # at 1, a point enters
    cut=np.float64,  # the mean distance beyond which a point is far
)
# The window admits one point in so many, once the model is old enough: it then spans more time.
THINNING = 32
# The farthest points enter at a fraction of that rate, or outliers would hide each other.
FAR_SHARE = 0.15
FAR_RATE = 0.05
# Added to distances, with the grain of coarse features, to keep densities finite among duplicates.
BLUR = 1e-5  # deviations
FEW_FEATURES = 3  # up to which distances are Euclidean
FAR_OUT = 2.0  # deviations
POSITION_BITS = 12


class Search(NamedTuple):
    mean: Floats  # mean distance to the k nearest, which is 1 / density
    kth: Floats
    relative: Floats  # the mean density of those neighbours over the point's own
    loneliness: Floats  # falls with the number of points within the radius
    nearest: Singles


class _Windows(NamedTuple):
    points: Singles  # [model, feature, position]
    densities: Singles  # [model, position]
    counters: Array  # of COUNTER


class Neighbours(Detector, frozen=True):
    votes: ClassVar[float] = 2.0  # alone, they rank outliers best

    window: Annotated[int, Meta(ge=2, le=2**POSITION_BITS)] = 128
    k: Annotated[int, Meta(ge=1, le=256)] = 10

    def __post_init__(self) -> None:
        if self.k > self.window:
            raise ValueError("k cannot exceed window")

    @cached_property
    def label(self) -> str:
        return f"neighbours({self.window},{self.k},{self.reach})"

    @property
    def reach(self) -> float:
        """The radius within which to count points; 0 to take it from the data."""
        return 0.0

    def declare(self, state: State, layout: Layout) -> None:
        if f"{self.label}.window" in state.models.arrays:
            return
        # Feature by feature, so that distances to all points are computed side by side.
        state.models.declare(f"{self.label}.window", (layout.features, self.window), np.float32)
        state.models.declare(f"{self.label}.density", (self.window,), np.float32)
        state.models.declare(f"{self.label}.counters", (4,))

    def search(self, state: State, events: Events) -> Search:
        return events.once(self.label, lambda: self._search(state, events))

    def _search(self, state: State, events: Events) -> Search:
        models, label = state.models, self.label
        windows = _Windows(
            models[f"{label}.window"],
            models[f"{label}.density"],
            as_records(models[f"{label}.counters"], COUNTER),
        )
        mean, kth, relative, loneliness = events.steps.filled((4, len(events)), np.nan)
        found = Search(mean, kth, relative, loneliness, events.per_feature())
        scratch = np.empty(self.window, np.float32), np.empty(self.window, np.uint32)
        grain = events.measures.grain
        events.steps.add(_search, windows, events.sample, grain, self.k, self.reach, scratch, found)
        return found


class Knn(Neighbours, frozen=True):
    """Mean distance to the k nearest points of the window, or with `kth` the k-th distance."""

    kth: bool = False

    def plan(self, state: State, events: Events) -> Findings:
        found = self.search(state, events)
        return Findings(found.kth if self.kth else found.mean, found.nearest)


class Density(Neighbours, frozen=True):
    """The neighbours' mean density over the point's own, or without `relative` 1 / density."""

    plain: ClassVar[float] = 2.0  # a ratio of two estimates has a long tail

    relative: bool = True

    def plan(self, state: State, events: Events) -> Findings:
        found = self.search(state, events)
        return Findings(found.relative if self.relative else found.mean, found.nearest)


class Radius(Neighbours, frozen=True):
    """How few of the window's points lie within `distance`, in deviations.

    The score is (k + 1) / (count + 1). With none in reach, it grows with the nearest's distance.
    """

    distance: Annotated[float, Meta(gt=0)] | None = None

    @property
    def reach(self) -> float:
        return self.distance or 0.0

    def plan(self, state: State, events: Events) -> Findings:
        found = self.search(state, events)
        return Findings(found.loneliness, found.nearest)


@helper
def _squares(window: Array, point: Singles, present: Bools, distances: Singles) -> None:
    for feature in range(len(point)):
        if present[feature]:
            value, column = point[feature], window[feature]
            for position in range(len(distances)):
                gap = column[position] - value
                distances[position] += gap * gap


@helper
def _manhattan(window: Array, point: Singles, present: Bools, distances: Singles) -> None:
    """Over the root of the number of features. Far out, a gap counts as its root.

    Among many features, squares would leave the distance to the one with the longest tail.
    """
    for feature in range(len(point)):
        if present[feature]:
            value, column = point[feature], window[feature]
            weight = np.float32(1 / np.sqrt(len(point) * np.sqrt(1 + (value / FAR_OUT) ** 2)))
            for position in range(len(distances)):
                distances[position] += weight * abs(column[position] - value)


@helper
def _count_within(distances: Singles, limit: np.float32) -> int:
    count = np.int32(0)
    for position in range(len(distances)):
        count = np.int32(count + (distances[position] <= limit))
    return int(count)


@helper
def _least_from(ranks: Array, floor: np.uint32) -> np.uint32:
    """The least rank that is not below the floor. Lower ones wrap round, so there is no branch."""
    least = np.uint32(0xFFFFFFFF)
    for position in range(len(ranks)):
        least = min(least, np.uint32(ranks[position] - floor))
    return np.uint32(least + floor)


@kernel
def _search(
    windows: _Windows,
    sample: Sample,
    grain: Singles,
    k: int,
    reach: float,
    scratch: tuple[Singles, Array],
    found: Search,
) -> None:
    models, points, present, learn = sample
    all_distances, all_ranks = scratch
    size = windows.points.shape[2]
    squared = points.shape[1] <= FEW_FEATURES or reach > 0
    position_mask = np.uint32(2**POSITION_BITS - 1)
    all_bits = all_distances.view(np.uint32)
    for event in range(len(models)):
        model, soon = models[event], ahead(models, event + 2)
        prefetch(windows.counters, soon)
        prefetch(windows.densities, soon)
        window, density = windows.points[model], windows.densities[model]
        counter = windows.counters[model]
        filled = min(int(counter.stored), size)
        mean, blur = 1.0, BLUR + grain[event]
        if filled:
            distances, ranks = all_distances[:filled], all_ranks[:filled]
            for index in range(filled):
                distances[index] = 0
            if squared:
                _squares(window, points[event], present[event], distances)
            else:
                _manhattan(window, points[event], present[event], distances)
            # Positive floats sort as their bits do, and the lowest bits can carry the position.
            for index in range(filled):
                ranks[index] = (all_bits[index] & ~position_mask) | np.uint32(index)
            radius = reach or 1.5 * max(counter.cut, blur)
            within = _count_within(distances, np.float32(radius * radius if squared else radius))
            count = min(k, filled)
            total = distance = their_density = 0.0
            floor = np.uint32(0)
            for order in range(count):
                if order < points.shape[1]:  # a little at a time, or the processor drops some
                    prefetch(windows.points[soon], order)
                rank = _least_from(ranks, floor)
                floor = np.uint32(rank + 1)
                position = rank & position_mask
                distance = np.sqrt(distances[position]) if squared else distances[position]
                total += distance
                their_density += density[position]
                if order == 0:
                    found.loneliness[event] = (k + 1) / (within + 1) * max(distance / radius, 1)
                    for feature in range(points.shape[1]):
                        found.nearest[event, feature] = window[feature, position]
            mean = total / count
            found.mean[event], found.kth[event] = mean + blur, distance + blur
            found.relative[event] = (mean + blur) * (their_density / count)
        if not learn[event]:
            continue
        counter.seen += 1
        far = mean + blur > counter.cut
        if counter.seen <= 2:
            counter.cut = mean + blur
        counter.cut = quantiles.moved(counter.cut, far, FAR_SHARE, counter.seen)
        rate = max(size / counter.seen, 1 / THINNING)
        counter.credit += min(1.0, rate * FAR_RATE if far else rate)
        if counter.credit >= 1:
            counter.credit -= 1
            oldest = int(counter.stored) % size
            counter.stored += 1
            density[oldest] = 1 / (mean + blur)
            for feature in range(points.shape[1]):
                # A missing feature left at the mean could put the point between two clusters.
                source = points if present[event, feature] else found.nearest
                window[feature, oldest] = source[event, feature]
