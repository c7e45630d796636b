"""Picks keys by their names and labels, for mutes and feedback."""

from collections.abc import Iterable, Mapping
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Bools, Hashes, Ints
from stream_detect.config.monitor import Monitor
from stream_detect.engine.keys.index import combined
from stream_detect.engine.keys.labels import Labels
from stream_detect.engine.keys.names import MISSING, SEPARATOR
from stream_detect.engine.points import Points
from stream_detect.events.values.texts import texts_of
from stream_detect.state import Table


class Subjects(NamedTuple):
    keys: Hashes
    labels: Hashes  # [subject, label]

    def take(self, rows: Ints) -> "Subjects":
        return Subjects(self.keys[rows], self.labels[rows])


class Selector:
    def __init__(self, monitor: Monitor, keys: Table, labels: Labels | None) -> None:
        self._monitor, self._keys, self._labels = monitor, keys, labels

    def of_points(self, points: Points) -> Subjects:
        subjects = self.of_keys(points.slots, points.positions)
        for column, field in enumerate(self._monitor.label_fields.values() if points.batch else ()):
            assert points.batch
            own = points.batch.texts[field].hashes
            np.copyto(subjects.labels[:, column], own, where=own != 0)
        return subjects

    def of_key(self, slot: int | None, position: int) -> Subjects:
        """None is the whole stream, which has no name and no labels."""
        if slot is None:
            width = len(self._monitor.label_fields)
            return Subjects(np.zeros(1, np.uint64), np.zeros((1, width), np.uint64))
        return self.of_keys(np.array([slot]), np.array([position]))

    def of_keys(self, slots: Ints, positions: Ints) -> Subjects:
        """With the labels that they had just before these positions in the batch."""
        labels = np.empty((len(slots), 0), np.uint64)
        if self._labels:
            labels = self._labels.membership(slots, positions).hashes
        return Subjects(self._keys["hash"][slots], labels)

    def matching(self, match: Mapping[str, str], subjects: Subjects) -> Bools:
        monitor, picked = self._monitor, np.ones(len(subjects.keys), bool)
        fixed, labels = monitor.fixed_labels | {"monitor": monitor.name}, [*monitor.label_fields]
        for name, value in match.items():
            if name in labels:
                picked &= subjects.labels[:, labels.index(name)] == text_hash(value)
            elif name == "key" or [name] == monitor.key_fields:
                picked &= subjects.keys == self.key_hashes([value])
            else:
                picked &= fixed.get(name) == value
        return picked

    def key_hashes(self, names: Iterable[str]) -> Hashes:
        fields = len(self._monitor.key_fields)
        return np.array([key_hash(name, fields) for name in names], np.uint64)


@lru_cache(maxsize=4096)
def text_hash(text: str) -> np.uint64:
    return np.uint64(texts_of([text]).hashes[0])


@lru_cache(maxsize=4096)
def key_hash(name: str, fields: int) -> int:
    """Of a key that has so many fields, by its name in alerts."""
    parts = name.rsplit(SEPARATOR, max(fields - 1, 0))
    hashes = texts_of([None if part == MISSING else part for part in parts]).hashes
    return max(int(reduce(combined, hashes[:, None])[0]), 1) if fields else 1
