"""What a Kafka record carries beside its value: the key and the headers."""

import numpy as np

from stream_detect.arrays import Bytes, Ints
from stream_detect.compiled import helper, kernel
from stream_detect.events.cells import read_only
from stream_detect.events.records import Records


def header_spans(records: Records, name: str) -> tuple[Ints, Ints]:
    """The value of each record's last header of this name. The start is -1 if there is none."""
    starts, ends = np.full((2, len(records)), -1)
    wanted = np.frombuffer(name.encode(), np.uint8)
    data = read_only(records.data)
    _find_header(data, records.header_starts, records.header_ends, wanted, starts, ends)
    return starts, ends


@kernel
def _find_header(
    data: Bytes, sections: Ints, section_ends: Ints, name: Bytes, starts: Ints, ends: Ints
) -> None:
    for row in range(len(sections)):
        end = section_ends[row]
        _, at = _length(data, sections[row], end)  # the count; the section's end says as much
        while 0 <= at < end:
            length, at = _length(data, at, end)
            if not 0 <= length <= end - at:
                break
            same = length == len(name)
            for byte in range(length if same else 0):
                same &= data[at + byte] == name[byte]
            length, at = _length(data, at + length, end)
            if length > end - at:
                break
            if same:
                starts[row], ends[row] = (at, at + length) if length >= 0 else (-1, -1)
            at += max(length, 0)


@helper
def _length(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag varint and the position after it; -1 and the end if there is none."""
    value = shift = 0
    while 0 <= at < end and shift < 35:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return (value >> 1) ^ -(value & 1), at
    return -1, end
