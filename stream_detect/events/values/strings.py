"""Spans of text as polars strings, and back, for what its regular expressions can do."""

import numpy as np
import polars as pl

from stream_detect.arrays import Ints
from stream_detect.events.batch import Texts
from stream_detect.events.cells import NULL, TEXT, Cells, Spans


def strings(spans: Spans | Texts) -> pl.Series:
    """Each byte that is not UTF-8 becomes a question mark, so that lengths stay as they are."""
    text = spans.data.tobytes().decode(errors="surrogateescape").encode(errors="replace")
    places = pl.DataFrame({"start": spans.starts, "length": spans.ends - spans.starts})
    pieces = pl.lit(text).bin.slice(pl.col("start"), pl.col("length"))
    return places.select(pieces.cast(pl.String, strict=False)).to_series()[: len(places)]


def joined(series: pl.Series) -> tuple[Ints, bytes]:
    """Each string's length, and all of them in a row."""
    lengths = series.str.len_bytes().fill_null(0).to_numpy().astype(np.int64)
    return lengths, series.str.join("").item().encode()


def column_of(series: pl.Series) -> Cells:
    lengths, text = joined(series)
    data = np.frombuffer(text, np.uint8)
    cells, ends = Cells.blank(data, len(series), 1), np.cumsum(lengths)
    kinds = np.where(series.is_null().to_numpy(), NULL, TEXT)
    cells.table[:, 0] = np.column_stack([kinds, ends - lengths, ends])
    return cells
