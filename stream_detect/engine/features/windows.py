"""Tumbling windows by event time. Window n runs from n lengths after the epoch to n + 1.

Only a window with events takes memory. Empty ones are made up at closing time, for keys that have
earned them by being active, so their cost is bounded by the events and not by the number of keys.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Ints, Record, record
from stream_detect.compiled import helper, kernel
from stream_detect.config.monitor import Monitor
from stream_detect.config.units import DAY
from stream_detect.engine.features.counters import Counters
from stream_detect.engine.features.culprits import Culprits, finer_labels
from stream_detect.engine.features.window_features import WindowFeatures
from stream_detect.engine.keys.index import NO_SLOTS, Index, combined
from stream_detect.engine.points import Events, Points, Stretch
from stream_detect.engine.stored_rows import as_records, width
from stream_detect.engine.time.clock import EARLY, NEAR, NEVER
from stream_detect.state import State, Table

TRIAL_WINDOWS = 2  # a key's first windows earn it nothing: most keys never come back
EARNED = 8  # empty windows earned by each later one that has events
EARNED_IN_SEASON = 48  # enough for a key that is busy half an hour a day
MOST_EARNED = 256  # or one season, if that is longer
POINTS_AT_ONCE = 1 << 17

# The source is the last event's.
WINDOW = record(slot="i8", number="i8", partition="i8", offset="i8")
KEY = record(filled="i8", scored_to="i8", active_to="i8", partition="i8", offset="i8")
RUN = record(slot="i8", first="i8", count="i8", partition="i8", offset="i8")  # of empty windows


class _Credit(NamedTuple):
    """In empty windows: what a filled one adds, and the limits of what a key then has."""

    earned: int
    least: int
    most: int


class Windows:
    def __init__(self, state: State, monitor: Monitor) -> None:
        assert monitor.window_us
        self._length = monitor.window_us
        self._state = state
        self._table = state.tables["windows"] = Table()
        self._index = Index(self._table)
        self._table.declare("window", (width(WINDOW),), np.int64)
        self._table.declare("opened", (), np.int64)  # stream time at its first event
        state.shared.declare("last_filled", (), np.int64)  # the last closed window with events
        state.keys.declare("windows", (width(KEY),), np.int64)
        state.shared.declare("closed_to", (), np.int64)  # a time, counted from EARLY
        self._features, self._width = WindowFeatures(state, monitor), len(monitor.measures)
        self._culprits = Culprits(state, monitor) if finer_labels(monitor) else None
        self._holders: list[Counters | Culprits] = [*self._features.counters]
        self._holders += [self._culprits] if self._culprits else []
        self._active = NO_SLOTS
        self._skips_outages = bool(monitor.silence_us)

        named = (monitor.season_us or 0) // self._length
        usual = named or monitor.is_seasonal * DAY // self._length
        has_totals = any(feature.is_total for feature in monitor.measures)
        self._credit = _Credit(
            earned=EARNED_IN_SEASON if named else EARNED,
            least=0 if monitor.key_fields else max(MOST_EARNED, named),
            most=max(MOST_EARNED, usual) * has_totals,
        )

    @property
    def _open(self) -> Array:
        return as_records(self._table["window"], WINDOW)

    @property
    def _keys(self) -> Array:
        return as_records(self._state.keys["windows"], KEY)

    @property
    def _closed(self) -> int:
        """The last window that has closed."""
        return (int(self._state.shared["closed_to"][0]) + EARLY) // self._length - 1

    def add(self, events: Events, lateness: int) -> int:
        """Add events to their windows. Returns how many came after theirs had closed."""
        windows = events.batch.times // self._length
        closed = (events.moments.clock - lateness) // self._length - 1
        late = windows <= np.maximum(closed, self._closed)
        if late.any():
            kept = np.flatnonzero(~late)
            events, windows = events.take(kept), windows[kept]
        hashes = combined(self._state.keys["hash"][events.slots], windows.view(np.uint64))
        rows, fresh = self._index.find(hashes)
        self._table["opened"][rows[fresh]] = events.moments.clock[fresh]
        batch = events.batch
        _note(rows, events.slots, windows, batch.partitions, batch.offsets, self._open)
        increases = self._features.add(rows, events)
        if self._culprits:
            self._culprits.add(events, windows, increases)
        return len(late) - len(rows)

    def close(self, stretch: Stretch, lateness: int) -> Iterator[Points]:
        """The windows that have waited long enough, oldest first."""
        return self._close_to(stretch, int(stretch.moments.clock[-1]) - lateness, lateness)

    def finish(self, stretch: Stretch, lateness: int) -> Iterator[Points]:
        """All windows that have begun."""
        now = int(stretch.moments.clock[-1])
        yield from self._close_to(stretch, now, lateness)
        for points in self._close_to(stretch, now + self._length, lateness):
            points.unfinished = True
            yield points

    def _close_to(self, stretch: Stretch, time: int, lateness: int) -> Iterator[Points]:
        closed, target = self._closed, time // self._length - 1
        if target <= closed:
            return
        self._state.shared["closed_to"][0] = time - time % self._length - EARLY
        rows = self._index.live()
        windows = self._open["number"][rows]
        order = np.argsort(windows)[: np.count_nonzero(windows <= target)]
        rows, windows = rows[order], windows[order]
        done = 0
        while closed < target and (len(self._active) or done < len(rows)):
            if not len(self._active):
                closed = max(closed, int(windows[done]) - 1)
            closed = min(target, closed + max(1, POINTS_AT_ONCE // max(1, len(self._active))))
            start, done = done, int(np.searchsorted(windows, closed, "right"))
            points = self._points(stretch, rows[start:done], closed, lateness)
            if len(points):
                yield points
        self._index.release(rows)
        if self._culprits:
            self._culprits.pass_to(target)

    def _points(self, stretch: Stretch, rows: Ints, closed: int, lateness: int) -> Points:
        filled = self._open.take(rows)
        empty = self._empty_windows(filled, closed)
        both = np.concatenate([filled, empty])
        # The order shapes what keys learn from each other, so it may not depend on slots.
        order = np.lexsort((self._state.keys["hash"][both["slot"]], both["number"]))
        slots, windows, partitions, offsets = (both[name][order] for name in WINDOW.names or ())
        values = np.empty((len(slots), self._width))
        ends = (windows + 1) * self._length
        clock = ends + lateness
        positions = stretch.positions(clock)
        points = Points(slots, values, ends, partitions, offsets, positions, clock, clock)
        self._features.fill(points, np.r_[rows, np.full(len(empty), -1)][order])
        if self._culprits and len(points):
            points.breakdown = self._culprits.close(slots, windows, closed)
        # Only a wait of a whole window shows, at closing time, that the next one is empty.
        if self._skips_outages and self._length <= lateness:
            points.beside_outage = self._beside_outage(windows, lateness)
        if len(rows):
            self._state.shared["last_filled"][0] = filled["number"][-1]
        return points

    def _beside_outage(self, windows: Ints, lateness: int) -> Bools:
        """Which are among several keys' windows, with no event in the one before or after."""
        rows = self._index.live()
        filled = self._open["number"][rows]
        in_time = self._table["opened"][rows] < filled * self._length + lateness
        preceded = np.isin(windows - 1, np.r_[filled, self._state.shared["last_filled"]])
        followed = np.isin(windows + 1, filled[in_time])
        _, groups, keys = np.unique(windows, return_inverse=True, return_counts=True)
        beside: Bools = (keys[groups] > 1) & ~(preceded & followed)
        return beside

    def _empty_windows(self, filled: Array, closed: int) -> Array:
        keys, slots = self._keys, np.union1d(self._active, filled["slot"])
        runs = np.empty(len(filled) + len(slots), RUN)
        runs = runs[: _find_runs(filled, slots, closed, self._credit, keys, runs)]
        self._active = slots[keys["active_to"][slots] > closed]
        counts, empty = runs["count"], np.empty(runs["count"].sum(), WINDOW)
        for name in ("slot", "partition", "offset"):
            empty[name] = np.repeat(runs[name], counts)
        earlier = np.cumsum(counts) - counts
        empty["number"] = np.repeat(runs["first"] - earlier, counts) + np.arange(len(empty))
        if self._skips_outages and len(empty):
            # When every key is empty at once, the silence alert speaks for them all.
            windows, keys_empty = np.unique(empty["number"], return_counts=True)
            outages = np.setdiff1d(windows[keys_empty > 1], filled["number"])
            empty = empty[~np.isin(empty["number"], outages)]
        return empty

    def next_deadline(self, lateness: int) -> int:
        if not len(self._index) and not len(self._active):
            return NEVER
        return (self._closed + 2) * self._length + lateness

    def bytes(self, slots: Ints) -> Ints:
        owners = self._open["slot"][self._index.live()]
        sizes = np.bincount(owners, minlength=self._state.keys.rows)[slots] * self._table.row_bytes
        return sum((each.bytes(slots) for each in self._holders), sizes)

    def drop_strays(self, now: int) -> None:
        """Free the windows that only a wrong time can have opened."""
        rows = self._index.live()
        starts = self._open["number"][rows] * self._length
        self._index.release(rows[starts > now + NEAR])
        if self._culprits:
            self._culprits.drop_from((now + NEAR) // self._length + 1)

    def rewind(self, now: int) -> None:
        """Open again what has closed too soon, after the window of which a part was missed."""
        self.drop_strays(now)
        current = now // self._length
        if (shift := self._closed - current) <= 0:
            return
        self._index.release(self._index.live())
        if self._culprits:
            self._culprits.drop_from(current)
        keys, shared = self._keys, self._state.shared
        shared["closed_to"][0] = (current + 1) * self._length - EARLY
        shared["last_filled"][0] = min(shared["last_filled"][0], current)
        keys["active_to"] = np.where(
            keys["active_to"] > current + shift,
            keys["active_to"] - shift,
            np.minimum(keys["active_to"], current),
        )
        keys["scored_to"] = np.minimum(keys["scored_to"], current)

    def forget(self, slots: Ints) -> None:
        rows = self._index.live()
        self._index.release(rows[np.isin(self._open["slot"][rows], slots)])
        self._active = np.setdiff1d(self._active, slots)
        for each in self._holders:
            each.forget(slots)

    def restored(self) -> None:
        self._index.rebuild()
        for each in self._holders:
            each.restored()
        self._active = np.flatnonzero(self._keys["active_to"] > self._keys["scored_to"])


@kernel
def _note(
    rows: Ints, slots: Ints, windows: Ints, partitions: Ints, offsets: Ints, table: Array
) -> None:
    for event in range(len(rows)):
        row = table[rows[event]]
        row.slot, row.number = slots[event], windows[event]
        row.partition, row.offset = partitions[event], offsets[event]


@kernel
def _find_runs(
    filled: Array, slots: Ints, closed: int, terms: _Credit, keys: Array, runs: Array
) -> int:
    """Each key's runs of empty windows: before each filled one, in order, and after the last."""
    count = 0
    for row in range(len(filled)):
        slot, window = filled[row].slot, filled[row].number
        key = keys[slot]
        count = _add_run(runs, count, slot, key, window - 1)
        key.filled += 1
        saved = max(key.active_to - window + 1, 0) if key.filled > 1 else 0
        credit = min(max(saved + terms.earned, terms.least), terms.most)
        credit *= key.filled > TRIAL_WINDOWS
        key.scored_to, key.active_to = window, window + credit
        key.partition, key.offset = filled[row].partition, filled[row].offset
    for slot in slots:
        count = _add_run(runs, count, slot, keys[slot], closed)
    return count


@helper
def _add_run(runs: Array, count: int, slot: int, key: Record, last: int) -> int:
    last = min(last, key.active_to)
    if not key.filled or last <= key.scored_to:
        return count
    run = runs[count]
    run.slot, run.first, run.count = slot, key.scored_to + 1, last - key.scored_to
    run.partition, run.offset = key.partition, key.offset
    key.scored_to = last
    return count + 1
