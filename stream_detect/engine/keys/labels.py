"""What each key belongs to, by the labels of its latest events.

A label that keeps changing is finer than the key, and is hidden until it has settled. So a key's
labels change seldom, and only a change costs Python any work.
"""

import sys
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Hashes, Ints, Record, record
from stream_detect.compiled import helper, kernel
from stream_detect.config.labels import LONGEST_VALUE
from stream_detect.config.monitor import Monitor
from stream_detect.config.units import HOUR
from stream_detect.engine.keys.census import Members, Values
from stream_detect.engine.notes import Note
from stream_detect.engine.points import Events
from stream_detect.engine.time.clock import EARLY
from stream_detect.events.batch import Batch
from stream_detect.state import State

SETTLED_EVENTS, SETTLED_WINDOWS = 8, 2
RESTED = 2 * HOUR
BYTES_PER_KEY, BYTES_PER_VALUE = 200, 80  # of Python's objects

# Times count from EARLY. A hash of 0 is no value.
RUN = record(value="u8", events="i4", since="i8", hidden="?")
LIFE = record(restarted="i8", rested="?")
CHANGE = record(row="i8", restarted="i8", rested="?")  # with the life before it


class Membership(NamedTuple):
    """How the keys of some points stood."""

    hashes: Hashes  # [point, label]
    restarted: Ints  # when the key began, or a settled label changed; counted from EARLY
    rested: Bools  # it had been running for long before that


class _Changes(NamedTuple):
    records: Array
    before: Hashes  # [change, label]
    after: Hashes


class Labels:
    def __init__(self, state: State, monitor: Monitor) -> None:
        self._fields = monitor.label_fields
        # Other labels are other arrays, so that a change of them starts afresh.
        self._name, self._life = f"labels {self._fields}", f"life {self._fields}"
        state.keys.declare(self._name, (len(self._fields),), RUN)
        state.keys.declare(self._life, (), LIFE)
        self._values: dict[int, Values] = state.keys.declare_objects(self._name)
        self._members = Members(state, monitor, self._values)
        self._keys, self._settling = state.keys, SETTLED_WINDOWS * (monitor.window_us or 0)
        self.move_on()

    def watch(self, events: Events) -> None:
        """Take in a stretch. Until `move_on`, questions are answered as of a position in it."""
        batch, shape = events.batch, (len(events.slots), len(self._fields))
        hashes = np.stack([batch.texts[field].hashes for field in self._fields.values()])
        found = _Changes(np.empty(shape[0], CHANGE), *np.empty((2, *shape), np.uint64))
        runs, lives = self._keys[self._name], self._keys[self._life]
        count = _follow(
            events.slots, events.moments.clock, hashes, self._settling, runs, lives, found
        )
        rows, changed = found.records["row"][:count], {}
        slots, positions = events.slots[rows], events.positions[rows]
        latest: dict[int, Values] = {}
        for row, slot, position, shown in zip(
            rows.tolist(), slots.tolist(), positions.tolist(), found.after[:count], strict=True
        ):
            former = latest.get(slot) or self._current(slot)
            self._former[slot].append((position, former))
            pairs = zip(self._of_event(batch, row), former, shown.tolist(), strict=True)
            values = [(old if new is None else new) if hash else None for new, old, hash in pairs]
            latest[slot] = changed[row] = values
        self._members.count(events, changed)
        order = np.argsort(slots, kind="stable")
        self._changed_at = _place(slots[order], positions[order])
        self._before = Membership(
            found.before[order], *(found.records[name][order] for name in ("restarted", "rested"))
        )

    def move_on(self) -> None:
        self._former: dict[int, list[tuple[int, Values]]] = defaultdict(list)
        self._changed_at = np.empty(0, np.int64)

    def of(self, slot: int, position: int = 0) -> dict[str, str]:
        """The key's labels just before this position."""
        former = self._former.get(slot, [])
        later = bisect_left(former, position, key=lambda each: each[0])
        return self._named(former[later][1] if later < len(former) else self._current(slot))

    def of_event(self, batch: Batch, row: int) -> dict[str, str]:
        return self._named(self._of_event(batch, row))

    def membership(self, slots: Ints, positions: Ints) -> Membership:
        """As of just before these positions."""
        runs, lives = (self._keys[name].take(slots, axis=0) for name in (self._name, self._life))
        hashes = runs["value"] * ~runs["hidden"]
        membership = Membership(hashes, lives["restarted"].copy(), lives["rested"].copy())
        if len(self._changed_at):
            following = np.searchsorted(self._changed_at, _place(slots, positions))
            rows = np.flatnonzero(following < np.searchsorted(self._changed_at, _place(slots + 1)))
            for now, before in zip(membership, self._before, strict=True):
                now[rows] = before[following[rows]]
        return membership

    def bytes(self, slots: Ints) -> Ints:
        return np.full(len(slots), BYTES_PER_KEY + BYTES_PER_VALUE * len(self._fields))

    def retire(self, slots: Ints, now: int) -> None:
        self._members.retire(slots, now)

    def collect(self) -> list[Note]:
        return self._members.collect()

    def restored(self) -> None:
        self._members.restored()

    def _current(self, slot: int) -> Values:
        return self._values.get(slot) or [None] * len(self._fields)

    def _of_event(self, batch: Batch, row: int) -> Values:
        texts = (batch.texts[field][row] for field in self._fields.values())
        return [text and sys.intern(text[:LONGEST_VALUE]) for text in texts]

    def _named(self, values: Values) -> dict[str, str]:
        pairs = zip(self._fields, values, strict=True)
        return {name: value for name, value in pairs if value}


def _place(slots: Ints, positions: Ints | int = 0) -> Ints:
    """One number that sorts by key, and then by position."""
    return (slots << 32) + positions


@kernel
def _follow(
    slots: Ints,
    clock: Ints,
    hashes: Hashes,
    settling: int,
    runs: Array,
    lives: Array,
    changes: _Changes,
) -> int:
    """Returns how many events changed their key's labels, or were its first."""
    count = 0
    for row in range(len(slots)):
        slot, now = slots[row], clock[row] - EARLY
        life = lives[slot]
        changed = restarts = not life.restarted
        for label in range(len(hashes)):
            run = runs[slot, label]
            changes.before[count, label] = before = _shown(run)
            settled = run.events >= SETTLED_EVENTS and now - run.since >= settling
            if hashes[label, row] and hashes[label, row] != run.value:
                restarts |= settled and not run.hidden
                run.hidden = run.hidden or (run.events > 0 and not settled)
                run.value, run.events, run.since = hashes[label, row], 1, now
            elif hashes[label, row]:
                run.events = min(run.events + 1, SETTLED_EVENTS)
                run.hidden = run.hidden and not settled
            changes.after[count, label] = after = _shown(run)
            changed |= after != before
        if changed:
            change = changes.records[count]
            change.row, change.restarted, change.rested = row, life.restarted, life.rested
            count += 1
        if restarts:
            life.rested = life.restarted > 0 and now - life.restarted >= RESTED
            life.restarted = max(now, 1)
    return count


@helper
def _shown(run: Record) -> np.uint64:
    return np.uint64(0) if run.hidden else np.uint64(run.value)
