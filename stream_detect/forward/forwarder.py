"""The delivery loop. An offset is committed only after its alert was accepted: at least once.

Each committed offset carries, as its metadata, the offset of the oldest incident still open. A
restart reads from there without sending, and so knows what to keep alive with no disk of its own.
"""

import hashlib
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Literal

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError

from stream_detect.errors import UserError
from stream_detect.forward.endpoint import Refused, Unavailable
from stream_detect.forward.receivers import Receiver
from stream_detect.forward.topic import AlertTopic, Entry

log = logging.getLogger(__name__)

KEEP_ALIVE_SECONDS = 30.0
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 30.0
COMMIT_TIMEOUT_MS = 10_000
RECENT_SECONDS = 3600

Start = Literal["earliest", "recent", "latest"]


class Stopped(Exception):
    """A stop was asked for while an alert was still undelivered."""


def default_group(name: str, receiver: Receiver) -> str:
    """A group for each destination, so that two forwarders never share their progress."""
    urls = " ".join(sorted(endpoint.url for endpoint in receiver.endpoints))
    return f"{name}.forward-{hashlib.sha256(urls.encode()).hexdigest()[:8]}"


class Forwarder:
    def __init__(self, topic: AlertTopic, receiver: Receiver, skip_refused: bool) -> None:
        self._topic = topic
        self._receiver = receiver
        self._skip_refused = skip_refused
        self._next: dict[TopicPartition, int] = {}  # the first offset not yet delivered
        self.delivered = 0

    def run(self, start: Start, until_end: bool) -> None:
        topic = self._topic
        if not topic.open(wait=not until_end):
            return
        self._resume(start)
        if topic.stop.is_set():  # what is remembered may be incomplete, so commit nothing
            return
        self._commit()  # or a kill before the first delivery would move the start on
        try:
            self._forward(topic.ends() if until_end else None)
        except Stopped:
            log.info("Stopped with alerts undelivered; the next start will send them")
        finally:
            self._commit()

    def _resume(self, start: Start) -> None:
        topic, rewind = self._topic, {}
        firsts, ends, progress = topic.beginnings(), topic.ends(), topic.progress()
        if progress or start == "earliest":  # a partition added since has to be read in full
            starts = firsts
        else:
            starts = ends if start == "latest" else topic.since(time.time() - RECENT_SECONDS)
        for partition, first in firsts.items():
            saved = progress.get(partition)
            if saved is None or saved.offset is None:
                offset, oldest = starts[partition], first  # an earlier incident may be open
            elif first <= saved.offset <= ends[partition]:
                offset = saved.offset
                oldest = int(saved.metadata) if saved.metadata.isdecimal() else offset
            else:
                offset = oldest = first
                log.warning(
                    "Partition %d no longer holds offset %d, so alerts may have been deleted "
                    "undelivered. Carrying on from its oldest alert.",
                    partition.partition,
                    saved.offset,
                )
            self._next[partition], rewind[partition] = offset, max(first, oldest)
        topic.seek(rewind)
        for entry in topic.read_up_to(self._next):
            self._receiver.remember(entry)

    def _forward(self, ends: dict[TopicPartition, int] | None) -> None:
        topic, due = self._topic, 0.0
        while not topic.stop.is_set():
            if time.monotonic() >= due:
                self._retrying(self._receiver.keep_alive)
                self._next = topic.positions()  # past any transaction markers
                self._commit()  # even when idle, or the broker would let the offsets expire
                topic.discover()
                due = time.monotonic() + KEEP_ALIVE_SECONDS
            if ends and all(topic.positions()[part] >= end for part, end in ends.items()):
                return
            if entries := topic.poll():
                size = self._receiver.batch_size
                for start in range(0, len(entries), size):
                    if not topic.stop.is_set():
                        self._deliver(entries[start : start + size])
                self._commit()

    def _deliver(self, entries: list[Entry]) -> None:
        try:
            self._retrying(partial(self._receiver.send, entries))
        except Refused as refusal:
            if not self._skip_refused:
                raise UserError(f"{refusal} --skip-refused passes over such alerts.") from None
            if len(entries) > 1:
                for entry in entries:
                    self._deliver([entry])
                return
            log.error("Passing over the alert %r, which was refused", entries[0].alert["id"])
        else:
            self.delivered += len(entries)
            for entry in entries:
                self._receiver.remember(entry)
        self._next |= {entry.partition: entry.offset + 1 for entry in entries}

    def _retrying(self, attempt: Callable[[], None]) -> None:
        wait = FIRST_RETRY_SECONDS
        while True:
            try:
                return attempt()
            except Unavailable as failure:
                log.warning("Cannot deliver (%s); trying again in %g s", failure, wait)
            if self._topic.stop.wait(wait):
                raise Stopped
            wait = min(2 * wait, LONGEST_RETRY_SECONDS)

    def _commit(self) -> None:
        oldest = self._receiver.oldest_open()
        offsets = {
            partition: OffsetAndMetadata(offset, str(oldest.get(partition, "")), -1)
            for partition, offset in self._next.items()
        }
        try:
            self._topic.consumer.commit(offsets, timeout_ms=COMMIT_TIMEOUT_MS)
        except KafkaError as error:
            if not (error.retriable or isinstance(error, KafkaTimeoutError)):
                raise UserError(f"cannot save the forwarder's progress: {error}") from None
            log.warning("Cannot save progress for now, so a restart would repeat alerts: %s", error)
