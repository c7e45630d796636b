"""Stream time: how far the events say that time has come.

An event a little ahead moves the clock at once. A jump needs witnesses: the events that follow,
from several senders, and in Kafka the record's timestamp and the worker's clock. So a device with a
wrong clock cannot make everyone else late. If one has all the same, the clock goes back.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Hashes, Ints, Record, record
from stream_detect.compiled import helper, kernel
from stream_detect.config.units import MINUTE
from stream_detect.state import State

EARLY = -(2**61)  # the clock before it starts; far enough from the limits to add to
NEVER = 2**62

USUAL_LATENESS = MINUTE  # where none is set, windows wait at least this long
LEAST_TOLERANCE = 5_000_000  # a step this small is never doubted, whatever the lateness
NEAR = 15 * MINUTE  # a jump up to this, or in line with earlier ones, needs only two witnesses
SKEW = MINUTE  # by which clocks that are right may differ
FEWEST_WITNESSES, MOST_WITNESSES = 8, 32  # of a far jump, on a slow and on a busy stream
PROBATION = MINUTE // 4  # a jump must also go uncontradicted for this much of the usual traffic
LAST_WITNESSES = 3  # of a far jump at the end of a file
QUORUM = 3  # senders, or more than half of the recent ones
LONGEST_ALONE = 120 * MINUTE  # fewer must keep it up for as long as their jump, or for this long
EVERYONE = -1

# A set of senders has one of 64 bits for each. Zeros are a clock that has not started, so `now`,
# `since`, `landed` and `origin` count from EARLY.
CLOCK = record(
    now="i8",
    since="i8",
    step="i8",
    earlier_step="i8",
    longest_step="i8",
    this_minute="i8",  # events
    last_minute="i8",
    these_senders="i8",
    last_senders="i8",
    # The unbroken run of events that claim a jump.
    run="i8",
    run_first="i8",
    run_last="i8",
    run_senders="i8",
    # The start, or the latest far jump, and who has borne it out since.
    origin="i8",
    landed="i8",
    support="i8",
    supporters="i8",
    vouched="i8",  # whether one of their events was not from the future
    revokers="i8",  # who can undo it, by returning to its origin
    # The events that say that the clock must go back, less those that agree with it.
    votes="i8",
    voters="i8",
    voted_time="i8",
    # The present.
    wall="i8",  # the worker's clock, or 0
    lead="i8",  # by how much the last event that agreed with the clock was from the future
    early_senders="i8",  # of events from the future, since then
    offset="i8",  # that is taken off their times
)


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
    def __init__(self, lateness: int | None) -> None:
        self.state = State()
        self.state.shared.declare("clock", (), CLOCK)
        self.state.shared.declare_objects("commands")  # a partition's go with its time
        self.strays = 0  # far-future times refused in the latest batch
        self.rewinds: list[int] = []  # the rows of that batch at which the clock went back
        self._lateness = USUAL_LATENESS if lateness is None else lateness

    @property
    def _row(self) -> Record:
        return self.state.shared["clock"][0]

    @property
    def time(self) -> int:
        """Stream time, or EARLY."""
        return int(self._row["now"]) + EARLY

    @property
    def now(self) -> int | None:
        """Stream time, once two events have agreed on it."""
        return self.time if self._row["now"] else None

    @property
    def wall(self) -> int:
        """The worker's clock as it was last told, or 0."""
        return int(self._row["wall"])

    @wall.setter
    def wall(self, time: int) -> None:
        self._row["wall"] = time

    @property
    def is_in_future(self) -> bool:
        """Whether it started or jumped ahead of the present, and has been there since."""
        row = self._row
        return not row["vouched"] and bool(row["lead"] > 0 or 0 < self.wall < self.time - SKEW)

    @property
    def is_sure(self) -> bool:
        """Whether more speaks for it than a few events of one sender."""
        row = self._row
        many = row["support"] >= MOST_WITNESSES and int(row["supporters"]).bit_count() > 1
        lasting = row["support"] >= LAST_WITNESSES and row["now"] - row["landed"] >= NEAR
        present = self.wall and abs(self.time - self.wall) <= SKEW
        return bool(row["now"] and (many or lasting or present or not row["revokers"]))

    def read(
        self, times: Ints, senders: Hashes | None = None, stamps: Ints | None = None
    ) -> Moments:
        """Let these events move the clock.

        Given `stamps`, their records' timestamps, it sets times from the future right, in place.
        """
        moments, before = Moments(*np.empty((3, len(times)), np.int64)), self.time
        senders = np.zeros(len(times), np.uint64) if senders is None else senders
        stamps = np.empty(0, np.int64) if stamps is None else stamps
        state = self.state.shared["clock"]
        self.strays, went_back = _read(times, senders, stamps, self._lateness, state, *moments)
        steps = np.diff(moments.clock, prepend=before) if went_back else moments.clock[:0]
        self.rewinds = np.flatnonzero(steps < 0).tolist()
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
            row["now"] = row["since"] = time - EARLY
        if row["run_first"] <= time:
            row["run"] = 0
        return Moments.at(self.time)._replace(since=np.array([row["since"] + EARLY]))

    def rewind(self, time: int) -> None:
        """Go back to a time for which the caller vouches."""
        self._row["now"] = self._row["since"] = time - EARLY

    def finish(self) -> Moments:
        """No more witnesses will come: believe a jump that has a fair case."""
        _finish(self.state.shared["clock"])
        return self.advance(self.time)


@kernel
def _read(
    times: Ints,
    senders: Hashes,
    stamps: Ints,
    lateness: int,
    state: Record,
    clock: Ints,
    heard: Ints,
    since: Ints,
) -> tuple[int, bool]:
    it, strays, went_back = state[0], 0, False
    wall = it.wall + SKEW if it.wall else NEVER
    for row in range(len(times)):
        time, now = times[row], it.now + EARLY
        sender = 1 << int(np.int64(senders[row] >> np.uint64(58)))
        present = min(stamps[row] + SKEW, wall) if len(stamps) else NEVER
        reach = now + _tolerance(it, lateness)
        # A stream that has been ahead all along, as by a time zone, is taken at its word.
        early = time > max(reach, present) and it.now and it.lead <= 0 and now <= wall
        if early:
            strays += 1
            it.early_senders |= sender
            time = times[row] = _set_right(it, time, reach, present)
        if early and not _is_quorum(it, it.early_senders):
            pass  # it is no witness, for or against
        elif time > reach:
            _witness(it, time, sender, lateness)
        elif time >= now - lateness:
            if it.run:
                strays += 0 if _is_near(it, it.run_last) else it.run
                it.run = 0
            if time > now:
                _move(it, time, time)
            _agree(it, sender)
        elif time < now - NEAR and _may_revoke(it, time, sender, lateness, wall):
            went_back |= _vote(it, time, sender)
        clock[row] = now = it.now + EARLY
        if not early and abs(time - now) <= lateness:
            it.lead, it.early_senders, it.offset = time - present, 0, 0
            it.vouched |= time <= present
        it.this_minute += it.run == 0
        heard[row] = time if time > now and _is_near(it, time) else now
        since[row] = it.since + EARLY
    return strays, went_back


@kernel
def _finish(state: Record) -> None:
    it = state[0]
    witnessed = it.run >= LAST_WITNESSES and _is_quorum(it, it.run_senders)
    if it.run and (witnessed or _is_near(it, it.run_last)):
        it.now, it.since = it.run_last - EARLY, it.run_first - EARLY


@helper
def _tolerance(it: Record, lateness: int) -> int:
    """How far one event may move the clock. A slow series takes long steps as a rule."""
    return int(max(lateness, LEAST_TOLERANCE, 2 * min(it.step, it.earlier_step)))


@helper
def _is_near(it: Record, time: int) -> bool:
    return bool(it.now == 0 or time - EARLY - it.now <= max(NEAR, 4 * it.longest_step))


@helper
def _size(senders: int) -> int:
    """Counts no further than a quorum needs."""
    size = 0
    while senders and size < 2 * QUORUM:
        senders &= senders - 1
        size += 1
    return size


@helper
def _is_quorum(it: Record, senders: int) -> bool:
    return _size(senders) >= min(QUORUM, _size(it.these_senders | it.last_senders) // 2 + 1)


@helper
def _witnesses_needed(it: Record) -> int:
    return int(min(max(it.this_minute, it.last_minute, FEWEST_WITNESSES), MOST_WITNESSES))


@helper
def _set_right(it: Record, time: int, reach: int, present: int) -> int:
    """A time from the future is now. While all senders' are, they still tell how time passes."""
    now = it.now + EARLY
    if not _is_quorum(it, it.early_senders):
        return int(now)
    if not it.offset or not 2 * now - reach <= time - it.offset <= max(reach, present):
        it.offset = time - max(now, min(now + it.step, reach, present))
    return int(time - it.offset)


@helper
def _agree(it: Record, sender: int) -> None:
    it.these_senders |= sender
    it.supporters |= sender
    it.support += 1
    it.votes -= it.votes > 0


@helper
def _witness(it: Record, time: int, sender: int, lateness: int) -> None:
    """Count an event that claims a jump, and make the jump once enough have."""
    now, agreed = it.now + EARLY, min(time, it.run_last)
    first = min(time, it.run_first) if it.run else time
    it.run_senders = it.run_senders | sender if it.run else sender
    it.run, it.run_first, it.run_last = it.run + 1, first, time
    near, quorum = _is_near(it, agreed), _is_quorum(it, it.run_senders)
    if it.run < (2 if near else _witnesses_needed(it)):
        return
    per_minute = max(it.this_minute, it.last_minute)
    if it.run * MINUTE < per_minute * PROBATION and agreed - first < PROBATION:
        return
    if not quorum and agreed - first < min(first - now, LONGEST_ALONE):
        return
    if not (it.now and near):
        _land(it, agreed, quorum)
    _move(it, agreed, first)
    it.these_senders |= it.run_senders
    if time > agreed + _tolerance(it, lateness):
        it.run, it.run_first, it.run_senders = 1, time, sender
        return
    it.run = 0
    if time > agreed:
        _move(it, time, first)


@helper
def _land(it: Record, time: int, quorum: bool) -> None:
    """A start, or a jump that rests on one sender or a few, is open to doubt."""
    it.revokers = EVERYONE
    if it.wall and abs(time - it.wall) <= NEAR:
        it.revokers = 0
    elif it.now and quorum:
        it.revokers = it.run_senders if _size(it.run_senders) == 1 else 0
    it.origin, it.landed = it.now, time - EARLY
    it.support = it.supporters = it.vouched = it.votes = 0


@helper
def _may_revoke(it: Record, time: int, sender: int, lateness: int, wall: int) -> bool:
    """Whether an event from long before is a sign that the clock is wrong, and not a backfill."""
    if time <= wall < it.now + EARLY - NEAR:
        return True
    young = it.now - it.landed < it.landed - it.origin if it.origin else it.support < MOST_WITNESSES
    return bool(young and it.revokers & sender and time - EARLY >= it.origin - lateness)


@helper
def _vote(it: Record, time: int, sender: int) -> bool:
    """Go back once such events outnumber the others by enough."""
    it.voters = it.voters | sender if it.votes else sender
    it.voted_time = max(it.voted_time, time) if it.votes else time
    it.votes += 1
    if it.votes < _witnesses_needed(it) or not _is_quorum(it, it.voters):
        return False
    it.now = it.since = it.landed = it.voted_time - EARLY
    it.step = it.earlier_step = it.longest_step = it.run = it.votes = it.revokers = 0
    it.these_senders = it.last_senders = it.voters
    return True


@helper
def _move(it: Record, time: int, since: int) -> None:
    now = it.now + EARLY
    if it.now:
        it.step, it.earlier_step = time - now, it.step
        it.longest_step = max(time - now, it.longest_step - it.longest_step // 64)
    if time // MINUTE != now // MINUTE:
        it.this_minute, it.last_minute = 0, it.this_minute
        it.these_senders, it.last_senders = 0, it.these_senders
    it.now, it.since = time - EARLY, since - EARLY
