"""Columns in few bytes, since each byte of a shuffle is copied many times on its way."""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Bytes, Ints
from stream_detect.compiled import kernel
from stream_detect.events.batch import Texts
from stream_detect.events.values.texts import first_of_each

# Columns are little-endian. A bytearray is decoded into aligned, writable memory.
PackedTexts = tuple[bytearray, bytearray, bytearray]  # data, lengths and hashes


class PackedInts(NamedTuple):
    least: int
    width: int  # in bytes
    above: bytearray  # how far above the least each is


def pack_ints(column: Ints) -> PackedInts:
    least, most = (int(column.min()), int(column.max())) if len(column) else (0, 0)
    above = (column - least).astype(np.min_scalar_type(most - least))
    return PackedInts(least, above.itemsize, bytearray(above.data))


def unpack_ints(packed: PackedInts) -> Ints:
    if packed.width not in (1, 2, 4, 8) or not -(1 << 63) <= packed.least < 1 << 63:
        raise ValueError("its integers are malformed")
    column = np.frombuffer(packed.above, f"<u{packed.width}").astype(np.int64)
    column += packed.least
    return column


def pack_texts(texts: Texts, rows: Ints) -> tuple[PackedTexts, PackedInts]:
    """Each different text of these rows once, and which of them each row has."""
    firsts, codes = first_of_each(texts.hashes[rows])
    different = texts.take(rows[firsts])
    lengths = different.ends - different.starts
    data = np.empty(lengths.sum(), np.uint8)
    _gather(different.data, different.starts, different.ends, data)
    packed = bytearray(data), bytearray(lengths.astype(np.uint16)), bytearray(different.hashes)
    return packed, pack_ints(codes)


def unpack_texts(packed: PackedTexts, codes: PackedInts | None) -> Texts:
    """Without codes, each row has a text of its own."""
    data, lengths = np.frombuffer(packed[0], np.uint8), np.frombuffer(packed[1], np.uint16)
    hashes, ends = np.frombuffer(packed[2], np.uint64), np.cumsum(lengths, dtype=np.int64)
    if lengths.sum() != len(data) or len(hashes) != len(lengths):
        raise ValueError("its texts are cut short")
    texts = Texts(data, ends - lengths, ends, hashes)
    return texts if codes is None else texts.take(unpack_ints(codes))


@kernel
def _gather(data: Bytes, starts: Ints, ends: Ints, out: Bytes) -> None:
    at = 0
    for row in range(len(starts)):
        for position in range(starts[row], ends[row]):
            out[np.uint64(at)] = data[np.uint64(position)]
            at += 1
