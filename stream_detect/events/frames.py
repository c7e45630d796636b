"""Parquet files, polars and pandas frames, and dicts of columns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stream_detect.arrays import Ints
from stream_detect.errors import UserError
from stream_detect.events import cells as kinds
from stream_detect.events.cells import END, KIND, START, Cells, Spans
from stream_detect.events.polars_frames import as_json, as_text, to_polars
from stream_detect.events.source import ROWS_AT_ONCE, SAMPLE_ROWS, Source
from stream_detect.events.values.strings import joined

WIDE_NUMBERS = (pl.UInt64, pl.Int128, pl.UInt128, pl.Decimal)  # read exactly, by their digits


class Frame(Source):
    name = "the data"

    def __init__(self, frame: Any) -> None:
        self._given, self._frame = frame, to_polars(frame)
        self._columns = dict(_flattened(self._frame.collect_schema()))

    def paths(self) -> list[str]:
        return list(self._columns)

    def sample(self) -> list[dict[str, Any]]:
        rows = self._select(self.paths()).head(SAMPLE_ROWS).lazy().collect().rows()
        return [dict(zip(self._columns, row, strict=True)) for row in rows]

    def _select(self, paths: Sequence[str]) -> pl.DataFrame | pl.LazyFrame:
        chosen = [self._columns[path].alias(str(at)) for at, path in enumerate(paths)]
        # With nothing to read, as when only counting, any column gives the number of rows.
        return self._frame.select(chosen or [*self._columns.values()][:1])

    def cells(self, paths: Sequence[str]) -> Iterator[Cells]:
        for part in _parts(self._select(paths)):
            cells, data = Cells.blank(np.empty(0, np.uint8), len(part), len(paths)), b""
            for column in range(len(paths)):
                data += _fill(cells.table[:, column], part.to_series(column), len(data))
            yield cells.over(np.frombuffer(data, np.uint8))

    def records(self) -> Iterator[Spans]:
        """Each row as JSON."""
        if self._given is not self._frame:
            rows = as_json(self._given)
            while some := list(islice(rows, ROWS_AT_ONCE)):
                yield Spans.of(some)
            return
        for part in _parts(self._frame.select(pl.exclude(pl.Binary))):
            yield Spans.of(part.write_ndjson().encode().splitlines())


class ParquetFile(Frame):
    def __init__(self, path: Path, name: str) -> None:
        self.name, self._read = name, 0
        with self._reading():
            super().__init__(pl.scan_parquet(path.resolve(), glob=False))
            self._rows: int = self._frame.lazy().select(pl.len()).collect().item()

    def is_table(self) -> bool:
        return not any(isinstance(value, list) for row in self.sample() for value in row.values())

    def share_read(self) -> float | None:
        return self._read / max(self._rows, 1)

    def sample(self) -> list[dict[str, Any]]:
        with self._reading():
            return super().sample()

    def cells(self, paths: Sequence[str]) -> Iterator[Cells]:
        with self._reading():
            for cells in super().cells(paths):
                self._read += len(cells.table)
                yield cells

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, OSError) as error:
            raise UserError(f"cannot read {self.name}: {str(error).splitlines()[0]}") from None


def _parts(frame: pl.DataFrame | pl.LazyFrame) -> Iterator[pl.DataFrame]:
    if isinstance(frame, pl.LazyFrame):
        return iter(frame.collect_batches(chunk_size=ROWS_AT_ONCE))
    return frame.iter_slices(ROWS_AT_ONCE)


def _flattened(
    schema: Mapping[str, Any], prefix: str = "", parent: pl.Expr | None = None
) -> Iterator[tuple[str, pl.Expr]]:
    """Columns are taken by position, because polars reads some names as patterns."""
    for position, (name, dtype) in enumerate(schema.items()):
        column = pl.nth(position) if parent is None else parent.struct[position]
        if isinstance(dtype, pl.Struct):
            yield from _flattened(dtype.to_schema(), f"{prefix}{name}.", column)
        else:
            yield f"{prefix}{name}", column


def _fill(cells: Ints, series: pl.Series, offset: int) -> bytes:
    """Describe a column. Returns its text, if any, which is to stand at `offset` in the buffer."""
    dtype, text = series.dtype, b""
    if dtype in (pl.Datetime, pl.Date):
        kind, cells[:, START] = kinds.INSTANT, series.dt.epoch("us").fill_null(0).to_numpy()
    elif dtype == pl.Duration or dtype.is_float():
        numbers = series.dt.total_microseconds() / 1e6 if dtype == pl.Duration else series
        kind, cells[:, START] = kinds.FLOAT, numbers.cast(pl.Float64).to_numpy().view(np.int64)
    elif dtype == pl.Boolean or (dtype.is_integer() and dtype not in WIDE_NUMBERS):
        kind = kinds.BOOLEAN if dtype == pl.Boolean else kinds.INTEGER
        cells[:, START] = series.cast(pl.Int64).fill_null(0).to_numpy()
    else:
        kind = kinds.BARE if dtype in WIDE_NUMBERS else kinds.TEXT
        lengths, text = _joined(series)
        cells[:, END] = offset + np.cumsum(lengths, dtype=np.int64)
        cells[:, START] = cells[:, END] - lengths
    cells[:, KIND] = np.where(series.is_null().to_numpy(), kinds.NULL, kind)
    return text


def _joined(series: pl.Series) -> tuple[Ints, bytes]:
    if series.dtype == pl.Binary:
        hexadecimal = series.bin.encode("hex").str.join("").item()
        return series.bin.size().fill_null(0).to_numpy(), bytes.fromhex(hexadecimal)
    if series.dtype.is_nested() or series.dtype == pl.Object:
        series = pl.Series([as_text(value) for value in series.to_list()], dtype=pl.String)
    return joined(series.cast(pl.String))
