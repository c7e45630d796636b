"""`stream-detect state`: looking at what is stored, and changing it while no worker runs."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from kafka.errors import KafkaError
from kafka.structs import ConsumerGroupMetadata

from stream_detect.config import Config
from stream_detect.errors import UserError
from stream_detect.events.registry import RegistryUnavailable
from stream_detect.kafka.group import Committed, ConsumerGroup
from stream_detect.kafka.service import refusals_explained
from stream_detect.kafka.state import store
from stream_detect.kafka.state.ownership import claim, former_layout
from stream_detect.kafka.state.restore import Mending, Restorer
from stream_detect.kafka.task import Task
from stream_detect.kafka.topics import Cluster, Layout
from stream_detect.kafka.transactions import Transactions

JOIN_SECONDS = 60


@contextmanager
def _connected(
    config: Config, create: bool, former_topic: str | None = None
) -> Iterator[tuple[Layout, Cluster, Restorer]]:
    try:
        with refusals_explained(), closing(Cluster(config)) as cluster:
            if former_topic is None:
                layout = claim(config, cluster, create)
            else:
                layout = former_layout(cluster.layout(create), cluster, former_topic)
            with closing(Restorer(layout, cluster)) as restorer:
                yield layout, cluster, restorer
    except (KafkaError, RegistryUnavailable) as error:
        raise UserError(f"{error}. It is safe to try again") from None


def inspect(config: Config) -> Iterator[Task]:
    """Each partition's task as of its last commit. It writes nothing, so workers may be running."""
    with _connected(config, create=False) as (layout, _, restorer):
        yield from restorer.peek(layout.partitions)


def knowing(config: Config, monitors: list[str], key: str) -> list[str]:
    """Those of these monitors that know the key."""
    return sorted(
        {
            name
            for task in inspect(config)
            for name in monitors
            if name in task.states and task.engine.describe(name, key)
        }
    )


class Maintenance:
    """Joins the group as its only member, so that a worker that starts meanwhile fences it.

    With `former_topic`, it works on what the configuration's name has stored of that topic.
    """

    def __init__(self, config: Config, former_topic: str | None = None) -> None:
        self._config, self._former_topic = config, former_topic

    def __enter__(self) -> "Maintenance":
        with ExitStack() as stack:
            connection = stack.enter_context(_connected(self._config, True, self._former_topic))
            self._layout, self._cluster, self._restorer = connection
            self._refuse_if_running()
            self._transactions = stack.enter_context(closing(Transactions(self._layout)))
            group = stack.enter_context(closing(ConsumerGroup(self._layout)))
            self._member = self._join(group)
            self._committed = group.committed(self._layout.partitions)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.__exit__(*failure)  # type: ignore[arg-type]

    def mend(self, mending: Mending) -> bool:
        """Returns whether anything had to change."""
        mended = False
        for task in self._restorer.restore(self._committed, mending):
            if not task.progress.snapshot:
                self._save(task)
                mended = True
        return mended

    def forget(self, monitors: list[str], key: str) -> list[str]:
        """Drop a key and resolve its incidents. Returns the monitors that knew it."""
        knew = set()
        for task in self._restorer.restore(self._committed):
            for name in monitors:
                if name in task.states and (output := task.engine.forget(name, key)):
                    knew.add(name)
                    task.emit(output)
                    task.progress.snapshot = b""
            if not task.progress.snapshot:
                self._save(task)
        return sorted(knew)

    def reset(self, rewind: bool) -> None:
        """Delete all state, readable or not. The input stays where it is, unless it is rewound."""
        partitions, source = self._layout.partitions, self._layout.kafka.topic
        # A former input, and its output topics, may have been deleted.
        topics = filter(None, map(self._cluster.describe, self._layout.stages))
        present = [partition for topic in topics for partition in topic.all()]
        kafka = self._layout.kafka
        outputs = [kafka.alert_topic, *([kafka.pages_topic] if self._layout.notes else [])]
        outputs = list(filter(self._cluster.describe, outputs))
        beginnings, ends = self._cluster.beginnings(present), self._cluster.ends(present)
        farewell = self._transactions.output(self._restorer.farewell(partitions))
        messages = [message for message in farewell if message.topic in outputs]
        offsets = {}
        for partition, stored in self._restorer.stored(partitions):
            deletions = [(store.key_of(partition, name), None) for name in stored.values]
            messages += self._transactions.state(partition, deletions)
        for partition in present:
            committed, offset = self._committed[partition], ends[partition]
            if partition.topic == source and committed and not rewind:
                offset = max(beginnings[partition], min(committed.offset, offset))
            elif partition.topic == source and (rewind or self._layout.kafka.start == "earliest"):
                offset = beginnings[partition]
            offsets[partition] = Committed(offset)
        self._transactions.write(self._member, messages, offsets)

    def _save(self, task: Task) -> None:
        upload = store.Upload(task, self._layout)
        while not upload.done:
            self._transactions.commit(self._member, [task], upload)

    def _refuse_if_running(self) -> None:
        name = self._config.name
        if members := self._cluster.members(name):
            raise UserError(
                f"group {name} has {len(members)} running worker(s). Stop them first; "
                "one that was killed leaves the group within its session timeout"
            )

    def _join(self, group: ConsumerGroup) -> ConsumerGroupMetadata:
        deadline = time.monotonic() + JOIN_SECONDS
        while not group.member and time.monotonic() < deadline:
            group.poll(200)
        if not group.member or group.consumer.assignment() != set(self._layout.partitions):
            raise UserError(
                f"could not take all partitions of {self._config.name}: stop its workers"
            )
        return group.member
