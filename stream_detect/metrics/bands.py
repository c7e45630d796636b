"""The value and normal range of each key that a monitor's `export_bands` selects.

Each exported key has a seat, which is a row of an array, so a batch is taken in by whole columns.
Python looks at a key when it is new, and again now and then, as its labels may have changed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Hashes, Ints
from stream_detect.config.monitor import Monitor
from stream_detect.config.units import SECOND
from stream_detect.engine import Engine
from stream_detect.engine.output import Scored
from stream_detect.metrics.worst import HOLD_SECONDS

MOST_BANDS = 4000  # keys times features, for each monitor on each worker
IDLE_SECONDS = 600  # after which a key gives up its seat
REVIEW_SECONDS = 60
MOST_REVIEWED = 256  # in one batch
NO_SEAT = -1

# A key has one for each feature, and a last one whose value is the score.
CELL = np.dtype([("band", "f8", 4), ("flagged_score", "f8"), ("read_at", "f8")])
SLOT = np.dtype([("hash", "u8"), ("seat", "i4"), ("reviewed_at", "f8")])


class Update(NamedTuple):
    """New cells, kept aside until their transaction has committed."""

    seats: Ints
    columns: Ints
    hashes: Hashes  # a seat may have changed hands by then
    cells: Array


class Holder(NamedTuple):
    key: str
    partition: int | str


class Bands:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._match = monitor.export_bands if isinstance(monitor.export_bands, dict) else {}
        self._idle = max(IDLE_SECONDS, 2 * (monitor.window_us or 0) / SECOND)
        count = MOST_BANDS // max(len(monitor.measures), 1) if monitor.export_bands else 0
        self._cells = np.zeros((count, len(monitor.measures) + 1), CELL)
        self._hashes, self._heard_at = np.zeros(count, np.uint64), np.zeros(count)
        self._holders: dict[int, Holder] = {}  # by seat
        self._seats: dict[str, int] = {}  # by key
        self._free = list(range(count))
        self._slots: dict[int | str, Array] = {}  # by partition
        self._turned_away_at = -np.inf

    def read(self, partition: int | str, scored: Scored, engine: Engine, now: float) -> Update:
        """Each seated key's last values in a batch, or else those of its worst flagged event."""
        hashes = engine.states[self._monitor.name].keys["hash"][scored.slots]
        seats = self._seats_of(partition, scored, hashes, engine, now)
        scores, seated = scored.verdicts.scores, seats != NO_SEAT
        self._heard_at[seats[seated]] = now
        flagged = np.flatnonzero(seated & scored.flagged)
        rows = np.append(np.flatnonzero(seated), flagged[np.argsort(scores[flagged])])
        values = np.column_stack([scored.values[rows], scores[rows]])
        at, columns = np.nonzero(np.isfinite(values))
        last = np.full(self._cells.size, -1)
        np.maximum.at(last, seats[rows[at]] * values.shape[1] + columns, np.arange(len(at)))
        at, columns = at[last[last >= 0]], columns[last[last >= 0]]
        rows, cells = rows[at], np.zeros(len(at), CELL)
        cells["band"][:, 0] = values[at, columns]
        [features] = np.nonzero(columns < scored.values.shape[1])
        for part, each in enumerate(scored.band(rows[features]), 1):
            cells["band"][features, part] = each[np.arange(len(features)), columns[features]]
        cells["flagged_score"] = np.where(scored.flagged[rows], np.nan_to_num(scores[rows]), 0)
        return Update(seats[rows], columns, hashes[rows], cells)

    def apply(self, update: Update, now: float) -> None:
        """A flagged event is shown for a scrape interval, unless a worse one comes."""
        update.cells["read_at"] = now
        old = self._cells[update.seats, update.columns]
        taken = update.cells["flagged_score"] >= old["flagged_score"]
        taken |= now - old["read_at"] > HOLD_SECONDS
        taken &= self._hashes[update.seats] == update.hashes
        self._cells[update.seats[taken], update.columns[taken]] = update.cells[taken]

    def readings(self, now: float) -> Iterator[tuple[str, float, list[list[float]]]]:
        """Each key, its score, and each feature's value, expected, low and high; NaN if unknown."""
        self._release_idle(now)
        for seat, holder in self._holders.items():
            *bands, score = self._cells["band"][seat].tolist()
            yield holder.key, score[0], bands

    def is_full(self, now: float) -> bool:
        return bool(now - self._turned_away_at <= self._idle)

    def revoke(self, partition: int | str) -> None:
        self._slots.pop(partition, None)
        for seat in [seat for seat, each in self._holders.items() if each.partition == partition]:
            self._release(seat)

    def _seats_of(
        self, partition: int | str, scored: Scored, hashes: Hashes, engine: Engine, now: float
    ) -> Ints:
        slots = self._slots.setdefault(partition, np.zeros(0, SLOT))
        if (needed := scored.slots.max(initial=-1) + 1) > len(slots):
            slots = self._slots[partition] = np.append(slots, np.zeros(needed, SLOT))
        known = slots[scored.slots]
        lost = (known["seat"] != NO_SEAT) & (self._hashes[known["seat"]] != hashes)
        [new] = np.nonzero((known["hash"] != hashes) | lost)
        [due] = np.nonzero(now - known["reviewed_at"] > REVIEW_SECONDS)
        if len(rows := np.append(new, due[:MOST_REVIEWED])):
            self._release_idle(now)
            rows = rows[np.unique(scored.slots[rows], return_index=True)[1]]
            selected = engine.matching(self._monitor.name, self._match, scored.slots[rows])
            for row, is_selected in zip(rows.tolist(), selected.tolist(), strict=True):
                slot, holder = int(scored.slots[row]), Holder(scored.key(row), partition)
                seat = self._seat(holder, is_selected, now)
                slots[slot] = hashes[row], seat, now
                if seat != NO_SEAT:
                    self._hashes[seat] = hashes[row]
        seats = slots["seat"][scored.slots].astype(np.int64)
        return np.where(self._hashes[seats] == hashes, seats, NO_SEAT)

    def _seat(self, holder: Holder, selected: bool, now: float) -> int:
        seat = self._seats.get(holder.key, NO_SEAT)
        if not selected and seat != NO_SEAT:
            self._release(seat)
        elif selected and seat == NO_SEAT and self._free:
            seat = self._seats[holder.key] = self._free.pop()
            self._holders[seat], self._cells[seat] = holder, (np.nan, 0, now)
        elif selected and seat == NO_SEAT:
            self._turned_away_at = now
        return seat if selected else NO_SEAT

    def _release_idle(self, now: float) -> None:
        for seat in np.flatnonzero((now - self._heard_at > self._idle) & (self._hashes != 0)):
            self._release(int(seat))

    def _release(self, seat: int) -> None:
        del self._seats[self._holders.pop(seat).key]
        self._hashes[seat] = 0
        self._free.append(seat)
