import numpy as np
import pytest

from tests.detectors.harness import blobs, events_of, findings, probe


@pytest.mark.parametrize("seed", range(5))
def test_unlucky_first_points_and_contamination_take_no_centre(seed):
    random = np.random.default_rng(seed)
    history = random.normal(size=(4000, 2))
    history[:8] = random.normal(40, 10, (8, 2))
    history[::20] = random.normal(8, 0.1, (200, 2))
    centre, clump, first = probe("kmeans", history, [[0, 0], [8, 8], history[1]])
    assert centre < 1.5
    assert min(clump, first) > 5


@pytest.mark.parametrize("seed", range(5))
def test_doubtful_points_that_keep_coming_found_a_cluster(seed):
    random = np.random.default_rng(seed)
    points = np.vstack(
        [blobs(random, [[0, 0]], 3000), blobs(random, [[0, 0], [0, 0], [9, 9]], 600)]
    )
    raw = findings("kmeans", events_of(points)).raw[points[:, 0] > 5]
    assert raw[0] > 10
    assert raw[50:].max() < 4


def test_the_score_is_relative_to_the_nearest_cluster():
    random = np.random.default_rng(0)
    history = np.vstack([blobs(random, [[-5, 0]], 2000, 0.05), blobs(random, [[5, 0]], 2000, 1)])
    beside_tight, beside_loose = probe(
        "kmeans", random.permutation(history), [[-5, 2], [5, 2]], k=2
    )
    assert beside_tight > 3 * beside_loose


@pytest.mark.parametrize("features", [1, 4, 20])
def test_normal_data_has_no_heavy_tail(features):
    points = np.random.default_rng(0).normal(size=(100_000, features))
    farthest = np.linalg.norm(points, axis=1).max() / np.median(np.linalg.norm(points, axis=1))
    assert np.nanmax(findings("kmeans", events_of(points)).raw) < 1.5 * farthest
