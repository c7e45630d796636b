"""One partition's part of a fetch response, turned into columns."""

import gzip
import struct
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import lz4.frame
import numpy as np
import snappy
import zstandard
from crc32c import crc32c
from kafka.codec import snappy_decode
from kafka.errors import CorruptRecordError

from stream_detect.arrays import Bytes, Ints
from stream_detect.errors import UserError
from stream_detect.events.records import Records
from stream_detect.kafka import wire
from stream_detect.kafka.wire import CODEC, COUNT, CRC, END, EPOCH, HEADER, NEXT_OFFSET, START

SMALLEST_RECORD_BYTES = 7
MOST_EXPANDED_BYTES = 32 << 20  # batches beyond this are left for the next fetch
CODEC_ERRORS = (
    *(OSError, EOFError, KeyError, RuntimeError, ValueError, MemoryError),
    *(zlib.error, zstandard.ZstdError, snappy.UncompressError, struct.error),
)


@dataclass(frozen=True)
class Fetched:
    records: Records
    next_offset: int  # past any markers, aborted records and gaps that follow the records
    leader_epoch: int


def split(
    response: bytes | bytearray | memoryview,
    partition: int,
    first_offset: int,
    aborted: Iterable[tuple[int, int]] = (),
) -> Fetched:
    """The records from `first_offset` on. `aborted` lists (producer, first offset) to leave out."""
    data = np.frombuffer(memoryview(response).toreadonly(), np.uint8)
    index = _index(data, np.array(list(aborted), np.int64).reshape(-1, 2))
    bodies, index = _expand(data, index) if index[:, CODEC].any() else (data, index)
    claimed = int(index[:, COUNT].sum())
    if claimed * SMALLEST_RECORD_BYTES > len(bodies):
        raise CorruptRecordError("a batch claims more records than it has room for")
    columns = np.empty((wire.RECORD_COLUMNS, claimed), np.int64)
    count = wire.split_records(data, bodies, index, first_offset, columns)
    if count < 0:
        raise CorruptRecordError("a record is malformed")
    records = Records(bodies, *columns[:, :count], partition)  # type: ignore[call-arg]
    if not len(index):
        return Fetched(records, first_offset, -1)
    return Fetched(records, max(first_offset, int(index[-1, NEXT_OFFSET])), int(index[-1, EPOCH]))


def _index(data: Bytes, aborted: Ints) -> Ints:
    index = np.empty((len(data) // wire.HEADER_BYTES, wire.INDEX_COLUMNS), np.int64)
    batches = wire.index_batches(data, aborted, wire.CRC_TABLES, index)
    if batches == wire.OLD_FORMAT:
        raise UserError(
            "the topic holds records in the format of Kafka 0.10 or older, which cannot be read; "
            "set `kafka.start: latest`, or move the group's offsets past them"
        )
    if batches < 0:
        raise CorruptRecordError("a batch is malformed or fails its checksum")
    index = index[:batches]
    view = data.data
    large = index[index[:, END] - index[:, HEADER] >= wire.LARGE_BATCH_BYTES]
    for header, end, crc in large[:, [HEADER, END, CRC]].tolist():
        if crc32c(view[header + wire.ATTRIBUTES_AT : end]) != crc:
            raise CorruptRecordError("a batch fails its checksum")
    return index


def _expand(data: Bytes, index: Ints) -> tuple[Bytes, Ints]:
    """The batches' uncompressed bodies in one buffer, and an index that points into it."""
    view, decompressors = data.data, _decompressors()
    bodies: list[bytes] = []
    size = 0
    try:
        for start, end, count, codec in index[:, [START, END, COUNT, CODEC]].tolist():
            bodies.append(decompressors[codec](view[start:end]) if count else b"")
            size += len(bodies[-1])
            if size > MOST_EXPANDED_BYTES:
                break
    except CODEC_ERRORS as error:
        raise CorruptRecordError(f"a batch cannot be decompressed: {error!r}") from error
    index = index[: len(bodies)]
    lengths = np.fromiter(map(len, bodies), np.int64, len(bodies))
    index[:, END] = np.cumsum(lengths)
    index[:, START] = index[:, END] - lengths
    return np.frombuffer(b"".join(bodies), np.uint8), index


def _decompressors() -> dict[int, Callable[[memoryview], bytes]]:
    zstd = zstandard.ZstdDecompressor()
    return {
        0: bytes,
        1: lambda body: gzip.decompress(bytes(body)),
        2: lambda body: snappy_decode(bytes(body)),
        3: lz4.frame.decompress,
        4: lambda body: zstd.decompressobj(read_across_frames=True).decompress(body),
    }
