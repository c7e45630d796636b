"""The delivery loop. An offset is committed only after its alert was accepted: at least once.

Each committed offset carries, as its metadata, an offset before all that is still open. A
restart reads from there without sending, and so knows what to keep alive with no disk of its own.
"""

import hashlib
import logging
import math
import threading
import time
from collections.abc import Callable
from functools import partial

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from stream_detect.errors import UserError
from stream_detect.forward.entry import Entry
from stream_detect.forward.history import History
from stream_detect.forward.picking import Pages
from stream_detect.forward.receivers.base import Receiver
from stream_detect.forward.receivers.endpoint import Refused, Unavailable
from stream_detect.forward.status import Status
from stream_detect.forward.topic import AlertTopic, is_passing
from stream_detect.kafka.clients import UnreachableError, UntrustedError

log = logging.getLogger(__name__)

KEEP_ALIVE_SECONDS = 30.0
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 30.0
COMMIT_TIMEOUT_MS = 10_000
SURVEY_SECONDS = 5.0


class Stopped(Exception):
    """A stop was asked for while an alert was still undelivered."""


def default_group(name: str, receiver: Receiver) -> str:
    """A group for each destination, so that two forwarders never share their progress."""
    return f"{name}.forward-{hashlib.sha256(receiver.destination.encode()).hexdigest()[:8]}"


class Forwarder:
    def __init__(
        self,
        receiver: Receiver,
        pages: Pages,
        history: History,
        status: Status,
        stop: threading.Event,
        skip_refused: bool,
    ) -> None:
        self._receiver, self._history, self._status = receiver, history, status
        self._pages, self._stop, self._skip_refused = pages, stop, skip_refused
        self._next: dict[TopicPartition, int] = {}  # the first offset not yet read
        self._unsent: list[Entry] = []
        self._sent_at = -math.inf
        self._kept_alive_at = math.inf  # until it is known which incidents are still open

    def run(self, connect: Callable[[], AlertTopic], latest: bool, until_end: bool) -> None:
        """Outlasts any outage of Kafka, unless it is only to run to the end."""
        while not self._stop.is_set():
            try:
                try:
                    with connect() as topic:
                        return self._session(topic, latest, until_end)
                except UnreachableError as error:
                    if until_end or (isinstance(error, UntrustedError) and not self._next):
                        raise
                    log.warning("Waiting for Kafka: %s", str(error).splitlines()[0])
                self._status.failures["kafka"] += 1
                self._keep_alive_if_due()
                self._status.health.beat(False, "Kafka does not answer")
                self._stop.wait(1)
            except Stopped:
                log.info("Stopped with alerts undelivered; the next start will send them")

    def _session(self, topic: AlertTopic, latest: bool, until_end: bool) -> None:
        waiting = partial(self._status.health.beat, False, "the alert topic does not exist")
        if not topic.open(not until_end, waiting):
            return
        if self._next:
            topic.seek(self._next)
        else:
            self._resume(topic, latest)
        if self._stop.is_set():  # what is remembered may be incomplete, so commit nothing
            return
        self._commit(topic)  # or a kill before the first delivery would move the start on
        try:
            self._retrying(self._receiver.greet)
            self._forward(topic, until_end)
        except (Stopped, UserError):
            self._commit(topic)
            raise
        self._commit(topic)

    def _resume(self, topic: AlertTopic, latest: bool) -> None:
        firsts, ends, progress = topic.beginnings(), topic.ends(), topic.progress()
        # A partition that was added since the last commit has to be read in full.
        starts, rewind = dict(ends if latest and not progress else firsts), dict(firsts)
        for partition, (offset, note) in progress.items():
            if firsts[partition] <= offset <= ends[partition]:
                oldest = int(note) if note.isdecimal() else offset
                starts[partition] = offset
                rewind[partition] = max(firsts[partition], min(oldest, offset))
            else:
                log.warning(
                    "Partition %d of %s no longer holds offset %d, so alerts may have been deleted "
                    "undelivered. Carrying on from its oldest alert.",
                    partition.partition,
                    partition.topic,
                    offset,
                )
        topic.seek(rewind)
        for entry in topic.read_up_to(starts):
            self._status.health.beat(False, "looking for open incidents")
            for page in self._pages.sift([entry]):
                self._receiver.remember(page, page.written_at)
        self._next = starts

    def _forward(self, topic: AlertTopic, until_end: bool) -> None:
        surveyed_at, ends = time.time(), topic.ends()
        while not self._stop.is_set():
            self._status.health.beat(True, "")
            if len(ends) < len(topic.partitions):  # the pages topic has been found
                ends = topic.ends()
            self._status.lag = sum(max(ends[p] - self._next.get(p, 0), 0) for p in ends)
            if not self._status.lag:
                known_to = math.inf if until_end else surveyed_at
                self._deliver(topic, self._history.still_open(known_to))
                if self._kept_alive_at == math.inf:
                    self._kept_alive_at = -math.inf
            self._keep_alive_if_due()
            if until_end and not self._status.lag:
                return
            if not until_end and abs(time.time() - surveyed_at) >= SURVEY_SECONDS:
                topic.discover()
                surveyed_at, ends = time.time(), topic.ends()
                self._commit(topic)  # even when idle, or the broker would let the offsets expire
            entries = topic.poll()
            self._next = topic.positions()
            self._deliver(topic, self._history.sift(self._pages.sift(entries)))

    def _deliver(self, topic: AlertTopic, entries: list[Entry]) -> None:
        self._status.alerts["old"] = self._history.passed_over
        self._unsent = entries[:]
        while self._unsent:
            if self._stop.wait(self._sent_at + self._receiver.gap_seconds - time.monotonic()):
                raise Stopped
            self._send(self._unsent[: self._receiver.batch_size])
            self._sent_at = time.monotonic()
            if self._receiver.gap_seconds and self._unsent:  # a crash must not repeat a long run
                self._commit(topic)
        if entries:
            self._commit(topic)

    def _send(self, entries: list[Entry]) -> None:
        try:
            self._retrying(partial(self._receiver.send, entries))
        except Refused as refusal:
            if not self._skip_refused:
                raise UserError(f"{refusal} --skip-refused passes over such alerts.") from None
            if len(entries) > 1:
                for entry in entries:
                    self._send([entry])
                return
            log.error("Passing over the alert %r, which was refused", entries[0].alert["id"])
            self._status.alerts["refused"] += 1
        else:
            self._status.alerts["delivered"] += len(entries)
            for entry in entries:
                self._receiver.remember(entry, time.time())
        del self._unsent[: len(entries)]

    def _keep_alive_if_due(self) -> None:
        if time.monotonic() - self._kept_alive_at >= KEEP_ALIVE_SECONDS:
            self._retrying(self._receiver.keep_alive)
            self._kept_alive_at = time.monotonic()

    def _retrying(self, attempt: Callable[[], None]) -> None:
        backoff = FIRST_RETRY_SECONDS
        while True:
            try:
                attempt()
                return self._status.health.beat(True, "")
            except Unavailable as failure:
                wait = max(backoff, failure.wait_seconds)
                log.warning("Cannot deliver (%s); trying again in %g s", failure, wait)
            self._status.failures["receiver"] += 1
            while wait > 0:  # in slices, or a long wait would look like a hang
                self._status.health.beat(False, "the receiver does not take alerts")
                if self._stop.wait(min(wait, LONGEST_RETRY_SECONDS)):
                    raise Stopped
                wait -= LONGEST_RETRY_SECONDS
            backoff = min(2 * backoff, LONGEST_RETRY_SECONDS)

    def _commit(self, topic: AlertTopic) -> None:
        reached = self._next | self._history.oldest_waiting()
        for entry in self._unsent:
            reached[entry.partition] = min(reached[entry.partition], entry.offset)
        # Every partition goes back to the same moment, or a restart could miss a resolution.
        starts = [each.since or {} for each in self._receiver.followed() + self._pages.followed()]
        offsets = {}
        for partition, offset in reached.items():
            oldest = min((start.get(partition, 0) for start in starts), default="")
            offsets[partition] = OffsetAndMetadata(offset, str(oldest), -1)
        try:
            topic.consumer.commit(offsets, timeout_ms=COMMIT_TIMEOUT_MS)
        except KafkaError as error:
            if not is_passing(error):
                raise UserError(f"cannot save the forwarder's progress: {error}") from None
            log.warning("Cannot save progress for now, so a restart would repeat alerts: %s", error)
