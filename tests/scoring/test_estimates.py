"""Rarities, percentiles and the calibration's curve, against slow and obvious versions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from stream_detect.scoring import calibration, combiner, tails
from stream_detect.scoring.tuning import TUNING

pytestmark = pytest.mark.usefixtures("uncompiled")


@pytest.mark.parametrize("shape", [0.05, 0.3, 1, 2])
def test_rarity_is_that_of_the_generalised_pareto_law_with_those_percentiles(shape):
    law = stats.genpareto(shape, scale=3)
    raws = law.isf(np.logspace(-2, -12, 30))
    ours = [tails.rarity(raw, *law.ppf([0.9, 0.99])) for raw in [law.ppf(0.9), *raws]]
    assert_allclose(ours, [1, *-np.log10(law.sf(raws))])


def test_a_light_tail_is_taken_as_exponential():
    law = stats.expon(loc=4)
    raws = law.isf(np.logspace(-1, -12, 30))
    ours = [tails.rarity(raw, *law.ppf([0.9, 0.99])) for raw in raws]
    assert_allclose(ours, -np.log10(law.sf(raws)))


@pytest.mark.parametrize("p99", [1.2, 2, 2.001, 30])
def test_rarity_rises_from_zero(p99):
    rarities = [tails.rarity(raw, 1, p99) for raw in np.r_[0, np.logspace(-3, 9, 200)]]
    assert rarities[0] == 0 and (np.diff(rarities) > 0).all()


@pytest.mark.parametrize("law", [stats.halfnorm(), stats.expon(scale=1e3), stats.lognorm(1)])
def test_tracked_percentiles_are_near_those_of_the_sorted_scores(law):
    raws, tracked = law.rvs(6000, np.random.default_rng(0)), []
    [scale], [member] = np.zeros(1, tails.SCALE), np.zeros(1, combiner.MEMBER)
    for raw in raws:
        if scale.count < TUNING.young:
            tails.start(scale, raw, TUNING)
        else:
            tails.track(scale, raw, *tails.percentiles(scale, member, TUNING), TUNING)
        tracked.append((scale.p90, scale.p99))
    assert_allclose(np.mean(tracked[3000:], axis=0), np.percentile(raws, [90, 99]), rtol=0.12)


def fitted_curve(evidence):
    """The evidence at each bin's edge, and -log10 of the chance of more."""
    edges = np.expm1(np.arange(calibration.BINS + 1) / calibration.BINS_PER_UNIT)
    [histogram], curve = np.zeros(1, calibration.HISTOGRAM), np.zeros(len(edges))
    histogram.seen = len(evidence)
    counts = np.histogram(evidence, edges)[0].astype(float)
    calibration._fit(histogram, counts, curve, True, TUNING)
    return edges, curve


def test_the_curve_s_body_is_the_share_of_greater_evidence():
    evidence = np.random.default_rng(0).gamma(2, 0.6, 100_000)
    edges, curve = fitted_curve(evidence)
    body = edges < np.quantile(evidence, 0.999)
    shares = [np.mean(evidence >= edge) for edge in edges[body]]
    assert_allclose(curve[body], -np.log10(shares), atol=1e-6)
    assert (np.diff(curve) >= 0).all()


def test_the_curve_s_tail_follows_a_law_of_the_kind_that_it_assumes():
    ratios = []
    for seed in range(10):
        stretched = 1 + np.random.default_rng(seed).exponential(0.15, 200_000)
        edges, curve = fitted_curve(stretched ** (1 / TUNING.tail_power) - 1)
        exact = ((1 + edges) ** TUNING.tail_power - 1) / 0.15 / np.log(10)
        ratios.append(np.interp([5, 8, 12], exact, curve) / [5, 8, 12])
    assert_allclose(np.mean(ratios, axis=0), 1, atol=0.08)
