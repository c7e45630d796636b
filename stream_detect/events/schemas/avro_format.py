"""An Avro schema to the program that finds the wanted paths in its records."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from stream_detect.arrays import Bytes, Ints
from stream_detect.events.cells import (
    BOOLEAN,
    ESCAPED,
    FLOAT,
    INSTANT,
    INTEGER,
    NULL,
    TEXT,
    Cells,
    Spans,
)
from stream_detect.events.registry import Schema
from stream_detect.events.rejects import DEEPEST_NESTING
from stream_detect.events.schemas import avro_scan as scan
from stream_detect.events.schemas import decimals
from stream_detect.events.schemas.layouts import ROW, Items, Part, listed
from stream_detect.events.schemas.wanted import Wanted, beneath, map_keys, wanted_of

Type = dict[str, Any]

PRIMITIVES = {
    "null": (scan.NOTHING, NULL, 0),
    "boolean": (scan.RAW, BOOLEAN, 1),
    "int": (scan.LONG, INTEGER, 0),
    "long": (scan.LONG, INTEGER, 0),
    "float": (scan.RAW, FLOAT, 4),
    "double": (scan.RAW, FLOAT, 8),
    "bytes": (scan.BYTES, TEXT, 0),
    "string": (scan.BYTES, TEXT, 0),
}
COMPOUNDS = ("record", "array", "map")
NO_ITEMS = np.empty((0, ROW + 1), np.int64)
MICROSECONDS = {  # as a fraction
    "date": (86_400_000_000, 1),
    "timestamp-millis": (1000, 1),
    "timestamp-micros": (1, 1),
    "timestamp-nanos": (1, 1000),
}


class AvroSchema:
    """Each type as a dict, and each name replaced by the type that it means."""

    def __init__(self, schema: Schema) -> None:
        self._named: dict[str, Type] = {}
        for text in schema.references.values():
            self._read(json.loads(text), "")
        self.root = self._read(json.loads(schema.text), "")

    def _read(self, written: Any, space: str) -> Type:
        if isinstance(written, list):
            return {"type": "union", "branches": [self._read(each, space) for each in written]}
        written = {"type": written} if isinstance(written, str) else written
        kind = written["type"]
        if not isinstance(kind, str):
            return self._read(kind, space)
        if kind in PRIMITIVES:
            return dict(written)
        if kind in ("array", "map"):
            inner = written["items" if kind == "array" else "values"]
            return {"type": kind, "items": self._read(inner, space)}
        if kind not in ("record", "error", "enum", "fixed"):
            return self._by_name(kind, space)  # filled in when its definition is read
        own = self._by_name(written["name"], space := written.get("namespace", space))
        own.update(written)
        if "fields" in own:
            space = written["name"].rpartition(".")[0] or space
            fields = {each["name"]: self._read(each["type"], space) for each in written["fields"]}
            own.update(type="record", fields=fields)
        return own

    def _by_name(self, name: str, space: str | None) -> Type:
        full = name if "." in name or not space else f"{space}.{name}"
        return self._named.get(full) or self._named.get(name) or self._named.setdefault(full, {})

    def paths(self) -> Iterator[str]:
        return _paths(self.root, "", ())


class AvroLayout:
    def __init__(self, kind: Type) -> None:
        self._kind = kind
        members = kind["fields"] if kind["type"] == "record" else {"": kind}
        self._branches = [
            (name, branch) for name, each in members.items() for branch in _branches(each)
        ]

    def scalars(self) -> list[str]:
        names = (name for name, branch in self._branches if branch["type"] not in COMPOUNDS)
        return list(dict.fromkeys(names))

    def parts(self) -> list[Part]:
        return [self._part(*each) for each in self._branches if each[1]["type"] in COMPOUNDS]

    def format(self, paths: Sequence[str | None]) -> "AvroFormat":
        return AvroFormat(self._kind, paths)

    def _part(self, name: str, branch: Type) -> Part:
        inner = branch if branch["type"] == "record" else branch["items"]
        if branch["type"] == "map":
            inner = {"type": "record", "fields": {"key": {"type": "string"}, "value": inner}}
        items = AvroFormat(self._kind, [], listing=(name, branch)).items
        return Part(name, branch["type"], items, AvroLayout(inner))


def _branches(kind: Type) -> list[Type]:
    return list(kind["branches"]) if kind["type"] == "union" else [kind]


def _paths(kind: Type, path: str, around: tuple[int, ...]) -> Iterator[str]:
    if kind["type"] == "union":
        for branch in kind["branches"]:
            yield from _paths(branch, path, around) if branch["type"] != "null" else ()
    elif kind["type"] == "record" and id(kind) not in around and len(around) < 6:
        for name, inner in kind["fields"].items():
            yield from _paths(inner, f"{path}.{name}".lstrip("."), (*around, id(kind)))
    elif kind["type"] not in COMPOUNDS:
        yield path


def _has_members(kind: Type) -> bool:
    return kind["type"] in ("record", "map")


class AvroFormat:
    def __init__(
        self, root: Type, paths: Sequence[str | None], listing: tuple[str, Type] | None = None
    ) -> None:
        """`listing` is the member, and its type, of which `items` tells."""
        self._columns, self._listed = len(paths), listing[1] if listing else None
        self._code: list[dict[str, int]] = []
        self._names = bytearray()
        self._calls: list[tuple[int, Type]] = []
        self._has_enums = False
        self._emit(root, {listing[0]: -1} if listing else wanted_of(paths))
        self._add(scan.RETURN)
        self._emit_called()
        code = np.array([tuple(each.values()) for each in self._code], scan.INSTRUCTION)
        names = np.frombuffer(bytes(self._names), np.uint8)
        self._program = scan.Program(code, names, np.zeros(DEEPEST_NESTING, np.int64))
        self._has_decimals = bool((code["kind"] == ESCAPED).any())

    def cells(self, data: Bytes, starts: Ints, ends: Ints) -> Cells:
        cells = Cells.blank(data, len(starts), self._columns)
        self._run(cells, starts, ends, NO_ITEMS, cells.reasons)
        if self._has_enums:
            cells = cells.over(np.concatenate([data, self._program.names]))
        return decimals.resolved(cells) if self._has_decimals else cells

    def items(self, data: Bytes, starts: Ints, ends: Ints) -> Items:
        find = partial(self._run, Cells.blank(data, len(starts), 0), starts, ends)
        return listed(data, starts, ends, find)

    def _run(self, cells: Cells, starts: Ints, ends: Ints, items: Ints, reasons: Ints) -> int:
        records = Spans(cells.data, starts, ends)
        return scan.find_cells(records, self._program, cells.table, items, reasons)

    def _add(
        self, operation: int, column: int = -1, kind: int = 0, first: int = 0, second: int = 0
    ) -> int:
        values = operation, column, kind, first, second
        self._code.append(dict(zip(scan.INSTRUCTION.names or (), values, strict=True)))
        return len(self._code) - 1

    def _land(self, *instructions: int, argument: str = "first") -> None:
        """Make earlier instructions lead to the next one."""
        for instruction in instructions:
            self._code[instruction][argument] = len(self._code)

    def _name(self, name: str) -> tuple[int, int]:
        start = len(self._names)
        self._names += name.encode()
        return start, len(self._names)

    def _emit(self, kind: Type, wanted: Wanted) -> None:
        is_listed = kind is self._listed and "" in wanted
        match kind["type"]:
            case "record" if is_listed:
                self._add(scan.BEGIN_ITEM)
                self._emit(kind, {})
                self._add(scan.END_ITEM)
            case "record" if not wanted.keys() - {""}:
                self._calls.append((self._add(scan.CALL), kind))
            case "record":
                for name, inner in kind["fields"].items():
                    self._emit(inner, beneath(wanted, name))
            case "union":
                self._emit_union(kind["branches"], wanted)
            case "array" | "map":
                block = self._add(scan.BLOCK)
                if is_listed:
                    self._add(scan.BEGIN_ITEM)
                if kind["type"] == "map":
                    self._emit_entry(kind["items"], wanted, block)
                self._emit(kind["items"], {})
                if is_listed:
                    self._add(scan.END_ITEM)
                self._add(scan.REPEAT, first=block)
                self._land(block)
            case "null" if wanted:
                for column in wanted.values():
                    self._add(scan.NOTHING, column, NULL)
            case _:
                self._emit_value(kind, wanted.get("", -1))

    def _emit_called(self) -> None:
        """A record with nothing wanted in it is written once, so it may contain itself."""
        beginnings: dict[int, int] = {}
        while self._calls:
            call, record = self._calls.pop()
            if id(record) not in beginnings:
                beginnings[id(record)] = len(self._code)
                for inner in record["fields"].values():
                    self._emit(inner, {})
                self._add(scan.RETURN)
            self._code[call]["first"] = beginnings[id(record)]

    def _emit_union(self, branches: list[Type], wanted: Wanted) -> None:
        self._add(scan.UNION, first=len(branches))
        choices, exits = [self._add(scan.NOTHING) for _ in branches], []
        for choice, branch in zip(choices, branches, strict=True):
            self._land(choice)
            self._emit(branch, wanted)
            exits += [self._add(scan.JUMP)] if choice != choices[-1] else []
        self._land(*exits)

    def _emit_entry(self, items: Type, wanted: Wanted, block: int) -> None:
        self._add(scan.BYTES)
        for name in map_keys(wanted, nested=any(_has_members(each) for each in _branches(items))):
            test = self._add(scan.IF_NAME, -1, 0, *self._name(name))
            self._emit(items, beneath(wanted, name))
            self._add(scan.REPEAT, first=block)
            self._land(test, argument="column")

    def _emit_value(self, kind: Type, column: int) -> None:
        name = kind["type"]
        logical = kind.get("logicalType", "").removeprefix("local-") if column >= 0 else ""
        if name == "enum":
            self._has_enums |= column >= 0
            self._add(scan.ENUM, column, TEXT, len(kind["symbols"]))
            for symbol in kind["symbols"]:
                self._add(scan.NOTHING, -1, 0, *self._name(symbol))
        elif name in ("int", "long") and logical in MICROSECONDS:
            self._add(scan.LONG, column, INSTANT, *MICROSECONDS[logical])
        else:
            operation, cell, size = (
                (scan.FIXED, TEXT, kind["size"]) if name == "fixed" else PRIMITIVES[name]
            )
            is_decimal = logical == "decimal" and name in ("bytes", "fixed")
            scale = int(kind.get("scale", 0)) if is_decimal else 0
            self._add(operation, column, ESCAPED if is_decimal else cell, int(size), scale)
