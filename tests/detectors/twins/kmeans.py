import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import nan_euclidean_distances

VARIANTS = [{"relative": False}, {"k": [1, 4]}, {"batch": 8, "waiting": 8}]
TOLERANCE = 0.12
BLUR = 0.25


def fitted(history, probes, k=4, relative=True, **_):
    if isinstance(k, list):
        return np.exp(np.log([fitted(history, probes, size) for size in k]).mean(axis=0))
    clusters = KMeans(k, n_init=3, random_state=0).fit(history)
    own = clusters.transform(history).min(axis=1) + BLUR
    medians = np.array([np.median(own[clusters.labels_ == each]) for each in range(k)])
    # scikit-learn scales a distance up for the features that are missing.
    distances = nan_euclidean_distances(probes, clusters.cluster_centers_)
    distances *= np.sqrt(np.isfinite(probes).mean(axis=1, keepdims=True))
    return (distances.min(axis=1) + BLUR) / (medians[distances.argmin(axis=1)] if relative else 1)
