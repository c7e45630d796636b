"""The side of the person who gives a command."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import msgspec
from kafka.errors import GroupAuthorizationFailedError, KafkaError

from stream_detect.config import Config
from stream_detect.config.commands import Command, Feedback, Mute
from stream_detect.errors import UserError
from stream_detect.kafka import clients
from stream_detect.kafka.control.entries import decode
from stream_detect.kafka.control.log import ControlLog
from stream_detect.kafka.group import Committed
from stream_detect.kafka.service import refusals_explained
from stream_detect.kafka.topics import Cluster, settings_of

CONFIRM_SECONDS = 10


def new_id() -> str:
    return secrets.token_hex(4)


class Console:
    def __init__(self, config: Config, cluster: Cluster) -> None:
        self.config, self.cluster = config, cluster

    def has_workers(self) -> bool:
        return bool(self.cluster.members(self.config.name))

    def standing(self) -> list[Mute | Feedback]:
        control = ControlLog(self.config, self.cluster)
        control.refresh()
        return control.standing()

    def stream_time(self) -> int | None:
        """Of the latest events in the partition that is furthest behind, if that can be told."""
        with suppress(GroupAuthorizationFailedError):
            return min((news["time"] for news in self._news() if "time" in news), default=None)
        return None

    def give(self, commands: Sequence[Command]) -> str:
        """Returns a sentence on whether the workers have taken them."""
        values = list(map(msgspec.json.encode, commands))
        for value in values:
            if problem := decode(value).problem:
                raise UserError(f"the workers would reject this command: {problem}")
        topic, kafka = self.cluster.obtain_control_topic().name, settings_of(self.config)
        with closing(clients.producer(kafka, acks="all")) as producer:
            sent = [producer.send(topic, value, partition=0).get(30) for value in values]
        return self._confirmation(sent[-1].offset)

    def _confirmation(self, offset: int) -> str:
        members = self.cluster.members(self.config.name)
        if members == []:
            return "No worker is running; they will take it when they start."
        deadline = time.monotonic() + CONFIRM_SECONDS
        with suppress(GroupAuthorizationFailedError):
            while not self._is_taken(offset):
                if time.monotonic() > deadline:
                    return (
                        f"Not all workers have taken it after {CONFIRM_SECONDS} s. They will once "
                        "they are at work, if they may read the control topic."
                    )
                time.sleep(0.2)
            return "All workers have taken it."
        return f"Whether the workers have it is not known, without Describe on {self.config.name}."

    def _is_taken(self, offset: int) -> bool:
        obeyed = [news.get("commands", 0) for news in self._news()]
        return min(obeyed, default=0) > offset

    def _news(self) -> list[dict[str, int]]:
        offsets = self.cluster.group_offsets(self.config.name).values()
        committed = [Committed(each.offset or 0, each.metadata or "") for each in offsets]
        return [each.news for each in committed if each.is_ours]


@contextmanager
def connected(config: Config) -> Iterator[Console]:
    try:
        with refusals_explained(), closing(Cluster(config)) as cluster:
            yield Console(config, cluster)
    except KafkaError as error:
        raise UserError(f"{error}. It is safe to try again") from None
