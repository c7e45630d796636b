"""What every registered detector owes, whatever its method."""

import gc
import importlib
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher
from numpy.testing import assert_allclose, assert_array_equal

from stream_detect import detectors as registry
from stream_detect.scoring.tuning import TUNING
from tests.detectors.harness import Rig, blobs, events_of, findings, measured, probe

REQUIRED = {
    "river": {
        "model": "HalfSpaceTrees",
        "parameters": {"n_trees": 10, "height": 6, "window_size": 60},
    }
}
COUNT, FEATURES, CATEGORIES = 1200, 3, 2

pytestmark = pytest.mark.parametrize("name", registry.DETECTORS)


def rig(name):
    return Rig([{name: REQUIRED.get(name, {})}], FEATURES, CATEGORIES)


def warm_up(name):
    return 450 if name == "shape" else 300


def stream(seed=0, count=COUNT):
    """Clusters, a third that appears later, outliers and gaps; two busy keys and many quiet."""
    random = np.random.default_rng(seed)
    values = blobs(random, [[-1, 0, 1], [1, 0.5, -1]], count)
    values[count // 2 :: 3] += [0, 4, 0]
    values[random.random(count) < 0.02] *= 5
    values[:, 1:][random.random((count, 2)) < 0.03] = np.nan
    categories = np.minimum(random.geometric(0.5, (count, CATEGORIES)), 7)
    categories[random.random(categories.shape) < 0.05] = 0
    slots = np.where(random.random(count) < 0.85, random.geometric(0.8, count) > 1, 0)
    slots = np.where(random.random(count) < 0.15, random.integers(2, 40, count), slots)
    return values, categories, slots


def raw_scores_and_twin_s(name, twin, parameters):
    values, categories, _ = stream()
    random = np.random.default_rng(1)
    if hasattr(twin, "of_series"):
        values = random.normal(size=values.shape) + 0 * values
        values[400::170] += 7
        values[500:530], values[900:960] = 0.2, -0.2
        for series, raw in measured(name, values, **parameters):
            yield raw, twin.of_series(series, TUNING, **parameters)
    else:
        learn, usual = random.random((2, COUNT)) > 0.03
        events = events_of(values, categories, learn=learn, usual=usual)
        yield findings(name, events, **parameters).raw, twin.scores(events, **parameters)


def errors_against_a_fit(name, twin, parameters):
    """Of a new detector, and of one that first saw other clusters. The history outlasts memory."""
    random, centres = np.random.default_rng(0), [[-3, -2, 0], [3, 2, 0], [0, 2, -3], [0, -2, 3]]
    centres = centres[: getattr(twin, "CLUSTERS", None)]
    former = blobs(random, [[9, -8, 9], [9, 8, 9]], 12_000, 0.5)
    history = blobs(random, centres, 20_000, 0.5)
    probes = np.vstack([blobs(random, centres, 60, 1.5), former[:40]])
    probes[::5, 1] = np.nan
    expected = twin.fitted(history, probes, **parameters)
    for learned in history, np.vstack([former, history]):
        yield np.quantile(np.abs(probe(name, learned, probes, **parameters) / expected - 1), 0.9)


def test_agrees_with_its_twin(name):
    twin = importlib.import_module(f"tests.detectors.twins.{name}")
    tolerance = getattr(twin, "TOLERANCE", 1e-4)
    for parameters in [REQUIRED.get(name, {}), *getattr(twin, "VARIANTS", [])]:
        if hasattr(twin, "fitted"):
            assert max(errors_against_a_fit(name, twin, parameters)) < tolerance, parameters
            continue
        for raw, expected in raw_scores_and_twin_s(name, twin, parameters):
            assert np.nanstd(raw) > 0
            assert_allclose(raw, expected, tolerance, tolerance, err_msg=str(parameters))


def test_batch_size_and_snapshots_change_nothing(name):
    columns, whole, cut = stream(), rig(name), rig(name)
    columns[0][1000:, 2] = 0.5  # a stuck value, for the detectors of sequences to find
    expected = whole.scores(*columns)
    edges = sorted({*range(80), *np.random.default_rng(2).integers(COUNT, size=40), COUNT})
    pieces = []
    for start, stop in pairwise(edges):
        pieces.append(cut.scores(*(column[start:stop] for column in columns)))
        if len(pieces) % 40 == 0:
            cut = cut.copy_to(rig(name))
    assert np.nanstd(expected) > 0
    assert_array_equal(np.concatenate(pieces), expected)


def test_steps_that_are_run_again_score_as_new_ones_do(name):
    values, categories, _ = stream(count=400)
    values[[150, 151, 300]], categories[[150, 300]] = np.nan, 0
    expected = rig(name).scores(values, categories)
    subject, slots, learn = rig(name), np.zeros(1, np.int64), np.ones(1, bool)
    subject.state.keys.reserve(1)
    value, category = np.empty((1, FEATURES)), np.empty((1, CATEGORIES), np.uint64)
    repeated, scores = subject.scorer.repeat(slots, value, category, learn), []
    for value[0], category[0] in zip(values, categories, strict=True):
        scores.append(next(repeated))
    assert_array_equal(scores, expected)


def test_units_do_not_matter(name):
    values, categories, _ = stream()
    metres = rig(name).scores(values, categories)
    other = rig(name).scores(values * [1024, 1 / 4096, 1], categories * 977)
    assert_allclose(other, metres, atol=0.02)


def test_an_event_with_a_missing_value_is_still_scored(name):
    values, categories, _ = stream()
    categories[:, 0] += 1
    scores = rig(name).scores(values, categories)
    incomplete = np.isnan(values).any(axis=1) | (categories == 0).any(axis=1)
    assert np.isfinite(scores[warm_up(name) :][incomplete[warm_up(name) :]]).all()


def test_warming_ends_when_scores_begin(name):
    values, categories, _ = stream(count=600)
    subject, slot = rig(name), np.zeros(1, np.int64)
    subject.state.keys.reserve(1)
    for value, category in zip(np.nan_to_num(values), categories + 1, strict=True):
        warming = subject.scorer.warming(slot)[0]
        assert warming == np.isnan(subject.scores([value], [category])[0])
        if not warming:
            return
    pytest.fail("it never warmed up")


def test_a_field_that_never_comes_hides_no_fault(name):
    random = np.random.default_rng(3)
    values, categories = random.normal(size=(2000, FEATURES)), np.tile([0, 1], (2000, 1))
    values[:, 0] = np.nan
    values[-24:, 1], categories[-1, 1] = 30, 2
    scores = rig(name).scores(values, categories)
    assert scores[-24:].max() > np.quantile(scores[500:-24], 0.99)


@pytest.mark.parametrize("distinct", [1, 3])
def test_constant_and_duplicate_data_are_quiet(name, distinct):
    choice = np.arange(1000) % distinct
    values = np.array([[3.0, 7, 0], [4, 7, 0], [3, 8, 0]])[choice]
    values[-1, 0] += 1e-7
    scores = rig(name).scores(values, np.c_[choice, choice] + 1)[warm_up(name) :]
    assert np.isfinite(scores).all()
    assert scores.max() < 3


def is_finite(array):
    if array.dtype.names:
        return all(is_finite(array[field]) for field in array.dtype.names)
    return np.isfinite(array).all()


def test_huge_values_leave_no_lasting_harm(name):
    values, categories, _ = stream(count=2500)
    values[[0, 1, 400, 401], 0] = [1e300, -1e300, 1.7e308, -1e30]
    subject = rig(name)
    scores = subject.scores(values, categories + 1)
    assert np.isfinite(scores[warm_up(name) :]).all()
    assert np.mean(scores[-500:] > 3) < 0.03
    for table in subject.state.tables.values():
        assert all(map(is_finite, table.arrays.values()))


def test_state_is_bounded(name):
    """Keys come and go with ever new values, and all that the process holds on to is weighed."""
    random, subject, sizes = np.random.default_rng(4), rig(name), []
    slots = np.arange(1200) % 3

    def one_generation_of_keys():
        values = random.standard_cauchy((len(slots), FEATURES))
        subject.scores(values, random.integers(1, 2**62, (len(slots), CATEGORIES)), slots)
        subject.scorer.flush()
        subject.scorer.forget(slots[1:3])
        subject.state.keys.clear(slots[1:3])

    one_generation_of_keys()  # which compiles
    tracemalloc.start()
    try:
        for generations in 1, 3:
            for _ in range(generations):
                one_generation_of_keys()
            gc.collect()
            rows = sum(table.rows for table in subject.state.tables.values())
            sizes.append((rows, tracemalloc.get_traced_memory()[0]))
    finally:
        tracemalloc.stop()
    (rows_before, bytes_before), (rows, held) = sizes
    assert rows == rows_before
    assert held - bytes_before < 7 * 3 * len(slots)  # less than a number for each event


def test_scoring_without_learning_changes_nothing(name):
    past, strange, future = stream(0), stream(1, 200), stream(2, 300)
    subject, untouched = rig(name), rig(name)
    subject.scores(*strange, learn=False)
    for each in subject, untouched:
        each.scores(*past)
    first = subject.scores(*strange, learn=False)
    assert_array_equal(subject.scores(*strange, learn=False), first)
    assert subject.arrays() == untouched.arrays()
    assert_array_equal(subject.scores(*future), untouched.scores(*future))


def test_each_kernel_is_compiled_once(name):
    values, categories, slots = stream(count=200)
    for features in 1, FEATURES:
        subject = Rig([{name: REQUIRED.get(name, {})}], features, CATEGORIES)
        subject.scores(values[:1, :features], categories[:1], slots[:1])
        subject.scores(values[:, :features], categories, slots)
    module = importlib.import_module(registry.DETECTORS[name].__module__)
    for member in vars(module).values():
        if isinstance(member, Dispatcher) and member.targetoptions.get("nogil"):
            assert len(member.signatures) <= 1, member
