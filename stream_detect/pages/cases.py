"""The unit of grouping."""

from typing import Any

import msgspec

from stream_detect.engine.output import Alert
from stream_detect.pages.symptoms import Labels, Symptom

LOOKS = 8  # at the recent cases, in one wait


class Case(msgspec.Struct, array_like=True):
    """One symptom of one incident."""

    incident: str
    monitor: str
    key: str
    symptom: Symptom
    labels: Labels
    time: int  # of the stream
    shown: str  # its alert's own time
    field: dict[str, Any]
    signs: list[Symptom]  # all that its alert named
    score: float | None
    resolves: bool  # not under `emit: events`
    held: list[Alert]  # while it waits for company
    due: int
    grouped: bool = False
    foretells: bool = False  # it was told of as a drift, so more of the same is no surprise

    @property
    def order(self) -> tuple[int, str, str, str, Symptom]:
        return self.time, self.monitor, self.key, self.incident, self.symptom

    @property
    def subject(self) -> tuple[str, str, Symptom]:
        return self.monitor, self.key, self.symptom

    def is_ripe(self, now: int) -> bool:
        """One that is nearly due is decided with those that are, so that looks are few."""
        return self.due - max(self.due - self.time, 0) // LOOKS <= now
