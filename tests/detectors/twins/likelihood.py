import numpy as np
from scipy.stats import multivariate_normal

from tests.detectors.twins.scales import like_a_distance, over_present

VARIANTS = [{"noise": 0.05}]
TOLERANCE = 0.06


def fitted(history, probes, noise=0.01):
    def gain(probe, has):
        seen = history[:, has]
        normal = multivariate_normal(seen.mean(axis=0), np.cov(seen.T)).logpdf(probe)
        uniform = -np.log(np.ptp([seen.min(axis=0), seen.max(axis=0), probe], axis=0))
        return np.log(noise) + uniform.sum() - np.log(1 - noise) - normal

    return like_a_distance(over_present(probes, gain))
