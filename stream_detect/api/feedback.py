"""Feedback in a scan: each verdict reaches the engine when the events have come to its time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from stream_detect.config.commands import Feedback
from stream_detect.config.units import SECOND, required_instant
from stream_detect.engine.alerting.alerts import iso
from stream_detect.engine.output import Alert
from stream_detect.errors import UserError
from stream_detect.pages import members_of

PARTS = {"incident", "verdict", "time"}


@dataclass
class _Verdict:
    incident: str
    verdict: Literal["false", "real"]
    time: int
    delay: int = 0  # while its incident is not known

    @property
    def due(self) -> int:
        return self.time + self.delay


class Schedule:
    def __init__(self, feedback: Iterable[Mapping[str, Any]], timed: bool) -> None:
        self._waiting = [_parse(each) for each in feedback]
        if self._waiting and not timed:
            raise UserError("feedback needs the events' times. Name their field with `time`")
        self._alerts: list[Alert] = []
        self._latest: dict[str, Alert] = {}  # by incident
        self._began: dict[str, str] = {}

    @property
    def due(self) -> int | None:
        """The next verdict is given before the first event later than this."""
        return min((each.due for each in self._waiting), default=None)

    def see(self, alerts: list[Alert], pages: list[Alert]) -> None:
        if self._waiting:
            self._alerts += alerts
            for each in alerts + pages:
                self._latest[each["incident"]] = each
                self._began.setdefault(each["incident"], each["time"])

    def commands(self, last_chance: bool = False) -> list[Feedback]:
        """Of the verdicts that are due next.

        An alert is raised a little after its own time. So a verdict on an incident that is not
        yet known is tried again, at ever longer intervals.
        """
        due, commands = self.due, []
        for each in [each for each in self._waiting if last_chance or each.due == due]:
            if each.incident in self._latest:
                self._waiting.remove(each)
                commands.append(self._command(each))
            elif last_chance:
                raise UserError(
                    f"feedback: this scan has no incident {each.incident!r}. Give the `incident` "
                    "of an alert or page, from a scan of the same rows with the same settings"
                )
            else:
                each.delay = 2 * each.delay or SECOND
        return commands

    def _command(self, given: _Verdict) -> Feedback:
        page, began = self._latest[given.incident], self._began[given.incident]
        if began > (time := iso(given.time) or ""):
            raise UserError(f"feedback: incident {given.incident} fired at {began}, after {time}")
        return Feedback(
            id=f"{given.incident} {given.verdict} {time}",
            incident=given.incident,
            verdict=given.verdict,
            alerts=members_of(page, self._alerts),
            labels=page["labels"] if page["kind"] == "group" else None,
        )


def _parse(given: Mapping[str, Any]) -> _Verdict:
    if not isinstance(given, Mapping) or given.keys() != PARTS:
        raise UserError("feedback is a list of mappings, each with incident, verdict and time")
    verdict, time = given["verdict"], given["time"]
    if verdict not in ("false", "real"):
        raise UserError(f"feedback: the verdict {verdict!r} must be 'false' or 'real'")
    return _Verdict(str(given["incident"]), verdict, required_instant(time, "feedback"))
