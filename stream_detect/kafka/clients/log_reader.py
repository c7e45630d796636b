"""Reading given ranges of partitions, outside the group."""

import time
from collections.abc import Callable, Iterator

import numpy as np
from kafka import TopicPartition

from stream_detect.config.kafka import Kafka
from stream_detect.events.records import Records
from stream_detect.kafka import clients
from stream_detect.kafka.clients.batches import BatchReader
from stream_detect.kafka.group import WAIT_SECONDS, stuck
from stream_detect.kafka.topics import Cluster


class LogReader:
    """`pulse` is called between fetches, and may raise to interrupt a read."""

    def __init__(self, kafka: Kafka, pulse: Callable[[], None] = lambda: None) -> None:
        self._pulse = pulse
        self._consumer = clients.consumer(kafka, fetch_max_wait_ms=10)
        self._reader = BatchReader(self._consumer)

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)

    def read_all(self, cluster: Cluster, name: str) -> Iterator[Records]:
        """A whole topic, if there is one."""
        topic = cluster.describe(name)
        partitions = topic.all() if topic else []
        beginnings, ends = cluster.beginnings(partitions), cluster.ends(partitions)
        for partition in partitions:
            yield from self.read(partition, beginnings[partition], ends[partition])

    def read(self, partition: TopicPartition, start: int, end: int) -> Iterator[Records]:
        """The committed records in this range. It waits for transactions that are open there."""
        if start < end:
            self._consumer.assign([partition])
            self._consumer.seek(partition, start)
        moved_at = time.monotonic()
        while start < end:
            self._pulse()
            if time.monotonic() - moved_at > WAIT_SECONDS:
                raise stuck(f"{partition.topic}/{partition.partition} at offset {start}")
            for _, fetched in self._reader.poll(200):
                start, records = fetched.next_offset, fetched.records
                if start < end:
                    self._reader.prefetch()
                yield records.take(slice(int(np.searchsorted(records.offsets, end))))
                moved_at = time.monotonic()
