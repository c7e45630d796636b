"""One partition's part of a fetch response, turned into columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from crc32c import crc32c
from kafka.errors import CorruptRecordError
from kafka.record.util import decode_varint

from stream_detect.arrays import Array, Bytes, Ints, Record
from stream_detect.errors import UserError
from stream_detect.events.records import Records, varint
from stream_detect.events.rejects import LARGEST_RECORD
from stream_detect.kafka.clients import wire
from stream_detect.kafka.clients.codecs import CODEC_ERRORS, Codecs

SMALLEST_RECORD_BYTES = 7
MOST_EXPANDED_BYTES = 32 << 20  # records beyond this are left for the next fetch
LARGEST_BATCH_BYTES = 1 << 30  # each part of a batch is decompressed from its start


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
    bodies, index = _expand(data, index, first_offset) if index["codec"].any() else (data, index)
    claimed = int(index["count"].sum())
    if claimed * SMALLEST_RECORD_BYTES > len(bodies):
        raise CorruptRecordError("a batch claims more records than it has room for")
    columns = np.empty((len(wire.RecordColumns._fields), claimed), np.int64)
    count = wire.split_records(data, bodies, index, first_offset, wire.RecordColumns(*columns))
    if count < 0:
        raise CorruptRecordError("a record is malformed")
    records = Records(bodies, *columns[:, :count], partition)  # type: ignore[call-arg]
    if not len(index):
        return Fetched(records, first_offset, -1)
    return Fetched(records, max(first_offset, int(index[-1].next_offset)), int(index[-1].epoch))


def headers_of(records: Records, row: int) -> dict[str, str]:
    section = bytearray(records.data[records.header_starts[row] : records.header_ends[row]])
    count, at = decode_varint(section, 0)
    parts = []  # names and values in turn
    for _ in range(2 * count):
        length, start = decode_varint(section, at)
        at = start + max(length, 0)
        parts.append(section[start:at].decode(errors="replace"))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _index(data: Bytes, aborted: Ints) -> Array:
    index = np.empty(len(data) // wire.HEADER_BYTES, wire.BATCH)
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
    large = index[index["end"] - index["header"] >= wire.LARGE_BATCH_BYTES]
    for header, end, crc in large[["header", "end", "crc"]].tolist():
        if crc32c(view[header + wire.ATTRIBUTES_AT : end]) != crc:
            raise CorruptRecordError("a batch fails its checksum")
    return index


def _expand(data: Bytes, index: Array, first_offset: int) -> tuple[Bytes, Array]:
    """The batches' uncompressed bodies in one buffer, and an index that points into it."""
    view, codecs = data.data, Codecs(MOST_EXPANDED_BYTES)
    bodies: list[bytes] = []
    size = 0
    try:
        for start, end, count, codec in index[["start", "end", "count", "codec"]].tolist():
            body = codecs.whole(codec, view[start:end]) if count else b""
            if body is None and size:
                break
            if body is None:
                stream = codecs.stream(codec, view[start:end])
                bodies.append(_part(stream, data, index[len(bodies)], first_offset))
                break
            bodies.append(body)
            size += len(body)
            if size > MOST_EXPANDED_BYTES:
                break
    except UserError:
        raise
    except CODEC_ERRORS as error:
        raise CorruptRecordError(f"a batch cannot be decompressed: {error!r}") from error
    index = index[: len(bodies)]
    lengths = np.fromiter(map(len, bodies), np.int64, len(bodies))
    index["end"] = np.cumsum(lengths)
    index["start"] = index["end"] - lengths
    return np.frombuffer(b"".join(bodies), np.uint8), index


def _part(stream: BinaryIO, data: Bytes, batch: Record, first_offset: int) -> bytes:
    """The next records of a batch that is too large to hold. Its row is cut to them."""
    base = int.from_bytes(data[batch.header :][:8].tobytes(), signed=True)
    buffer, skipping, read = b"", 0, 0
    while chunk := stream.read(MOST_EXPANDED_BYTES):
        if (read := read + len(chunk)) > LARGEST_BATCH_BYTES:
            raise UserError(
                f"the batch at offset {base} expands to over {LARGEST_BATCH_BYTES >> 30} GiB, "
                f"which cannot be read. Move the group's offset to {batch.next_offset}"
            )
        buffer, skipping = buffer + chunk[skipping:], max(skipping - len(chunk), 0)
        start, end, count, last = wire.whole_records(
            np.frombuffer(buffer, np.uint8), first_offset - base
        )
        if count:
            part = buffer[start:end]
            break
        buffer = buffer[end:]
        if len(buffer) >= MOST_EXPANDED_BYTES:  # and all of it is the beginning of one record
            length, time, last = wire.record_heading(np.frombuffer(buffer, np.uint8))
            if last >= first_offset - base:
                part, count = _too_large(time, last), 1
                break
            buffer, skipping = b"", length - len(buffer)
    else:
        part, count, last = b"", 0, batch.next_offset - base - 1
    batch.count, batch.next_offset = count, base + last + 1
    return part


def _too_large(time_delta: int, offset_delta: int) -> bytes:
    """In place of a record that cannot be held, one that is rejected for its size all the same."""
    size = LARGEST_RECORD + 1
    heading = b"\0" + b"".join(map(varint, (time_delta, offset_delta, -1, size)))
    return varint(len(heading) + size + 1) + heading + bytes(size + 1)
