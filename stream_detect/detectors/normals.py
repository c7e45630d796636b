"""likelihood and mixture: two detectors that fit multivariate normal laws."""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from stream_detect.arrays import Array, Bools, Floats, Ints, Record, Singles, record
from stream_detect.compiled import helper, kernel
from stream_detect.detectors.base import Detector, Events, Findings, Layout, Sample, as_records
from stream_detect.detectors.scales import like_a_distance
from stream_detect.state import State

# A normal is one matrix: a row for its mean, then its covariance, then that one's Cholesky factor.
TERMS = record(
    weight=np.float64,  # of a normal, in events
    log_peak=np.float64,  # the log of its density at the mean
)
COUNTER = record(seen=np.float64, kept_out=np.float64)  # the latter is a share of recent points
MEMORY = 2048  # events
PRIOR_EVENTS = 4.0  # the weight of the first guess: the baseline's mean and deviations
RIDGE = 1e-3  # added to each variance, so that a singular covariance has a factor
REFIT_EVERY = 16  # events, or one for each feature if that is more
RECENT = 128  # events over which the share of points kept out is taken
FAR = 3.0  # beyond the typical distance by this much, a point teaches a mixture less
FADED = 0.1  # of an equal share; a component lighter than this starts again
SPLIT_EVERY = 64  # events


class _Laws(NamedTuple):
    normals: Floats
    terms: Array  # of TERMS
    ranges: Floats  # of the uniform law: each feature's low end, then each one's high end
    counters: Array  # of COUNTER


class _Mixtures(NamedTuple):
    normals: Floats  # [model, component]
    terms: Array  # likewise, of TERMS
    seen: Ints


class Likelihood(Detector, frozen=True):
    """The gain in log-likelihood from moving a point to the uniform law, whose weight is `noise`.

    A point that gains is kept out of the normal model, unless most recent points do.
    """

    noise: Annotated[float, Meta(gt=0, lt=0.5)] = 0.01

    def declare(self, state: State, layout: Layout) -> None:
        features = layout.features
        state.models.declare(f"{self.label}.normal", (1 + 2 * features, features))
        state.models.declare(f"{self.label}.terms", (2,))
        state.models.declare(f"{self.label}.range", (2, features))
        state.models.declare(f"{self.label}.counters", (2,))

    def plan(self, state: State, events: Events) -> Findings:
        models, label = state.models, self.label
        gains, expected = events.unscored(), events.per_feature()
        laws = _Laws(
            models[f"{label}.normal"],
            as_records(models[f"{label}.terms"], TERMS),
            models[f"{label}.range"],
            as_records(models[f"{label}.counters"], COUNTER),
        )
        log_odds = np.log(self.noise / (1 - self.noise))
        events.steps.add(_gain, laws, events.sample, log_odds, _scratch(events), gains, expected)
        events.steps.add(like_a_distance, gains)
        return Findings(gains, expected)


class Mixture(Detector, frozen=True):
    """The negative log density under `k` weighted normals, fitted by online EM."""

    k: Annotated[int, Meta(ge=1, le=32)] = 4

    def declare(self, state: State, layout: Layout) -> None:
        features = layout.features
        state.models.declare(f"{self.label}.normals", (self.k, 1 + 2 * features, features))
        state.models.declare(f"{self.label}.terms", (self.k, 2))
        state.models.declare(f"{self.label}.seen", (), np.int64)

    def plan(self, state: State, events: Events) -> Findings:
        models, label = state.models, self.label
        surprise, expected = events.unscored(), events.per_feature()
        mixtures = _Mixtures(
            models[f"{label}.normals"],
            as_records(models[f"{label}.terms"], TERMS),
            models[f"{label}.seen"],
        )
        scratch, shares, squares = _scratch(events), np.empty(self.k), np.empty(self.k)
        events.steps.add(
            _mix, mixtures, events.sample, scratch, shares, squares, surprise, expected
        )
        events.steps.add(_less_entropy, surprise, events.present)
        events.steps.add(like_a_distance, surprise)
        return Findings(surprise, expected)


def _less_entropy(surprise: Floats, present: Bools) -> None:
    """Take off what a standard normal gives on average, so that the features' number drops out."""
    surprise -= present.sum(axis=1) * np.log(2 * np.pi * np.e) / 2


def _scratch(events: Events) -> Floats:
    """Room for a vector, then a square matrix."""
    features = events.points.shape[1]
    return np.empty((1 + features, features))


@kernel
def _factorise(normal: Floats, present: Bools, whole: bool, factor: Floats) -> float:
    """Cholesky over the features present, with the diagonal inverted. Returns the log peak."""
    log_peak = 0.0
    for row in range(len(factor)):
        for column in range(row + 1):
            factor[row, column] = 0
            if not (whole or (present[row] and present[column])):
                continue
            rest = normal[1 + row, column]
            for earlier in range(column):
                rest -= factor[row, earlier] * factor[column, earlier]
            if column < row:
                factor[row, column] = rest * factor[column, column]
            else:
                variance = max(rest, 0.0) + RIDGE
                factor[row, row] = 1 / np.sqrt(variance)
                log_peak -= np.log(2 * np.pi * variance) / 2
    return log_peak


@helper
def _refit(normal: Floats, terms: Record, present: Bools) -> None:
    whole = len(present) > 0  # a literal True would compile `_factorise` a second time
    terms.log_peak = _factorise(normal, present, whole, normal[1 + len(present) :])


@helper
def _begin(normal: Floats, terms: Record, present: Bools) -> None:
    for feature in range(len(present)):
        normal[1 + feature, feature] = 1
    terms.weight = PRIOR_EVENTS
    _refit(normal, terms, present)


@helper
def _log_density(
    normal: Floats, terms: Record, point: Singles, present: Bools, scratch: Floats
) -> tuple[float, float]:
    """The log density of the features that are present, and their squared distance."""
    size, whole = len(point), len(point) > 0  # as in `_refit`
    for feature in range(size):
        whole &= present[feature]
    solved, factor = scratch[0], normal[1 + size :] if whole else scratch[1:]
    log_peak = terms.log_peak if whole else _factorise(normal, present, whole, factor)
    square = 0.0
    for row in range(size):
        rest = point[row] - normal[0, row]
        for column in range(row):
            rest -= factor[row, column] * solved[column]
        solved[row] = rest * factor[row, row]
        square += solved[row] * solved[row]
    return log_peak - square / 2, square


@helper
def _absorb(
    normal: Floats, point: Singles, present: Bools, rate: float, shrink: float, gap: Floats
) -> None:
    """Move a normal towards a point, brought nearer by `shrink`. Only the lower half is kept."""
    for row in range(len(point)):
        gap[row] = (point[row] - normal[0, row]) * shrink * present[row]
        normal[0, row] += rate * gap[row]
        for column in range(row + present[row]):
            normal[1 + row, column] += rate * gap[row] * gap[column]
            normal[1 + row, column] *= 1 - rate


@kernel
def _gain(
    laws: _Laws, sample: Sample, log_odds: float, scratch: Floats, gains: Floats, expected: Singles
) -> None:
    models, points, present, learn = sample
    size = points.shape[1]
    for event in range(len(models)):
        model, point, has = models[event], points[event], present[event]
        normal, terms, counter = laws.normals[model], laws.terms[model], laws.counters[model]
        lows, highs = laws.ranges[model, 0], laws.ranges[model, 1]
        if not terms.weight:
            if learn[event]:
                _begin(normal, terms, has)
            continue
        gain, width = log_odds - _log_density(normal, terms, point, has, scratch)[0], 1.0
        for feature in range(size):
            expected[event, feature] = normal[0, feature]
            if has[feature]:
                low = min(lows[feature], point[feature])
                high = max(highs[feature], point[feature])
                width *= max(high - low, 1.0)
                if width > 1e200:
                    gain, width = gain - np.log(width), 1.0
                if learn[event]:
                    lows[feature] = low * (1 - 1 / (8 * MEMORY))
                    highs[feature] = high * (1 - 1 / (8 * MEMORY))
        gains[event] = gain = gain - np.log(width)
        if not learn[event]:
            continue
        counter.seen += 1
        counter.kept_out += ((gain > 0) - counter.kept_out) / RECENT
        if gain <= 0 or counter.kept_out > 0.5:
            terms.weight = min(terms.weight + 1, MEMORY)
            _absorb(normal, point, has, 1 / terms.weight, 1.0, scratch[0])
        if int(counter.seen) % max(REFIT_EVERY, size) == 0:
            _refit(normal, terms, has)


@helper
def _split(normals: Array, terms: Array, parent: int, point: Singles, present: Bools) -> None:
    """Start the lightest component again, if it has faded, between a point and its own."""
    lightest, total = 0, 0.0
    for component in range(len(terms)):
        total += terms[component].weight
        if terms[component].weight < terms[lightest].weight:
            lightest = component
    if terms[lightest].weight >= FADED * total / len(terms) or lightest == parent:
        return
    terms[parent].weight /= 2
    terms[lightest].weight = terms[parent].weight
    for column in range(len(point)):
        for row in range(1 + len(point)):
            normals[lightest, row, column] = normals[parent, row, column]
        step = (point[column] - normals[parent, 0, column]) * present[column] / 2
        normals[lightest, 0, column] += step
        normals[parent, 0, column] -= step
    _refit(normals[lightest], terms[lightest], present)


@kernel
def _mix(
    mixtures: _Mixtures,
    sample: Sample,
    scratch: Floats,
    shares: Floats,
    squares: Floats,
    surprise: Floats,
    expected: Singles,
) -> None:
    all_normals, all_terms, seen = mixtures
    models, points, present, learn = sample
    size = points.shape[1]
    reach = np.sqrt(size) + FAR
    for event in range(len(models)):
        model, point, has = models[event], points[event], present[event]
        normals, terms = all_normals[model], all_terms[model]
        if not terms[0].weight:
            if learn[event]:
                _begin(normals[0], terms[0], has)
            continue
        best = 0
        for each in range(len(terms)):
            shares[each], squares[each] = -np.inf, 0
            if terms[each].weight:
                found = _log_density(normals[each], terms[each], point, has, scratch)
                shares[each], squares[each] = found
            best = each if shares[each] > shares[best] else best
        top, total, weight = shares[best], 0.0, 0.0
        for each in range(len(terms)):
            shares[each] = terms[each].weight * np.exp(shares[each] - top)
            total, weight = total + shares[each], weight + terms[each].weight
        surprise[event] = -top - np.log(total / weight)
        for feature in range(size):
            expected[event, feature] = normals[best, 0, feature]
        if not learn[event]:
            continue
        seen[model] += 1
        # Early events were shared out by a poor fit, so they are forgotten sooner.
        kept = 1 - max(4 / (seen[model] + 16 * size), 1 / MEMORY)
        shrink = min(reach / np.sqrt(squares[best]), 1.0)
        for each in range(len(terms)):
            if terms[each].weight:
                share = shares[each] / total * shrink
                terms[each].weight = max(terms[each].weight * kept + share, 1e-3)
                rate = share / (terms[each].weight + PRIOR_EVENTS)
                _absorb(normals[each], point, has, rate, shrink, scratch[0])
                if seen[model] % max(REFIT_EVERY, size) == 0:
                    _refit(normals[each], terms[each], has)
        if seen[model] % SPLIT_EVERY == 0 and shrink == 1:
            _split(normals, terms, best, point, has)
