"""Sending the generated traffic at the pace of the wall clock."""

import threading
import time
from collections.abc import Callable
from itertools import count

from kafka.errors import KafkaError

from stream_detect.config.kafka import Kafka
from stream_detect.demo.traffic import TICKS_PER_SECOND, Planted, Traffic, planted_at
from stream_detect.errors import UserError
from stream_detect.kafka import clients

HISTORY_SECONDS = 600


class TrafficProducer:
    def __init__(self, kafka: Kafka, stop: threading.Event) -> None:
        self._topic, self._stop = kafka.topic, stop
        self._producer = clients.producer(kafka, linger_ms=50, compression_type="lz4")
        self._origin = time.time() // 2 * 2  # on a window's edge, so each run has the same history
        self._traffic = Traffic(round(self._origin * 1000))
        self._ticks = count()
        self.sent = 0

    def backfill(self) -> None:
        """Send a past with no faults, so that the models are warm when the first is planted."""
        for tick in range(-HISTORY_SECONDS * TICKS_PER_SECOND, 0):
            if not self._stop.is_set():
                self._send(tick, [])
        self._producer.flush()

    def calm_until(self, done: Callable[[], bool]) -> None:
        while not (done() or self._stop.is_set()):
            self._live([])

    def with_faults(self, seconds: float | None, announce: Callable[[Planted], None]) -> None:
        for tick in count():
            if self._stop.is_set() or (seconds is not None and tick >= seconds * TICKS_PER_SECOND):
                return
            planted = planted_at(tick)
            for each in planted:
                if each.first:
                    announce(each)
            self._live(planted)

    def close(self) -> None:
        self._producer.close(timeout=5)

    def _live(self, planted: list[Planted]) -> None:
        tick = next(self._ticks)
        self._stop.wait(self._origin + (tick + 1) / TICKS_PER_SECOND - time.time())
        self._send(tick, planted)

    def _send(self, tick: int, planted: list[Planted]) -> None:
        for host, event in self._traffic.records(tick, planted):
            try:
                self._producer.send(self._topic, event, host.encode())
            except KafkaError as error:
                raise UserError(f"cannot send to {self._topic}: {error}") from None
            self.sent += 1
