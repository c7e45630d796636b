"""The deviation of each feature from its running mean."""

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

    def plan(self, state: State, events: Events) -> Findings:
        raw = np.empty(events.points.shape[::-1])
        events.steps.add(_measure, events.points, events.present, raw)
        return Findings(raw)


@kernel
def _measure(points: Singles, present: Bools, raw: Floats) -> None:
    for feature in range(points.shape[1]):
        for event in range(len(points)):
            raw[feature, event] = abs(points[event, feature]) if present[event, feature] else np.nan
