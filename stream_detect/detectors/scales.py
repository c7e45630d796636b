"""Puts scores of either sign on the scale that calibration expects."""

import numpy as np

from stream_detect.arrays import Floats


def like_a_distance(nats: Floats) -> None:
    """Map in place: 1 at 0, exponential near it, and a square root far above it."""
    size = np.minimum(np.abs(nats), 1e100) / 8
    stretched = np.sqrt(size + np.sqrt(size * size + 1))
    nats[:] = np.where(nats < 0, 1 / stretched, stretched)
