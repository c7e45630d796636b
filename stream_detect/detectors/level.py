"""A lasting shift of a feature's level, even one too small to show in any single event."""

from typing import Annotated, ClassVar

from msgspec import Meta

from stream_detect.detectors.base import Cause, Detector, Events, Findings
from stream_detect.state import State


class Level(Detector, frozen=True):
    """How far the mean of about `length` events is from the normal, in its own deviations.

    The gate keeps that mean, and `length` sets it.
    """

    cause: ClassVar[Cause] = "level"
    by_feature: ClassVar[bool] = True
    adds: ClassVar[bool] = True
    plain: ClassVar[float] = 0.7
    weight: ClassVar[float] = 0.7
    ordinary: ClassVar[tuple[float, float]] = (1.5, 2.5)

    length: Annotated[int, Meta(ge=2, le=1024)] = 32

    def plan(self, state: State, events: Events) -> Findings:
        return Findings(events.measures.shift)
