"""Points for the scatter plot: a fair sample of the ordinary ones, and the worst of the flagged."""

import numpy as np

from stream_detect.arrays import Bools, Floats
from stream_detect.engine.output import Scored
from stream_detect.scoring.verdicts import RANGE


class PointSample:
    """Keeps the rows of highest priority."""

    def __init__(self, size: int, features: int) -> None:
        self._size = size
        self._priorities = np.empty(0)
        self.scores = np.empty(0)
        self.values = np.empty((0, features))
        self.deviations = np.empty((0, features))  # from the key's baseline, in units of its spread

    def add(self, scored: Scored, eligible: Bools, priorities: Floats) -> None:
        floor = self._priorities[-1] if len(self._priorities) == self._size else -np.inf
        rows = np.flatnonzero(eligible & (priorities > floor))
        if not len(rows):
            return
        verdicts, values = scored.verdicts, scored.values[rows]
        expected, low, high = scored.band(rows)
        with np.errstate(all="ignore"):
            deviations = (values - expected) / ((high - low) / (2 * RANGE))
        priorities = np.concatenate([self._priorities, priorities[rows]])
        kept = np.argsort(-priorities, kind="stable")[: self._size]
        self._priorities = priorities[kept]
        self.scores = np.concatenate([self.scores, verdicts.scores[rows]])[kept]
        self.values = np.concatenate([self.values, values])[kept]
        self.deviations = np.concatenate([self.deviations, deviations])[kept]
