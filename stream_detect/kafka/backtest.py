"""`scan --topic`: the tasks of `run` over all that a topic holds, with their shuffles in memory."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from stream_detect.config import Config
from stream_detect.engine import Output
from stream_detect.engine.output import Alert
from stream_detect.errors import UserError
from stream_detect.events.records import Records
from stream_detect.kafka import clients
from stream_detect.kafka.clients.batches import BatchReader
from stream_detect.kafka.clients.sampling import refusal
from stream_detect.kafka.record_sizes import RecordSizes
from stream_detect.kafka.shuffle import blocks
from stream_detect.kafka.task import Outbox, SourceTask, Task
from stream_detect.kafka.tasks import Tasks
from stream_detect.kafka.topics import (
    Cluster,
    Layout,
    Stage,
    Topic,
    notes_topic,
    placement,
    settings_of,
)
from stream_detect.kafka.verification import Verification

PATIENCE_POLLS = 30  # of a second each, in which nothing arrives
ROOM_BYTES = 1 << 20


class Backtest:
    """It joins no group and writes nothing. `listen` hears each engine's output as it comes.

    Without labels, the pages are the alerts.
    """

    def __init__(
        self,
        config: Config,
        listen: Callable[[Output], None],
        on_pages: Callable[[list[Alert]], None] = lambda pages: None,
    ) -> None:
        self.config, self._listen, self._on_pages = config, listen, on_pages
        self.rows = 0
        self.rejects: Counter[str] = Counter()
        self._tasks: dict[TopicPartition, Task] = {}

    def run(self) -> Iterator[float]:
        """Yields the share that has been read."""
        try:
            with closing(Cluster(self.config)) as cluster:
                topic = cluster.input_topic()
                Verification(self.config, cluster, topic).run_if_due()
                firsts, ends = cluster.beginnings(topic.all()), cluster.stable_ends(topic.all())
            if not (total := sum(ends.values()) - sum(firsts.values())):
                raise UserError(f"topic {topic.name} is empty")
            kafka = settings_of(self.config)
            with closing(clients.consumer(kafka, auto_offset_reset="earliest")) as consumer:
                for _ in self._steps(_layout(self.config, topic), _Log(consumer, firsts, ends)):
                    yield self.rows / total
        except KafkaError as error:
            raise refusal(error) from None

    def keys(self, monitor: str) -> int:
        gauges = (task.engine.gauges().get(monitor) for task in self._tasks.values())
        return int(sum(each["keys"] for each in gauges if each))

    def _steps(self, layout: Layout, log: "_Log") -> Iterator[None]:
        tasks = Tasks(layout)
        self._tasks = {each: tasks.make(each) for each in layout.partitions}
        for number, task in enumerate(self._tasks.values()):
            task.emit = partial(self._emit, task, number)  # type: ignore[method-assign]
        sources = [task for task in self._tasks.values() if isinstance(task, SourceTask)]
        for task in sources:
            task.tell_wall_clock(time.time_ns() // 1000)
        reading = list(sources)
        while reading:
            task = min(reading, key=lambda each: each.clock.time)
            if records := log.next(task.partition):
                task.feed(records, int(records.offsets[-1]) + 1)
                self.rows += len(records)
                self.rejects.update(task.outbox.rejects)
            else:
                reading.remove(task)
            for each in sources:
                if each not in reading:
                    each.ended()
            marks = [each.outbox.mark for each in sources if each.outbox.mark]
            self._shuffle(layout, task.outbox.shuffled, marks)
            self._page(layout, is_last=not reading)
            for emptied in self._tasks.values():
                emptied.outbox = Outbox()
            yield

    def _page(self, layout: Layout, is_last: bool) -> None:
        tasks = self._tasks.values()
        if not layout.notes:
            return self._on_pages([alert for task in tasks for alert in task.outbox.alerts])
        pager = self._tasks[layout.notes.topic.all()[0]]
        pager.feed(Records.of([each for task in tasks for each in task.dispatches(ROOM_BYTES)]), 0)
        if is_last:
            pager.ended()
        self._on_pages(pager.outbox.pages)

    def _shuffle(
        self, layout: Layout, events: list[blocks.Timed], marks: list[blocks.Mark]
    ) -> None:
        sources = layout.source.topic.partitions
        for stage in layout.shuffles:
            routed = blocks.route(events, marks, sources, stage.monitors, stage.topic.partitions)
            for partition, block in routed:
                self._tasks[TopicPartition(stage.topic.name, partition)].feed(
                    Records.of([block]), 0
                )

    def _emit(self, task: Task, number: int, output: Output) -> None:
        """Each engine numbers its own keys, so their slots are told apart here."""
        Task.emit(task, output)
        for parts in output.scored.values():
            for at, scored in enumerate(parts):
                slots = np.unique(scored.slots).tolist()
                names = {slot * len(self._tasks) + number: scored.names[slot] for slot in slots}
                parts[at] = replace(
                    scored, slots=scored.slots * len(self._tasks) + number, names=names
                )
        self._listen(output)


def _layout(config: Config, topic: Topic) -> Layout:
    placed = placement(config, topic.partitions)
    source = Stage(topic, placed.pop(topic.name))
    shuffles = [
        Stage(Topic(name, None, topic.partitions if monitors[0].key_fields else 1), monitors)
        for name, monitors in placed.items()
    ]
    notes = Stage(Topic(notes_topic(config), None, 1), []) if config.has_labels else None
    return Layout(config, source, shuffles, [], topic, RecordSizes(settings_of(config), {}), notes)


class _Log:
    """The records that were there at the start, from whichever partition is asked for."""

    def __init__(
        self,
        consumer: KafkaConsumer,
        firsts: dict[TopicPartition, int],
        ends: dict[TopicPartition, int],
    ) -> None:
        self._consumer, self._reader = consumer, BatchReader(consumer)
        self._ends = {each: end for each, end in ends.items() if end > firsts[each]}
        self._waiting = {each: deque[Records]() for each in ends}
        consumer.assign(list(self._ends))
        for partition in self._ends:
            consumer.seek(partition, firsts[partition])

    def next(self, wanted: TopicPartition) -> Records | None:
        waited = 0
        while not self._waiting[wanted] and wanted in self._ends:
            self._consumer.resume(wanted)
            polled = self._reader.poll(1000)
            if (waited := 0 if polled else waited + 1) > PATIENCE_POLLS:
                raise UserError(f"partition {wanted.partition} of {wanted.topic} cannot be read")
            for partition, fetched in polled:
                end = self._ends.get(partition, 0)
                if records := fetched.records.take(np.flatnonzero(fetched.records.offsets < end)):
                    self._waiting[partition].append(records)
                if fetched.next_offset >= end:
                    self._ends.pop(partition, None)
                self._consumer.pause(partition)
        return self._waiting[wanted].popleft() if self._waiting[wanted] else None
