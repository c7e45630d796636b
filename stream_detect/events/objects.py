"""Records as Python objects, slowly: for samples and for messages, never for the stream."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from stream_detect.events.cells import (
    BARE,
    BOOLEAN,
    COMPOUND,
    DECIMAL,
    FLOAT,
    INTEGER,
    KIND,
    NULL,
    Cells,
)
from stream_detect.events.json.tokens import REGISTRY_PREFIX
from stream_detect.events.values.texts import spell


def json_fields(payload: bytes) -> dict[str, Any] | None:
    """An object's values by path. None if it is no object."""
    with suppress(RecursionError):
        if isinstance(event := document(payload), dict):
            return dict(flattened(event))
    return None


def document(payload: bytes) -> Any:
    """None if it is not JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(payload[REGISTRY_PREFIX:] if payload[:1] == b"\0" else payload)
    return None


def flattened(event: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in event.items():
        if isinstance(inner := opened(value), dict):
            yield from flattened(inner, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def opened(value: Any) -> Any:
    """The object, or array of them, that a string holds as JSON, or else the value itself."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def python_value(cells: Cells, row: int, column: int) -> Any:
    """A cell, as JSON would have it."""
    kind = cells.table[row, column, KIND]
    if kind <= NULL:
        return None
    text = spell(cells, row, column)
    if kind in (FLOAT, DECIMAL):
        return float(text)
    if kind == COMPOUND:
        return document(cells.span(row, column))
    return json.loads(text) if kind in (BOOLEAN, INTEGER, BARE) else text
