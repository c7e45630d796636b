"""The mutes and feedback in force in a partition."""

from typing import Any

import msgspec

from stream_detect.config.commands import Feedback, Mute, Withdraw, essentials, standing
from stream_detect.config.units import DAY
from stream_detect.engine.output import Alert
from stream_detect.state import Table


class Commands:
    def __init__(self, shared: Table) -> None:
        self._stored: dict[int, Any] = shared.objects["commands"]

    def in_force(self) -> list[Mute | Feedback]:
        return msgspec.convert(self._stored.get(0, []), list[Mute | Feedback])

    def has(self, command: Mute | Feedback) -> bool:
        return any(each["id"] == command.id for each in self._stored.get(0, []))

    def take(self, command: Mute | Feedback | Withdraw, ended: list[Alert], now: int) -> None:
        """A mute is kept a day beyond its end, for events that come late."""
        kept = [
            each
            for each in self.in_force()
            if not (isinstance(each, Mute) and each.until < now - DAY)
        ]
        if isinstance(command, Feedback):
            command = msgspec.structs.replace(command, alerts=essentials(command.alerts + ended))
        self._stored[0] = msgspec.to_builtins(standing([*kept, command]))
