"""Decides which keys to retire, and when: idle ones, and the least recent when memory is short.

Both happen just before a row that the stream alone determines, so batch edges change nothing.
"""

import numpy as np

from stream_detect.arrays import Array, Ints, Record, record
from stream_detect.compiled import kernel
from stream_detect.engine.stored_rows import as_records, width
from stream_detect.engine.time.clock import EARLY, NEVER
from stream_detect.state import State

TICKS = 16  # idleness is counted in ticks, so many to the expiry period
TICKS_PER_GAP = 4  # the most that a gap in the whole stream counts, so an outage expires nothing

FULL, RELIEVED = 0.9, 0.8  # shares of the cap at which eviction starts and stops
FEWEST_EVENTS, MOST_EVENTS = 64, 1 << 16  # between two checks of memory

# `ticked` counts from EARLY.
PROGRESS = record(rows="i8", next_check="i8", age="i8", oldest_age="i8", ticked="i8")
SEEN = record(row="i8", age="i8")  # when a key last was


class Retirement:
    def __init__(self, state: State, memory: int, expiry: int | None) -> None:
        state.shared.declare("upkeep", (width(PROGRESS),), np.int64)
        state.keys.declare("seen", (width(SEEN),), np.int64)
        self._state = state
        self._memory = memory
        self._tick = (expiry or 0) // TICKS

    @property
    def _progress(self) -> Array:
        return as_records(self._state.shared["upkeep"], PROGRESS)

    @property
    def _row(self) -> Record:
        return self._progress[0]

    @property
    def _seen(self) -> Array:
        return as_records(self._state.keys["seen"], SEEN)

    def ages(self, clock: Ints, are_events: bool) -> Ints:
        """The age at each row, as far as the first that must wait for upkeep."""
        ages = np.empty(len(clock), np.int64)
        return ages[: _age(clock, self._tick, int(are_events), self._progress, ages)]

    def touch(self, slots: Ints, rows: Ints, ages: Ints) -> None:
        """Note the events at these rows of the stretch to which `ages` belongs."""
        _touch(slots, rows, ages, int(self._row.rows) - len(ages), self._seen)

    def idle(self, live: Ints) -> Ints:
        """The keys to expire now."""
        row = self._row
        if row.age - row.oldest_age <= TICKS:
            return live[:0]
        ages = self._seen["age"][live]
        idle = row.age - ages > TICKS
        row.oldest_age = ages[~idle].min(initial=row.age)
        idle_slots: Ints = live[idle]
        return idle_slots

    @property
    def check_is_due(self) -> bool:
        return bool(self._row.rows >= self._row.next_check)

    def is_full(self, used: int) -> bool:
        return used > FULL * self._memory

    def excess(self, used: int) -> int:
        return used - int(RELIEVED * self._memory)

    def surplus(self, live: Ints, sizes: Ints) -> Ints:
        """The keys to evict now. Plans the next check for before the cap can be reached."""
        used = int(sizes.sum())
        evicted = live[:0]
        if self.is_full(used):
            newest_first = np.argsort(-self._seen["row"][live])
            totals = np.cumsum(sizes[newest_first])
            kept = max(1, int(np.searchsorted(totals, RELIEVED * self._memory)))
            evicted, used = live[newest_first[kept:]], int(totals[kept - 1])
        # At worst, each event takes a new row in every table, and opens an incident.
        growth = 2048 + sum(
            table.row_bytes for name, table in self._state.tables.items() if name != "shared"
        )
        events = min(max((self._memory - used) // growth, FEWEST_EVENTS), MOST_EVENTS)
        self._row.next_check = self._row.rows + events
        return evicted

    def rewind(self) -> None:
        self._row.ticked = 0

    def next_deadline(self) -> int:
        row = self._row
        return int(row.ticked) + EARLY + self._tick if self._tick and row.ticked else NEVER


@kernel
def _age(clock: Ints, tick: int, events_per_row: int, progress: Array, ages: Ints) -> int:
    state = progress[0]
    for row in range(len(clock)):
        now = clock[row] - EARLY
        if tick and now - state.ticked >= tick:
            if state.ticked:
                state.age += min((now - state.ticked) // tick, TICKS_PER_GAP)
            state.ticked = now - now % tick
        if state.age - state.oldest_age > TICKS or state.rows >= state.next_check:
            return row
        state.rows += events_per_row
        ages[row] = state.age
    return len(clock)


@kernel
def _touch(slots: Ints, rows: Ints, ages: Ints, first: int, seen: Array) -> None:
    for event in range(len(slots)):
        seen[slots[event]].row = first + rows[event]
        seen[slots[event]].age = ages[rows[event]]
