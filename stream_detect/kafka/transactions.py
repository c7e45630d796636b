"""Writing output, state and offsets as one transaction."""

import os
import socket
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import msgspec
from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import (
    KafkaError,
    KafkaTimeoutError,
    MessageSizeTooLargeError,
    RecordListTooLargeError,
)
from kafka.structs import ConsumerGroupMetadata

from stream_detect.engine.alerting.alerts import headers
from stream_detect.engine.output import Alert
from stream_detect.kafka import clients
from stream_detect.kafka.group import SIGNATURE, Committed
from stream_detect.kafka.rejects import encode_letter
from stream_detect.kafka.shuffle import blocks
from stream_detect.kafka.state import store
from stream_detect.kafka.state.reported import PAGES_HEADER, WRITER_HEADER
from stream_detect.kafka.task import Outbox, Task
from stream_detect.kafka.topics import Layout, dead_letter_topic

ABORT_SECONDS = 2
MS_PER_MESSAGE = 0.25
LONGEST_TIMEOUT_MS = 900_000  # the most that brokers allow by default


class Outgoing(NamedTuple):
    """In the order of `KafkaProducer.send`."""

    topic: str
    value: bytes | None
    key: bytes | None = None
    headers: list[tuple[str, bytes]] | None = None
    partition: int | None = None


class Transactions:
    """After any error, close it and drop its tasks: their state is ahead of what is committed."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._stamps = (f"{SIGNATURE} {run} {n}" for run in [uuid.uuid4().hex] for n in count())
        self._open = False
        self._connect()
        self._usual_timeout_ms = self._timeout_ms

    def _connect(self, **overrides: int) -> None:
        kafka = self._layout.kafka
        worker = kafka.worker_id or f"{socket.gethostname()}-{os.getpid()}"
        self._producer = clients.producer(
            kafka,
            transactional_id=f"{self._layout.config.name}.{worker}",
            linger_ms=1000,  # each transaction flushes, so this only fills its batches
            batch_size=self._layout.sizes.batch_bytes,
            **overrides,
        )
        self._timeout_ms: int = self._producer.config["transaction_timeout_ms"]
        self._patience = self._timeout_ms / 1000 + 5
        try:
            _within(self._patience, self._producer.init_transactions)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._open:  # left open, it would stall every reader until it times out
            with suppress(KafkaError):
                _within(ABORT_SECONDS, self._producer.abort_transaction)
        self._producer.abandon()

    def commit(
        self,
        member: ConsumerGroupMetadata,
        tasks: Iterable[Task],
        upload: store.Upload | None = None,
    ) -> list[Outbox]:
        """Commit the tasks' work and the next part of a snapshot. Returns what was sent."""
        messages = list(self.state(upload.task.partition, upload.next_entries())) if upload else []
        ready = [task for task in tasks if task.changed and task.progress.snapshot]
        outboxes, stamp = [task.outbox for task in ready], next(self._stamps)
        messages += self.output(outboxes)
        for task in ready:
            messages += self._dispatches(task)
            messages += self.state(task.partition, [store.progress_entry(task)])
            news = "".join(f" {name}={number}" for name, number in task.news().items())
            task.committed = Committed(task.progress.offset, stamp + news)
            task.outbox, task.changed = Outbox(), False
        # Offsets are the only fence against a former owner, so blocks alone carry one too.
        touched = [*ready, upload.task] if upload else ready
        if touched:
            self.write(member, messages, {task.partition: task.committed for task in touched})
        return outboxes

    def state(self, owner: TopicPartition, entries: Iterable[store.Entry]) -> Iterator[Outgoing]:
        topic, partition = self._layout.state_partition(owner)
        return (Outgoing(topic, value, key, None, partition) for key, value in entries)

    def write(
        self,
        member: ConsumerGroupMetadata,
        messages: Sequence[Outgoing],
        offsets: Mapping[TopicPartition, Committed],
    ) -> None:
        def transact() -> None:
            producer = self._producer
            producer.begin_transaction()
            self._send(messages)
            reached = {each: OffsetAndMetadata(*offset, -1) for each, offset in offsets.items()}
            producer.send_offsets_to_transaction(reached, member)
            producer.commit_transaction()

        self._allow_time_for(len(messages))
        self._open = True
        _within(self._patience, transact)
        self._open = False

    def _send(self, messages: Sequence[Outgoing]) -> None:
        sent = []
        try:
            for message in messages:
                sent.append(self._producer.send(*message))
            self._producer.flush(self._patience)
            for future in sent:  # the commit itself may succeed although a send has failed
                future.get(0)
        except KafkaError as error:
            # One failure fails what follows it, so look for the cause. `send` raises its own.
            failures = [*(future.exception for future in sent), error]
            for message, failure in zip(messages, failures, strict=False):
                if isinstance(failure, MessageSizeTooLargeError | RecordListTooLargeError):
                    size = len(message.value or b"")
                    raise self._layout.sizes.refusal(message.topic, size) from None
            raise

    def _allow_time_for(self, messages: int) -> None:
        """One event can cause any number of alerts, which would time out on every attempt.

        A producer's timeout is fixed, so this takes another producer until the flood is over.
        """
        usual = self._usual_timeout_ms
        needed = max(usual, min(int(messages * MS_PER_MESSAGE), LONGEST_TIMEOUT_MS))
        if needed > self._timeout_ms or needed == usual < self._timeout_ms:
            self.close()
            self._connect(transaction_timeout_ms=needed)

    def output(self, outboxes: Sequence[Outbox]) -> Iterator[Outgoing]:
        layout, dead_letters = self._layout, dead_letter_topic(self._layout.config)
        alerts, pages = layout.kafka.alert_topic, layout.kafka.pages_topic
        writer, paged = (WRITER_HEADER, layout.config.name.encode()), (PAGES_HEADER, pages.encode())
        for outbox in outboxes:
            for alert in outbox.alerts:
                more = [writer, paged] if alert["id"] in outbox.paged else [writer]
                yield _alert_message(alerts, alert, more)
            for page in outbox.pages:
                yield _alert_message(pages, page, [writer])
            for letter in outbox.dead_letters:
                yield Outgoing(dead_letters, encode_letter(letter, layout.sizes.room(dead_letters)))
        if marks := [outbox.mark for outbox in outboxes if outbox.mark]:
            events = [part for outbox in outboxes for part in outbox.shuffled]
            sources = layout.source.topic.partitions
            for stage in layout.shuffles:
                topic = stage.topic
                size = layout.sizes.room(topic.name) // 2  # the rest is for marks and one event
                routed = blocks.route(
                    events, marks, sources, stage.monitors, topic.partitions, size
                )
                for partition, block in routed:
                    yield Outgoing(topic.name, block, None, None, partition)

    def _dispatches(self, task: Task) -> Iterator[Outgoing]:
        if notes := self._layout.notes:
            for value in task.dispatches(self._layout.sizes.room(notes.topic.name)):
                yield Outgoing(notes.topic.name, value, None, None, 0)


def _alert_message(topic: str, alert: Alert, more: list[tuple[str, bytes]]) -> Outgoing:
    return Outgoing(topic, msgspec.json.encode(alert), alert["key"].encode(), headers(alert) + more)


def _within(seconds: float, action: Callable[[], None]) -> None:
    """The watchdog: kafka-python's transactional calls can wait for ever."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            action()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="transaction", daemon=True).start()
    try:
        outcome.result(seconds)
    except TimeoutError:
        raise KafkaTimeoutError(f"a transaction got no answer in {seconds:.0f} s") from None
