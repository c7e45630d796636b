"""A fixed number of equal buckets over a range of time that is not known in advance."""

from dataclasses import dataclass

import numpy as np

from stream_detect.arrays import Ints

BUCKETS = 512


@dataclass(frozen=True)
class Axis:
    """Positions are microseconds, or row numbers if there is no time.

    Buckets are a power of two wide and aligned to zero, so each falls whole into a wider one.
    """

    start: int
    end: int
    shift: int = 0

    def covering(self, start: int, end: int) -> "Axis":
        start, end, shift = min(start, self.start), max(end, self.end), self.shift
        while (end >> shift) - (start >> shift) >= BUCKETS:
            shift += 1
        return Axis(start, end, shift)

    def buckets(self, positions: Ints) -> Ints:
        inside: Ints = positions.clip(self.start, self.end)
        return (inside >> self.shift) - (self.start >> self.shift)

    def starts(self) -> Ints:
        """Where each bucket begins."""
        return (np.arange(BUCKETS) + (self.start >> self.shift)) << self.shift


def plausible_range(positions: Ints, known: Axis | None) -> tuple[int, int]:
    """The least and the greatest, but for a lone stray time, which would squash every chart."""
    least, greatest = int(positions.min()), int(positions.max())
    if len(positions) < 4:
        return least, greatest
    start = int(np.maximum(positions[1:], positions[:-1]).min())
    end = int(np.minimum(positions[1:], positions[:-1]).max())
    start, end = min(start, end), max(start, end)
    reach = end - start if known is None else max(end, known.end) - min(start, known.start)
    return least if start - least <= reach else start, greatest if greatest - end <= reach else end
