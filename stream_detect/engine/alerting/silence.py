"""Silence: a key that was sending has stopped, or the whole stream has.

Only other keys' events show that one key is silent. So when all stop there is one alert, for the
stream, and when it resumes every key gets the full period again.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Ints, Record, record
from stream_detect.compiled import helper, kernel
from stream_detect.config.commands import Feedback
from stream_detect.engine.alerting.alerts import Alerts
from stream_detect.engine.alerting.silence_reports import STREAM, Reports, Sender
from stream_detect.engine.control.oversight import Oversight
from stream_detect.engine.points import Events, Stretch
from stream_detect.engine.time.clock import EARLY, NEVER, Moments
from stream_detect.state import State

SENDING = 3  # events at different times, each within the period of the last, make a sender

# A key, or the whole stream. They are stored as rows of integers, as in the first release.
SENDER = record(streak="i8", silent="i8", heard="i8", partition="i8", offset="i8")
PROGRESS = record(clock="i8", restarted="i8", only_key="i8")  # `restarted` counts from EARLY
SENDER_COLUMNS, PROGRESS_COLUMNS = SENDER.itemsize // 8, PROGRESS.itemsize // 8
MANY = -1  # `only_key` is otherwise a slot plus one
CHANGE = record(
    row="i8", slot="i8", heard="i8", partition="i8", offset="i8", time="i8", stopped="?"
)
BY_DEADLINE = -1  # in place of a row


class _Rows(NamedTuple):
    slots: Ints  # -1 if it is not this monitor's event
    partitions: Ints
    offsets: Ints


class _Senders(NamedTuple):
    keys: Array
    stream: Array  # of one row, as are the next two
    progress: Array
    due: Ints  # no key's deadline comes before this
    period: int


class Silence:
    def __init__(
        self, state: State, period: int | None, alerts: Alerts, oversight: Oversight
    ) -> None:
        # Declared even when unused, so that setting `silence` keeps the monitor's models.
        state.keys.declare("silence", (SENDER_COLUMNS,), np.int64)
        state.shared.declare("silence", (SENDER_COLUMNS + PROGRESS_COLUMNS,), np.int64)
        self._state, self._period = state, period or 0
        self.reports = Reports(state.shared, alerts, oversight)
        self._due = np.array([EARLY])

    def _senders(self) -> _Senders:
        keys = self._state.keys["silence"].view(SENDER)[:, 0]
        stream, progress = np.split(self._state.shared["silence"][0], [SENDER_COLUMNS])
        return _Senders(keys, stream.view(SENDER), progress.view(PROGRESS), self._due, self._period)

    def watch(self, stretch: Stretch, events: Events | None) -> None:
        if not self._period:
            return
        senders, rows = self._senders(), _rows(stretch, events)
        changes = np.empty(len(senders.keys) + 4 * len(stretch), CHANGE)
        count = _watch(rows, stretch.moments, senders, changes)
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
        keys, [stream], *_ = self._senders()
        for slot in np.flatnonzero(keys["silent"]).tolist():
            self.reports.dismiss(_sender(slot, keys[slot]), feedback, now)
        if stream.silent:
            self.reports.dismiss(_sender(None, stream), feedback, now)

    def retire(self, slots: Ints, position: int, time: int, reason: str) -> None:
        keys, _, [progress], *_ = self._senders()
        for slot in slots[keys["silent"][slots] > 0].tolist():
            self.reports.ended(_sender(slot, keys[slot]), position, time, reason)
        if progress.only_key - 1 in slots:
            self._state.shared["silence"][:] = 0

    def rewind(self, now: int) -> None:
        """Every key gets the full period again. An open silence keeps the time that names it."""
        keys, stream, [progress], *_ = self._senders()
        for senders in (keys, stream):
            senders["heard"][(senders["heard"] > now) & (senders["silent"] == 0)] = now
        progress.clock, progress.restarted, self._due[0] = now, now - EARLY, EARLY

    def forget_stream(self, time: int) -> None:
        [stream] = self._senders().stream
        if stream.silent:
            self.reports.ended(_sender(None, stream), 0, time, "forgotten")
        self._state.shared["silence"][:] = 0

    def is_silent(self, slot: int) -> bool:
        return bool(self._senders().keys[slot].silent)

    def count(self) -> int:
        if not self._period:
            return 0
        keys, [stream], *_ = self._senders()
        return int(keys["silent"].sum() + stream.silent)

    def next_deadline(self) -> int:
        if not self._period:
            return self.reports.next_deadline()
        keys, [stream], [progress], *_ = self._senders()
        sender = keys[progress.only_key - 1] if progress.only_key > 0 else stream
        if sender.streak < SENDING or sender.silent:
            return self.reports.next_deadline()
        deadline = int(max(progress.clock, stream.heard)) + self._period
        return min(deadline, self.reports.next_deadline())

    def restored(self, now: int) -> None:
        self._due[0] = EARLY
        if not self._period:
            self.forget_stream(now)
            self.retire(np.arange(self._state.keys.rows), 0, now, "forgotten")
            # What is no longer kept up to date would raise false alerts if silence came back.
            if (keys := self._state.keys["silence"]).any():
                keys[:] = 0


def _sender(slot: int | None, own: Record) -> Sender:
    return Sender(slot, int(own.heard), int(own.partition), int(own.offset))


def _rows(stretch: Stretch, events: Events | None) -> _Rows:
    """One for each row of the stretch."""
    rows = np.full((3, len(stretch)), -1)
    if events:
        fills = len(events.slots) == len(stretch)
        own = slice(None) if fills else events.positions - stretch.first
        sources = events.slots, events.batch.partitions, events.batch.offsets
        for row, source in zip(rows, sources, strict=True):
            row[own] = source
    return _Rows(*rows)


@kernel
def _watch(rows: _Rows, moments: Moments, senders: _Senders, changes: Array) -> int:
    (clock, heard, since), keys, period = moments, senders.keys, senders.period
    stream, progress, count = senders.stream[0], senders.progress[0], 0
    for row in range(len(clock)):
        # The stream's last event may be one that the clock had yet to believe.
        unbelieved = progress.clock == EARLY or progress.clock < stream.heard < since[row]
        last = stream.heard if unbelieved else progress.clock
        if progress.only_key and since[row] >= last + period:
            only = progress.only_key - 1 if progress.only_key > 0 else STREAM
            sender = stream if only == STREAM else keys[only]
            if sender.streak >= SENDING and not sender.silent:
                sender.heard = last
                count = _change(changes, count, row, only, sender, last + period)
        slot = rows.slots[row]
        if slot < 0:
            continue
        key, is_only = keys[slot], progress.only_key == slot + 1
        now = max(clock[row], progress.clock) if progress.only_key else clock[row]
        resumed = since[row]
        if heard[row] > now and (stream.silent or (key.silent and is_only)):
            # When the clock comes to believe this jump, it must not count as another silence.
            now = resumed = heard[row]
        if progress.only_key and now - progress.clock >= period:
            count = _sweep(senders, changes, count)
            progress.restarted = now - EARLY
        if _deadline(key, senders) <= clock[row]:
            count = _change(changes, count, BY_DEADLINE, slot, key, _deadline(key, senders))
        if key.silent:
            count = _change(changes, count, row, slot, key, resumed if is_only else heard[row])
        if stream.silent:
            count = _change(changes, count, row, STREAM, stream, resumed)
        for sender in (key, stream):
            _hear(sender, heard[row], period)
            sender.partition, sender.offset = rows.partitions[row], rows.offsets[row]
        progress.clock = now
        progress.only_key = slot + 1 if is_only or not progress.only_key else MANY
        senders.due[0] = min(senders.due[0], _deadline(key, senders))
    return _sweep(senders, changes, count)


@helper
def _hear(sender: Record, time: int, period: int) -> None:
    if not sender.streak or (sender.streak < SENDING and time - sender.heard >= period):
        sender.streak = 1
    elif time > sender.heard:
        sender.streak = min(sender.streak + 1, SENDING)
    sender.heard = time


@helper
def _deadline(key: Record, senders: _Senders) -> int:
    if key.streak < SENDING or key.silent:
        return NEVER
    return int(max(key.heard, senders.progress[0].restarted + EARLY) + senders.period)


@helper
def _sweep(senders: _Senders, changes: Array, count: int) -> int:
    """Find the keys whose deadline had passed by the stream's last event."""
    keys, due, clock = senders.keys, senders.due, senders.progress[0].clock
    if due[0] <= clock:
        due[0] = NEVER
        for slot in range(len(keys)):
            deadline = _deadline(keys[slot], senders)
            if deadline <= clock:
                count = _change(changes, count, BY_DEADLINE, slot, keys[slot], deadline)
            else:
                due[0] = min(due[0], deadline)
    return count


@helper
def _change(changes: Array, count: int, row: int, slot: int, sender: Record, time: int) -> int:
    """Record that a sender has stopped, or that a silent one is back."""
    sender.silent = 1 - sender.silent
    change = changes[count]
    change.row, change.slot, change.time, change.stopped = row, slot, time, sender.silent > 0
    change.heard, change.partition, change.offset = sender.heard, sender.partition, sender.offset
    return count + 1
