"""Putting a shuffle partition's events back in order, and knowing how far time has come."""

import heapq
from collections.abc import Sequence

import numpy as np

from stream_detect.config import Monitor
from stream_detect.engine.clock import EARLY
from stream_detect.kafka import shuffle
from stream_detect.kafka.shuffle import ACTIVE, Mark, Timed
from stream_detect.state import State

# Live sources differ by less than this, even while one is found to be quiet, so nothing waits.
SLACK_US = 10_000_000
MOST_HELD = 500_000  # events; beyond that the earliest go ahead, which costs only their order
PIECE_WEIGHT = 50  # the memory that a piece takes besides its events, in events


class Watermarks:
    """The time that all sources have reached, as one shuffle partition has heard it.

    A quiet source must not hold the others back, yet its worker may have died since it said so.
    So each report of quiet vouches only for the newest time heard of when that report arrives.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        # Counted from EARLY and from ACTIVE, so that zeros are a source not yet heard from.
        state.keys.declare("time", (), np.int64)
        state.keys.declare("quiet", (), np.int64)
        state.shared.declare("newest", (), np.int64)

    def hear(self, sources: int, marks: list[Mark]) -> int:
        table, newest = self._state.keys, self._state.shared["newest"]
        table.reserve(sources)
        times, quiets = table["time"][:sources], table["quiet"][:sources]
        for source, time, quiet in marks:
            times[source], quiets[source] = time - EARLY, quiet - ACTIVE
        newest[0] = max(newest[0], *(mark.time - EARLY for mark in marks), 0)
        if newest[0]:
            all_quiet_for = max(quiets.min() + ACTIVE, 0)
            times[[m.source for m in marks if m.quiet != ACTIVE]] = newest[0] + all_quiet_for
        return int(times.min()) + EARLY


class Merge:
    """Holds the events of sources that are ahead, as happens while workers catch up.

    Otherwise a key's events would come hours out of order, and look like silences and bursts.
    """

    def __init__(self, state: State, monitors: Sequence[Monitor]) -> None:
        state.shared.declare("arrivals", (), np.int64)
        self._saved: dict[int, bytes] = state.shared.declare_objects("held")
        self._state, self._monitors = state, monitors
        self._pieces: list[tuple[int, int, Timed]] = []  # a heap by first time, then arrival
        self._weight = 0

    def add(self, events: Timed) -> None:
        """Take events that are sorted by their clock."""
        arrivals = self._state.shared["arrivals"]
        arrivals += 1
        self._hold(int(arrivals[0]), events)

    def release(self, reached: int) -> Timed | None:
        """The events that need not wait for a source that has come this far, in order."""
        horizon, due = reached + SLACK_US, []
        while self._pieces and (self._pieces[0][0] <= horizon or self._weight > MOST_HELD):
            first, arrival, events = heapq.heappop(self._pieces)
            self._weight -= len(events.clock) + PIECE_WEIGHT
            if first <= horizon < events.clock[-1]:
                cut = int(np.searchsorted(events.clock, horizon, "right"))
                self._hold(arrival, events.take(slice(cut, None)))
                events = events.take(slice(cut))
            due.append(events)
        if len(due) < 2:
            return due[0] if due else None
        joined = shuffle.join(due)
        return joined.take(np.argsort(joined.clock, kind="stable"))

    def flush(self) -> None:
        self._saved.clear()
        for _, arrival, events in self._pieces:
            self._saved[arrival] = shuffle.encode(events, np.arange(len(events.clock)), [], 0)

    def restored(self) -> None:
        for arrival, block in self._saved.items():
            self._hold(arrival, shuffle.decode(block, self._monitors)[1])

    def _hold(self, arrival: int, events: Timed) -> None:
        if len(events.clock):
            heapq.heappush(self._pieces, (int(events.clock[0]), arrival, events))
            self._weight += len(events.clock) + PIECE_WEIGHT
