"""Silence: a key that was sending has stopped, or the whole stream has.

Only other keys' events show that one key is silent. So when all stop there is one alert, for the
stream, and when it resumes every key gets the full period again.
"""

import numpy as np

from stream_detect.arrays import Ints
from stream_detect.compiled import helper, kernel
from stream_detect.config.commands import Feedback
from stream_detect.engine.alerting.alerts import Alerts
from stream_detect.engine.alerting.silence_reports import STREAM, Reports, Sender
from stream_detect.engine.control.oversight import Oversight
from stream_detect.engine.points import Events, Stretch
from stream_detect.engine.time.clock import EARLY, NEVER
from stream_detect.state import State

SENDING = 3  # events at different times, each within the period of the last, make a sender

STREAK, SILENT, HEARD, PARTITION, OFFSET = range(5)  # a sender: a key, or the stream
CLOCK, RESTARTED, ONLY_KEY = range(5, 8)  # the stream alone; RESTARTED counts from EARLY
MANY = -1  # ONLY_KEY is otherwise a slot plus one
ROW, SLOT, TIME = 0, 1, 5  # a change, with the sender's HEARD, PARTITION and OFFSET between
BY_DEADLINE = -1  # in place of a row
STOPPED = 6  # a change's last column: 1 for a stop, 0 for a return


class Silence:
    def __init__(
        self, state: State, period: int | None, alerts: Alerts, oversight: Oversight
    ) -> None:
        # Declared even when unused, so that setting `silence` keeps the monitor's models.
        state.keys.declare("silence", (OFFSET + 1,), np.int64)
        state.shared.declare("silence", (ONLY_KEY + 1,), np.int64)
        self._state, self._period = state, period or 0
        self.reports = Reports(state.shared, alerts, oversight)
        self._due = np.array([EARLY])  # no key's deadline comes before this

    def watch(self, stretch: Stretch, events: Events | None) -> None:
        if not self._period:
            return
        # For each row: its slot, or -1 if it is not this monitor's event, and its source.
        rows = np.full((3, len(stretch)), -1)
        if events:
            own = (
                slice(None)
                if len(events.slots) == len(stretch)
                else events.positions - stretch.first
            )
            for row, column in enumerate(
                (events.slots, events.batch.partitions, events.batch.offsets)
            ):
                rows[row, own] = column
        keys, stream = self._state.keys["silence"], self._state.shared["silence"][0]
        changes = np.empty((len(keys) + 4 * rows.shape[1], STOPPED + 1), np.int64)
        count = _watch(rows, *stretch.moments, self._period, keys, stream, self._due, changes)
        for row, slot, heard, partition, offset, time, stopped in changes[:count].tolist():
            position = stretch.first + max(row, 0)
            if row == BY_DEADLINE and events:
                position = int(events.positions[np.searchsorted(events.moments.clock, time)])
            sender = Sender(None if slot == STREAM else slot, heard, partition, offset)
            if stopped:
                self.reports.stopped(sender, position, time)
            else:
                self.reports.catch_up(stretch.part(stretch.first, position + 1), [slot])
                self.reports.ended(sender, position, time, "returned")
        self.reports.catch_up(stretch)

    def dismiss(self, feedback: Feedback, now: int) -> None:
        keys, stream = self._state.keys["silence"], self._state.shared["silence"][0]
        silent = np.flatnonzero(keys[:, SILENT]).tolist()
        senders = [Sender(slot, *keys[slot, HEARD:].tolist()) for slot in silent]
        for sender in senders + [Sender(None, *stream[HEARD:CLOCK].tolist())] * stream[SILENT]:
            self.reports.dismiss(sender, feedback, now)

    def retire(self, slots: Ints, position: int, time: int, reason: str) -> None:
        keys, stream = self._state.keys["silence"], self._state.shared["silence"][0]
        for slot in slots[keys[slots, SILENT] > 0].tolist():
            self.reports.ended(Sender(slot, *keys[slot, HEARD:].tolist()), position, time, reason)
        if stream[ONLY_KEY] - 1 in slots:
            stream[:] = 0

    def rewind(self, now: int) -> None:
        """Every key gets the full period again. An open silence keeps the time that names it."""
        stream = self._state.shared["silence"]
        for senders in (self._state.keys["silence"], stream):
            senders[(senders[:, HEARD] > now) & (senders[:, SILENT] == 0), HEARD] = now
        stream[0, CLOCK], stream[0, RESTARTED], self._due[0] = now, now - EARLY, EARLY

    def forget_stream(self, time: int) -> None:
        stream = self._state.shared["silence"][0]
        if stream[SILENT]:
            self.reports.ended(Sender(None, *stream[HEARD:CLOCK].tolist()), 0, time, "forgotten")
        stream[:] = 0

    def is_silent(self, slot: int) -> bool:
        return bool(self._state.keys["silence"][slot, SILENT])

    def count(self) -> int:
        tables = self._state.keys, self._state.shared
        return sum(int(t["silence"][:, SILENT].sum()) for t in tables) if self._period else 0

    def next_deadline(self) -> int:
        stream = self._state.shared["silence"][0]
        sender = (
            self._state.keys["silence"][stream[ONLY_KEY] - 1] if stream[ONLY_KEY] > 0 else stream
        )
        if not self._period or sender[STREAK] < SENDING or sender[SILENT]:
            return self.reports.next_deadline()
        deadline = int(max(stream[CLOCK], stream[HEARD])) + self._period
        return min(deadline, self.reports.next_deadline())

    def restored(self, now: int) -> None:
        self._due[0] = EARLY
        if not self._period:
            self.forget_stream(now)
            self.retire(np.arange(self._state.keys.rows), 0, now, "forgotten")
            # What is no longer kept up to date would raise false alerts if silence came back.
            if (keys := self._state.keys["silence"]).any():
                keys[:] = 0


@kernel
def _watch(
    rows: Ints,
    clock: Ints,
    heard: Ints,
    since: Ints,
    period: int,
    keys: Ints,
    stream: Ints,
    due: Ints,
    changes: Ints,
) -> int:
    count = 0
    for row in range(len(clock)):
        # The stream's last event may be one that the clock had yet to believe.
        unbelieved = stream[CLOCK] == EARLY or stream[CLOCK] < stream[HEARD] < since[row]
        last = stream[HEARD] if unbelieved else stream[CLOCK]
        if stream[ONLY_KEY] and since[row] >= last + period:
            only = stream[ONLY_KEY] - 1 if stream[ONLY_KEY] > 0 else STREAM
            sender = stream if only == STREAM else keys[only]
            if sender[STREAK] >= SENDING and not sender[SILENT]:
                sender[HEARD] = last
                count = _change(changes, count, row, only, sender, last + period)
        slot = rows[0, row]
        if slot < 0:
            continue
        key = keys[slot]
        now = max(clock[row], stream[CLOCK]) if stream[ONLY_KEY] else clock[row]
        resumed = since[row]
        if heard[row] > now and (stream[SILENT] or (key[SILENT] and stream[ONLY_KEY] == slot + 1)):
            # When the clock comes to believe this jump, it must not count as another silence.
            now = resumed = heard[row]
        if stream[ONLY_KEY] and now - stream[CLOCK] >= period:
            count = _sweep(keys, stream, period, due, changes, count)
            stream[RESTARTED] = now - EARLY
        if _deadline(key, stream, period) <= clock[row]:
            count = _change(changes, count, BY_DEADLINE, slot, key, _deadline(key, stream, period))
        if key[SILENT]:
            back = resumed if stream[ONLY_KEY] == slot + 1 else heard[row]
            count = _change(changes, count, row, slot, key, back)
        if stream[SILENT]:
            count = _change(changes, count, row, STREAM, stream, resumed)
        for sender in (key, stream):
            _hear(sender, heard[row], period)
            sender[PARTITION], sender[OFFSET] = rows[1, row], rows[2, row]
        stream[CLOCK] = now
        stream[ONLY_KEY] = slot + 1 if stream[ONLY_KEY] in (0, slot + 1) else MANY
        due[0] = min(due[0], _deadline(key, stream, period))
    return _sweep(keys, stream, period, due, changes, count)


@helper
def _hear(sender: Ints, time: int, period: int) -> None:
    if not sender[STREAK] or (sender[STREAK] < SENDING and time - sender[HEARD] >= period):
        sender[STREAK] = 1
    elif time > sender[HEARD]:
        sender[STREAK] = min(sender[STREAK] + 1, SENDING)
    sender[HEARD] = time


@helper
def _deadline(key: Ints, stream: Ints, period: int) -> int:
    if key[STREAK] < SENDING or key[SILENT]:
        return NEVER
    return int(max(key[HEARD], stream[RESTARTED] + EARLY) + period)


@helper
def _sweep(keys: Ints, stream: Ints, period: int, due: Ints, changes: Ints, count: int) -> int:
    """Find the keys whose deadline had passed by the stream's last event."""
    if due[0] <= stream[CLOCK]:
        due[0] = NEVER
        for slot in range(len(keys)):
            deadline = _deadline(keys[slot], stream, period)
            if deadline <= stream[CLOCK]:
                count = _change(changes, count, BY_DEADLINE, slot, keys[slot], deadline)
            else:
                due[0] = min(due[0], deadline)
    return count


@helper
def _change(changes: Ints, count: int, row: int, slot: int, sender: Ints, time: int) -> int:
    """Record that a sender has stopped, or that a silent one is back."""
    sender[SILENT] = 1 - sender[SILENT]
    change = changes[count]
    change[ROW], change[SLOT], change[TIME], change[STOPPED] = row, slot, time, sender[SILENT]
    for column in range(HEARD, OFFSET + 1):
        change[column] = sender[column]
    return count + 1
