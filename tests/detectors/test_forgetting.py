"""What was seen long ago is new again. The twins show that of the detectors which fit a model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.detectors.harness import events_of, findings, measured
from tests.detectors.twins.neighbours import distances


def test_until_its_window_thins_the_search_is_exact():
    points = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    raw = findings("knn", events_of(points), window=4096, k=5).raw
    nearest = [distances(points[[row]], points[:row])[0][0, :5].mean() for row in range(1, 200)]
    assert_allclose(raw[1:], nearest, rtol=1e-3)


def test_a_shape_is_new_again_once_its_record_has_sunk():
    values = np.sin(np.arange(40_000) / 5) + np.random.default_rng(0).normal(0, 0.1, 40_000)
    starts = 2000, 2400, 39_000
    for start in starts:
        values[start : start + 40] *= 0.1
    raw = findings("shape", events_of(values[:, None])).raw
    first, soon, later = (raw[start : start + 80].max() for start in starts)
    assert soon < 10 < min(first, later)


def test_a_category_that_was_common_long_ago_is_rare_again():
    categories = np.r_[np.resize([1, 2], 1000), np.ones(600_000, int), 2]
    raw = findings("rare", events_of(np.empty((len(categories), 0)), categories)).raw
    never_forgotten = (4 * 500 / len(categories) / 2) ** (-1 / 8)  # at the most
    assert raw[999] == 1
    assert raw[-1] > 1.3 * never_forgotten


@pytest.mark.parametrize("name", ["level", "stillness"])
def test_an_old_habit_no_longer_excuses_its_like(name):
    """A series wanders, or sticks, at first. Much later it is judged as one that never did."""
    noise = np.random.default_rng(0).normal(size=30_000)
    noise[-60:] = noise[-60:] + 2 if name == "level" else 0
    habit, rows = noise.copy(), np.arange(1500)
    if name == "level":
        habit[rows] += 1.5 * np.sin(rows / 40)
    else:
        habit[rows] *= rows % 300 < 250

    def last_score(values):
        [(_, raw)] = measured(name, values[:, None])
        return raw[-1]

    soon = np.r_[habit[:1600], noise[-60:]]
    assert last_score(soon) < 0.6 * last_score(noise)
    assert last_score(habit) == pytest.approx(last_score(noise), rel=0.1)
