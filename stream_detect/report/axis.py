"""A fixed number of equal buckets over a range of time that is not known in advance."""

from dataclasses import dataclass

import numpy as np

from stream_detect.arrays import Ints

BUCKETS = 512
BELIEVED_RUN = 8  # so many rows in a row must reach a far time; a power of two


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
    """The least and the greatest, but for stray times, which would squash every chart."""
    highs, lows, run = positions, positions, 1
    while run < BELIEVED_RUN and 4 * run <= len(positions):
        highs, lows = np.maximum(highs[run:], highs[:-run]), np.minimum(lows[run:], lows[:-run])
        run *= 2
    start, end = sorted((int(highs.min()), int(lows.max())))
    reach = end - start if known is None else max(end, known.end) - min(start, known.start)
    near = positions[(positions >= start - 2 * reach) & (positions <= end + 2 * reach)]
    return int(near.min()), int(near.max())
