"""What people tell a running service. Times are in microseconds since the epoch."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec

from stream_detect.config.units import LONGEST, SECOND


class _Command(msgspec.Struct, tag=str.lower, forbid_unknown_fields=True, kw_only=True):
    id: str


class _Field(msgspec.Struct):
    name: str
    value: float | str | None
    expected: float | None
    high: float | None


class _Reported(msgspec.Struct):
    """As much of an alert as feedback needs."""

    monitor: str
    key: str
    kind: str
    incident: str
    fields: list[_Field]
    cause: str = ""
    detectors: dict[str, float] = {}
    farthest: _Field | msgspec.UnsetType = msgspec.UNSET
    duration: Annotated[float, msgspec.Meta(ge=0, le=LONGEST / SECOND)] | None = None


class Mute(_Command, kw_only=True):
    since: int
    until: int
    match: dict[str, str] = {}  # labels, `key` and `monitor`; empty for everything
    reason: str = ""


class Feedback(_Command, kw_only=True, dict=True):
    incident: str  # of an alert, or of a group's page
    verdict: Literal["false", "real"]
    alerts: list[dict[str, Any]]  # all that the incident, or the group's members, have sent
    labels: dict[str, str] | None = None  # a group's, whose keys it then holds for

    def __post_init__(self) -> None:
        essentials(self.alerts)  # so that a malformed command is refused when it is read

    def covers(self, alert: dict[str, Any]) -> bool:
        """A large group's `alerts` are a sample, so its members are known by their likeness."""
        if alert["incident"] in self._incidents:
            return True
        is_inside = (
            self.labels is not None and self.labels.items() <= alert.get("labels", {}).items()
        )
        return is_inside and _symptom(alert) in self._symptoms

    @cached_property
    def _incidents(self) -> set[str]:
        return {alert["incident"] for alert in self.alerts}

    @cached_property
    def _symptoms(self) -> set[tuple[str, ...]]:
        return set(map(_symptom, self.alerts))


class Withdraw(_Command):
    """Ends the mute, or takes back the feedback, that has this id."""


class Forget(_Command, kw_only=True):
    monitor: str
    key: str | None = None  # by default all


Command = Mute | Feedback | Withdraw | Forget


def standing(commands: Iterable[Command | None]) -> list[Mute | Feedback]:
    """Those that have not been withdrawn, in the order in which they were last given."""
    found: dict[str, Mute | Feedback] = {}
    for command in commands:
        if isinstance(command, Mute | Feedback | Withdraw):
            found.pop(command.id, None)
        if isinstance(command, Mute | Feedback):
            found[command.id] = command
    return list(found.values())


def essentials(alerts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return list(msgspec.to_builtins(msgspec.convert(alerts, list[_Reported])))


def _symptom(alert: dict[str, Any]) -> tuple[str, ...]:
    return alert["monitor"], alert["kind"], *(each["name"] for each in alert["fields"][:1])
