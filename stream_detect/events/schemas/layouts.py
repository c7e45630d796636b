"""What Avro's and Protobuf's types have in common, for those who read a record level by level."""

from collections.abc import Callable, Hashable, Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np

from stream_detect.arrays import Bytes, Ints
from stream_detect.events.cells import Cells, Fanout, read_only
from stream_detect.events.rejects import MOST_VALUES

ROW = 3  # an item is a cell, and then the row of its record


class Format(Protocol):
    def cells(self, data: Bytes, starts: Ints, ends: Ints) -> Cells: ...


class Items(NamedTuple):
    cells: Cells  # one column, whose fanout has each item's record
    reasons: Ints  # by record


class Part(NamedTuple):
    """A member that holds others. A map's items are records of a `key` and a `value`."""

    name: str
    form: Literal["record", "array", "map"]
    items: Callable[[Bytes, Ints, Ints], Items]
    inner: "TypeLayout | None"  # of the items' spans; None if their cells are values already


class TypeLayout(Hashable, Protocol):
    """One type of a schema. Unless it is a record, its only member has an empty name."""

    def scalars(self) -> list[str]: ...

    def parts(self) -> list[Part]: ...

    def format(self, paths: Sequence[str | None]) -> Format: ...


def listed(data: Bytes, starts: Ints, ends: Ints, find: Callable[[Ints, Ints], int]) -> Items:
    """`find` fills in items, as far as there is room, and reasons. It returns the items' number."""
    room = min(int((ends - starts).sum()), 2 * MOST_VALUES)  # each item takes a byte
    items, reasons = np.empty((room, ROW + 1), np.int64), np.zeros(len(starts), np.int64)
    items = items[: find(items, reasons)]
    fanout = Fanout(len(starts), items[:, ROW].copy(), None)
    table = items[:, None, :ROW].copy()
    return Items(Cells(read_only(data), table, np.zeros(len(items), np.int64), fanout), reasons)
