"""Here every cluster is large, so the score is 0.5 + r + max(r - 1, 0), at r reaches from one."""

import numpy as np
from sklearn.cluster import KMeans

from tests.detectors.twins.scales import over_present

TOLERANCE = 0.25  # two clusterings put their many centres in different places
FOUNDING_SHARE = 0.08  # of points lie beyond the reach of every centre


def fitted(history, probes, k=32):
    clusters = KMeans(k, n_init=1, random_state=0).fit(history)
    reach = np.quantile(clusters.transform(history).min(axis=1), 1 - FOUNDING_SHARE)

    def nearest(probe, has):
        return np.linalg.norm(clusters.cluster_centers_[:, has] - probe, axis=1).min()

    far = over_present(probes, nearest) / reach
    return 0.5 + far + np.maximum(far - 1, 0)
