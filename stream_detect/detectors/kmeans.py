"""Incremental mini-batch k-means that keeps outliers from dragging its centres."""

from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from msgspec import Meta

from stream_detect.arrays import Array, Bools, Floats, Ints, Record, Singles, record
from stream_detect.compiled import helper, kernel, prefetch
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

CLUSTER = record(
    weight=np.float32,  # in events; 0 marks a free centre
    median=np.float32,  # of its points' distances
    joined=np.float32,  # points since the last mini-batch step
)
COUNTER = record(seen=np.int64, doubted=np.int64)
MEMORY = 2048  # events
MEDIAN_STEP = 0.01
DOUBTFUL = 1.5  # median distances; at 2 or 3, outliers drew centres to them on most data sets
MARGIN = 4.0  # a centre is moved elsewhere only to gain this many times what is lost
BLUR = 0.25  # deviations added to each distance, or the tightest cluster would own the tail

Clusters = Annotated[int, Meta(ge=1, le=256)]


class _Clusterings(NamedTuple):
    centres: Singles  # [model, cluster, feature]
    pulls: Singles  # likewise: the summed offsets of the points that joined
    clusters: Array  # [model, cluster] of CLUSTER
    doubtful: Singles  # [model, place, feature]
    arrivals: Ints  # [model, place]: `seen` when that point came; 0 for an empty place
    counters: Array  # of COUNTER


class _Settings(NamedTuple):
    batch: int
    least_share: float
    relative: bool


class KMeans(Detector, frozen=True):
    """Distance to the nearest centre over that cluster's median distance.

    Doubtful points wait in a set of `waiting`. Each mini-batch step tests them again: they join a
    cluster that has moved their way, and found one if they lie together and make up `least_share`
    of events. Several values of `k` give the geometric mean of their scores.
    """

    plain: ClassVar[float] = 2.0  # a tight cluster makes large scores of small distances

    k: Clusters | Annotated[tuple[Clusters, ...], Meta(min_length=1, max_length=8)] = 4
    batch: Annotated[int, Meta(ge=1, le=1024)] = 32
    waiting: Annotated[int, Meta(ge=4, le=256)] = 16
    least_share: Annotated[float, Meta(gt=0, le=0.5)] = 0.1
    relative: bool = True

    @property
    def _sizes(self) -> list[int]:
        return [self.k] if isinstance(self.k, int) else sorted(set(self.k))

    def declare(self, state: State, layout: Layout) -> None:
        for k in self._sizes:
            models, label = state.models, f"{self.label}.{k}"
            models.declare(f"{label}.centres", (k, layout.features), np.float32)
            models.declare(f"{label}.pulls", (k, layout.features), np.float32)
            models.declare(f"{label}.clusters", (k, 3), np.float32)
            models.declare(f"{label}.doubtful", (self.waiting, layout.features), np.float32)
            models.declare(f"{label}.arrivals", (self.waiting,), np.int64)
            models.declare(f"{label}.counters", (2,), np.int64)

    def plan(self, state: State, events: Events) -> Findings:
        sizes, models = self._sizes, state.models
        raw, expected = events.steps.filled(len(events), 1), events.per_feature()
        settings = _Settings(self.batch, self.least_share, self.relative)
        scratch = np.empty((2, events.points.shape[1]), np.float32)
        for k in sizes:
            label = f"{self.label}.{k}"
            learned = _Clusterings(
                models[f"{label}.centres"],
                models[f"{label}.pulls"],
                as_records(models[f"{label}.clusters"], CLUSTER),
                models[f"{label}.doubtful"],
                models[f"{label}.arrivals"],
                as_records(models[f"{label}.counters"], COUNTER),
            )
            events.steps.add(_cluster, learned, events.sample, settings, scratch, raw, expected)
        if len(sizes) > 1:
            events.steps.add(lambda: np.power(raw, 1 / len(sizes), out=raw))
        return Findings(raw, expected)


@helper
def _square(one: Singles, other: Singles) -> float:
    square = np.float32(0)
    for feature in range(len(one)):
        gap = one[feature] - other[feature]
        square += gap * gap
    return float(square)


@helper
def _nearest(centres: Singles, clusters: Array, point: Singles) -> tuple[int, float]:
    nearest, least = 0, np.inf
    for cluster in range(len(centres)):
        # Written to compile without branches, which would be mispredicted half of the time.
        square = _square(centres[cluster], point) + (0.0 if clusters[cluster].weight else np.inf)
        nearest = cluster if square < least else nearest
        least = min(least, square)
    return nearest, np.sqrt(least) + BLUR


@helper
def _complete(centres: Singles, clusters: Array, present: Bools, point: Singles) -> None:
    """Give a point's missing features the values of the centre nearest by the others."""
    nearest, least = 0, np.inf
    for cluster in range(len(centres)):
        square = 0.0
        for feature in range(len(point)):
            square += (centres[cluster, feature] - point[feature]) ** 2 * present[feature]
        if square < least and clusters[cluster].weight:
            nearest, least = cluster, square
    for feature in range(len(point)):
        if not present[feature]:
            point[feature] = centres[nearest, feature]


@helper
def _copy(source: Singles, target: Singles) -> None:
    for feature in range(len(source)):
        target[feature] = source[feature]


@helper
def _join(centre: Singles, pull: Singles, cluster: Record, point: Singles) -> None:
    cluster.joined += 1
    for feature in range(len(point)):
        pull[feature] += point[feature] - centre[feature]


@helper
def _move(centres: Singles, pulls: Singles, clusters: Array, kept: float, least: float) -> float:
    """Move each centre towards the points that joined it, and dissolve the clusters that faded."""
    total = 0.0
    for index in range(len(centres)):
        cluster = clusters[index]
        cluster.weight, cluster.joined = cluster.weight * kept + cluster.joined, 0
        total += cluster.weight
        for feature in range(centres.shape[1]):
            centres[index, feature] += pulls[index, feature] / max(cluster.weight, 1.0)
            pulls[index, feature] = 0
    for index in range(len(centres)):
        if clusters[index].weight < total * least:
            clusters[index].weight = 0
    return total


@helper
def _vacate(centres: Singles, clusters: Array, gain: float, spared: int) -> int:
    """A free centre; else the one that is missed least, if by less than the gain; else -1."""
    leaver, heir, least = -1, -1, gain
    for one in range(len(centres)):
        if not clusters[one].weight:
            return one
        for other in range(len(centres)):
            loss = clusters[one].weight * _square(centres[one], centres[other])
            if loss < least and one != other and one != spared:
                leaver, heir, least = one, other, loss
    if leaver >= 0:
        clusters[heir].weight += clusters[leaver].weight
    return leaver


@helper
def _company(
    doubtful: Singles, arrivals: Ints, founder: Singles, reach: float, seen: int, middle: Singles
) -> tuple[float, float]:
    """The share of events that fell near a doubtful point, and how near. Fills in their mean."""
    members, distances, first = 0, 0.0, seen
    _copy(founder, middle)
    for place in range(len(doubtful)):
        distance = np.sqrt(_square(doubtful[place], founder))
        if arrivals[place] and distance <= reach:
            members, distances = members + 1, distances + distance
            first = min(first, arrivals[place])
            for feature in range(len(middle)):
                middle[feature] += (doubtful[place, feature] - middle[feature]) / members
    if 2 * members < len(doubtful):
        return 0.0, 0.0
    return members / (seen - first + 1), distances / (members - 1)


@helper
def _retest(
    centres: Singles,
    pulls: Singles,
    clusters: Array,
    doubtful: Singles,
    arrivals: Ints,
    since: float,
) -> tuple[int, float]:
    """Let doubtful points join or expire. Returns the newest one left, or -1, and its distance."""
    newest, latest, far = -1, 0, 0.0
    for place in range(len(doubtful)):
        if arrivals[place] < since:
            arrivals[place] = 0
        if arrivals[place]:
            nearest, distance = _nearest(centres, clusters, doubtful[place])
            if distance <= DOUBTFUL * clusters[nearest].median:
                _join(centres[nearest], pulls[nearest], clusters[nearest], doubtful[place])
                arrivals[place] = 0
            elif arrivals[place] > latest:
                newest, latest, far = place, arrivals[place], distance
    return newest, far


@helper
def _split(centres: Singles, clusters: Array, parent: int, point: Singles) -> None:
    """Put a spare centre halfway from a cluster's centre to one of its points."""
    cluster = clusters[parent]
    gain = cluster.weight * (cluster.median - BLUR) ** 2 / len(point) / MARGIN
    vacant = _vacate(centres, clusters, gain, parent)
    if vacant >= 0:
        cluster.weight /= 2
        clusters[vacant] = cluster
        for feature in range(len(point)):
            centres[vacant, feature] = (centres[parent, feature] + point[feature]) / 2


@kernel
def _cluster(
    learned: _Clusterings,
    sample: Sample,
    settings: _Settings,
    scratch: Singles,
    raw: Floats,
    expected: Singles,
) -> None:
    models, points, present, learn = sample
    batch, least_share, relative = settings
    point, middle = scratch[0], scratch[1]
    for event in range(len(models)):
        model, soon, whole = models[event], ahead(models, event + 4), True
        prefetch(learned.centres, soon)
        prefetch(learned.pulls, soon)
        prefetch(learned.clusters, soon)
        prefetch(learned.counters, soon)
        centres, pulls = learned.centres[model], learned.pulls[model]
        clusters, counter = learned.clusters[model], learned.counters[model]
        if not counter.seen:
            # The first cluster lies on the baseline, so no unlucky first point can misplace it.
            raw[event] = np.nan
            if learn[event]:
                clusters[0].weight, clusters[0].median = 1, np.sqrt(len(point))
                counter.seen = 1
            continue
        for feature in range(len(point)):
            point[feature] = points[event, feature]
            whole &= present[event, feature]
        if not whole:
            _complete(centres, clusters, present[event], point)
        nearest, distance = _nearest(centres, clusters, point)
        cluster, median = clusters[nearest], clusters[nearest].median
        raw[event] *= distance / median if relative else distance
        _copy(centres[nearest], expected[event])
        if not learn[event]:
            continue
        doubtful, arrivals = learned.doubtful[model], learned.arrivals[model]
        counter.seen += 1
        step = max(MEDIAN_STEP, 1 / (cluster.weight + cluster.joined + 4))
        cluster.median *= 1 + step * np.sign(distance - median)
        if distance <= DOUBTFUL * median:
            _join(centres[nearest], pulls[nearest], cluster, point)
        else:
            place = counter.doubted % len(doubtful)
            counter.doubted += 1
            _copy(point, doubtful[place])
            arrivals[place] = counter.seen
        seen = counter.seen
        if seen % batch:
            continue
        since = seen - len(doubtful) / least_share
        newest, far = _retest(centres, pulls, clusters, doubtful, arrivals, since)
        # A young model forgets sooner, so that a centre stranded between clusters soon fades.
        kept = 1 - batch / min(max(seen / 4, 2 * batch), MEMORY)
        total = _move(centres, pulls, clusters, kept, min(0.8 * least_share, 0.4 / len(centres)))
        share = width = 0.0
        if newest >= 0:
            share, width = _company(doubtful, arrivals, doubtful[newest], far / 2, seen, middle)
        if share >= least_share:
            vacant = _vacate(centres, clusters, share * total * far * far / MARGIN, -1)
            if vacant >= 0:
                _copy(middle, centres[vacant])
                clusters[vacant].weight, clusters[vacant].median = share * total, width + BLUR
        elif distance <= median and cluster.weight:
            _split(centres, clusters, nearest, point)
