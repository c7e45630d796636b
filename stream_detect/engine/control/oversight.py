"""What people have told one monitor."""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_detect.arrays import Bools, Ints
from stream_detect.config.commands import Feedback, Mute
from stream_detect.config.monitor import Monitor
from stream_detect.engine.control.feedback import Lessons
from stream_detect.engine.control.mutes import Mutes
from stream_detect.engine.control.selection import Selector
from stream_detect.engine.keys.labels import Labels
from stream_detect.state import Table


class Oversight:
    def __init__(self, monitor: Monitor, keys: Table, labels: Labels | None) -> None:
        self._selector = Selector(monitor, keys, labels)
        self.mutes = Mutes(monitor, self._selector)
        self.lessons = Lessons(monitor, self._selector)
        self._is_idle = not monitor.planned_mutes
        self._monitor = monitor

    def take(self, commands: Sequence[Mute | Feedback]) -> None:
        """These are now all the commands in force."""
        self.mutes.take(each for each in commands if isinstance(each, Mute))
        self.lessons.take(each for each in commands if isinstance(each, Feedback))
        self._is_idle = not (commands or self._monitor.planned_mutes)

    def matching(self, match: Mapping[str, str], slots: Ints) -> Bools:
        """Which of these keys a mute with this `match` would pick now."""
        return self._selector.matching(match, self._selector.of_keys(slots, np.zeros_like(slots)))

    def silence_excused_until(self, slot: int | None, position: int, heard: int, time: int) -> int:
        """This time if the key's silence may be told of then, and otherwise when to ask again."""
        if self._is_idle:
            return time
        subject = self._selector.of_key(slot, position)
        return max(self.mutes.until(subject, time), heard + self.lessons.ordinary_silence(subject))

    def excuses_unlikeness(self, slot: int, position: int, time: int) -> bool:
        subject = self._selector.of_key(slot, position)
        return self.mutes.until(subject, time) > time or self.lessons.may_differ_from_peers(subject)
