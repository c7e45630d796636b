"""The largest deviation of any feature from its running mean."""

from typing import ClassVar

import numpy as np

from stream_detect.arrays import Bools, Floats, Singles
from stream_detect.compiled import kernel
from stream_detect.detectors.base import Cause, Detector, Events, Findings
from stream_detect.state import State


class ZScore(Detector, frozen=True):
    """abs(x - mean) / deviation. The key's baseline keeps the mean and the variance."""

    cause: ClassVar[Cause] = "value"
    weight: ClassVar[float] = 0.2
    by_feature: ClassVar[bool] = True

    def score(self, state: State, events: Events) -> Findings:
        raw, parts = np.empty(len(events)), np.empty(events.points.shape[::-1], np.float32)
        _measure(events.points, events.present, raw, parts)
        return Findings(raw, parts=parts)


@kernel
def _measure(points: Singles, present: Bools, raw: Floats, parts: Singles) -> None:
    for event in range(len(points)):
        largest = np.float32(0)
        for feature in range(points.shape[1]):
            deviations = abs(points[event, feature])
            parts[feature, event] = deviations if present[event, feature] else np.nan
            largest = max(largest, deviations)
        raw[event] = largest
