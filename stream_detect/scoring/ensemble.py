"""Detectors' raw scores to one p-value that holds for every key."""

import numpy as np

from stream_detect.arrays import Bools, Floats, Ints
from stream_detect.compiled import kernel
from stream_detect.detectors.base import SHARED_MODEL
from stream_detect.scoring.calibration import Calibration, Scale
from stream_detect.state import State

RAW = Scale(np.log(1 / 64), 1 / 64, 1024, 2**21, prior_events=0, prior_excess=0.15, prior_weight=4)
PER_KEY = Scale(0.0, 1 / 8, 128, 2**17, prior_events=100, prior_excess=1.0, prior_weight=15)
FINAL = Scale(0.0, 1 / 8, 512, 2**22, prior_events=200, prior_excess=1.0, prior_weight=15)

# Keys of one age err alike, so each band of ages has its own final histogram.
AGE_BANDS = np.array([1, 2, 4, 8, 16, 64, 256, 2048])
BAND_NEEDS = np.array([50.0, 50, 50, 50, 50, 0, 0, 0, 0])
RAW_NEEDS = np.array([32.0])
NO_NEEDS = np.array([0.0])


class Ensemble:
    def __init__(self, state: State, names: list[str]) -> None:
        self._members = [Calibration(state.shared, f"raw.{name}", RAW, 2) for name in names]
        self._per_key = Calibration(state.models, "per_key", PER_KEY)
        self._final = Calibration(state.shared, "final", FINAL, len(BAND_NEEDS))

    def combine(
        self, raws: list[Floats], models: Ints, ages: Ints, learn: Bools
    ) -> tuple[Floats, Floats]:
        """The surprise of each event, and of each detector at each event."""
        groups = (ages >= AGE_BANDS[4]).astype(np.int64)
        members = np.empty((len(raws), len(ages)))
        for number, (member, raw) in enumerate(zip(self._members, raws, strict=True)):
            logs = np.log(np.where(ages < 0, np.nan, np.maximum(raw, 1e-9)))
            members[number] = member.surprise(groups, logs, learn, RAW_NEEDS)
        pooled = np.empty(len(ages))
        _pool(members, pooled)
        own = np.where(models == SHARED_MODEL, -1, models)
        adjusted = self._per_key.surprise(own, pooled, learn, NO_NEEDS)
        bands = np.searchsorted(AGE_BANDS, ages, side="right")
        return self._final.surprise(bands, adjusted, learn, BAND_NEEDS), members

    def warming(self, ages: Ints) -> Bools:
        """Whether a key of each age would get no score."""
        bands = np.searchsorted(AGE_BANDS, ages, side="right")
        totals = np.max([member.totals() for member in self._members], axis=0)
        groups = (ages >= AGE_BANDS[4]).astype(np.int64)
        cold: Bools = (totals < RAW_NEEDS)[groups] | (self._final.totals() < BAND_NEEDS)[bands]
        return cold


@kernel
def _pool(members: Floats, pooled: Floats) -> None:
    for event in range(len(pooled)):
        largest = total = count = 0.0
        for member in range(len(members)):
            surprise = members[member, event]
            if not np.isnan(surprise):
                largest, total, count = max(largest, surprise), total + surprise, count + 1
        pooled[event] = (largest + total / count) / 2
