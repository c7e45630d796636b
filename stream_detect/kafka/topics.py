"""The topics of a configuration: which there are, creating them, and where they begin and end."""

import logging
import re
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec
from xxhash import xxh32_hexdigest

from stream_detect.config import Config, Monitor
from stream_detect.config.kafka import Kafka
from stream_detect.errors import UserError
from stream_detect.kafka import clients
from stream_detect.kafka.record_sizes import SETTING, RecordSizes
from stream_detect.wording import suggestion

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

TIMEOUT_MS = 10_000
FAILOVER_SECONDS = 15  # in which a cluster replaces a broker
SETTLING_SECONDS = 3  # until every broker knows of a new topic
UNCOMPACTED = {"cleanup.policy": "delete"}
# A restore reads all that is not yet compacted, so keep that part small where that is allowed.
STATE_TOPIC_TUNING = {
    "segment.bytes": str(64 << 20),
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.3",
    "delete.retention.ms": "3600000",
}


@dataclass(frozen=True)
class Topic:
    name: str
    id: str | None  # brokers before 2.8 have none
    partitions: int

    def all(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, number) for number in range(self.partitions)]


@dataclass(frozen=True)
class Member:
    """Of a consumer group."""

    client: str
    topics: list[str]


@dataclass(frozen=True)
class Stage:
    """A topic that workers consume, and the monitors that run on its partitions."""

    topic: Topic
    monitors: list[Monitor]


@dataclass(frozen=True)
class Layout:
    config: Config
    source: Stage
    shuffles: list[Stage]
    # Shuffles that no monitor uses any more. Workers still take them, to resolve their incidents.
    abandoned: list[Stage]
    state: Topic
    sizes: RecordSizes
    notes: Stage | None = None  # the pager's topic, if monitors have labels or once had them

    @property
    def kafka(self) -> Kafka:
        return settings_of(self.config)

    @property
    def stages(self) -> dict[str, Stage]:
        stages = self.source, *self.shuffles, *self.abandoned, self.notes
        return {each.topic.name: each for each in stages if each}

    @property
    def partitions(self) -> list[TopicPartition]:
        return [each for stage in self.stages.values() for each in stage.topic.all()]

    def state_partition(self, partition: TopicPartition) -> TopicPartition:
        return TopicPartition(self.state.name, partition.partition % self.state.partitions)


def settings_of(config: Config) -> Kafka:
    if config.kafka is None:
        raise UserError("the configuration has no `kafka` section: add one with the `topic`")
    return config.kafka


def dead_letter_topic(config: Config) -> str:
    return settings_of(config).dead_letters or f"{config.name}.dead-letters"


def state_topic(config: Config) -> str:
    return f"{config.name}.state"


def control_topic(config: Config) -> str:
    return f"{config.name}.control"


def notes_topic(config: Config) -> str:
    return f"{config.name}.page-notes"


def is_internal(config: Config, topic: str) -> bool:
    """Whether workers both write and consume it."""
    return is_shuffle(config, topic) or topic == notes_topic(config)


def is_shuffle(config: Config, topic: str) -> bool:
    pattern = re.escape(config.name) + r"\.shuffle\.[A-Za-z0-9-]+-[0-9a-f]{8}"
    return bool(re.fullmatch(pattern, topic))


def placement(config: Config, partitions: int) -> dict[str, list[Monitor]]:
    """Monitors by their topic: the input if it keeps their keys together, else a shuffle."""
    kafka = settings_of(config)
    placed: dict[str, list[Monitor]] = {kafka.topic: []}
    for monitor in config.monitors:
        key = sorted(monitor.routing_fields)
        if partitions == 1 or (kafka.partition_key and set(kafka.partition_key) <= set(key)):
            topic = kafka.topic
        else:
            readable = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(key)).strip("-")[:60] or "all"
            # Blocks hold events as they were read, so another reading of them needs another topic.
            digest = xxh32_hexdigest(repr((key, *config.reading)).encode())
            topic = f"{config.name}.shuffle.{readable}-{digest}"
        placed.setdefault(topic, []).append(monitor)
    return placed


def _subscribed(member: dict[str, Any]) -> list[str]:
    """During a rebalance the broker does not say."""
    subscription = member["member_metadata"]
    return list(subscription["topics"]) if isinstance(subscription, dict) else []


def _through_failover(ask: Callable[[], Answer]) -> Answer:
    """A broker that has just gone is no reason to drop the state in memory."""
    deadline = time.monotonic() + FAILOVER_SECONDS
    while True:
        try:
            return ask()
        except errors.KafkaError as error:
            lasting = not error.retriable or isinstance(error, errors.UnknownTopicOrPartitionError)
            if lasting or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


class Cluster:
    """What the service asks of the cluster besides records."""

    def __init__(self, config: Config) -> None:
        self._config, self._kafka = config, settings_of(config)
        self.admin: KafkaAdminClient = clients.admin(self._kafka)

    def close(self) -> None:
        self.admin.close()

    def input_topic(self) -> Topic:
        if topic := self.describe(self._kafka.topic):
            return topic
        names = [name for name in self.admin.list_topics() if not name.startswith("__")]
        hint = suggestion(self._kafka.topic, names) if names else "The cluster has no topics."
        raise UserError(f"topic {self._kafka.topic} does not exist. {hint}")

    def layout(self, create: bool = True) -> Layout:
        source = self.input_topic()
        placed = placement(self._config, source.partitions)
        local, shuffles = placed.pop(source.name), []
        written = [self._kafka.alert_topic, dead_letter_topic(self._config)]
        others = {topic.name: Stage(topic, []) for topic in self._internal_besides(placed)}
        notes, abandoned = others.pop(notes_topic(self._config), None), list(others.values())
        if self._config.has_labels and create and not notes:
            topic = self._obtain(notes_topic(self._config), 1, UNCOMPACTED, create)
            notes = Stage(topic, [])
        if notes:
            written += [self._kafka.pages_topic, notes.topic.name]
        for name in written if create else ():
            self._obtain(name, 1, {}, create)
        for name, monitors in placed.items():
            partitions = source.partitions if monitors[0].key_fields else 1
            topic = self._obtain(name, partitions, UNCOMPACTED, create)
            shuffles.append(Stage(topic, monitors))
        name = state_topic(self._config)
        compacted = {"cleanup.policy": "compact"}
        state = self._obtain(name, source.partitions, compacted, create, STATE_TOPIC_TUNING)
        sizes = self._vet(name, [*written, *placed])
        return Layout(self._config, Stage(source, local), shuffles, abandoned, state, sizes, notes)

    def obtain_control_topic(self) -> Topic:
        """Tasks that start later need the commands too, so they are kept if that is allowed."""
        name = control_topic(self._config)
        return self._obtain(name, 1, UNCOMPACTED, True, {"retention.ms": "-1"})

    def _internal_besides(self, used: Container[str]) -> Iterator[Topic]:
        for name in sorted(self.admin.list_topics()):
            wanted = is_internal(self._config, name) and name not in used
            if wanted and (topic := self.describe(name)):
                yield topic

    def group_offsets(self, group: str) -> dict[TopicPartition, OffsetAndMetadata]:
        if self._is_minimal:
            return {}
        return dict(_through_failover(lambda: self.admin.list_group_offsets(group))[group])

    def members(self, group: str) -> list[Member] | None:
        """None if that may not be asked."""
        try:
            found = _through_failover(lambda: self.admin.describe_groups([group]))[group]
        except errors.GroupAuthorizationFailedError:
            return None
        if found["error"] and "GroupIdNotFound" not in found["error"]:
            return None
        return [Member(each["client_id"], _subscribed(each)) for each in found["members"]]

    def describe(self, name: str) -> Topic | None:
        [found] = _through_failover(lambda: self.admin.describe_topics([name]))
        error = errors.for_code(found["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            return None
        if error is not errors.NoError:
            raise error(name)
        return Topic(name, found.get("topic_id"), len(found["partitions"]))

    def beginnings(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST, "read_uncommitted")

    def ends(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        """Past all that is written, also by transactions that are still open."""
        return self._offsets(partitions, OffsetSpec.LATEST, "read_uncommitted")

    def stable_ends(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        """Up to the first transaction that is still open."""
        return self._offsets(partitions, OffsetSpec.LATEST, "read_committed")

    def _offsets(
        self, partitions: Iterable[TopicPartition], spec: OffsetSpec, isolation: Any
    ) -> dict[TopicPartition, int]:
        if not (wanted := dict.fromkeys(partitions, spec)):
            return {}
        found = _through_failover(
            lambda: self.admin.list_partition_offsets(wanted, isolation, TIMEOUT_MS)
        )
        return {partition: found[partition].offset for partition in wanted}

    def _obtain(
        self,
        name: str,
        partitions: int,
        settings: dict[str, str],
        create: bool,
        tuning: dict[str, str] | None = None,
    ) -> Topic:
        if topic := self.describe(name):
            return topic
        if not create:
            raise UserError(f"{self._config.name} has stored nothing yet: there is no topic {name}")
        try:
            self._create(name, partitions, settings | (tuning or {}))
        except UserError:
            if not tuning:
                raise
            self._create(name, partitions, settings)  # managed services refuse some settings
        self.admin.wait_for_topics([name])
        if topic := self.describe(name):
            return topic
        raise errors.UnknownTopicOrPartitionError(name)

    def _create(self, name: str, partitions: int, settings: dict[str, str]) -> None:
        if self._is_minimal:
            with closing(clients.producer(self._kafka, allow_auto_create_topics=True)) as producer:
                producer.partitions_for(name)
            return
        try:
            self.admin.create_topics({name: {"num_partitions": partitions, "configs": settings}})
        except errors.TopicAlreadyExistsError:
            return  # another worker was first
        except errors.BrokerResponseError as error:
            if isinstance(error, errors.RetriableError):
                raise
            options = "".join(f" --config {key}={value}" for key, value in settings.items())
            raise UserError(
                f"topic {name} is missing, and creating it failed with {type(error).__name__}. "
                f"Have it created:\n  kafka-topics.sh --bootstrap-server {self._kafka.servers[0]} "
                f"--create --topic {name} --partitions {partitions}{options}"
            ) from None
        log.info("Created topic %s", name)

    def _vet(self, state: str, others: list[str]) -> RecordSizes:
        """Check the settings of the topics that workers write."""
        if self._is_minimal:
            return RecordSizes(self._kafka, {})
        deadline = time.monotonic() + SETTLING_SECONDS
        while state not in (found := self._settings([state, *others])):
            if time.monotonic() > deadline:
                raise UserError(
                    f"cannot read the settings of topic {state}, and so cannot tell that Kafka "
                    "will keep the models. Allow DescribeConfigs on it, as docs/security.md says"
                )
            time.sleep(0.2)
        self._require_compaction(state, found[state]["cleanup.policy"])
        sizes = {name: found.get(name, {}).get(SETTING) for name in [state, *others]}
        return RecordSizes(
            self._kafka, {name: int(it) if it else None for name, it in sizes.items()}
        )

    def _settings(self, names: list[str]) -> dict[str, dict[str, str]]:
        """kafka-python gives no error for a topic that it was refused, only no settings."""
        wanted = {"cleanup.policy": "", SETTING: ""}
        resources = [ConfigResource(ConfigResourceType.TOPIC, name, wanted) for name in names]
        described = self.admin.describe_configs(resources, config_filter="all")["topic"]
        return {
            name: {setting: each["value"] for setting, each in settings.items()}
            for name, settings in described.items()
            if "cleanup.policy" in settings
        }

    def _require_compaction(self, name: str, policy: str) -> None:
        if policy != "compact":
            raise UserError(
                f"topic {name} has cleanup.policy={policy}, so Kafka would delete the models. "
                f"Mend it:\n  kafka-configs.sh --bootstrap-server {self._kafka.servers[0]} "
                f"--alter --topic {name} --add-config cleanup.policy=compact"
            )

    @property
    def _is_minimal(self) -> bool:
        """The demo's embedded broker speaks an old protocol, and creates topics only on use."""
        return tuple(self._kafka.client.get("api_version") or (2, 4)) < (2, 4)
