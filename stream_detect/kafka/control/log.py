"""Reading the commands. The topic may not exist, and a worker need not be allowed to read it."""

import logging
import time
from contextlib import closing

from kafka import TopicPartition
from kafka.errors import TopicAuthorizationFailedError

from stream_detect.config import Config
from stream_detect.config.commands import Command, Feedback, Mute, standing
from stream_detect.kafka.clients.log_reader import LogReader
from stream_detect.kafka.control.entries import ControlEntry, decode
from stream_detect.kafka.task import ControlPosition
from stream_detect.kafka.topics import Cluster, control_topic, settings_of

log = logging.getLogger(__name__)

DENIED_SECONDS = 60  # until the next try, which the brokers will log too


class ControlLog:
    """All that the topic's first partition holds, as of the last `refresh`."""

    def __init__(self, config: Config, cluster: Cluster) -> None:
        self._kafka, self._cluster = settings_of(config), cluster
        self._partition = TopicPartition(control_topic(config), 0)
        self._entries: dict[ControlPosition, ControlEntry] = {}
        self._denied_until = 0.0
        self.end: ControlPosition | None = None  # None without a topic that can be read

    def refresh(self) -> None:
        if topic := self._cluster.describe(self._partition.topic):
            [end] = self._cluster.stable_ends([self._partition]).values()
            self._read(ControlPosition(topic.id, end))

    def refresh_if_allowed(self) -> None:
        if time.monotonic() < self._denied_until:
            return
        try:
            self.refresh()
        except TopicAuthorizationFailedError:
            if not self._denied_until:
                log.info("%s may not be read, so no commands are taken", self._partition.topic)
            self._denied_until = time.monotonic() + DENIED_SECONDS

    def command_at(self, place: ControlPosition) -> Command | None:
        return self._entries.get(place, ControlEntry(None)).command

    def since(self, start: ControlPosition) -> list[tuple[ControlPosition, ControlEntry]]:
        first = start.offset if self.end and start.precedes(self.end) else 0
        return [(place, entry) for place, entry in self._entries.items() if place.offset >= first]

    def standing(self) -> list[Mute | Feedback]:
        return standing(command for command, _ in self._entries.values())

    def _read(self, end: ControlPosition) -> None:
        if end == self.end:
            return
        start = self._cluster.beginnings([self._partition])[self._partition]
        entries = {}
        if self.end and self.end.precedes(end):
            start, entries = max(start, self.end.offset), self._entries
        with closing(LogReader(self._kafka)) as reader:
            for records in reader.read(self._partition, start, end.offset):
                for row, offset in enumerate(records.offsets.tolist()):
                    entries[ControlPosition(end.topic_id, offset)] = decode(records.value(row))
        self._entries, self.end = entries, end
