"""Polling that yields columns instead of an object per record.

This is the only file that touches kafka-python's private parts, and why its version is pinned.
"""

import ssl
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaConnectionError
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol.frame import KafkaBytes

from stream_detect.kafka.split import Fetched, split

RECEIVE_BYTES = 1 << 18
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


def _receive(transport: Any) -> tuple[bytes, Exception | None]:
    """kafka-python's own loop reads 4 KiB at a time, which costs more than all our decoding."""
    parts, failure = [], KafkaConnectionError("socket disconnected")
    try:
        while part := transport._sock.recv(RECEIVE_BYTES):
            parts.append(part)
    except (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b"".join(parts), None
    except OSError as error:
        failure = KafkaConnectionError(error)
    # A broker's last words say why it hung up. The next read finds the connection closed again.
    return (b"".join(parts), None) if parts else (b"", failure)


def _write(frame: Any, data: bytes) -> None:
    """As kafka-python's, less the extra copy that assigning to a bytearray's slice makes."""
    start, frame._idx = frame._idx, frame._idx + len(data)
    memoryview(frame)[start : frame._idx] = data


setattr(KafkaBytes, "write", _write)  # noqa: B010
for _transport in (KafkaTCPTransport, KafkaSSLTransport):
    setattr(_transport, "_sock_recv", _receive)  # noqa: B010
