"""A Prometheus histogram that takes a whole array at a time."""

from dataclasses import dataclass

import numpy as np
from prometheus_client.utils import floatToGoString

from stream_detect.arrays import Floats, Ints

SCORE_BOUNDS = np.array([0.5, 1, 2, 3, 4, 5, 6, 8, 10, 15, 20, np.inf])
LATENCY_BOUNDS = np.array(
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600, np.inf]
)


@dataclass(slots=True)
class Histogram:
    bounds: Floats
    counts: Ints  # how many values were at or below each bound
    total: float

    @classmethod
    def empty(cls, bounds: Floats) -> "Histogram":
        return cls(bounds, np.zeros(len(bounds), np.int64), 0.0)

    @classmethod
    def of(cls, bounds: Floats, values: Floats) -> "Histogram":
        """Count these values, leaving out NaN."""
        ordered = np.sort(values)  # vectorised, so quicker than placing each value; NaN goes last
        counts = ordered.searchsorted(bounds, side="right")
        return cls(bounds, counts, float(ordered[: counts[-1]].sum()))

    def __add__(self, other: "Histogram") -> "Histogram":
        return Histogram(self.bounds, self.counts + other.counts, self.total + other.total)

    def buckets(self) -> list[tuple[str, float]]:
        labels = map(floatToGoString, self.bounds)
        return list(zip(labels, self.counts.tolist(), strict=True))
