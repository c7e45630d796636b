"""Records as one tree, in which a feed finds its events. Each step takes whole arrays of nodes.

What a feed computes becomes nodes too, so that a field is always just an array of nodes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stream_detect.arrays import Array, Bools, Bytes, Floats, Ints
from stream_detect.events.batch import Texts
from stream_detect.events.cells import (
    COMPOUND,
    END,
    FLOAT,
    KIND,
    NULL,
    START,
    TEXT,
    Cells,
    Spans,
    read_only,
)
from stream_detect.events.feeds import tree_scan as scan
from stream_detect.events.feeds.tree_scan import ARRAY, OBJECT
from stream_detect.events.objects import python_value
from stream_detect.events.rejects import DEEPEST_NESTING, NOT_AN_OBJECT
from stream_detect.events.values import scalars
from stream_detect.events.values.texts import hash_spans, is_among, read_texts, texts_of

Nodes = Ints  # 0 where there is none
USUAL_BYTES = 4  # of a record, for each node


class Tree:
    def __init__(self, data: Bytes) -> None:
        self._buffer, self._nodes = np.empty(2 * len(data), np.uint8), np.zeros(1, scan.NODE)
        self._used = np.array([(1, 0)], scan.USED)
        self._node_count, self._size = self._used["nodes"], self._used["bytes"]
        self.data = data[:0]
        self._append(data)

    def clear(self) -> None:
        """Drop all nodes, and keep the data to which their cells point."""
        self._node_count[0] = 1

    def add_json(self, starts: Ints, ends: Ints, reasons: Ints) -> Nodes:
        """Records that are not valid get a reason, and no node."""
        self.spare_bytes(int((ends - starts).sum()))
        roots = self._parse(partial(scan.add_json, self.data, self._buffer), starts, ends, reasons)
        if len(rows := np.flatnonzero((reasons == 0) & self.is_scalar(roots))):
            self._open_strings(roots[rows])
            reasons[rows[self.is_scalar(roots[rows])]] = NOT_AN_OBJECT
        return np.where(reasons == 0, roots, 0)

    def add_protobuf(
        self, starts: Ints, ends: Ints, reasons: Ints, rules: Array, names: bytes
    ) -> Nodes:
        """`rules` name their fields by spans of `names`."""
        rules, shift = rules.copy(), self._append(np.frombuffer(names, np.uint8))
        rules["name_start"] += shift
        rules["name_end"] += shift
        return self._parse(partial(scan.add_protobuf, self.data, rules), starts, ends, reasons)

    def add(self, kinds: Array | int, starts: Ints, ends: Ints | int = 0) -> Nodes:
        """New nodes with these cells."""
        first = self._node_count[0]
        new = self._with_room(len(starts))[first:]
        new.view(np.uint8).fill(0)
        new["kind"], new["start"], new["end"] = kinds, starts, ends
        self._node_count[0] += len(starts)
        return np.arange(first, self._node_count[0])

    def add_numbers(self, numbers: Floats) -> Nodes:
        return self.add(FLOAT, np.ascontiguousarray(numbers).view(np.int64))

    def add_texts(self, texts: Texts | Spans) -> Nodes:
        shift = self._append(texts.data)
        kinds = np.where(texts.hashes != 0, TEXT, NULL) if isinstance(texts, Texts) else TEXT
        return self.add(kinds, texts.starts + shift, texts.ends + shift)

    def add_cells(self, cells: Cells) -> Nodes:
        """In the shape of their table. Their buffer is the tree's, perhaps extended."""
        self._append(cells.data[self._size[0] :])
        table = cells.table.reshape(-1, 3)
        nodes = self.add(table[:, KIND], table[:, START], table[:, END])
        return np.where(table[:, KIND], nodes, 0).reshape(cells.table.shape[:2])

    def add_arrays(self, owners: Ints, items: Nodes, count: int) -> Nodes:
        """So many, with these items. The owners are sorted."""
        self._name(items, positions(owners), scan.BY_POSITION)
        return self._add_compounds(ARRAY, owners, items, count)

    def add_maps(self, owners: Ints, members: Nodes, names: Texts, count: int) -> Nodes:
        self._name(members, names.starts + self._append(names.data), names.ends - names.starts)
        return self._add_compounds(OBJECT, owners, members, count)

    def add_objects(self, members: dict[str, Nodes], count: int) -> Nodes:
        """So many, all with the same names."""
        owners, which = np.divmod(np.arange(count * len(members)), max(len(members), 1))
        nodes = np.array(list(members.values()), np.int64).T.ravel()
        return self.add_maps(owners, nodes, texts_of(list(members)).take(which), count)

    def get(self, nodes: Nodes, path: str) -> Nodes:
        """As everywhere, a path may name a member that holds a dot, or reach into a string."""
        found = self._member(nodes, path)
        for cut in (at for at, letter in enumerate(path) if letter == "."):
            if not found.all() and (holders := self._member(nodes, path[:cut])).any():
                found = either(found, self.get(holders, path[cut + 1 :]))
        return found

    def items(self, nodes: Nodes) -> tuple[Ints, Nodes]:
        """The items of arrays, each with its row among `nodes`. Any other node is its own item."""
        if (others := nodes[self.is_scalar(nodes)]).any():
            self._open_strings(others)
            nodes = nodes * self.has_value(nodes)
        return self._list(nodes, ARRAY)

    def members(self, nodes: Nodes) -> tuple[Ints, Nodes]:
        """Likewise, but objects are opened too."""
        return self._list(nodes, OBJECT)

    def without_repeats(self, nodes: Nodes) -> tuple[Nodes, Ints]:
        """One for each run of those that share their members, and which of them each is."""
        firsts = np.where(self.is_scalar(nodes), -nodes, self._nodes["first"][nodes])
        is_new = np.r_[True, firsts[1:] != firsts[:-1]][: len(nodes)]
        return nodes[is_new], np.cumsum(is_new) - 1

    def has_value(self, nodes: Nodes) -> Bools:
        known: Bools = self._nodes["kind"][nodes] > NULL
        return known

    def has_members(self, nodes: Nodes) -> Bools:
        filled: Bools = self._nodes["first"][nodes] != 0
        return filled

    def is_scalar(self, nodes: Nodes) -> Bools:
        scalar: Bools = self._nodes["shape"][nodes] < ARRAY
        return scalar

    def is_among(self, nodes: Nodes, *words: str) -> Bools:
        return is_among(hashed(self.spans(nodes)), *words)

    def cells(self, nodes: Nodes, of_names: bool = False) -> Cells:
        """`nodes` is one column, or several."""
        columns = np.ascontiguousarray(nodes if nodes.ndim == 2 else nodes[None])
        table = np.empty((columns.shape[1], len(columns), 3), np.int64)
        scan.copy_cells(self._nodes, columns, of_names, table)
        return Cells(self.data, table, np.zeros(len(table), np.int64))

    def spans(self, nodes: Nodes, of_names: bool = False) -> Spans:
        """As text in the tree's data, where most is already. It is empty if there is none."""
        starts, ends = np.empty((2, len(nodes)), np.int64)
        if scan.copy_spans(self._nodes, np.ascontiguousarray(nodes), of_names, starts, ends):
            others = np.flatnonzero(starts < 0)
            spelled = read_texts(self.cells(nodes[others], of_names), 0)
            shift = self._append(spelled.data)
            starts[others], ends[others] = spelled.starts + shift, spelled.ends + shift
        return Spans(self.data, starts, ends)

    def texts(self, nodes: Nodes) -> Texts:
        return read_texts(self.cells(nodes), 0)

    def numbers(self, nodes: Nodes) -> Floats:
        """NaN where there is none."""
        cells, numbers = self.cells(nodes), np.empty((1, len(nodes)))
        if scalars.read_numbers(cells.data, cells.table, ord("."), numbers):
            for row in np.flatnonzero(numbers[0] == scalars.HARD).tolist():
                numbers[0, row] = float(cells.span(row, 0).strip(bytes(range(33))))
            numbers[np.isinf(numbers)] = np.nan
        return numbers.ravel()

    def python_value(self, node: int) -> Any:
        """Slowly, as JSON would have it."""
        one = np.array([node])
        if self.is_scalar(one)[0]:
            return python_value(self.cells(one), 0, 0)
        _, members = self.members(one)
        names, cells = self.cells(members, of_names=True), self.cells(members)
        values = {
            python_value(names, row, 0): python_value(cells, row, 0)
            if is_scalar
            else self.python_value(members[row])
            for row, is_scalar in enumerate(self.is_scalar(members))
        }
        return values if self._nodes["shape"][node] == OBJECT else list(values.values())

    def spare_bytes(self, size: int) -> Bytes:
        """Room after the data. Text that is written there is added without being moved."""
        used = self._size[0]
        if used + size > len(self._buffer):
            self._buffer = np.empty(2 * used + size, np.uint8)
            self._buffer[:used] = self.data
        return self._buffer[used : used + size]

    def _append(self, data: Bytes) -> int:
        self.spare_bytes(len(data))[:] = data
        self._size[0] += len(data)
        self.data = read_only(self._buffer[: self._size[0]])
        return len(self.data) - len(data)

    def _with_room(self, count: int) -> Array:
        """The nodes, with exactly so many spare ones."""
        used = self._node_count[0]
        if used + count > len(self._nodes):
            nodes, self._nodes = self._nodes[:used], np.empty(2 * used + count, scan.NODE)
            self._nodes[:used].view(np.uint8)[:] = nodes.view(np.uint8)
        return self._nodes[: used + count]

    def _parse(self, add: Callable[..., bool], starts: Ints, ends: Ints, reasons: Ints) -> Nodes:
        records = np.zeros(len(starts), scan.PARSED)
        records["start"], records["end"], records["reason"] = starts, ends, reasons
        room = int((ends - starts).sum()) // USUAL_BYTES + len(starts)
        levels = partial(np.zeros, (DEEPEST_NESTING + 1, max(scan.SLOTS, DEEPEST_NESTING)))
        while not add(records, self._with_room(room), self._used, levels(scan.LEVEL)):
            room *= 3
        reasons[:], self.data = records["reason"], read_only(self._buffer[: self._size[0]])
        return np.where(reasons == 0, records["root"], 0)

    def _name(self, nodes: Nodes, starts: Ints, sizes: Ints | int) -> None:
        self._nodes["name"][nodes], self._nodes["name_size"][nodes] = starts, sizes
        self._nodes[:1].view(np.uint8).fill(0)

    def _add_compounds(self, shape: int, owners: Ints, members: Nodes, count: int) -> Nodes:
        nodes = self.add(COMPOUND, np.zeros(count, np.int64))
        owners, members = owners[members != 0], members[members != 0]
        firsts = np.diff(owners, prepend=-1) != 0
        self._nodes["shape"][nodes] = shape
        self._nodes["first"][nodes[owners[firsts]]] = members[firsts]
        self._nodes["next"][members] = np.roll(members * ~firsts, -1)
        return nodes

    def _member(self, nodes: Nodes, name: str) -> Nodes:
        found, word = np.empty_like(nodes), np.frombuffer(name.encode() + scan.PADDING, np.uint8)
        while scan.find_members(self.data, self._nodes, nodes, word, found):
            self._open_strings(nodes)
        return found

    def _list(self, nodes: Nodes, shapes: int) -> tuple[Ints, Nodes]:
        found = np.empty((2, self._node_count[0]), np.int64)
        while (count := scan.list_members(self._nodes, nodes, shapes, found)) > found.shape[1]:
            found = np.empty((2, count), np.int64)
        return found[0, :count], found[1, :count]

    def _open_strings(self, nodes: Nodes) -> None:
        """Give text that is JSON the members which it spells."""
        texts = nodes[self._nodes["kind"][nodes] == TEXT]
        if len(texts := np.unique(texts[self._nodes["shape"][texts] == scan.SCALAR])):
            starts, ends = self._nodes["start"][texts], self._nodes["end"][texts]
            roots = self.add_json(starts, ends, np.zeros_like(texts))
            self._nodes["first"][texts] = self._nodes["first"][roots]
            self._nodes["shape"][texts] = np.maximum(self._nodes["shape"][roots], scan.PLAIN_TEXT)


def either(preferred: Nodes, other: Nodes) -> Nodes:
    return np.where(preferred != 0, preferred, other)


def scattered(rows: Ints, nodes: Nodes, size: int) -> Nodes:
    """These nodes at these rows, and none at the others."""
    found = np.zeros(size, np.int64)
    found[rows] = nodes
    return found


def positions(owners: Ints) -> Ints:
    """Each one's place among those of its owner. The owners are sorted."""
    counts = np.bincount(owners)
    return np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def hashed(spans: Spans) -> Texts:
    hashes = np.ones(len(spans.starts), np.uint64)
    hash_spans(read_only(spans.data), spans.starts, spans.ends, hashes)
    return Texts(*spans, hashes)
