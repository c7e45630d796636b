"""The running mean and deviation, against sums over the whole history."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_detect.scoring.tuning import TUNING
from tests.detectors.harness import Rig
from tests.scoring.streams import near

MEMORY = int(TUNING.memory * TUNING.untimed_day)


def baselines(values, slots=None):
    """The mean and deviation that each value was judged by."""
    verdicts = Rig(["zscore"], 1).verdicts(np.reshape(values, (-1, 1)), slots=slots)
    return verdicts.expected[:, 0], verdicts.spread[:, 0]


def two_pass(values):
    """The first MEMORY values weigh the same, and each later one fades all before it."""
    later = np.maximum(np.arange(len(values)) + 1 - MEMORY, 0)
    weights = (1 - 1 / MEMORY) ** -later
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_without_outliers_it_is_the_two_pass_result(offset):
    values = np.r_[0.0, 9, 4, np.random.default_rng(0).integers(10, size=9000)]
    means, deviations = baselines(values + offset)
    for count in 16, 100, int(TUNING.least_memory), MEMORY, MEMORY + 1, 9000:
        ours = means[count] - offset, deviations[count]
        leans_on_others = count < TUNING.least_memory
        assert_allclose(ours, two_pass(values[:count]), rtol=0.1 if leans_on_others else 1e-5)


def test_large_values_that_differ_by_one_keep_their_variance():
    values = 1e9 + np.random.default_rng(0).integers(2, size=2000)
    assert baselines(values)[1][-1] == pytest.approx(values[:-1].std(), rel=0.01)


def test_a_spike_is_learned_as_a_few_deviations():
    values = np.r_[np.random.default_rng(0).uniform(size=1000), 50, 0.5]
    means, deviations = baselines(values)
    values[1000] = means[1000] + TUNING.clip * deviations[1000]
    assert_allclose([means[-1], deviations[-1]], two_pass(values[:-1]), rtol=1e-3)


@pytest.mark.parametrize("row", [0, 1, 2, 3, 10, 500])
def test_it_recovers_from_a_huge_spike(row):
    for seed in range(150):
        values = near(10, 1000, seed)
        values[row] = 1e12
        means, deviations = baselines(values)
        assert_allclose([means[-1], deviations[-1]], [10, 1], atol=0.25, err_msg=f"seed {seed}")


def test_missing_values_are_never_learned():
    values = near(10, 600)
    gaps = np.insert(values, np.arange(0, 600, 4), np.resize([np.nan, np.inf, -np.inf], 150))
    assert_allclose(np.array(baselines(gaps))[:, -1], np.array(baselines(values))[:, -1])


def test_a_key_moves_from_the_population_s_baseline_to_its_own():
    random = np.random.default_rng(0)
    slots = np.r_[np.arange(3000) // 3 + 1, np.zeros(40, int)]
    values = np.r_[random.normal(50, 5, 3000), random.normal(60, 1, 40)]
    means, deviations = (each[3000:] for each in baselines(values, slots))
    assert_allclose([means[0], deviations[0]], [50, 5], atol=0.5)
    assert means[0] < means[1] < values[3000]
    assert_allclose([means[-1], deviations[-1]], two_pass(values[3000:-1]), rtol=0.02)
