import numpy as np

from tests.detectors.twins.neighbours import distances, over_windows

VARIANTS = [{"distance": 1.0}]
TOLERANCE = 0.6  # a few points within the radius are a small sample


def fitted(history, probes, window=128, k=10, distance=None):
    def loneliness(sample, cut):
        radius, nearest = distance or 1.5 * cut, distances(probes, sample)[0]
        within = (nearest <= radius).sum(axis=1)
        return (k + 1) / (within + 1) * np.maximum(nearest[:, 0] / radius, 1)

    return over_windows(history, window, k, loneliness)
