"""What files and frames have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stream_detect.config import Fields
from stream_detect.errors import UserError
from stream_detect.events.cells import Cells
from stream_detect.events.columns import Columns, Decoded
from stream_detect.wording import suggestion

SAMPLE_ROWS = 1000


class Source(ABC):
    """Rows of events, to be read once."""

    name: str

    @abstractmethod
    def sample(self) -> list[dict[str, Any]]:
        """The first rows, by path."""

    @abstractmethod
    def cells(self, paths: Sequence[str]) -> Iterator[Cells]: ...

    def paths(self) -> list[str]:
        return list(dict.fromkeys(path for row in self.sample() for path in row))

    def lacking(self, paths: Sequence[str]) -> list[str]:
        """Those of these paths that are known to be in no row."""
        known = set(self.paths())
        return [path for path in paths if path not in known]

    def share_read(self) -> float | None:
        """Between 0 and 1, if the size is known."""
        return None

    def columns(self, fields: Fields) -> Columns:
        return Columns(fields)

    def read(self, columns: Columns) -> Iterator[Decoded]:
        paths, rows = columns.fields.paths, 0
        if lacking := self.lacking(paths):
            raise UserError(self.no_such_field(lacking[0]))
        for cells in self.cells(paths):
            yield columns.read(cells, np.arange(rows, rows + len(cells.table)))
            rows += len(cells.table)

    def no_such_field(self, path: str) -> str:
        return f"{self.name} has no field {path!r}. {suggestion(path, self.paths())}"
