"""What a Kafka record carries beside its value: the key and the headers."""

import numpy as np

from stream_detect.arrays import Bytes, Ints
from stream_detect.compiled import kernel
from stream_detect.events import words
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
        _, at = words.signed_varint(data, sections[row], end)  # the count, which the end implies
        while 0 <= at < end:
            length, at = words.signed_varint(data, at, end)
            if at < 0 or not 0 <= length <= end - at:
                break
            same = length == len(name) and words.same(data, at, name, 0, length)
            length, at = words.signed_varint(data, at + length, end)
            if at < 0 or length > end - at:
                break
            if same:
                starts[row], ends[row] = (at, at + length) if length >= 0 else (-1, -1)
            at += max(length, 0)
