"""The largest deviation of any feature from its running mean."""

from typing import ClassVar

import numpy as np

from stream_detect.arrays import Floats, Singles
from stream_detect.compiled import kernel
from stream_detect.detectors.base import Cause, Detector, Events, Findings
from stream_detect.state import State


class ZScore(Detector, frozen=True):
    """abs(x - mean) / deviation. The key's baseline keeps the mean and the variance."""

    cause: ClassVar[Cause] = "value"

    def score(self, state: State, events: Events) -> Findings:
        raw = np.empty(len(events))
        _largest(events.points, raw)
        return Findings(raw)


@kernel
def _largest(points: Singles, raw: Floats) -> None:
    for event in range(len(points)):
        largest = np.float32(0)
        for feature in range(points.shape[1]):
            largest = max(largest, abs(points[event, feature]))
        raw[event] = largest
