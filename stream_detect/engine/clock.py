"""Stream time: how far the events say that time has come. It never goes back.

An event a little ahead moves the clock at once. A jump is believed only when the events that
follow agree with it, so a producer with a wrong clock cannot make everyone else late.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Ints
from stream_detect.compiled import helper, kernel
from stream_detect.state import State

EARLY = -(2**61)  # the clock before it starts; far enough from the limits to add to
NEVER = 2**62

MINUTE = 60_000_000
LEAST_TOLERANCE = 5_000_000  # a step this small is never doubted, whatever the lateness
NEAR = 15 * MINUTE  # a jump up to this, or in line with earlier ones, needs only two witnesses
FEWEST_WITNESSES, MOST_WITNESSES = 8, 32  # of a far jump, on a slow and on a busy stream
PROBATION = MINUTE // 4  # a jump must also go uncontradicted for this much of the usual traffic
LAST_WITNESSES = 3  # of a far jump at the end of a file

# The clock's row. NOW and SINCE count from EARLY, so that zeros are a clock that has not started.
NOW, SINCE, STEP, EARLIER_STEP, LONGEST_STEP, THIS_MINUTE, LAST_MINUTE = range(7)
RUN, RUN_FIRST, RUN_LAST = range(7, 10)  # the unbroken run of events that claim a jump


class Moments(NamedTuple):
    """Time at each row of a batch."""

    clock: Ints  # stream time once the row is in
    heard: Ints  # the later of that and the row's own time, unless its own is too far to believe
    since: Ints  # the first time heard of in the clock's latest move: where a gap really ended

    def take(self, rows: Ints | slice) -> "Moments":
        return Moments(self.clock[rows], self.heard[rows], self.since[rows])

    @classmethod
    def at(cls, time: int, rows: int = 1) -> "Moments":
        return cls(*np.full((3, rows), time, np.int64))


class Clock:
    def __init__(self, lateness: int) -> None:
        self.state = State()
        self.state.shared.declare("clock", (RUN_LAST + 1,), np.int64)
        self.strays = 0  # far-future times refused in the latest batch
        self._lateness = lateness

    @property
    def _row(self) -> Ints:
        row: Ints = self.state.shared["clock"][0]
        return row

    @property
    def time(self) -> int:
        """Stream time, or EARLY."""
        return int(self._row[NOW]) + EARLY

    @property
    def now(self) -> int | None:
        """Stream time, once two events have agreed on it."""
        return self.time if self._row[NOW] else None

    def read(self, times: Ints) -> Moments:
        """Let these events move the clock."""
        moments = Moments(*np.empty((3, len(times)), np.int64))
        self.strays = _read(times, self._lateness, self._row, *moments)
        return moments

    def follow(self, times: Ints, watermarks: Ints) -> Moments:
        """Take stream time from a caller that knows it better, and vouches for these times."""
        clock = np.maximum.accumulate(np.maximum(watermarks, self.time))
        self.advance(int(clock[-1]))
        return Moments(clock, np.maximum(clock, times), clock)

    def advance(self, time: int) -> Moments:
        """Move to a time for which the caller vouches."""
        row = self._row
        if time > self.time:
            row[NOW] = row[SINCE] = time - EARLY
        if row[RUN_FIRST] <= time:
            row[RUN] = 0
        return Moments.at(self.time)._replace(since=np.array([row[SINCE] + EARLY]))

    def finish(self) -> Moments:
        """No more witnesses will come: believe a jump that has a fair case."""
        row = self._row
        near = _is_near.py_func(row, row[RUN_LAST])  # type: ignore[attr-defined]
        if row[RUN] and (near or row[RUN] >= LAST_WITNESSES):
            row[NOW], row[SINCE] = row[RUN_LAST] - EARLY, row[RUN_FIRST] - EARLY
        return self.advance(self.time)


@kernel
def _read(times: Ints, lateness: int, state: Ints, clock: Ints, heard: Ints, since: Ints) -> int:
    strays = 0
    for row in range(len(times)):
        time = times[row]
        now = state[NOW] + EARLY
        if time <= now + _tolerance(state, lateness):
            # A producer stuck in the past says nothing against a jump.
            if state[RUN] and time >= now - lateness:
                strays += 0 if _is_near(state, state[RUN_LAST]) else state[RUN]
                state[RUN] = 0
            if time > now:
                _move(state, time, time)
        else:
            _witness(state, time, lateness)
        state[THIS_MINUTE] += state[RUN] == 0
        clock[row] = state[NOW] + EARLY
        heard[row] = time if time > clock[row] and _is_near(state, time) else clock[row]
        since[row] = state[SINCE] + EARLY
    return strays


@helper
def _tolerance(state: Ints, lateness: int) -> int:
    """How far one event may move the clock. A slow series takes long steps as a rule."""
    return int(max(lateness, LEAST_TOLERANCE, 2 * min(state[STEP], state[EARLIER_STEP])))


@helper
def _is_near(state: Ints, time: int) -> bool:
    jump = time - EARLY - state[NOW]
    return bool(state[NOW] == 0 or jump <= max(NEAR, 4 * state[LONGEST_STEP]))


@helper
def _witness(state: Ints, time: int, lateness: int) -> None:
    """Count an event that claims a jump, and make the jump once enough have."""
    agreed = min(time, state[RUN_LAST])
    first = min(time, state[RUN_FIRST]) if state[RUN] else time
    state[RUN], state[RUN_FIRST], state[RUN_LAST] = state[RUN] + 1, first, time
    per_minute = max(state[THIS_MINUTE], state[LAST_MINUTE])
    needed = min(max(per_minute, FEWEST_WITNESSES), MOST_WITNESSES)
    if state[RUN] < (2 if _is_near(state, agreed) else needed):
        return
    if state[RUN] * MINUTE < per_minute * PROBATION and agreed - first < PROBATION:
        return
    _move(state, agreed, first)
    if time > agreed + _tolerance(state, lateness):
        state[RUN], state[RUN_FIRST] = 1, time
        return
    state[RUN] = 0
    if time > agreed:
        _move(state, time, first)


@helper
def _move(state: Ints, time: int, since: int) -> None:
    now = state[NOW] + EARLY
    if state[NOW]:
        state[STEP], state[EARLIER_STEP] = time - now, state[STEP]
        state[LONGEST_STEP] = max(time - now, state[LONGEST_STEP] - state[LONGEST_STEP] // 64)
    if time // MINUTE != now // MINUTE:
        state[THIS_MINUTE], state[LAST_MINUTE] = 0, state[THIS_MINUTE]
    state[NOW], state[SINCE] = time - EARLY, since - EARLY
