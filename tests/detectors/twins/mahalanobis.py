import numpy as np
from scipy.spatial.distance import mahalanobis
from sklearn.covariance import EmpiricalCovariance

from tests.detectors.twins.scales import over_present

TOLERANCE = 0.2  # far points are learned with less weight, which shrinks the covariance


def fitted(history, probes):
    law = EmpiricalCovariance().fit(history)

    def distance(probe, has):
        precision = np.linalg.inv(law.covariance_[np.ix_(has, has)])
        return mahalanobis(probe, law.location_[has], precision) + 0.1

    return over_present(probes, distance)
