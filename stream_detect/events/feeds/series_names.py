"""One text out of several: a series' name, and its labels in an order that never varies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Bytes, Ints
from stream_detect.compiled import kernel
from stream_detect.events import words
from stream_detect.events.batch import Texts
from stream_detect.events.cells import Spans
from stream_detect.events.feeds.tree import Nodes, Tree
from stream_detect.events.rejects import LONGEST_TEXT
from stream_detect.events.values.texts import distinct

DIGEST_LETTERS = 16
LONGEST_JOINED = LONGEST_TEXT - DIGEST_LETTERS - 1
HEXADECIMAL = np.frombuffer(b"0123456789abcdef", np.uint8)
TILDE = ord("~")


class Pairs(NamedTuple):
    """Labels, in the tree's data."""

    owners: Ints
    names: Texts
    values: Nodes


def spell_labels(tree: Tree, pairs: Pairs, count: int, is_noise: Callable[[str], bool]) -> Spans:
    """Each owner's as `a=1,b=2`, by name. A label without a value is none, as in Prometheus."""
    (names, which), values = distinct(pairs.names), tree.spans(pairs.values)
    ranks = np.argsort(sorted(range(len(names)), key=names.__getitem__))
    wanted = np.array([not is_noise(name) for name in names], bool)
    rows = np.flatnonzero(wanted[which] & (values.ends > values.starts))
    rows = rows[np.argsort((pairs.owners * len(names) + ranks[which])[rows], kind="stable")]
    return _joined(tree, (pairs.names, values), _Order(rows, pairs.owners, count), b",=")


def join_columns(tree: Tree, columns: Sequence[Spans], separator: bytes) -> Spans:
    """Row by row, leaving out what is empty."""
    rows = np.arange(len(columns[0].starts))
    return _joined(tree, columns, _Order(rows, rows, len(rows)), separator * len(columns))


class _Order(NamedTuple):
    rows: Ints  # to join, sorted by owner
    owners: Ints  # by row
    texts: int  # one for each owner


def _joined(
    tree: Tree, columns: Sequence[Spans | Texts], order: _Order, separators: bytes
) -> Spans:
    """The columns are spans of the tree's data. The result is in its spare bytes."""
    rows, owners, count = order
    pieces = np.array([(each.starts, each.ends) for each in columns])
    size = int((pieces[:, 1] - pieces[:, 0] + 1).sum()) + (1 + DIGEST_LETTERS) * count
    out = tree.spare_bytes(min(size, LONGEST_TEXT * count) + 8)
    bounds, marks = np.empty(count + 1, np.int64), np.frombuffer(separators, np.uint8)
    _join(tree.data, pieces, rows, owners, marks, out, bounds)
    return Spans(out[: bounds[-1]], bounds[:-1], bounds[1:])


@kernel
def _join(
    data: Bytes, pieces: Ints, rows: Ints, owners: Ints, separators: Bytes, out: Bytes, bounds: Ints
) -> None:
    """Each column follows its separator. A digest stands for what would make a key too long."""
    at = done = bounds[0] = 0
    for owner in range(len(bounds) - 1):
        first, digest = at, np.uint64(0)
        while done < len(rows) and owners[np.uint64(rows[done])] == owner:
            for column in range(len(pieces)):
                start, end = pieces[column, 0, rows[done]], pieces[column, 1, rows[done]]
                if digest or at - first + end - start >= LONGEST_JOINED:
                    for source in range(start, end + 1):
                        byte = np.uint64(data[source] if source < end else 256)
                        digest = (digest + byte + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
                        digest ^= digest >> np.uint64(29)
                elif start < end:
                    out[np.uint64(at)] = separators[column]
                    at += at > first
                    at = words.copy(data, start, end, out, at)
            done += 1
        if digest:
            out[at] = TILDE
            for letter in range(DIGEST_LETTERS):
                out[at + 1 + letter] = HEXADECIMAL[digest >> np.uint64(4 * letter) & np.uint64(15)]
            at += 1 + DIGEST_LETTERS
        bounds[owner + 1] = at
