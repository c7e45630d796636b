"""Sums for each combination of label values, by key and period, in bounded memory.

A period has cells for only so many combinations. The events of further ones are still summed for
each label alone, in a fixed number of buckets. A bucket is named after the value that outweighs
the others in it, by Boyer and Moore's majority vote.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Bytes, Floats, Hashes, Ints
from stream_detect.compiled import kernel
from stream_detect.engine.keys.index import Index, combined
from stream_detect.events.batch import Texts, concat_texts
from stream_detect.state import Table

NAME_BYTES = 64  # of a value that are kept
WHOLE = 0  # the part of a combination. That of a bucket is `part_of(feature, label)`
AMOUNT, BASE = range(2)


class Entries(NamedTuple):
    """Events, or cells."""

    slots: Ints
    keys: Hashes
    periods: Ints
    parts: Ints
    votes: Floats  # by which a bucket's value leads
    sums: Floats  # [entry, feature, AMOUNT or BASE]
    labels: Sequence[Texts]

    def take(self, rows: Ints | slice) -> "Entries":
        labels = [each.take(rows) for each in self.labels]
        return Entries._make([*(column[rows] for column in self[:-1]), labels])

    def weights(self, feature: int) -> Floats:
        """How much each has to say in naming a bucket."""
        return np.where(self.parts == WHOLE, np.abs(self.sums[:, feature]).sum(axis=1), self.votes)


class Form(NamedTuple):
    labels: int
    features: int
    most: int  # combinations in one period of a key. It may have about as many buckets

    def part_of(self, feature: int, label: int) -> int:
        return 1 + feature * self.labels + label

    def buckets(self, hashes: Hashes) -> Hashes:
        return hashes % np.uint64(max(self.most // (self.labels * self.features), 16))


class LabelSums:
    def __init__(self, table: Table, form: Form) -> None:
        self.table, self._form = table, form
        self._index = Index(table)
        for name in ("slot", "period", "part"):
            table.declare(name, (), np.int64)
        for name in ("key", "leader"):
            table.declare(name, (), np.uint64)
        table.declare("votes")
        table.declare("sums", (form.features, 2))
        table.declare("values", (form.labels,), np.uint64)
        table.declare("lengths", (form.labels,), np.uint8)
        table.declare("names", (form.labels, NAME_BYTES), np.uint8)

    def live(self) -> Ints:
        return self._index.live()

    def release(self, rows: Ints) -> None:
        self._index.release(rows)

    def restored(self) -> None:
        self._index.rebuild()

    def entries(self, rows: Ints) -> Entries:
        """A copy, in an order that does not depend on which rows they have."""
        table = self.table
        rows = rows[np.lexsort((table["hash"][rows], table["period"][rows]))]
        starts, labels = np.arange(len(rows)) * NAME_BYTES, []
        for label in range(self._form.labels):
            names, ends = table["names"][rows, label], starts + table["lengths"][rows, label]
            labels.append(Texts(names.ravel(), starts, ends, table["values"][rows, label]))
        columns = ("slot", "key", "period", "part", "votes", "sums")
        return Entries._make([*(table[name][rows] for name in columns), labels])

    def add(self, entries: Entries) -> None:
        form, owners = self._form, combined(entries.keys, entries.periods.view(np.uint64))
        hashes = reduce(combined, (each.hashes for each in entries.labels), owners)
        whole = entries.parts == WHOLE
        admitted = whole & ~self._surplus(entries.slots, owners, hashes, whole)
        if admitted.all():
            return self._put(entries, hashes, hashes)
        rows = np.flatnonzero(admitted)
        self._put(entries.take(rows), hashes[rows], hashes[rows])
        for feature, label in np.ndindex(form.features, form.labels):
            part = form.part_of(feature, label)
            rows = np.flatnonzero((whole & ~admitted) | (entries.parts == part))
            own = entries.take(rows)
            own = own._replace(parts=np.full(len(rows), part), votes=own.weights(feature))
            values = own.labels[label].hashes
            places = combined(owners[rows] + np.uint64(part), form.buckets(values))
            self._put(own, places, values | np.uint64(1))
        return None

    def _surplus(self, slots: Ints, owners: Hashes, hashes: Hashes, whole: Bools) -> Bools:
        """Which entries are of combinations that came when their period was full."""
        table, most = self.table, self._form.most
        unknown = np.flatnonzero(whole & ~self._index.holds(hashes))
        surplus = np.zeros(len(hashes), bool)
        if len(self._index) + len(unknown) <= most:
            return surplus
        held = np.flatnonzero((table["hash"] != 0) & (table["part"] == WHOLE))
        crowded = np.bincount(np.r_[table["slot"][held], slots[unknown]]) > most
        held, unknown = held[crowded[table["slot"][held]]], unknown[crowded[slots[unknown]]]
        firsts = unknown[np.sort(np.unique(hashes[unknown], return_index=True)[1])]
        earlier = combined(table["key"][held], table["period"][held].view(np.uint64))
        refused = firsts[_ranks(np.r_[earlier, owners[firsts]])[len(held) :] >= most]
        surplus[unknown] = np.isin(hashes[unknown], hashes[refused])
        return surplus

    def _put(self, entries: Entries, places: Hashes, names: Hashes) -> None:
        rows, fresh = self._index.find(places)
        table, leads = self.table, np.empty(len(rows), np.bool_)
        for name, column in zip(("slot", "key", "period", "part"), entries, strict=False):
            table[name][rows[fresh]] = column[fresh]  # type: ignore[index]
        cells = table["leader"], table["votes"], table["sums"]
        _count(rows, names, entries.votes, entries.sums, *cells, leads)
        leaders = np.flatnonzero(leads)
        for label, every in enumerate(entries.labels):
            texts = every.take(leaders)
            data = np.require(texts.data, requirements="W")  # or the kernel compiles twice
            spans = data, texts.starts, texts.ends, texts.hashes
            _name(rows[leaders], label, *spans, table["values"], table["lengths"], table["names"])


def joined(first: Entries, second: Entries) -> Entries:
    columns = map(np.concatenate, zip(first[:-1], second[:-1], strict=True))
    labels = [concat_texts(pair) for pair in zip(first.labels, second.labels, strict=True)]
    return Entries._make([*columns, labels])


def _ranks(groups: Hashes) -> Ints:
    """How many of its own group come before each."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


@kernel
def _count(
    rows: Ints,
    names: Hashes,
    weights: Floats,
    added: Floats,
    leaders: Hashes,
    votes: Floats,
    sums: Floats,
    leads: Bools,
) -> None:
    for entry in range(len(rows)):
        row = rows[entry]
        for feature in range(added.shape[1]):
            sums[row, feature, AMOUNT] += added[entry, feature, AMOUNT]
            sums[row, feature, BASE] += added[entry, feature, BASE]
        votes[row] += weights[entry] if leaders[row] == names[entry] else -weights[entry]
        leads[entry] = votes[row] < 0 or not leaders[row]
        if leads[entry]:
            leaders[row], votes[row] = names[entry], abs(votes[row])


@kernel
def _name(
    rows: Ints,
    label: int,
    data: Bytes,
    starts: Ints,
    ends: Ints,
    hashes: Hashes,
    values: Hashes,
    lengths: Array,
    names: Bytes,
) -> None:
    for entry in range(len(rows)):
        row, length = rows[entry], min(ends[entry] - starts[entry], NAME_BYTES)
        values[row, label], lengths[row, label] = hashes[entry], length
        for at in range(length):
            names[row, label, at] = data[starts[entry] + at]
