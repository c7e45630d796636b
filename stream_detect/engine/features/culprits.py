"""Which values of the labels that are finer than its key account for a window's change.

A window is compared with the key's windows of the same era and of the one before.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from stream_detect.arrays import Floats, Hashes, Ints
from stream_detect.config.features import Feature
from stream_detect.config.monitor import Monitor
from stream_detect.config.quotients import EVERY_EVENT, Quotient, stand_in
from stream_detect.engine.features import blame
from stream_detect.engine.features.filters import inputs
from stream_detect.engine.features.label_sums import (
    AMOUNT,
    NAME_BYTES,
    WHOLE,
    Entries,
    Form,
    LabelSums,
    joined,
)
from stream_detect.engine.keys.names import MISSING
from stream_detect.engine.points import Events
from stream_detect.events.batch import Texts
from stream_detect.state import State, Table

ERA = 32  # windows
MOST_COMBINATIONS, FEWEST_COMBINATIONS = 4096, 64  # in one window or era of a key
SHARE_OF_MEMORY = 1 / 16  # that those may take
MOST_CULPRITS = 5
LEAST_LEAD = 0.25  # of its bucket, for a value to be named

Culprit = dict[str, Any]


def finer_labels(monitor: Monitor) -> dict[str, str]:
    """Those that may vary within a key."""
    return {
        k: field for k, field in monitor.label_fields.items() if field not in monitor.key_fields
    }


class Culprits:
    def __init__(self, state: State, monitor: Monitor) -> None:
        self._labels, self._keys = finer_labels(monitor), state.keys
        self._quotients = [stand_in(feature) for feature in monitor.measures]
        form = Form(len(self._labels), len(self._quotients), 0)
        room = (
            int(monitor.memory_bytes * SHARE_OF_MEMORY) // LabelSums(Table(), form).table.row_bytes
        )
        self._form = form._replace(most=min(max(room, FEWEST_COMBINATIONS), MOST_COMBINATIONS))
        self._open, self._past = LabelSums(Table(), self._form), LabelSums(Table(), self._form)
        # Other labels are other tables, so that a change of them starts afresh.
        fields = list(self._labels.values())
        state.tables |= {f"cells {fields}": self._open.table, f"eras {fields}": self._past.table}

    def add(self, events: Events, windows: Ints, increases: Mapping[Feature, Floats]) -> None:
        """`increases` are what each event adds to the counters of `rate`."""
        batch, size = events.batch, len(windows)
        sums = np.zeros((size, len(self._quotients), 2))
        for feature, quotient in enumerate(self._quotients):
            sides = (quotient.amount, quotient.base or {EVERY_EVENT: 1}) if quotient else ()
            for side, factors in enumerate(sides):
                for term, factor in factors.items():
                    own = increases[term] if term.function == "rate" else inputs(term, batch)
                    own = 1.0 - np.isnan(own) if term.function == "count" else own
                    sums[:, feature, side] += factor * np.where(np.abs(own) < 1e100, own, 0.0)
        labels = [batch.texts[field] for field in self._labels.values()]
        keys, parts = self._keys["hash"][events.slots], np.full(size, WHOLE)
        self._open.add(Entries(events.slots, keys, windows, parts, np.zeros(size), sums, labels))

    def close(self, slots: Ints, windows: Ints, closed: int) -> "Breakdown":
        """Take the windows up to `closed` into the past. These are all of them that are scored."""
        rows = self._open.live()
        rows = rows[self._open.table["period"][rows] <= closed]
        closing, earlier = self._open.entries(rows), self._past.live()
        earlier = earlier[np.isin(self._past.table["slot"][earlier], slots)]
        past = self._past.entries(earlier)
        self._open.release(rows)
        self._past.add(closing._replace(periods=closing.periods // ERA))
        setting = list(self._labels), self._quotients, self._form
        return Breakdown(*setting, slots, windows, closing, past)

    def pass_to(self, closed: int) -> None:
        rows = self._past.live()
        self._past.release(rows[self._past.table["period"][rows] < (closed + 1) // ERA - 1])

    def drop_from(self, window: int) -> None:
        for cells, first in ((self._open, window), (self._past, window // ERA + 1)):
            cells.release(cells.live()[cells.table["period"][cells.live()] >= first])

    def forget(self, slots: Ints) -> None:
        for cells in (self._open, self._past):
            cells.release(cells.live()[np.isin(cells.table["slot"][cells.live()], slots)])

    def bytes(self, slots: Ints) -> Ints:
        owners = [each.table["slot"][each.live()] for each in (self._open, self._past)]
        cells = np.bincount(np.concatenate(owners), minlength=self._keys.rows)
        return cells[slots] * self._open.table.row_bytes

    def restored(self) -> None:
        self._open.restored()
        self._past.restored()


class Breakdown:
    """Some closed windows by their labels. It is a copy, which ranks only when asked."""

    def __init__(
        self,
        names: list[str],
        quotients: list[Quotient | None],
        form: Form,
        slots: Ints,
        windows: Ints,
        closing: Entries,
        past: Entries,
    ) -> None:
        self._names, self._quotients, self._form = names, quotients, form
        self._slots, self._windows, self._closing, self._past = slots, windows, closing, past

    @cached_property
    def _varied(self) -> set[int]:
        """The keys that have more than one combination."""
        cells = joined(self._past, self._closing)
        values = np.column_stack([each.hashes for each in cells.labels])
        any_cell = np.zeros(cells.slots.max(initial=0) + 1, np.int64)
        any_cell[cells.slots] = np.arange(len(values))
        return set(cells.slots[(values != values[any_cell[cells.slots]]).any(axis=1)].tolist())

    def culprits(self, row: int, feature: int, value: float, expected: float) -> list[Culprit]:
        """The best account first. There is none if all has changed alike."""
        quotient = self._quotients[feature]
        if quotient is None or self._slots[row] not in self._varied:
            return []
        now, past = self._cells(int(self._slots[row]), int(self._windows[row]))
        if not (len(now.slots) and len(past.slots)):
            return []
        change = _Change(joined(now, past), len(now.slots), feature, quotient, value, expected)
        with np.errstate(all="ignore"):
            found = change.by_buckets(self._form) if change.cells.parts.any() else change.exactly()
        return [
            {
                "labels": {self._names[label]: name for label, name in values.items()},
                "share": round(suspect.share, 2),
            }
            for suspect, values in found[:MOST_CULPRITS]
        ]

    def _cells(self, slot: int, window: int) -> tuple[Entries, Entries]:
        """The window's, and its key's past as it was just before."""
        own = self._closing.take(np.flatnonzero(self._closing.slots == slot))
        earlier = own.take(np.flatnonzero(own.periods < window))
        eras = joined(
            self._past.take(np.flatnonzero(self._past.slots == slot)),
            earlier._replace(periods=earlier.periods // ERA),
        )
        past = LabelSums(Table(), self._form)
        past.add(eras.take(np.flatnonzero(eras.periods >= window // ERA - 1)))
        return own.take(np.flatnonzero(own.periods == window)), past.entries(past.live())


Named = list[tuple[blame.Suspect, dict[int, str]]]


class _Change:
    """From a key's past to one window, in one feature."""

    def __init__(
        self,
        cells: Entries,
        present: int,
        feature: int,
        quotient: Quotient,
        value: float,
        expected: float,
    ) -> None:
        self.cells, self._is_now = cells, np.arange(len(cells.slots)) < present
        self._feature, self._quotient = feature, quotient
        self._value, self._expected = value, expected

    def exactly(self) -> Named:
        labels = self.cells.labels
        values = np.column_stack([each.hashes for each in labels])
        found, examples = self._suspects(np.arange(len(values)), values)
        return [
            (each, {at: _name(labels[at], examples[at][code]) for at, code in each.values})
            for each in found[:MOST_CULPRITS]
        ]

    def by_buckets(self, form: Form) -> Named:
        """Where there were too many combinations, each label is tried alone."""
        named: Named = []
        weights = self.cells.weights(self._feature)
        sizes = np.abs(self.cells.sums[:, self._feature]).sum(axis=1)
        for label, texts in enumerate(self.cells.labels):
            wanted = WHOLE, form.part_of(self._feature, label)
            rows, buckets = (
                np.flatnonzero(np.isin(self.cells.parts, wanted)),
                form.buckets(texts.hashes),
            )
            found, examples = self._suspects(rows, buckets[rows, None])
            for each in found:
                inside = rows[buckets[rows] == buckets[examples[0][each.values[0][1]]]]
                has_fallen = self._quotient.base is None and self._value < self._expected
                inside = inside[self._is_now[inside] != has_fallen]
                _, firsts, which = np.unique(texts.hashes[inside], True, True)
                votes = np.bincount(which, weights[inside], 1)
                if votes.max() > LEAST_LEAD * sizes[inside].sum():
                    named.append((each, {label: _name(texts, inside[firsts[votes.argmax()]])}))
        return sorted(named, key=lambda each: -each[0].score)

    def _suspects(self, rows: Ints, values: Hashes) -> tuple[list[blame.Suspect], list[Ints]]:
        """Of these cells by these values of theirs, and for each label's codes a cell with it."""
        coded = [np.unique(column, return_index=True, return_inverse=True) for column in values.T]
        codes, which = np.unique(np.column_stack([each[2] for each in coded]), False, True, axis=0)
        now, past = sums = np.zeros((2, len(codes), 2))
        np.add.at(sums, (1 - self._is_now[rows], which), self.cells.sums[rows, self._feature])
        if self._quotient.base is not None:
            expected = blame.expected_of_ratio(now, past)
        else:
            # The scorer knows the season, which the last windows do not.
            usual = now[:, AMOUNT].sum() * np.divide(self._expected, self._value)
            expected = blame.expected_of_total(now, past, usual)
        found = blame.suspects(codes, now, expected, self._quotient.base is not None)
        return found, [rows[each[1]] for each in coded]


def _name(texts: Texts, row: int) -> str:
    if not texts.hashes[row]:
        return MISSING
    name = texts.data[texts.starts[row] : texts.ends[row]].tobytes()
    return name.decode(errors="ignore") + "..." * (len(name) == NAME_BYTES)
