"""How kernels read bytes, integers and whole words. Unsigned indexes skip a sign test."""

import numpy as np

from stream_detect.arrays import Bytes
from stream_detect.compiled import helper
from stream_detect.events.rejects import MALFORMED, TRUNCATED

ONES = np.uint64(0x0101010101010101)
HIGH_BITS = np.uint64(0x8080808080808080)


@helper
def peek(data: Bytes, at: int, end: int) -> int:
    """A byte, or beyond the end 0."""
    return int(np.int64(data[np.uint64(at)])) if at < end else 0


@helper
def varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Its bits, and the position after it or minus the code of a reason to reject."""
    bits = 0
    for shift in range(0, 70, 7):
        if at >= end:
            return 0, -TRUNCATED
        byte = int(np.int64(data[np.uint64(at)]))
        bits |= int(np.int64(byte & 0x7F) << np.int64(shift))
        at += 1
        if byte < 0x80:
            return bits, at
    return 0, -MALFORMED


@helper
def zigzag(bits: int) -> int:
    return (bits >> 1 & 2**63 - 1) ^ -(bits & 1)


@helper
def signed_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    bits, at = varint(data, at, end)
    return zigzag(bits), at


@helper
def little_endian(data: Bytes, at: int, size: int) -> int:
    bits = 0
    for byte in range(size):
        bits |= int(np.int64(data[np.uint64(at + byte)]) << np.int64(8 * byte))
    return bits


@helper
def word_at(data: Bytes, at: int) -> np.uint64:
    """Eight bytes, the first lowest. The compiler makes one load of this."""
    word = np.uint64(0)
    for byte in range(8):
        word |= np.uint64(data[np.uint64(at + byte)]) << np.uint64(8 * byte)
    return word


@helper
def first_marked(marks: np.uint64) -> int:
    """The position of the lowest byte whose high bit is set. There must be one."""
    lowest = (marks & ~marks + np.uint64(1)) >> np.uint64(7)
    return int(np.int64(lowest * np.uint64(0x0001020304050607) >> np.uint64(56)))


@helper
def copy(data: Bytes, start: int, end: int, out: Bytes, at: int) -> int:
    """Returns where the copy ends. Up to seven bytes of `out` beyond that are overwritten."""
    stop = at + end - start
    while start < end and start + 8 <= len(data):
        word = word_at(data, start)
        for byte in range(8):
            out[np.uint64(at + byte)] = word >> np.uint64(8 * byte) & np.uint64(0xFF)
        start, at = start + 8, at + 8
    while start < end:
        out[at], start, at = data[start], start + 1, at + 1
    return stop


@helper
def same(left: Bytes, at: int, right: Bytes, start: int, size: int) -> bool:
    """The ends are compared first, since what differs mostly begins alike."""
    if 0 < size < 8 and at + 8 <= len(left) and start + 8 <= len(right):
        return not (word_at(left, at) ^ word_at(right, start)) << np.uint64(64 - 8 * size)
    while size >= 8:
        size -= 8
        if word_at(left, at + size) != word_at(right, start + size):
            return False
        size = 8 if 0 < size < 8 else size
    while size and left[np.uint64(at + size - 1)] == right[np.uint64(start + size - 1)]:
        size -= 1
    return not size
