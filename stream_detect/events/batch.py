"""Events as columns: what every format decodes to, and what the engine takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stream_detect.arrays import Bytes, Hashes, Ints

NO_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Texts:
    """A column of text as spans of one UTF-8 buffer, with a stable hash of each value.

    The hash is 0 exactly where the value is null or missing.
    """

    data: Bytes
    starts: Ints
    ends: Ints
    hashes: Hashes

    def __getitem__(self, row: int) -> str | None:
        if not self.hashes[row]:
            return None
        return self.data[self.starts[row] : self.ends[row]].tobytes().decode()

    def take(self, rows: Ints | slice) -> "Texts":
        return Texts(self.data, self.starts[rows], self.ends[rows], self.hashes[rows])


@dataclass(frozen=True)
class Batch:
    """Usable events in their order of arrival. All columns are contiguous and equally long."""

    partitions: Ints  # where each event came from; 0 for a file
    offsets: Ints  # the record's offset, or a file's zero-based data row
    times: Ints  # microseconds since the epoch; NO_TIME throughout if the source has no time
    numbers: dict[str, np.ndarray] = field(default_factory=dict)  # float64, finite or NaN
    texts: dict[str, Texts] = field(default_factory=dict)
    elements: Ints | None = None  # each one's place among its record's events, if it has several

    def __len__(self) -> int:
        return len(self.offsets)

    def only(self, numbers: Iterable[str], texts: Iterable[str]) -> "Batch":
        return replace(
            self,
            numbers={path: self.numbers[path] for path in numbers},
            texts={path: self.texts[path] for path in texts},
        )

    def take(self, rows: Ints | slice) -> "Batch":
        return Batch(
            self.partitions[rows],
            self.offsets[rows],
            self.times[rows],
            {path: column[rows] for path, column in self.numbers.items()},
            {path: column.take(rows) for path, column in self.texts.items()},
            None if self.elements is None else self.elements[rows],
        )


def concat(batches: Sequence[Batch]) -> Batch:
    """Join one or more batches that have the same columns."""
    first = batches[0]
    if len(batches) == 1:
        return first
    elements = [batch.elements for batch in batches if batch.elements is not None]
    return Batch(
        np.concatenate([batch.partitions for batch in batches]),
        np.concatenate([batch.offsets for batch in batches]),
        np.concatenate([batch.times for batch in batches]),
        {path: np.concatenate([each.numbers[path] for each in batches]) for path in first.numbers},
        {path: concat_texts([each.texts[path] for each in batches]) for path in first.texts},
        np.concatenate(elements) if len(elements) == len(batches) else None,
    )


def concat_texts(columns: Sequence[Texts]) -> Texts:
    sizes = np.array([len(column.data) for column in columns])
    shifts = np.repeat(np.cumsum(sizes) - sizes, [len(column.hashes) for column in columns])
    return Texts(
        np.concatenate([column.data for column in columns]),
        np.concatenate([column.starts for column in columns]) + shifts,
        np.concatenate([column.ends for column in columns]) + shifts,
        np.concatenate([column.hashes for column in columns]),
    )
