"""Why a key's events are behind stream time, and what follows from that.

- Its producer uploads in bulk. Windows learn to wait for it.
- Its clock is wrong: the key keeps pace with the stream, at a distance. Its events count as of now.
- Hours that it has already been through are sent again. That is a backfill, and is left out.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Bools, Ints, Record, record
from stream_detect.compiled import helper, kernel, plain_python
from stream_detect.config.units import MINUTE
from stream_detect.engine.points import Events
from stream_detect.engine.time.clock import EARLY, NEAR
from stream_detect.state import State

LONGEST_UPLOAD = NEAR + MINUTE  # what is older is a backfill, and teaches no lateness
PERIOD = 60 * MINUTE  # uploads are remembered for this one and the one before
OFF_FOR, OFF_EVENTS = 2 * MINUTE, 3  # with no event on time, before a clock is taken to be wrong
# A key earns a point for each event in order. If it often goes far back, it has no order to break.
ORDERLY, MOST_ORDERLY = 32, 64

# `newest` and `refilled` count from EARLY, so that 0 is none.
KEY = record(
    newest="i8",
    order="i4",
    refilled="i8",  # how far its backfill has come
    refilling="i4",  # whether its last event was part of that
    off_events="i4",  # in a row that were not on time; and stream time and its own at the first
    off_since="i8",
    off_time="i8",
    delay="i8",  # of its last event
    peak="i8",  # the delay of what may be an upload's first event
)
# The two longest delays in this period, and in the last.
UPLOADS = record(period="i8", longest="i8", second="i8", was_longest="i8", was_second="i8")


class Timing(NamedTuple):
    """Of each event."""

    times: Ints  # its own, or stream time if its key's clock is wrong
    lateness: Ints  # how long windows wait from here on
    backfill: Bools


class _Arrivals(NamedTuple):
    slots: Ints
    clock: Ints
    heard: Ints
    least: int  # lateness
    learns: bool  # a longer one


class Timeliness:
    def __init__(self, state: State, lateness: int, learns: bool) -> None:
        state.keys.declare("timeliness", (), KEY)
        state.shared.declare("uploads", (), UPLOADS)
        self._state, self._least, self._learns = state, lateness, learns

    @property
    def lateness(self) -> int:
        uploads = self._state.shared["uploads"][0]
        return plain_python(_lateness)(uploads, self._least) if self._learns else self._least

    def classify(self, events: Events, lateness: int) -> tuple[Timing, bool]:
        """Also whether none is a backfill, and this lateness holds throughout."""
        times, (clock, heard, _) = events.batch.times, events.moments
        timing = Timing(times.copy(), np.empty_like(times), np.zeros(len(times), bool))
        given = _Arrivals(events.slots, clock, heard, self._least, self._learns)
        keys, uploads = self._state.keys["timeliness"], self._state.shared["uploads"]
        is_steady = _classify(given, keys, uploads, timing)
        return timing, is_steady and timing.lateness[0] == lateness

    def rewind(self) -> None:
        if self._state.keys.rows:
            self._state.keys["timeliness"][:] = 0


@kernel
def _classify(given: _Arrivals, keys: Record, shared: Record, out: Timing) -> bool:
    uploads, is_steady = shared[0], True
    lateness = _lateness(uploads, given.least) if given.learns else given.least
    for row in range(len(given.slots)):
        key, time, now = keys[given.slots[row]], out.times[row], given.clock[row]
        if now > EARLY:
            if _is_off(key, time, now, now - lateness <= time <= given.heard[row]):
                out.times[row], key.newest = now, min(time, now) - EARLY
            out.backfill[row] = _is_backfill(key, min(time, now) - EARLY, lateness)
            if given.learns and not out.backfill[row] and _learn(uploads, key, now, now - time):
                lateness = _lateness(uploads, given.least)
        out.lateness[row] = lateness
        is_steady &= lateness == out.lateness[0] and not out.backfill[row]
    return is_steady


@helper
def _lateness(uploads: Record, least: int) -> int:
    """A quarter more than the second longest delay, since once is an accident. In whole minutes."""
    usual = max(uploads.second, uploads.was_second, min(uploads.longest, uploads.was_longest))
    return int(max(least, -(-(usual + usual // 4) // MINUTE) * MINUTE))


@helper
def _is_off(key: Record, time: int, now: int, on_time: bool) -> bool:
    if on_time:
        key.off_events = 0
        return False
    # A backfill runs through its hours far faster than stream time passes.
    if not key.off_events or abs(time - key.off_time) > 2 * (now - key.off_since) + MINUTE:
        key.off_events, key.off_since, key.off_time = 0, now, time
    key.off_events = min(key.off_events + 1, OFF_EVENTS)
    return bool(key.off_events == OFF_EVENTS and now - key.off_since >= OFF_FOR)


@helper
def _is_backfill(key: Record, time: int, lateness: int) -> bool:
    behind = key.newest - time
    follows = behind > lateness and 0 <= time - key.refilled <= LONGEST_UPLOAD
    if not follows and behind <= max(lateness, LONGEST_UPLOAD):
        key.newest, key.order = max(key.newest, time), min(key.order + 1, MOST_ORDERLY)
        key.refilling = 0
        return False
    if not (follows or key.refilling):
        orderly, key.order = key.order >= ORDERLY, max(key.order - ORDERLY, 0)
        if not orderly:
            key.refilled = key.order = 0
            return False
    key.refilled, key.refilling = time, 1
    return True


@helper
def _learn(uploads: Record, key: Record, now: int, delay: int) -> bool:
    """Whether anything has changed. In an upload, the delay leaps and then falls step by step."""
    changed = now // PERIOD != uploads.period
    if changed:
        uploads.was_longest, uploads.was_second = uploads.longest, uploads.second
        uploads.period, uploads.longest, uploads.second = now // PERIOD, 0, 0
    if delay > key.delay + MINUTE // 2 or delay <= MINUTE // 2:
        key.peak = delay if MINUTE < delay <= LONGEST_UPLOAD else 0
    elif delay <= key.peak - MINUTE // 4:
        uploads.second = max(uploads.second, min(uploads.longest, key.peak))
        uploads.longest, key.peak, changed = max(uploads.longest, key.peak), 0, True
    key.delay = max(delay, 0)
    return bool(changed)
