"""The first release stored some records as rows of plain numbers. They are read by field name."""

from typing import Any

import numpy as np

from stream_detect.arrays import Array


def width(fields: np.dtype[Any]) -> int:
    return len(fields.names or ())


def as_records(rows: Array, fields: np.dtype[Any]) -> Array:
    """A view, with one record for each row."""
    return rows.view(fields)[..., 0]
