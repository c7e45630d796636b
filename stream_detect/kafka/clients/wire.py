"""Kernels that walk Kafka's record batches (message format 2). They trust no length they read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detect.arrays import Array, Bytes, Ints, record
from stream_detect.compiled import helper, kernel

# Where a batch keeps its fields.
LENGTH_AT, EPOCH_AT, MAGIC_AT, CRC_AT, ATTRIBUTES_AT, LAST_DELTA_AT = 8, 12, 16, 17, 21, 23
FIRST_TIME_AT, MAX_TIME_AT, PRODUCER_AT, COUNT_AT, HEADER_BYTES = 27, 35, 43, 57, 61
CODEC_BITS, APPEND_TIME_BIT, TRANSACTIONAL_BIT, CONTROL_BIT = 7, 8, 16, 32

# An index has one of these for each batch. The first three are positions.
BATCH = record(
    header="i8",
    start="i8",
    end="i8",
    count="i8",
    codec="i8",
    crc="i8",
    next_offset="i8",
    epoch="i8",
)

# From this size on, a call to the processor's checksum instruction beats the loop below.
LARGE_BATCH_BYTES = 1024
MALFORMED, OLD_FORMAT = -1, -2


class RecordColumns(NamedTuple):
    """Those of a `Records`, in its order."""

    starts: Ints
    ends: Ints
    key_starts: Ints
    key_ends: Ints
    header_starts: Ints
    header_ends: Ints
    offsets: Ints
    timestamps: Ints


def _crc_tables() -> NDArray[np.uint32]:
    """Tables for CRC-32C, eight bytes at a time."""
    tables = np.empty((8, 256), np.uint32)
    remainders = np.arange(256, dtype=np.uint32)
    for table in tables:
        for _ in range(8):
            remainders = (remainders >> 1) ^ (remainders & 1) * np.uint32(0x82F63B78)
        table[:] = remainders
    return tables


CRC_TABLES = _crc_tables()


@helper
def _integer(data: Bytes, at: int, size: int) -> int:
    """A signed big-endian integer."""
    value = np.int64(np.int8(data[at]))
    for step in range(1, size):
        value = value << 8 | np.int64(data[np.uint64(at + step)])
    return int(value)


@helper
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag integer and the position after it, which is beyond `end` if it is cut short."""
    value = np.uint64(0)
    shift = 0
    while at < end and shift < 64:
        byte = np.uint64(data[np.uint64(at)])
        at += 1
        value |= (byte & np.uint64(0x7F)) << np.uint64(shift)
        if byte < np.uint64(0x80):
            return int(np.int64(value >> np.uint64(1)) ^ -np.int64(value & np.uint64(1))), at
        shift += 7
    return 0, end + 1


@helper
def _checksum(data: Bytes, at: int, end: int, tables: NDArray[np.uint32]) -> int:
    crc = np.uint64(0xFFFFFFFF)
    low = np.uint64(0xFF)
    while at + 8 <= end:
        folded = np.uint64(0)
        for step in range(8):
            byte = np.uint64(data[np.uint64(at + step)]) ^ (crc >> np.uint64(8 * step) & low)
            folded ^= np.uint64(tables[7 - step, byte])
        crc = folded
        at += 8
    for rest in range(at, end):
        crc = crc >> np.uint64(8) ^ np.uint64(tables[0, (crc ^ np.uint64(data[rest])) & low])
    return int(np.int64(crc) ^ 0xFFFFFFFF)


@helper
def _is_aborted(data: Bytes, at: int, end: int, last_offset: int, aborted: Ints) -> bool:
    """Whether a transactional batch was aborted. A marker ends its entry in `aborted`.

    The marker that follows an aborted transaction's start can only be its abort, so markers
    need no parsing. One that compaction has emptied counts as none.
    """
    producer = _integer(data, at + PRODUCER_AT, 8)
    found = False
    for entry in range(len(aborted)):
        if aborted[entry, 0] == producer and aborted[entry, 1] <= last_offset:
            found = True
            if data[at + ATTRIBUTES_AT + 1] & CONTROL_BIT and end > at + HEADER_BYTES:
                aborted[entry, 0] = -1
    return found


@kernel
def index_batches(data: Bytes, aborted: Ints, tables: NDArray[np.uint32], index: Array) -> int:
    """Fill a row of `index` for each whole batch, and return their number or a negative error.

    `aborted` has a row (producer, first offset) for each aborted transaction. Their batches, and
    markers, get a count of 0. Small batches are checksummed here, large ones by the caller.
    """
    at = batches = 0
    while at + EPOCH_AT <= len(data):
        end = at + EPOCH_AT + _integer(data, at + LENGTH_AT, 4)
        if end > len(data):
            break  # a fetch may end in the middle of a batch
        if end > at + MAGIC_AT and data[at + MAGIC_AT] < 2:
            return OLD_FORMAT
        if end < at + HEADER_BYTES or data[at + MAGIC_AT] != 2:
            return MALFORMED
        crc = _integer(data, at + CRC_AT, 4) & 0xFFFFFFFF
        attributes = data[at + ATTRIBUTES_AT + 1]
        # The demo's embedded broker gives its markers no checksum.
        checked = end - at < LARGE_BATCH_BYTES and (crc != 0 or not attributes & CONTROL_BIT)
        count = _integer(data, at + COUNT_AT, 4)
        if count < 0 or (checked and _checksum(data, at + ATTRIBUTES_AT, end, tables) != crc):
            return MALFORMED
        last_offset = _integer(data, at, 8) + _integer(data, at + LAST_DELTA_AT, 4)
        if attributes & TRANSACTIONAL_BIT and _is_aborted(data, at, end, last_offset, aborted):
            count = 0
        batch = index[batches]
        batch.header, batch.start, batch.end = at, at + HEADER_BYTES, end
        batch.count = 0 if attributes & CONTROL_BIT else count
        batch.codec, batch.crc = attributes & CODEC_BITS, crc
        batch.next_offset, batch.epoch = last_offset + 1, _integer(data, at + EPOCH_AT, 4)
        batches += 1
        at = end
    return batches


@helper
def _span(data: Bytes, at: int, end: int, starts: Ints, ends: Ints, row: int) -> int:
    """Store where a key or a value lies. Returns the position after it, or one beyond `end`."""
    length, at = _varint(data, at, end)
    if length < -1 or length > end - at:
        return end + 1
    starts[row] = -1 if length < 0 else at
    ends[row] = -1 if length < 0 else at + length
    return at + max(length, 0)


@kernel
def split_records(
    headers: Bytes, bodies: Bytes, index: Array, first: int, out: RecordColumns
) -> int:
    """Store the records from offset `first` on, and return their number or MALFORMED.

    The index's `start` and `end` point into `bodies`, which is uncompressed. `out` has room for
    the sum of its `count`.
    """
    row = 0
    for number in range(len(index)):
        batch = index[number]
        header, at, batch_end = batch.header, batch.start, batch.end
        base_offset = _integer(headers, header, 8)
        appended = headers[header + ATTRIBUTES_AT + 1] & APPEND_TIME_BIT
        base_time = _integer(headers, header + (MAX_TIME_AT if appended else FIRST_TIME_AT), 8)
        for _ in range(batch.count):
            length, at = _varint(bodies, at, batch_end)
            if length < 0 or length > batch_end - at:
                return MALFORMED
            end = at + length
            time_delta, at = _varint(bodies, at + 1, end)
            offset_delta, at = _varint(bodies, at, end)
            at = _span(bodies, at, end, out.key_starts, out.key_ends, row)
            at = _span(bodies, at, end, out.starts, out.ends, row)
            if at >= end:
                return MALFORMED
            out.header_starts[row] = at
            out.header_ends[row] = at = end
            out.offsets[row] = base_offset + offset_delta
            out.timestamps[row] = base_time if appended else base_time + time_delta
            if base_offset + offset_delta >= first:
                row += 1
    return row


@helper
def _heading(data: Bytes, at: int) -> tuple[int, int, int]:
    """Where the record that begins here ends, and the deltas of its time and offset."""
    length, at = _varint(data, at, len(data))
    time, after = _varint(data, at + 1, len(data))
    known = after <= len(data) and 0 < length < 1 << 31
    return at + length if known else 1 << 32, time, _varint(data, after, len(data))[0]


@kernel
def record_heading(data: Bytes) -> tuple[int, int, int]:
    return _heading(data, 0)


@kernel
def whole_records(data: Bytes, first: int) -> tuple[int, int, int, int]:
    """Of those from offset delta `first` on: their start, end and number, and the last delta."""
    start = at = count = last = 0
    while at < len(data):
        end, _, delta = _heading(data, at)
        if end > len(data):
            break
        at = end
        if delta < first and not count:
            start = end
        else:
            count, last = count + 1, delta
    return start, at, count, last
