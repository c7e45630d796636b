"""Each detector finds the kind of outlier that it exists for, and agrees with the libraries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from tests.detectors.harness import Rig, blobs, events_of, findings, probe

CORNERS = [[-2, -2], [2, -2], [0, 2.5]]
CORRELATED = [[1, 0.95], [0.95, 1]]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def last_score(name, *parts):
    return Rig([name], np.shape(parts[0])[1]).scores(np.vstack(parts))[-1]


def nats(raw):
    return 8 * np.sinh(2 * np.log(raw))


def test_zscore_finds_one_extreme_value(random):
    assert last_score("zscore", random.normal(size=(3000, 3)), [0, 8, 0]) > 4


@pytest.mark.parametrize("name", ["mahalanobis", "likelihood"])
def test_an_odd_combination_of_ordinary_values(name, random):
    history = random.multivariate_normal([0, 0], CORRELATED, 3000)
    assert last_score("zscore", history, [1.5, -1.5]) < 1
    assert last_score(name, history, [1.5, -1.5]) > 4


@pytest.mark.parametrize("name", ["knn", "radius", "kmeans", "mixture"])
def test_a_point_between_clusters(name, random):
    history = blobs(random, CORNERS, 20_000, 0.2)
    assert last_score("mahalanobis", history, [0, -0.5]) < 1
    assert last_score(name, history, [0, -0.5]) > 4


def test_density_finds_a_local_outlier_that_knn_misses(random):
    tight, loose = blobs(random, [[-2, -2]], 2000, 0.02), blobs(random, [[2, 2]], 2000, 1.2)
    history = random.permutation(np.vstack([tight, loose]))
    probes = np.vstack([[-2.5, -2], loose[:300]])
    density, knn = probe("density", history, probes), probe("knn", history, probes)
    assert np.mean(density > density[0]) < 0.01
    assert np.mean(knn > knn[0]) > 0.1


def test_small_cluster_finds_a_clump_that_hides_from_knn(random):
    clumped = random.random(4000) < 0.05
    points = np.where(
        clumped[:, None], blobs(random, [[6, 6]], 4000, 0.05), blobs(random, CORNERS, 4000)
    )
    found = findings("small_cluster", events_of(points)).raw
    assert roc_auc_score(clumped[500:], found[500:]) > 0.999
    neighbours = NearestNeighbors(n_neighbors=10).fit(points).kneighbors()[0].mean(axis=1)
    assert roc_auc_score(clumped, neighbours) < 0.5


def test_shape_finds_a_flat_line_within_the_range(random):
    wave = np.sin(np.arange(3000) / 8)
    wave[-80:] = 0
    values = (wave + random.normal(0, 0.05, 3000))[:, None]
    assert Rig(["zscore"], 1).scores(values)[-80:].max() < 1
    assert Rig(["shape"], 1).scores(values)[-80:].max() > 4


def test_level_finds_a_shift_too_small_for_one_event(random):
    values = random.normal(size=(3000, 1))
    values[-150:] += 1.5
    scores = Rig(["level"], 1).scores(values)
    assert scores[-150:].max() > 4 > np.nanmax(scores[:-150])


def test_novelty_finds_a_value_in_an_empty_gap(random):
    assert last_score("novelty", blobs(random, [[0]] * 19 + [[100]], 3000, 1), [50]) > 4


def test_zscore_agrees_with_scipy(random):
    history, probes = random.uniform(10, 20, (1500, 2)), random.normal(15, 5, (20, 2))
    subject = Rig(["zscore"], 2)
    subject.scores(history)
    verdicts = subject.verdicts(probes, learn=False)
    ours = (probes - verdicts.expected) / verdicts.spread
    assert_allclose(ours, stats.zmap(probes, history), atol=0.03)


def test_mahalanobis_agrees_with_scipy(random):
    history = random.multivariate_normal([0, 0], CORRELATED, 8000)
    probes = random.normal(0, 2, (100, 2))
    exact = cdist(probes, [[0, 0]], "mahalanobis", VI=np.linalg.inv(CORRELATED))[:, 0]
    assert stats.pearsonr(probe("mahalanobis", history, probes), exact).statistic > 0.995


def test_knn_and_density_rank_as_scikit_learn_does(random):
    history, probes = blobs(random, CORNERS, 250), random.uniform(-4, 4, (200, 2))
    distances = NearestNeighbors(n_neighbors=10).fit(history).kneighbors(probes)[0].mean(axis=1)
    factors = -LocalOutlierFactor(10, novelty=True).fit(history).score_samples(probes)
    assert stats.spearmanr(probe("knn", history, probes), distances).statistic > 0.98
    assert stats.spearmanr(probe("density", history, probes), factors).statistic > 0.8


def test_kmeans_finds_the_centres_that_scikit_learn_finds(random):
    history = blobs(random, CORNERS, 6000)
    centres = KMeans(3, n_init=3, random_state=0).fit(history).cluster_centers_
    blur = 0.25
    assert_allclose(probe("kmeans", history, centres, k=3, relative=False), blur, atol=0.1)


def test_mixture_gives_the_density_that_scikit_learn_gives(random):
    history, probes = blobs(random, CORNERS, 8000), blobs(random, CORNERS, 200)
    ours = nats(probe("mixture", history, probes)) + np.log(2 * np.pi * np.e)
    theirs = -GaussianMixture(3, random_state=0).fit(history).score_samples(probes)
    assert np.abs(ours - theirs).mean() < 0.15


def test_likelihood_gives_the_gain_that_scipy_gives_and_keeps_noise_out(random):
    history = random.multivariate_normal([0, 0], CORRELATED, 8000)
    history[::50] = random.uniform(-10, 10, (160, 2))
    probes = random.multivariate_normal([0, 0], CORRELATED, 200)
    exact = np.log(0.01 / 20**2 / 0.99) - stats.multivariate_normal.logpdf(probes, cov=CORRELATED)
    assert np.abs(nats(probe("likelihood", history, probes)) - exact).mean() < 0.25


def test_likelihood_takes_up_a_law_that_it_first_kept_out(random):
    history = np.vstack([np.zeros((3000, 2)), random.normal(size=(3000, 2))])
    assert (probe("likelihood", history, random.normal(size=(200, 2))) < 1).mean() > 0.9


def test_among_many_features_knn_ranks_by_manhattan_distance(random):
    history, probes = random.uniform(-1, 1, (128, 8)), random.uniform(-1.2, 1.2, (200, 8))
    ours = probe("knn", history, probes, window=4096)
    manhattan, euclidean = (
        stats.spearmanr(ours, NearestNeighbors(p=p).fit(history).kneighbors(probes, 10)[0].mean(1))
        for p in (1, 2)
    )
    assert manhattan.statistic > max(euclidean.statistic, 0.97)
