"""Columns of text, and the hash by which the engine knows a value."""

from collections.abc import Sequence

import numpy as np

from stream_detect.arrays import Bytes, Hashes, Ints
from stream_detect.compiled import helper, kernel
from stream_detect.events.batch import Texts


def texts_of(values: Sequence[str | None]) -> Texts:
    encoded = [(value or "").encode(errors="backslashreplace") for value in values]
    lengths = np.array([len(value) for value in encoded], np.int64)
    ends = np.cumsum(lengths)
    data = np.frombuffer(bytearray().join(encoded), np.uint8)
    hashes = np.array([value is not None for value in values], np.uint64)
    starts = ends - lengths
    hash_spans(data, starts, ends, hashes)
    return Texts(data, starts, ends, hashes)


@kernel
def hash_spans(data: Bytes, starts: Ints, ends: Ints, hashes: Hashes) -> None:
    """Replace each entry of `hashes` that is not 0. Snapshots hold these, so they cannot change."""
    for row in range(len(hashes)):
        if not hashes[row]:
            continue
        state = _mix(np.uint64(ends[row] - starts[row] + 1))
        for start in range(starts[row], ends[row], 8):
            word = np.uint64(0)
            for at in range(start, min(start + 8, ends[row])):
                word = word << np.uint64(8) | np.uint64(data[np.uint64(at)])
            state = _mix(state ^ word)
        hashes[row] = state if state else np.uint64(1)


@helper
def _mix(word: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64: every input bit reaches every output bit."""
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> np.uint64(31)
