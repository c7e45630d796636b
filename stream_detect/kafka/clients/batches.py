"""Polling that yields columns instead of an object per record."""

from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord as ConsumerRecord
from kafka.consumer.fetcher import Fetcher

from stream_detect.kafka.clients.split import Fetched, split

PARTITIONS_PER_POLL = 16  # bounds the memory that one poll decompresses


class BatchReader:
    """Takes over a consumer's polling. Discard both after any exception."""

    def __init__(self, consumer: KafkaConsumer) -> None:
        self._consumer: Any = consumer
        self._fetcher = consumer._fetcher  # type: ignore[attr-defined]
        self._fetcher.PartitionRecords = _WholeFetch

    def poll(self, timeout_ms: int) -> list[tuple[TopicPartition, Fetched]]:
        """What has arrived, in each partition's order. A fetch may hold only markers."""
        polled = self._consumer.poll(timeout_ms, max_records=PARTITIONS_PER_POLL)
        return [(partition, each) for partition, fetches in polled.items() for each in fetches]

    def prefetch(self) -> None:
        """Ask for more now, so that it arrives while the caller works."""
        if not self._fetcher._completed_fetches:
            self._fetcher.send_fetches()


class _WholeFetch(Fetcher.PartitionRecords):
    """Hands over a partition's whole response as if it were one record."""

    def __init__(self, fetch_offset: int, tp: TopicPartition, records: Any, **options: Any) -> None:
        super().__init__(fetch_offset, tp, records, **options)
        self._response = records._buffer

    def take(self, n: int | None = None) -> list[Any]:
        aborted = [(each.producer_id, each.first_offset) for each in self.aborted_transactions]
        fetched = split(self._response, self.topic_partition.partition, self.fetch_offset, aborted)
        self.next_fetch_offset, self.leader_epoch = fetched.next_offset, fetched.leader_epoch
        self.bytes_read = len(self._response)
        self.drain()
        return [fetched] if fetched.next_offset > self.fetch_offset else []
