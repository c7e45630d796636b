"""Polling that yields columns instead of an object per record.

This is the only file that touches kafka-python's private parts, and why its version is pinned.
"""

import ssl
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import InvalidReceiveError, KafkaConnectionError
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol.frame import KafkaBytes
from kafka.protocol.parser import KafkaProtocol
from kafka.protocol.schemas.fields.codecs import Int32

from stream_detect.kafka.split import Fetched, split

SIZE_BYTES = 4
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


class _Frame(KafkaBytes):
    """A response or its size, read from the socket into place, and decoded without a copy."""

    filled = 0

    def read(self, nbytes: int | None = None) -> Any:
        rest = memoryview(self)[self.tell() :]  # type: ignore[no-untyped-call]
        return rest if nbytes is None else KafkaBytes.read(self, nbytes)


def _receive(transport: Any) -> tuple[list[_Frame], Exception | None]:
    """The responses that are complete. kafka-python's own loop reads 4 KiB at a time, and then
    copies each byte five times, which costs more than all our decoding.
    """
    frames: list[_Frame] = []
    arriving = vars(transport).setdefault("arriving", [_Frame(SIZE_BYTES)])  # size, then body
    failure: Exception = KafkaConnectionError("socket disconnected")
    try:
        while count := transport._sock.recv_into(memoryview(arriving[-1])[arriving[-1].filled :]):
            arriving[-1].filled += count
            if arriving[-1].filled < len(arriving[-1]):
                continue
            if len(arriving) == 1:
                size = Int32.decode(arriving[0])
                transport._protocol.parser._validate_frame_size(size)
                arriving.append(_Frame(size))
            else:
                frames.append(arriving.pop())
                arriving[0] = _Frame(SIZE_BYTES)
    except (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return frames, None
    except InvalidReceiveError as error:
        return [], error
    except OSError as error:
        failure = KafkaConnectionError(error)
    # A broker's last words say why it hung up. The next read finds the connection closed again.
    return frames, None if frames else failure


def _decode(parser: Any, frames: list[_Frame]) -> list[Any]:
    return [parser._process_response(frame) for frame in frames]


setattr(KafkaProtocol, "receive_bytes", _decode)  # noqa: B010
for _transport in (KafkaTCPTransport, KafkaSSLTransport):
    setattr(_transport, "_sock_recv", _receive)  # noqa: B010
