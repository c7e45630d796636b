"""Membership of the consumer group."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import ConsumerRebalanceListener, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.structs import ConsumerGroupMetadata, MemberState

from stream_detect.config import Config
from stream_detect.errors import UserError
from stream_detect.kafka import clients
from stream_detect.kafka.assignor import Assignor, Party
from stream_detect.kafka.clients.batches import BatchReader
from stream_detect.kafka.clients.split import Fetched
from stream_detect.kafka.state.task_specs import fingerprint
from stream_detect.kafka.topics import Layout

# A former owner's open transaction hides its offsets until the broker has timed it out.
WAIT_SECONDS = 30
SIGNATURE = "stream-detect"


def stuck(what: str) -> KafkaTimeoutError:
    return KafkaTimeoutError(
        f"{what} could not be read for {WAIT_SECONDS} s. If the brokers are up, a transaction "
        "hangs: `kafka-transactions.sh find-hanging` shows it"
    )


def name_is_taken(config: Config, topic: str) -> UserError:
    return UserError(
        f"the name {config.name} is in use for the topic {topic}. Give this configuration a "
        f"`name` of its own. Or, if {topic} is no longer watched, resolve its incidents and drop "
        f"its state with `stream-detect state retire CONFIG --topic {topic}`"
    )


class Committed(NamedTuple):
    """The group's offset in a partition."""

    offset: int
    stamp: str = ""  # unique to each of our commits; a tool that moves an offset drops it

    @property
    def is_ours(self) -> bool:
        return self.stamp.startswith(SIGNATURE)

    @property
    def news(self) -> dict[str, int]:
        """The `Task.news` that our stamp ends with."""
        found = re.findall(r" (\w+)=(\d+)", self.stamp, re.ASCII)
        return {name: int(number) for name, number in found}


class ConsumerGroup(ConsumerRebalanceListener):
    """Every rebalance pauses all partitions, until the caller says where each is to go on."""

    def __init__(self, layout: Layout) -> None:
        self._config = layout.config
        self._assignor = Assignor(
            Party(layout.kafka.topic, fingerprint(layout)),
            {name: stage.topic.partitions for name, stage in layout.stages.items()},
        )
        self.consumer = clients.consumer(
            layout.kafka,
            group_id=layout.config.name,
            partition_assignment_strategy=[self._assignor],
        )
        self.reader = BatchReader(self.consumer)
        self.member: ConsumerGroupMetadata | None = None  # None unless it may commit
        self.rebalances = 0
        self._assigned = False
        self.consumer.subscribe(list(layout.stages), listener=self)
        # Without this, learning of the partitions would set off a second rebalance.
        for topic in layout.stages:
            self.consumer.partitions_for_topic(topic)

    def close(self) -> None:
        with suppress(KafkaError):
            self.consumer.close(autocommit=False, timeout_ms=2000)

    def poll(self, timeout_ms: int) -> list[tuple[TopicPartition, Fetched]]:
        fetches = self.reader.poll(timeout_ms)
        # Asked for any later, it could be that of an evicted member, which no broker fences.
        member = self.consumer.group_metadata()
        stable = member.state == MemberState.STABLE and member.generation_id > 0
        self.member = member if stable and self._assigned else None
        if (working := self._assignor.working) and working.topic != self._assignor.party.topic:
            raise name_is_taken(self._config, working.topic)
        return fetches

    @property
    def stands_by(self) -> bool:
        """Whether workers with other settings have the partitions."""
        return self._assignor.working != self._assignor.party

    def committed(
        self, partitions: Iterable[TopicPartition]
    ) -> dict[TopicPartition, Committed | None]:
        found: dict[TopicPartition, Committed | None] = {}
        for partition in sorted(partitions):
            try:
                offset: Any = self.consumer.committed(partition, True, WAIT_SECONDS * 1000)
            except KafkaTimeoutError:
                raise stuck(f"the group's offset in {partition.topic}") from None
            found[partition] = offset and Committed(offset.offset, offset.metadata or "")
        return found

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._assigned = False

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        for partition in assigned:
            self.consumer.pause(partition)
            self.consumer.seek(partition, 0)  # or the next poll would look for a position
        self.rebalances += 1
        self._assigned = True
