"""Cells to a batch of usable events, and rejects."""

import math
import re
import time
from dataclasses import dataclass

import numpy as np

from stream_detect.arrays import Floats, Ints
from stream_detect.compiled import kernel
from stream_detect.config import Fields
from stream_detect.config.fields import derivation
from stream_detect.config.units import EPOCH_UNITS, SECOND
from stream_detect.events.batch import NO_TIME, Batch, Texts
from stream_detect.events.cells import COMPOUND, DECIMAL, END, INSTANT, KIND, NULL, START, Cells
from stream_detect.events.rejects import (
    BAD_TIME,
    KEY_TOO_LONG,
    LONGEST_TEXT,
    MISSING_TIME,
    NO_FEATURES,
    REASONS,
    Rejects,
)
from stream_detect.events.values import scalars, years
from stream_detect.events.values.addresses import addresses
from stream_detect.events.values.known_templates import KnownTemplates
from stream_detect.events.values.notation import Notation
from stream_detect.events.values.templates import templates
from stream_detect.events.values.texts import read_texts

EXCEL_EPOCH = 25_569  # the day number of 1970-01-01
NO_REJECTS = Rejects(np.empty(0, np.int64), [])
PLACEHOLDER = re.compile(r"[-+#]?(nan|inf|infinity|null|none|nil|n/?a|\\n|[-?.]*)", re.IGNORECASE)
MOST_EXAMINED = 8  # texts that are no number, for each column and batch


@dataclass(frozen=True)
class Decoded:
    batch: Batch
    rejects: Rejects  # one for each record of which any event is rejected
    records: int
    rows: Ints  # each event's place among the records


class Columns:
    """Reads cells whose columns are `fields.paths`, and remembers what users should hear of."""

    def __init__(
        self, fields: Fields, notation: Notation | None = None, written: float | None = None
    ) -> None:
        """`written` is when a file was, in seconds: its times may lack a year."""
        self.fields = fields
        self.unseen = set(fields.paths)  # no record has had these yet
        # By a number's path, the offset and text of its first value that is no number.
        self.unread: dict[str, tuple[int, str]] = {}
        self.bad_time: tuple[int, str] | None = None  # the first, likewise
        self.guessed_unit = False  # the latest times were bare counts, read by their size
        self._notation, self._templates = notation, KnownTemplates(fields.templates)
        self._years = years.FileYears(int((written or time.time()) * SECOND))
        self._point = ord(notation.mark if notation else ".")
        self._column = {path: column for column, path in enumerate(fields.paths)}
        self._keys = np.array(
            [self._column[path] for path in fields.keys if path in self._column], np.int64
        )
        self._needed = np.array(
            [self._column[derivation(path)[1]] for path in fields.needed], np.int64
        )
        self._time = -1 if fields.time is None else self._column[fields.time]

    def read(
        self, cells: Cells, offsets: Ints, partition: int = 0, times: Ints | None = None
    ) -> Decoded:
        """`times`, the records' own, serve if no time field is set, or if it lacks the year."""
        records, fanout = cells.records, cells.fanout
        elements = fanout.elements if fanout else None
        rows = fanout.rows if fanout else np.arange(records)
        if fanout:
            offsets, times = offsets[rows], None if times is None else times[rows]
        timed = self._time >= 0 or times is not None
        if self._time >= 0:
            times = self._times(cells, times)
        elif times is None:
            times = np.full(len(offsets), NO_TIME)
        if self.unseen:
            self._note_seen(cells)
        table, reasons = cells.table, cells.reasons
        rejected = _screen(table, timed, self._time, times, self._keys, self._needed, reasons)
        rejects = self._rejects(cells, offsets) if rejected else NO_REJECTS
        if rejected:
            usable = np.flatnonzero(reasons == 0)
            cells = Cells(cells.data, table.take(usable, axis=0), reasons[usable])
            offsets, times, rows = offsets[usable], times[usable], rows[usable]
            elements = None if elements is None else elements[usable]
        numbers = dict(zip(self.fields.numbers, self._numbers(cells, offsets), strict=True))
        texts = {path: self._texts(cells, path) for path in self.fields.texts}
        partitions = np.empty_like(offsets)
        partitions.fill(partition)
        batch = Batch(partitions, offsets, times, numbers, texts, elements)
        return Decoded(batch, rejects, records, rows)

    def _texts(self, cells: Cells, path: str) -> Texts:
        function, source = derivation(path)
        column = self._column[source]
        if function == "template":
            return self._templates.apply(read_texts(templates(cells, column), 0))
        if function == "address":
            cells, column = addresses(cells, column), 0
        return read_texts(cells, column)

    def _note_seen(self, cells: Cells) -> None:
        for path in list(self.unseen):
            if cells.table[:, self._column[path], KIND].any():
                self.unseen.remove(path)

    def _rejects(self, cells: Cells, offsets: Ints) -> Rejects:
        rows = records = np.flatnonzero(cells.reasons)
        if cells.fanout:
            records, firsts = np.unique(cells.fanout.rows[rows], return_index=True)
            rows = rows[firsts]
        reasons = [REASONS[code - 1] for code in cells.reasons[rows].tolist()]
        if self.bad_time is None and "bad_time" in reasons:
            row = rows[reasons.index("bad_time")]
            one = Cells(cells.data, cells.table[row : row + 1], cells.reasons)
            self.bad_time = int(offsets[row]), (read_texts(one, self._time)[0] or "")[:60]
        return Rejects(records, reasons)

    def _times(self, cells: Cells, stamps: Ints | None) -> Ints:
        form = self.fields.time_format
        if form and form not in EPOCH_UNITS:
            from stream_detect.events.values.patterns import parse_times  # polars is slow to import

            times = parse_times(read_texts(cells, self._time), form)
            if years.lacks_year(form):
                self._add_years(times, stamps)
            typed = cells.table[:, self._time, KIND] == INSTANT
            times[typed] = cells.table[typed, self._time, START]
            return times
        times = np.empty(len(cells.table), np.int64)
        unit = EPOCH_UNITS[form] if form else scalars.BY_SIZE
        written = scalars.read_times(cells.data, cells.table, self._time, self._point, unit, times)
        if written:
            scalars.read_written_times(cells.data, cells.table, self._time, times)
        typed = cells.table[:1, self._time, KIND].tolist() == [INSTANT]
        self.guessed_unit = not (form or typed or 2 * written > len(times))
        if form == "excel":  # days, which were read in trillionths
            days = times[times != NO_TIME] / 1e12 - EXCEL_EPOCH
            times[times != NO_TIME] = np.rint(days * 86_400_000).astype(np.int64) * 1000
        return times

    def _add_years(self, times: Ints, stamps: Ints | None) -> None:
        if stamps is None:
            known = times != NO_TIME
            times[known] = self._years.place(times[known])
        else:
            times[stamps == NO_TIME] = NO_TIME
            known = times != NO_TIME
            times[known] = years.nearest(times[known], stamps[known])

    def _numbers(self, cells: Cells, offsets: Ints) -> Floats:
        numbers = np.empty((len(self.fields.numbers), len(offsets)))
        if len(numbers) and scalars.read_numbers(cells.data, cells.table, self._point, numbers):
            for column, values in enumerate(numbers):
                unread = np.flatnonzero(values == scalars.UNREAD)
                for row in np.flatnonzero(values == scalars.HARD).tolist():
                    values[row] = _hard_number(cells, row, column)
                values[unread] = np.nan
                if self._notation:
                    path = self.fields.numbers[column]
                    for row in unread.tolist():
                        text = cells.span(row, column).decode(errors="replace")
                        values[row] = self._notation.read(text, path, offsets[row])
                    unread = unread[np.isnan(values[unread])]
                self._note_unread(cells, column, unread[:MOST_EXAMINED], offsets)
        return numbers

    def _note_unread(self, cells: Cells, column: int, rows: Ints, offsets: Ints) -> None:
        path = self.fields.numbers[column]
        for row in () if path in self.unread else rows.tolist():
            text = cells.span(row, column)[:60].decode(errors="replace").strip()
            if not PLACEHOLDER.fullmatch(text):
                self.unread[path] = int(offsets[row]), text
                return


def _hard_number(cells: Cells, row: int, column: int) -> float:
    kind, start, end = cells.table[row, column].tolist()
    if kind == DECIMAL:
        return float(f"{start}e{-end}")
    value = float(cells.span(row, column).replace(b",", b".").strip(bytes(range(33))))
    return value if math.isfinite(value) else math.nan


@kernel
def _screen(
    table: Ints, timed: bool, time: int, times: Ints, keys: Ints, needed: Ints, reasons: Ints
) -> int:
    """Add the reasons that do not depend on the format, and count the rejects."""
    rejected = 0
    for row in range(len(reasons)):
        reason = NO_FEATURES if len(needed) else 0
        for column in needed:
            if table[row, column, KIND]:
                reason = 0
                break
        for column in keys:
            is_span = NULL < table[row, column, KIND] <= COMPOUND
            if is_span and table[row, column, END] - table[row, column, START] > LONGEST_TEXT:
                reason = KEY_TOO_LONG
        if timed and times[row] == NO_TIME:
            reason = MISSING_TIME if time < 0 or table[row, time, KIND] <= NULL else BAD_TIME
        if not reasons[row]:
            reasons[row] = reason
        rejected += reasons[row] != 0
    return rejected
