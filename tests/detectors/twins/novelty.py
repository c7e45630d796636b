"""The gap to the nearest value of the history, in which no more than 12 gaps are wide."""

import numpy as np

TOLERANCE = 0.08
JOIN, POWER = 0.02, 0.4


def fitted(history, probes):
    gaps = np.abs(probes[:, None] - history).min(axis=1)
    shares = np.minimum(gaps / np.maximum(np.ptp(history, axis=0), 4), 1)
    return np.fmax.reduce((1 + shares / JOIN) ** POWER, axis=1)
