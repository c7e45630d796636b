"""Kafka Connect's JSON: a payload, perhaps beside its schema, in which decimals are base64."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import DecodeError, Struct, json

from stream_detect.arrays import Bytes, Floats, Ints
from stream_detect.compiled import kernel
from stream_detect.config.input import Input
from stream_detect.events.cells import COMPOUND, END, KIND, START, TEXT, Spans
from stream_detect.events.feeds.tree import Nodes, Tree, hashed
from stream_detect.events.feeds.unnest import FeedEvents, Unread
from stream_detect.events.schemas.decimals import WIDEST_SCALE
from stream_detect.events.values.texts import distinct

DECIMAL = "org.apache.kafka.connect.data.Decimal"
ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
SEXTETS = np.full(256, -1, np.int64)
SEXTETS[list(ALPHABET)] = range(64)
PADDING = ord("=")


def rows_of_tables(tree: Tree, records: Unread, settings: Input) -> FeedEvents:
    roots = tree.add_json(records.starts, records.ends, records.reasons)
    roots = roots[rows := np.flatnonzero(records.reasons == 0)]
    schemas, inner = tree.get(roots, "schema"), tree.get(roots, "payload")
    is_wrapped = (schemas != 0) & tree.has_value(inner)
    payloads = np.where(is_wrapped, inner, roots)
    # A schema is most of a record. Where it repeats, the tree has one span for all.
    kinds, starts, ends = tree.cells(schemas * is_wrapped).table[:, 0].T
    starts, ends = starts * (kinds == COMPOUND), ends * (kinds == COMPOUND)
    is_new = np.diff(starts, prepend=-1) != 0
    texts, which = distinct(hashed(Spans(tree.data, starts[is_new], ends[is_new])))
    which = which[np.cumsum(is_new) - 1]
    known = [settings.decimals | _scales(each) for each in texts]

    def field(path: str) -> Nodes:
        nodes = digits = tree.get(payloads, path)
        scales = np.array([each.get(path, math.nan) for each in known])[which]
        if not (is_scalar := tree.is_scalar(nodes)).all():
            # Where a column has no fixed scale, Debezium writes one beside each value.
            digits = np.where(is_scalar, nodes, tree.get(nodes * ~is_scalar, "value"))
            scales = np.where(
                is_scalar, scales, tree.numbers(tree.get(nodes * ~is_scalar, "scale"))
            )
        if len(decimals := np.flatnonzero(abs(scales) < WIDEST_SCALE)):
            cells = tree.cells(digits[decimals]).table[:, 0]
            decimals, cells = decimals[cells[:, KIND] == TEXT], cells[cells[:, KIND] == TEXT]
            unscaled = np.empty(len(decimals))
            _read_base64(tree.data, cells, unscaled)
            with np.errstate(over="ignore"):
                nodes[decimals] = tree.add_numbers(unscaled / 10.0 ** scales[decimals])
        return nodes

    return FeedEvents(rows, field)


class Field(Struct):
    field: str = ""
    name: str | None = None
    parameters: dict[str, Any] | None = None
    fields: list["Field"] = []


@lru_cache(64)
def _scales(schema: str) -> dict[str, int]:
    """Of its decimals, by path. Each record's own schema counts, since a column may be altered."""

    def within(parent: Field, prefix: str) -> Iterator[tuple[str, int]]:
        for each in parent.fields:
            yield from within(each, f"{prefix}{each.field}.")
            scale = str((each.parameters or {}).get("scale"))
            if each.name == DECIMAL and re.fullmatch(r"-?[0-9]{1,3}", scale):
                yield prefix + each.field, int(scale)

    try:
        return dict(within(json.decode(schema, type=Field), ""))
    except DecodeError:
        return {}


@kernel
def _read_base64(data: Bytes, cells: Ints, out: Floats) -> None:
    """Big-endian two's complement. NaN if the text is not base64."""
    for row in range(len(out)):
        value, bits, held, is_first = math.nan, 0, 0, True
        for at in range(cells[row, START], cells[row, END]):
            if SEXTETS[data[at]] < 0:
                value = value if data[at] == PADDING else math.nan
                break
            bits, held = bits << 6 & 0xFFFF | SEXTETS[data[at]], held + 6
            if held >= 8:
                held -= 8
                byte = bits >> held & 0xFF
                value = (-(byte >> 7) if is_first else value) * 256.0 + byte
                is_first = False
        out[row] = value
