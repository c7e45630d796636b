"""What a record of the control topic may hold. People write there, so nothing is taken on trust."""

from typing import NamedTuple

import msgspec

from stream_detect.config.commands import Command, Feedback, Mute
from stream_detect.engine.time.clock import NEVER
from stream_detect.wording import printable

MOST_BYTES = 1 << 18  # of a command, since every partition keeps those that are in force


class ControlEntry(NamedTuple):
    command: Command | None
    problem: str = ""  # if there is none


def decode(value: bytes | None) -> ControlEntry:
    try:
        if len(value or b"") > MOST_BYTES:
            raise ValueError(f"it has over {MOST_BYTES:,} bytes")
        command = msgspec.json.decode(value or b"", type=Command)
        if isinstance(command, Mute) and not 0 <= command.since < command.until < NEVER:
            raise ValueError("`since` and `until` must be times in microseconds, in that order")
        if isinstance(command, Feedback) and not command.alerts:
            raise ValueError("it has no `alerts`")
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        return ControlEntry(None, printable(str(error)[:200]))
    return ControlEntry(command)
