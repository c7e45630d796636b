"""Avro and Protobuf records as nodes of a tree. Their own formats read them, a level at a time."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Ints
from stream_detect.events.cells import END, START
from stream_detect.events.feeds.tree import Nodes, Tree, either, scattered
from stream_detect.events.rejects import MOST_VALUES, TOO_MANY
from stream_detect.events.schemas.layouts import Part, TypeLayout
from stream_detect.events.schemas.wanted import Wanted, beneath

EVERYTHING = {"": 0}
DEEPEST_LEVEL = 16  # a type may contain itself


class Pieces(NamedTuple):
    """Spans of the tree's data that have one type, and the record of each."""

    starts: Ints
    ends: Ints
    rows: Ints


class Growth:
    """A tree, and how each of its records has fared."""

    def __init__(self, tree: Tree, reasons: Ints) -> None:
        self.tree, self.reasons, self._values = tree, reasons, np.zeros_like(reasons)

    def reject(self, rows: Ints, reasons: Ints) -> None:
        faulty = np.flatnonzero((reasons != 0) & (self.reasons[rows] == 0))
        self.reasons[rows[faulty]] = reasons[faulty]

    def spend(self, rows: Ints, values: int) -> None:
        self._values += values * np.bincount(rows, minlength=len(self.reasons))
        self.reasons[(self._values > MOST_VALUES) & (self.reasons == 0)] = TOO_MANY


class TypeReader:
    """Reads the wanted members of one type. A path that ends here wants all of them."""

    def __init__(self, layout: TypeLayout, wanted: Wanted, depth: int = 0) -> None:
        self._layout, self._wanted, self._depth = layout, wanted, depth
        self._scalars = [name for name in layout.scalars() if self._beneath(name)]
        self._format = layout.format(self._scalars)

    def grow(self, growth: Growth, pieces: Pieces) -> Nodes:
        tree = growth.tree
        cells = self._format.cells(tree.data, pieces.starts, pieces.ends)
        growth.reject(pieces.rows, cells.reasons)
        members = dict(zip(self._scalars, tree.add_cells(cells).T, strict=True))
        for part, inner in self._parts:
            nodes = _grow_part(growth, pieces, part, inner)
            if part.name in members:  # the branches of a union
                nodes = either(nodes * tree.has_members(nodes), either(members[part.name], nodes))
            members[part.name] = nodes
        return members[""] if "" in members else tree.add_objects(members, len(pieces.rows))

    @property
    def width(self) -> int:
        """How many nodes it makes of a piece, at most, besides those of items."""
        return 1 + len(self._scalars) + len(self._parts)

    @cached_property
    def _parts(self) -> list[tuple[Part, "TypeReader | None"]]:
        def level(part: Part) -> TypeReader | None:
            wanted = EVERYTHING if part.form == "map" else self._beneath(part.name)
            return TypeReader(part.inner, wanted, self._depth + 1) if part.inner else None

        parts = self._layout.parts() if self._depth < DEEPEST_LEVEL else []
        return [(part, level(part)) for part in parts if self._beneath(part.name)]

    def _beneath(self, name: str) -> Wanted:
        return self._wanted if "" in self._wanted or not name else beneath(self._wanted, name)


def _grow_part(growth: Growth, pieces: Pieces, part: Part, inner: TypeReader | None) -> Nodes:
    tree, count = growth.tree, len(pieces.rows)
    cells, reasons = part.items(tree.data, pieces.starts, pieces.ends)
    assert cells.fanout
    growth.reject(pieces.rows, reasons)
    growth.spend(pieces.rows[cells.fanout.rows], inner.width if inner else 1)
    kept = np.flatnonzero(growth.reasons[pieces.rows[cells.fanout.rows]] == 0)
    owners, table = cells.fanout.rows[kept], cells.table[kept]
    if inner and len(kept):
        starts, ends = table[:, 0, START].copy(), table[:, 0, END].copy()
        items = inner.grow(growth, Pieces(starts, ends, pieces.rows[owners]))
    else:
        items = tree.add_cells(replace(cells, table=table))[:, 0]
    if part.form == "record":
        return scattered(owners, items, count)
    if part.form == "array":
        return tree.add_arrays(owners, items, count)
    return tree.add_maps(
        owners, tree.get(items, "value"), tree.texts(tree.get(items, "key")), count
    )
