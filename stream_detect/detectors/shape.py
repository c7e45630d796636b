"""A stretch of recent values unlike any earlier stretch."""

from typing import ClassVar

import numpy as np

from stream_detect.detectors.base import Cause, Detector, Events, Findings
from stream_detect.state import State


class Shape(Detector, frozen=True):
    cause: ClassVar[Cause] = "shape"

    def score(self, state: State, events: Events) -> Findings:
        return Findings(np.full(len(events), np.nan))
