"""Incremental mini-batch k-means that keeps outliers from dragging its centres."""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from stream_detect.arrays import Array, Bools, Floats, Ints, Singles
from stream_detect.compiled import helper, kernel, prefetch
from stream_detect.detectors.base import Detector, Events, Findings, Layout, ahead
from stream_detect.state import State

WEIGHT, MEDIAN, JOINED = range(3)  # of a cluster; a weight of 0 marks a free centre
SEEN, DOUBTED = range(2)
MEMORY = 2048  # events
MEDIAN_STEP = 0.01
DOUBTFUL = 1.5  # median distances; at 2 or 3, outliers drew centres to them on most data sets
MARGIN = 4.0  # a centre is moved elsewhere only to gain this many times what is lost
BLUR = 0.25  # deviations added to each distance, or the tightest cluster would own the tail

Clusters = Annotated[int, Meta(ge=1, le=256)]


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
        for k in sizes:
            label = f"{self.label}.{k}"
            events.steps.add(
                _cluster,
                models[f"{label}.centres"],
                models[f"{label}.pulls"],
                models[f"{label}.clusters"],
                models[f"{label}.doubtful"],
                models[f"{label}.arrivals"],
                models[f"{label}.counters"],
                events.models,
                events.points,
                events.present,
                events.learn_usual,
                self.batch,
                self.least_share,
                self.relative,
                np.empty(events.points.shape[1], np.float32),
                np.empty(events.points.shape[1], np.float32),
                raw,
                expected,
            )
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
def _nearest(centres: Singles, clusters: Singles, point: Singles) -> tuple[int, float]:
    nearest, least = 0, np.inf
    for cluster in range(len(centres)):
        # Written to compile without branches, which would be mispredicted half of the time.
        square = _square(centres[cluster], point) + (0.0 if clusters[cluster, WEIGHT] else np.inf)
        nearest = cluster if square < least else nearest
        least = min(least, square)
    return nearest, np.sqrt(least) + BLUR


@helper
def _complete(centres: Singles, clusters: Singles, present: Bools, point: Singles) -> None:
    """Give a point's missing features the values of the centre nearest by the others."""
    nearest, least = 0, np.inf
    for cluster in range(len(centres)):
        square = 0.0
        for feature in range(len(point)):
            square += (centres[cluster, feature] - point[feature]) ** 2 * present[feature]
        if square < least and clusters[cluster, WEIGHT]:
            nearest, least = cluster, square
    for feature in range(len(point)):
        if not present[feature]:
            point[feature] = centres[nearest, feature]


@helper
def _copy(source: Singles, target: Singles) -> None:
    for feature in range(len(source)):
        target[feature] = source[feature]


@helper
def _join(centre: Singles, pull: Singles, cluster: Singles, point: Singles) -> None:
    cluster[JOINED] += 1
    for feature in range(len(point)):
        pull[feature] += point[feature] - centre[feature]


@helper
def _move(centres: Singles, pulls: Singles, clusters: Singles, kept: float, least: float) -> float:
    """Move each centre towards the points that joined it, and dissolve the clusters that faded."""
    total = 0.0
    for index in range(len(centres)):
        cluster = clusters[index]
        cluster[WEIGHT], cluster[JOINED] = cluster[WEIGHT] * kept + cluster[JOINED], 0
        total += cluster[WEIGHT]
        for feature in range(centres.shape[1]):
            centres[index, feature] += pulls[index, feature] / max(cluster[WEIGHT], 1.0)
            pulls[index, feature] = 0
    for index in range(len(centres)):
        if clusters[index, WEIGHT] < total * least:
            clusters[index, WEIGHT] = 0
    return total


@helper
def _vacate(centres: Singles, clusters: Singles, gain: float, spared: int) -> int:
    """A free centre; else the one that is missed least, if by less than the gain; else -1."""
    leaver, heir, least = -1, -1, gain
    for one in range(len(centres)):
        if not clusters[one, WEIGHT]:
            return one
        for other in range(len(centres)):
            loss = clusters[one, WEIGHT] * _square(centres[one], centres[other])
            if loss < least and one != other and one != spared:
                leaver, heir, least = one, other, loss
    if leaver >= 0:
        clusters[heir, WEIGHT] += clusters[leaver, WEIGHT]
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
    clusters: Singles,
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
            if distance <= DOUBTFUL * clusters[nearest, MEDIAN]:
                _join(centres[nearest], pulls[nearest], clusters[nearest], doubtful[place])
                arrivals[place] = 0
            elif arrivals[place] > latest:
                newest, latest, far = place, arrivals[place], distance
    return newest, far


@helper
def _split(centres: Singles, clusters: Singles, parent: int, point: Singles) -> None:
    """Put a spare centre halfway from a cluster's centre to one of its points."""
    cluster = clusters[parent]
    gain = cluster[WEIGHT] * (cluster[MEDIAN] - BLUR) ** 2 / len(point) / MARGIN
    vacant = _vacate(centres, clusters, gain, parent)
    if vacant >= 0:
        cluster[WEIGHT] /= 2
        _copy(cluster, clusters[vacant])
        for feature in range(len(point)):
            centres[vacant, feature] = (centres[parent, feature] + point[feature]) / 2


@kernel
def _cluster(
    all_centres: Array,
    all_pulls: Array,
    all_clusters: Array,
    all_doubtful: Array,
    all_arrivals: Ints,
    counters: Ints,
    models: Ints,
    points: Singles,
    present: Bools,
    learn: Bools,
    batch: int,
    least_share: float,
    relative: bool,
    point: Singles,
    middle: Singles,
    raw: Floats,
    expected: Singles,
) -> None:
    for event in range(len(models)):
        model, soon, whole = models[event], ahead(models, event + 4), True
        for table in all_centres, all_pulls, all_clusters:
            prefetch(table, soon)
        prefetch(counters, soon)
        centres, clusters, counter = all_centres[model], all_clusters[model], counters[model]
        if not counter[SEEN]:
            # The first cluster lies on the baseline, so no unlucky first point can misplace it.
            raw[event] = np.nan
            if learn[event]:
                clusters[0, WEIGHT], clusters[0, MEDIAN] = 1, np.sqrt(len(point))
                counter[SEEN] = 1
            continue
        for feature in range(len(point)):
            point[feature] = points[event, feature]
            whole &= present[event, feature]
        if not whole:
            _complete(centres, clusters, present[event], point)
        nearest, distance = _nearest(centres, clusters, point)
        cluster, median = clusters[nearest], clusters[nearest, MEDIAN]
        raw[event] *= distance / median if relative else distance
        _copy(centres[nearest], expected[event])
        if not learn[event]:
            continue
        counter[SEEN] += 1
        step = max(MEDIAN_STEP, 1 / (cluster[WEIGHT] + cluster[JOINED] + 4))
        cluster[MEDIAN] *= 1 + step * np.sign(distance - median)
        if distance <= DOUBTFUL * median:
            _join(centres[nearest], all_pulls[model, nearest], cluster, point)
        else:
            place = counter[DOUBTED] % all_doubtful.shape[1]
            counter[DOUBTED] += 1
            _copy(point, all_doubtful[model, place])
            all_arrivals[model, place] = counter[SEEN]
        seen = counter[SEEN]
        if seen % batch:
            continue
        pulls, doubtful, arrivals = all_pulls[model], all_doubtful[model], all_arrivals[model]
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
                clusters[vacant, WEIGHT], clusters[vacant, MEDIAN] = share * total, width + BLUR
        elif distance <= median and cluster[WEIGHT]:
            _split(centres, clusters, nearest, point)
