"""The histogram's fit, against the same fit to the sorted scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_detect.scoring import histograms
from stream_detect.scoring.histograms import CURVE, FINAL, SEQUENCE, TAIL_SLOPE, TOTAL

BINS, WIDTH = 512, 1 / 8
EDGES = np.arange(BINS + 1) * WIDTH
LAWS = {
    "exponential": lambda random, size: random.exponential(1, size),
    "wide": lambda random, size: random.gamma(2, 2, size),
    "lognormal": lambda random, size: random.lognormal(0.5, 0.6, size),
}


def fitted(scores, scale):
    histogram = np.zeros(histograms.size(BINS), np.float32)
    histogram[TOTAL], histogram[-BINS:] = len(scores), np.histogram(scores, EDGES)[0]
    histograms._fit(histogram, scale)
    return histogram[CURVE : CURVE + BINS + 1], histogram[TAIL_SLOPE] / WIDTH


def slow_fit(scores, scale):
    """-ln of the share of scores above each edge, and an exponential through the top ones."""
    *_, prior_events, prior_excess, prior_weight, thinness, ignored = scale
    ignored = int(min(ignored, len(scores) // 600))
    top = np.sort(scores)[-round(max(15, np.sqrt(len(scores)) / thinness)) :]
    start = np.floor(top[0] / WIDTH) * WIDTH
    excess = (np.minimum(top, top[-1 - ignored]) - start).sum()
    slope = (len(top) - ignored + prior_weight) / (excess + prior_weight * prior_excess)
    body = np.minimum(EDGES, start)
    above = (scores >= body[:, None]).sum(axis=1) + prior_events * np.exp(-body)
    curve = np.log((len(scores) + prior_events) / above) + slope * (EDGES - body)
    # No edge is called rarer than it has been seen to be.
    beyond = (scores >= EDGES[:, None]).sum(axis=1)
    binding = (start < EDGES) & (beyond > ignored)
    seen = np.where(binding, np.log(len(scores) / beyond.clip(1)), np.inf)
    curve = np.maximum.accumulate(np.minimum(curve, seen))
    # Nor is any more than one above the edge before it.
    places = np.arange(BINS + 1)
    return np.minimum.accumulate(curve - places) + places, slope


@pytest.mark.parametrize("scale", [FINAL, SEQUENCE], ids=["with a prior", "without"])
@pytest.mark.parametrize("size", [300, 50_000])
@pytest.mark.parametrize("law", LAWS)
def test_the_fit_agrees_with_its_twin(law, size, scale):
    scores = LAWS[law](np.random.default_rng(0), size)
    (curve, slope), (slow_curve, slow_slope) = fitted(scores, scale), slow_fit(scores, scale)
    assert slope == pytest.approx(slow_slope, rel=0.02)
    assert_allclose(curve, slow_curve, rtol=0.02, atol=1e-4)


def test_the_tail_of_an_exponential_is_right_beyond_all_that_was_seen():
    scores = np.random.default_rng(0).exponential(2, 200_000)
    assert_allclose(fitted(scores, SEQUENCE)[0], EDGES / 2, rtol=0.1, atol=0.01)


@pytest.mark.parametrize("size", [100, 1_000_000])
def test_tied_scores_are_ordinary_and_higher_ones_still_rank(size):
    curve, _ = fitted(np.full(size, 2.1), FINAL)
    assert np.interp(2.1, EDGES, curve) < 2.1
    assert (np.diff(curve[EDGES > 2.1]) > 0).all() and curve[-1] > 30
