"""How many flags and incidents other values of alpha would have given."""

import numpy as np

from stream_detect.arrays import Floats, Ints
from stream_detect.compiled import kernel
from stream_detect.state import Table

USUAL_ALPHAS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)


@kernel
def _count(
    slots: Ints,
    scores: Floats,
    cuts: Floats,
    quiet: int,
    seen: Ints,
    open_until: Ints,
    flagged: Ints,
    incidents: Ints,
) -> None:
    for row in range(len(slots)):
        slot = slots[row]
        seen[slot] += 1
        for level in range(len(cuts)):
            if not scores[row] >= cuts[level]:
                break
            flagged[level] += 1
            if seen[slot] > open_until[slot, level]:
                incidents[level] += 1
            open_until[slot, level] = seen[slot] + quiet


class Alphas:
    """Scores do not depend on alpha, so the flags are exact before any alert rule.

    Incidents are an estimate: one ends after `quiet` unflagged events of its key, and no other way.
    """

    def __init__(self, chosen: float | None, quiet: int) -> None:
        self.alphas = sorted({*USUAL_ALPHAS, *([chosen] if chosen else [])}, reverse=True)
        self.flagged = np.zeros(len(self.alphas), np.int64)
        self.incidents = np.zeros(len(self.alphas), np.int64)
        self._cuts = -np.log10(self.alphas)
        self._quiet = quiet
        self._keys = Table()
        self._keys.declare("seen", dtype=np.int64)
        self._keys.declare("open_until", (len(self.alphas),), np.int64)

    def add(self, slots: Ints, scores: Floats) -> None:
        self._keys.reserve(int(slots.max()) + 1)
        seen, until = self._keys["seen"], self._keys["open_until"]
        _count(slots, scores, self._cuts, self._quiet, seen, until, self.flagged, self.incidents)
