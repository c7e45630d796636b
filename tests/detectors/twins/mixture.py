import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from tests.detectors.twins.scales import like_a_distance, over_present

VARIANTS = [{"k": 1}]
TOLERANCE = 0.25
CLUSTERS = 2  # among more, online EM can come to rest with two of them under one normal


def fitted(history, probes, k=4):
    mixture = GaussianMixture(k, random_state=0).fit(history)

    def surprise(probe, has):
        densities = [
            multivariate_normal.logpdf(probe, mean[has], covariance[np.ix_(has, has)])
            for mean, covariance in zip(mixture.means_, mixture.covariances_, strict=True)
        ]
        of_standard_normal = has.sum() * np.log(2 * np.pi * np.e) / 2
        return -logsumexp(densities, b=mixture.weights_) - of_standard_normal

    return like_a_distance(over_present(probes, surprise))
