"""A pandas frame, a dict of columns or a list of dicts as a polars frame."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from stream_detect.errors import UserError


def to_polars(frame: Any) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame
    named = _by_column(frame).items()
    columns = [each for name, values in named for each in _columns(str(name), values)]
    if len({column.name for column in columns}) < len(columns):
        raise UserError("two columns have the same name")
    if len({len(column) for column in columns}) > 1:
        lengths = ", ".join(f"{column.name} has {len(column):,}" for column in columns)
        raise UserError(f"the columns must be equally long, but {lengths}")
    return pl.DataFrame(columns)


def as_json(frame: Any) -> Iterator[bytes]:
    """Each row with its nesting, which polars' columns would lose."""
    if not isinstance(frame, list):
        named = {str(name): values for name, values in _by_column(frame).items()}
        frame = (dict(zip(named, row, strict=True)) for row in zip(*named.values(), strict=True))
    return (json.dumps(dict(row), default=_plain, skipkeys=True).encode() for row in frame)


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, np.ndarray | pl.Series) else as_text(value)


def _by_column(frame: Any) -> Any:
    if hasattr(frame, "reset_index") and hasattr(frame, "columns"):  # pandas
        levels = [name for name in frame.index.names if name and name not in frame.columns]
        return frame.reset_index(level=levels) if levels else frame
    if isinstance(frame, list) and all(isinstance(row, Mapping) for row in frame):
        return _members(frame)
    if not isinstance(frame, Mapping):
        raise UserError(
            f"cannot scan a {type(frame).__name__}: give a path, a polars or pandas frame, "
            "a dict of columns or a list of dicts"
        )
    return frame


def _members(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def _columns(name: str, values: Any) -> Iterator[pl.Series]:
    """One column, or one for each member if the values are dicts."""
    if isinstance(values, pl.Series):
        yield values.alias(name)
        return
    if hasattr(values, "to_numpy"):
        values = _from_pandas(values)
    if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
        raise UserError(f"the column {name!r} must be a list or a one-dimensional array")
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, np.ndarray) and values.dtype.kind in "Mm":
        yield pl.Series(name, values.astype(f"{values.dtype.kind}8[us]"))
    elif isinstance(values, np.ndarray) and values.dtype.kind != "O":
        yield pl.Series(name, values.astype(values.dtype.newbyteorder("="), copy=False))
    elif dict in (types := set(map(type, values))):
        rows = [value if isinstance(value, dict) else {} for value in values]
        for member, inner in _members(rows).items():
            yield from _columns(f"{name}.{member}", inner)
    else:
        listed = values if isinstance(values, list) else list(values)
        yield _from_objects(name, listed, types - {type(None)})


def _from_pandas(values: Any) -> Any:
    """polars would need pyarrow to convert it."""
    if getattr(values.dtype, "tz", None):
        return values.astype("datetime64[us, UTC]").to_numpy("datetime64[us]")
    if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
        return values.to_numpy()
    return values.to_numpy(object, na_value=None)


def _from_objects(name: str, values: list[Any], types: set[type]) -> pl.Series:
    """Of mixed types, polars would round all to the first, so their text is read instead."""
    try:
        if len(types) <= 1:
            return pl.Series(name, values)
        if types == {int, float}:
            floats = np.array(values, float)
            if not (abs(floats) >= 2**53).any():
                return pl.Series(name, floats, nan_to_null=True)
    except (TypeError, OverflowError, UnicodeError, pl.exceptions.PolarsError):
        pass
    return pl.Series(name, [as_text(value) for value in values], pl.String)


def as_text(value: Any) -> str | None:
    text = str(value).encode(errors="backslashreplace").decode()
    if not isinstance(value, str) and text in ("None", "nan", "NaT", "<NA>"):
        return None
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return text.lower() if isinstance(value, bool) else text
