"""A Protobuf message type to the rules that find the wanted paths in its records."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

from stream_detect.arrays import Bytes, Ints
from stream_detect.events.cells import (
    BOOLEAN,
    DECIMAL,
    ESCAPED,
    FLOAT,
    INSTANT,
    INTEGER,
    NULL,
    TEXT,
    Cells,
    read_only,
)
from stream_detect.events.registry import Schema
from stream_detect.events.rejects import DEEPEST_NESTING
from stream_detect.events.schemas import decimals, layouts
from stream_detect.events.schemas import protobuf_scan as scan
from stream_detect.events.schemas.layouts import Items, Part
from stream_detect.events.schemas.protobuf_types import Types
from stream_detect.events.schemas.wanted import Wanted, beneath, map_keys, wanted_of

SCALARS = {  # the wire type, how to read it, and the kind of cell
    Field.TYPE_DOUBLE: (scan.EIGHT_BYTES, scan.PLAIN, FLOAT),
    Field.TYPE_FLOAT: (scan.FOUR_BYTES, scan.SINGLE, FLOAT),
    Field.TYPE_INT64: (scan.VARINT, scan.PLAIN, INTEGER),
    Field.TYPE_UINT64: (scan.VARINT, scan.UNSIGNED_64, INTEGER),
    Field.TYPE_INT32: (scan.VARINT, scan.SIGNED_32, INTEGER),
    Field.TYPE_UINT32: (scan.VARINT, scan.PLAIN, INTEGER),
    Field.TYPE_SINT32: (scan.VARINT, scan.ZIGZAG, INTEGER),
    Field.TYPE_SINT64: (scan.VARINT, scan.ZIGZAG, INTEGER),
    Field.TYPE_FIXED32: (scan.FOUR_BYTES, scan.PLAIN, INTEGER),
    Field.TYPE_FIXED64: (scan.EIGHT_BYTES, scan.UNSIGNED_64, INTEGER),
    Field.TYPE_SFIXED32: (scan.FOUR_BYTES, scan.SIGNED_32, INTEGER),
    Field.TYPE_SFIXED64: (scan.EIGHT_BYTES, scan.PLAIN, INTEGER),
    Field.TYPE_BOOL: (scan.VARINT, scan.PLAIN, BOOLEAN),
    Field.TYPE_STRING: (scan.DELIMITED, scan.PLAIN, TEXT),
    Field.TYPE_BYTES: (scan.DELIMITED, scan.PLAIN, TEXT),
}


class FieldRule(NamedTuple):
    """A row of the kernel's table."""

    tag: int
    reading: int = scan.PLAIN
    column: int = -1
    kind: int = NULL
    first: int = 0
    last: int = 0
    name: int = 0
    name_end: int = 0
    default_kind: int = NULL
    default_start: int = 0
    default_end: int = 0


def _tag(number: int, wire: int) -> int:
    return number << 3 | wire


def _time_rules(kind: int, scale: int) -> list[FieldRule]:
    seconds = FieldRule(_tag(1, scan.VARINT), scan.SECONDS, default_kind=kind, default_end=scale)
    return [seconds, FieldRule(_tag(2, scan.VARINT), scan.NANOSECONDS)]


def _wrapper_rules(name: str) -> list[FieldRule]:
    wire, reading, kind = SCALARS[getattr(Field, f"TYPE_{name.upper()}")]
    return [FieldRule(_tag(1, wire), reading, kind=kind, default_kind=kind)]


# Messages that stand for one value. A registry has these built in, and does not hand them out.
SINGLE_VALUES = {
    ".google.protobuf.Timestamp": _time_rules(INSTANT, 0),
    ".google.protobuf.Duration": _time_rules(DECIMAL, 6),
    ".confluent.type.Decimal": [
        FieldRule(_tag(1, scan.DELIMITED), scan.UNSCALED, default_kind=ESCAPED),
        FieldRule(_tag(3, scan.VARINT), scan.SCALE),
    ],
} | {
    f".google.protobuf.{name}Value": _wrapper_rules(name)
    for name in ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
}


class ProtobufLayout:
    def __init__(self, types: Types, message: str) -> None:
        self._types, self._root = types, message
        fields = types.messages[message].field if message in types.messages else ()
        self._fields = [] if message in SINGLE_VALUES else list(fields)

    @classmethod
    def of(cls, schema: Schema, indexes: Sequence[int]) -> "ProtobufLayout":
        """One message of a file, chosen by its position at each level of nesting."""
        types = Types(schema)
        return cls(types, types.message_at(indexes))

    def scalars(self) -> list[str]:
        names = [field.name for field in self._fields if not _is_part(field)]
        return [""] if self._root in SINGLE_VALUES else names

    def parts(self) -> list[Part]:
        return [self._part(field) for field in self._fields if _is_part(field)]

    def _part(self, field: Field) -> Part:
        is_message = field.type == Field.TYPE_MESSAGE
        single = Field(name=field.name, number=field.number, type_name=field.type_name)
        single.type = Field.TYPE_BYTES if is_message else field.type
        items = ProtobufFormat(self._types, self._root, [field.name], listed=single).items
        inner = ProtobufLayout(self._types, field.type_name) if is_message else None
        if field.label != Field.LABEL_REPEATED:
            return Part(field.name, "record", items, inner)
        entry = self._types.messages.get(field.type_name)
        return Part(
            field.name, "map" if entry and entry.options.map_entry else "array", items, inner
        )

    def paths(self) -> Iterator[str]:
        return self._paths("", (self._root,))

    def _paths(self, prefix: str, around: tuple[str, ...]) -> Iterator[str]:
        for field in self._types.messages[around[-1]].field:
            inner = field.type_name
            if field.label == Field.LABEL_REPEATED:
                continue
            if field.type in SCALARS or inner in SINGLE_VALUES or inner in self._types.enums:
                yield prefix + field.name
            elif inner in self._types.messages and inner not in around and len(around) < 6:
                yield from self._paths(f"{prefix}{field.name}.", (*around, inner))

    def format(self, paths: Sequence[str | None]) -> "ProtobufFormat":
        return ProtobufFormat(self._types, self._root, paths)


def _is_part(field: Field) -> bool:
    has_members = field.type == Field.TYPE_MESSAGE and field.type_name not in SINGLE_VALUES
    return field.type != Field.TYPE_GROUP and (has_members or field.label == Field.LABEL_REPEATED)


class ProtobufFormat:
    def __init__(
        self, types: Types, root: str, paths: Sequence[str | None], listed: Field | None = None
    ) -> None:
        """`listed` is the field of which `items` tells, as if it were not repeated."""
        self._types, self._columns = types, len(paths)
        self._rules: list[FieldRule] = []
        self._names = bytearray()
        if listed:
            whole = self._enter(FieldRule(0), self._field_rules(listed, {"": 0}, omits_zero=False))
        else:
            whole = self._enter(FieldRule(0), self._message_rules(root, wanted_of(paths)))
        self._table = np.array([*self._rules, whole], scan.RULE)
        self._name_bytes = np.frombuffer(bytes(self._names), np.uint8)
        self._stack = np.zeros(DEEPEST_NESTING, scan.OUTER)
        self._readings = {rule.reading for rule in self._rules}

    def cells(self, data: Bytes, starts: Ints, ends: Ints) -> Cells:
        cells = Cells.blank(data, len(starts), self._columns)
        rules = (self._table, self._name_bytes, self._stack)
        scan.find_cells(cells.data, starts, ends, *rules, cells.table, cells.reasons)
        return self._resolved(cells)

    def items(self, data: Bytes, starts: Ints, ends: Ints) -> Items:
        find = partial(scan.list_items, read_only(data), starts, ends, self._table)
        cells, reasons = layouts.listed(data, starts, ends, find)
        return Items(self._resolved(cells), reasons)

    def _resolved(self, cells: Cells) -> Cells:
        if scan.SYMBOL in self._readings:
            cells = cells.over(np.concatenate([cells.data, self._name_bytes]))
        has_wide = self._readings & {scan.UNSCALED, scan.UNSIGNED_64}
        return decimals.resolved(cells) if has_wide else cells

    def _enter(self, rule: FieldRule, inner: list[FieldRule]) -> FieldRule:
        self._rules += inner
        return rule._replace(first=len(self._rules) - len(inner), last=len(self._rules))

    def _named(self, rule: FieldRule, name: str) -> FieldRule:
        start = len(self._names)
        self._names += name.encode()
        return rule._replace(name=start, name_end=len(self._names))

    def _message_rules(self, name: str, wanted: Wanted) -> list[FieldRule]:
        if name in SINGLE_VALUES and "" in wanted:
            return [rule._replace(column=wanted[""]) for rule in SINGLE_VALUES[name]]
        rules = []
        for field in self._types.messages[name].field if name in self._types.messages else ():
            if inside := beneath(wanted, field.name):
                rules += self._field_rules(field, inside, self._types.omits_zero(name, field))
        return rules

    def _field_rules(self, field: Field, wanted: Wanted, omits_zero: bool) -> list[FieldRule]:
        column, delimited = wanted.get("", -1), _tag(field.number, scan.DELIMITED)
        if field.label == Field.LABEL_REPEATED:
            return self._map_rules(FieldRule(delimited, scan.ENTRY), field.type_name, wanted)
        if field.type == Field.TYPE_MESSAGE:
            rule = FieldRule(
                delimited, scan.MESSAGE, column if field.type_name in SINGLE_VALUES else -1
            )
            return [self._enter(rule, self._message_rules(field.type_name, wanted))]
        if column < 0 or field.type == Field.TYPE_GROUP:
            return []
        if field.type == Field.TYPE_ENUM:
            return [self._enum_rule(field, column, omits_zero)]
        wire, reading, kind = SCALARS[field.type]
        default = kind if omits_zero else NULL
        return [FieldRule(_tag(field.number, wire), reading, column, kind, default_kind=default)]

    def _enum_rule(self, field: Field, column: int, omits_zero: bool) -> FieldRule:
        values = (
            self._types.enums[field.type_name].value if field.type_name in self._types.enums else []
        )
        symbols = [self._named(FieldRule(value.number), value.name) for value in values]
        rule = self._enter(FieldRule(_tag(field.number, scan.VARINT), scan.SYMBOL, column), symbols)
        if not (omits_zero and symbols):
            return rule._replace(default_kind=INTEGER if omits_zero else NULL)
        zero = symbols[0]
        return rule._replace(default_kind=TEXT, default_start=zero.name, default_end=zero.name_end)

    def _map_rules(self, rule: FieldRule, entry_name: str, wanted: Wanted) -> list[FieldRule]:
        entry = self._types.messages.get(entry_name)
        if entry is None or not entry.options.map_entry:
            return []
        value = entry.field[1]
        nested = value.type == Field.TYPE_MESSAGE and value.type_name not in SINGLE_VALUES
        return [
            self._enter(
                self._named(rule, key), self._field_rules(value, beneath(wanted, key), True)
            )
            for key in map_keys(wanted, nested)
        ]
