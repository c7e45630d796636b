"""What files and frames have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stream_detect.config import Fields
from stream_detect.errors import UserError
from stream_detect.events.cells import Cells, Spans
from stream_detect.events.columns import Columns, Decoded
from stream_detect.events.json.json_format import JsonStrings
from stream_detect.events.objects import flattened
from stream_detect.wording import suggestion

SAMPLE_ROWS, ROWS_AT_ONCE = 1000, 1 << 15
FIRST_RECORDS = 20_000  # of a feed, in which each series should come several times


class Source(ABC):
    """Rows of events, to be read once."""

    name: str
    written: float | None = None  # when, for a file on disk

    @abstractmethod
    def sample(self) -> list[dict[str, Any]]:
        """The first rows, by path."""

    @abstractmethod
    def cells(self, paths: Sequence[str]) -> Iterator[Cells]: ...

    @abstractmethod
    def records(self) -> Iterator[Spans]:
        """The rows as they are, for a feed to read."""

    def first_records(self) -> Spans:
        """Some of those, which are still to be read afterwards."""
        return next(self.records(), Spans.of([]))

    def paths(self) -> list[str]:
        return list(dict.fromkeys(path for row in self.sample() for path in row))

    def lacking(self, paths: Sequence[str]) -> list[str]:
        """Those of these paths that are known to be in no row."""
        known = set(self.paths())
        return [path for path in paths if path not in known]

    def is_table(self) -> bool:
        """Whether its rows are sure to be plain events, and no feed's records."""
        return False

    def share_read(self) -> float | None:
        """Between 0 and 1, if the size is known."""
        return None

    def columns(self, fields: Fields) -> Columns:
        return Columns(fields, written=self.written)

    def read(self, columns: Columns) -> Iterator[Decoded]:
        paths, rows = columns.fields.paths, 0
        for cells in self._cells_with_strings_opened(paths):
            yield columns.read(cells, np.arange(rows, rows + cells.records))
            rows += cells.records

    def _cells_with_strings_opened(self, paths: Sequence[str]) -> Iterator[Cells]:
        """A path that names no column may lead into one that holds JSON."""
        if not (lacking := self.lacking(paths)):
            yield from self.cells(paths)
            return
        offered = {path for row in self.sample() for path, _ in flattened(row)}
        if unknown := [path for path in lacking if path not in offered]:
            raise UserError(self.no_such_field(unknown[0]))
        strings = JsonStrings(paths)
        wanted = list(map(str, strings.paths))
        absent = self.lacking(wanted)
        read = [column for column, path in enumerate(wanted) if path not in absent]
        for found in self.cells([wanted[column] for column in read]):
            cells = Cells.blank(found.data, len(found.table), len(wanted))
            cells.table[:, read], cells.reasons[:] = found.table, found.reasons
            yield strings.opened(cells)

    def no_such_field(self, path: str) -> str:
        return f"{self.name} has no field {path!r}. {suggestion(path, self.paths())}"
