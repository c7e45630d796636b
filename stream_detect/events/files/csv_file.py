"""CSV files, as programs and spreadsheets write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from stream_detect.config import Fields
from stream_detect.errors import UserError
from stream_detect.events.cells import Cells, Spans
from stream_detect.events.columns import Columns
from stream_detect.events.files import csv_scan
from stream_detect.events.files.text_file import TextFile
from stream_detect.events.rejects import LARGEST_RECORD
from stream_detect.events.roles import mostly
from stream_detect.events.source import Source
from stream_detect.events.values.notation import Notation, refuse_grouping_points

DELIMITERS = "\t;|,"  # where several fit, the comma is the likeliest to be part of a value
DECIMAL_COMMA = re.compile(r"\s*(-?\d+(,\d+)?)?\s*")  # a line of a file with one column
LAYOUT_LINES = 30
MOST_CELLS = 1 << 18  # at once


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    lines: int  # up to and including the header
    fit: tuple[int, int]  # the rows that are as wide as the header, and how early it comes


class CsvFile(Source):
    def __init__(self, text: TextFile, decimal: str | None) -> None:
        self.name, self._text, self._decimal = text.name, text, decimal
        rows = text.sample_rows
        raw = text.head(rows + 1).splitlines(keepends=True)[: rows + 1]
        lines = [line.decode(errors="replace") for line in raw]
        layouts = [_layout(lines[:LAYOUT_LINES], delimiter) for delimiter in DELIMITERS]
        self._delimiter, self._names, header_lines, _ = max(
            filter(None, layouts), key=lambda layout: layout.fit, default=_single_column(lines)
        )
        self._skipped = sum(map(len, raw[:header_lines]))
        self._rows = [cells for cells, _ in _parsed(lines[header_lines:], self._delimiter) if cells]

    def paths(self) -> list[str]:
        return self._names

    def sample(self) -> list[dict[str, Any]]:
        return [dict(zip(self._names, row, strict=False)) for row in self._rows]

    def is_table(self) -> bool:
        """Lines of a log may have commas too, but the first is no row of short names."""
        named = mostly(len(name) <= 40 and not re.search(r"\d\d", name) for name in self._names)
        return named and len(self._names) > 1 and mostly(len(row) > 1 for row in self._rows)

    def records(self) -> Iterator[Spans]:
        return self._text.lines()

    def first_records(self) -> Spans:
        return self._text.first_lines()

    def share_read(self) -> float | None:
        return self._text.share_read()

    def lacking(self, paths: Sequence[str]) -> list[str]:
        return [path for path in paths if self._name_for(path) is None]

    def _name_for(self, path: str) -> str | None:
        """A header in other capitals serves, as long as only one does."""
        alike = [name for name in self._names if name.casefold() == path.casefold()]
        return path if path in alike else alike[0] if len(alike) == 1 else None

    def no_such_field(self, path: str) -> str:
        if any("\ufffd" in name for name in self._names):
            return f"{self.name} is not UTF-8 text; save it as UTF-8"
        return super().no_such_field(path)

    def columns(self, fields: Fields) -> Columns:
        names = [self._name_for(path) or path for path in fields.numbers]
        sample = self.sample()
        notation = Notation(self._decimal, (row.get(name, "") for row in sample for name in names))
        for name in names if self._delimiter == ";" and not notation.proven else ():
            refuse_grouping_points(name, [row.get(name, "") for row in sample])
        return Columns(fields, notation, self.written)

    def cells(self, paths: Sequence[str]) -> Iterator[Cells]:
        wanted = [self._name_for(path) for path in paths]
        if len(set(wanted)) < len(wanted):
            raise UserError("one column is named in two spellings; use the header's for both")
        if repeated := [path for path in paths if self._names.count(path) > 1]:
            raise UserError(f"{self.name} has two columns named {repeated[0]!r}; rename one")
        columns = np.array([wanted.index(name) if name in wanted else -1 for name in self._names])
        rest, at = b"", self._skipped
        for piece in chain(self._text.pieces(), [None]):
            text = rest + (piece or b"")
            if piece is None and text and not text.endswith(b"\n"):
                text += b"\n"
            # A final carriage return waits, as its line feed may be in the next piece.
            whole = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
            if len(text) - whole > LARGEST_RECORD:
                raise UserError(f"{self.name} has a line longer than 16 MiB")
            data = np.frombuffer(text, np.uint8, whole)
            while at < whole:
                room = min(MOST_CELLS // (len(paths) + 4) + 1, whole - at)
                cells = Cells.blank(data, room, len(paths))
                layout = (piece is None, ord(self._delimiter), columns)
                rows, at = csv_scan.find_cells(data, at, *layout, cells.table, cells.reasons)
                if not rows:
                    break
                yield _unquoted(Cells(data, cells.table[:rows], cells.reasons[:rows]), text)
            rest, at = text[at:], 0


def _unquoted(cells: Cells, text: bytes) -> Cells:
    if b'"' not in text:
        return cells
    copy = cells.data.copy()
    csv_scan.undouble_quotes(cells.data, copy, cells.table)
    return cells.over(copy)


def _parsed(lines: list[str], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, and the number of lines up to its end."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    while True:
        try:
            yield [cell.strip() for cell in next(reader)], reader.line_num
        except csv.Error:  # a cell too large for the module, which only the sample has to miss
            continue
        except StopIteration:
            return


def _layout(lines: list[str], delimiter: str) -> Header | None:
    """The header is the first row that is about as wide as most. Titles may stand above it."""
    rows = [(cells, end) for cells, end in _parsed(lines, delimiter) if any(cells)]
    rows = [row for row in rows if not re.match(r"sep=|# ", row[0][0])] or rows
    widths = Counter(len(cells) for cells, _ in reversed(rows))
    width, count = widths.most_common(1)[0] if rows else (0, 0)
    if width < 2 or (
        all(DECIMAL_COMMA.fullmatch(line) for line in lines[1:] or [""]) and len(rows[0][0]) == 1
    ):
        return None
    filled = max(sum(map(bool, cells)) for cells, _ in rows if len(cells) == width)
    headers = [
        Header(delimiter, cells, end, (count, -end))
        for cells, end in rows
        if sum(map(bool, cells)) > max(1, filled / 2) or (len(cells) == width and cells[-1])
    ]
    if headers and len(headers[0].names) < filled:  # such as `Device,pump 3` above three columns
        whole = next((each for each in headers if len(each.names) >= filled), headers[0])
        if not any(name[:1].isdecimal() for name in whole.names):
            return whole
    return headers[0] if headers else None


def _single_column(lines: list[str]) -> Header:
    cells, end = next((row for row in _parsed(lines, ";") if row[0]), ([""], 1))
    return Header(";", cells[:1], end, (0, 0))
