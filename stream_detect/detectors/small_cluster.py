"""Many small clusters, to find a clump of outliers that keep each other company."""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from stream_detect.arrays import Array, Floats, Ints, Singles, record
from stream_detect.compiled import helper, kernel
from stream_detect.detectors import quantiles
from stream_detect.detectors.base import Detector, Events, Findings, Layout, Sample, as_records
from stream_detect.state import State

COUNTER = record(seen=np.float64, reach=np.float64)
MEMORY = 2048  # events
FOUNDING_SHARE = 0.08  # of points; the reach of a cluster adapts to keep it so
LINK = 1.5  # clusters within so many reaches of each other form one group
SOLID = 0.1  # of the mean weight; a lighter cluster is a stray point, and links nothing
REGROUP_EVERY = 32  # events
LEAST_REACH = 0.25  # deviations


class _Gatherings(NamedTuple):
    centres: Singles  # [model, feature, cluster]
    # Each cluster's weight, then each one's smallness: 0 in a large group, near 1 in a tiny one.
    clusters: Singles
    counters: Array  # of COUNTER


class SmallCluster(Detector, frozen=True):
    """The distance to the nearest large cluster, up to doubled if the point's own is small.

    A cluster is large if, with those that it touches, it holds `least_share` of the events.
    """

    k: Annotated[int, Meta(ge=2, le=256)] = 32
    least_share: Annotated[float, Meta(gt=0, le=0.5)] = 0.1

    def declare(self, state: State, layout: Layout) -> None:
        # Feature by feature, so that distances to all centres are computed side by side.
        state.models.declare(f"{self.label}.centres", (layout.features, self.k), np.float32)
        state.models.declare(f"{self.label}.clusters", (2, self.k), np.float32)
        state.models.declare(f"{self.label}.counters", (2,))

    def plan(self, state: State, events: Events) -> Findings:
        models, label = state.models, self.label
        learned = _Gatherings(
            models[f"{label}.centres"],
            models[f"{label}.clusters"],
            as_records(models[f"{label}.counters"], COUNTER),
        )
        raw, expected = events.unscored(), events.per_feature()
        scratch = np.empty(self.k, np.float32), np.empty(self.k, np.int64)
        events.steps.add(_gather, learned, events.sample, self.least_share, scratch, raw, expected)
        return Findings(raw, expected)


@helper
def _add_squares(column: Singles, value: np.float32, squares: Singles) -> None:
    for cluster in range(len(squares)):
        gap = column[cluster] - value
        squares[cluster] += gap * gap


@helper
def _begin_squares(weights: Singles, squares: Singles) -> None:
    for cluster in range(len(squares)):
        squares[cluster] = 0 if weights[cluster] else np.inf


@helper
def _regroup(
    centres: Singles,
    weights: Singles,
    smallness: Singles,
    link: float,
    share: float,
    squares: Singles,
    queue: Ints,
) -> None:
    """Flood out from each cluster to those it touches, and rate the group by its weight."""
    total = heaviest = 0.0
    for cluster in range(len(weights)):
        weights[cluster] *= 1 - REGROUP_EVERY / MEMORY
        total += weights[cluster]
        smallness[cluster] = -1 if weights[cluster] else 0  # until it holds the group's weight
    for first in range(len(weights)):
        if smallness[first] >= 0:
            continue
        queue[0], smallness[first] = first, 0
        done, found, weight = 0, 1, 0.0
        while done < found:
            member = queue[done]
            done, weight = done + 1, weight + weights[member]
            _begin_squares(weights, squares)
            for feature in range(len(centres)):
                _add_squares(centres[feature], centres[feature, member], squares)
            for other in range(len(weights)):
                solid = min(weights[member], weights[other]) * len(weights) >= SOLID * total
                if solid and smallness[other] < 0 and squares[other] <= link * link:
                    queue[found], smallness[other] = other, 0
                    found += 1
        for place in range(found):
            smallness[queue[place]] = weight
        heaviest = max(heaviest, smallness[first])
    for cluster in range(len(weights)):
        smallness[cluster] = max(1 - smallness[cluster] / min(share * total, heaviest), 0)


@kernel
def _gather(
    learned: _Gatherings,
    sample: Sample,
    least_share: float,
    scratch: tuple[Singles, Ints],
    raw: Floats,
    expected: Singles,
) -> None:
    models, points, present, learn = sample
    squares, queue = scratch
    size = points.shape[1]
    for event in range(len(models)):
        model = models[event]
        centres, counter = learned.centres[model], learned.counters[model]
        weights, smallness = learned.clusters[model, 0], learned.clusters[model, 1]
        if not counter.seen:
            if learn[event]:
                weights[0], counter.seen, counter.reach = 1, 1, np.sqrt(size)
            continue
        _begin_squares(weights, squares)
        for feature in range(size):
            if present[event, feature]:
                _add_squares(centres[feature], points[event, feature], squares)
        nearest, large, least, least_large = 0, 0, np.inf, np.inf
        for cluster in range(len(squares)):
            square = squares[cluster]
            nearest, least = cluster if square < least else nearest, min(least, square)
            square = np.inf if smallness[cluster] else square
            large, least_large = (
                cluster if square < least_large else large,
                min(least_large, square),
            )
        reach = counter.reach
        founds = least > reach * reach
        own = 1.0 if founds else smallness[nearest]
        beyond = max(np.sqrt(least_large) / reach - 1, 0.0)
        raw[event] = 0.5 + np.sqrt(least_large) / reach + own * beyond
        for feature in range(size):
            expected[event, feature] = centres[feature, large]
        if not learn[event]:
            continue
        counter.seen += 1
        moved = quantiles.moved(reach, founds, FOUNDING_SHARE, counter.seen)
        counter.reach = max(moved, LEAST_REACH)
        chosen = nearest
        if founds:
            for cluster in range(len(weights)):
                if weights[cluster] < weights[chosen]:
                    chosen = cluster
            weights[chosen], smallness[chosen] = 0, 1
        weights[chosen] += 1
        for feature in range(size):
            value = points[event, feature] if present[event, feature] else centres[feature, nearest]
            if founds:
                centres[feature, chosen] = value
            else:
                centres[feature, chosen] += (value - centres[feature, chosen]) / weights[chosen]
        # Founding may have taken the place of the last large cluster.
        if int(counter.seen) % REGROUP_EVERY == 0 or (founds and chosen == large):
            link = LINK * counter.reach
            _regroup(centres, weights, smallness, link, least_share, squares, queue)
