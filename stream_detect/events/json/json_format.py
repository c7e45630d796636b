"""JSON records to cells."""

import re
from collections.abc import Sequence

import numpy as np

from stream_detect.arrays import Bytes, Ints
from stream_detect.events.cells import ABSENT, KIND, TEXT, Cells
from stream_detect.events.json import json_scan
from stream_detect.events.rejects import DEEPEST_NESTING

ESCAPE_GROWTH = 6  # one byte of a name may be written as \u0041


class JsonFormat:
    """Finds `a.b` as a nested member, as one whose name holds the dot, or in a string of JSON.

    A path of None keeps a column empty for someone else to fill.
    """

    def __init__(self, paths: Sequence[str | None]) -> None:
        self._columns, self._strings = len(paths), JsonStrings(paths)
        self._with_holders: JsonFormat | None = None
        self._lookup = _lookup(paths)

    def cells(self, data: Bytes, starts: Ints, ends: Ints) -> Cells:
        if not self._with_holders:
            cells, has_escapes = self._find(data, starts, ends)
            # The quotes of JSON in a string need escapes.
            if not (has_escapes and self._strings.may_fill(cells)):
                return cells
            self._with_holders = JsonFormat(self._strings.paths)  # as later records will be alike
        return self._strings.opened(self._with_holders._find(data, starts, ends)[0])

    def _find(self, data: Bytes, starts: Ints, ends: Ints) -> tuple[Cells, bool]:
        cells = Cells.blank(data, len(starts), self._columns)
        found = cells.table, cells.reasons
        if not json_scan.find_cells(cells.data, starts, ends, self._lookup, *found):
            return cells, False
        # Not in place, since a wanted object may hold the text. Unescaped, it is never longer.
        out = np.empty(2 * len(data), np.uint8)
        out[: len(data)] = data
        return cells.over(out[: json_scan.unescape_cells(cells.data, out, cells.table)]), True


class JsonStrings:
    """Finds the rest of a path in the text at its beginning, whatever format that came from."""

    def __init__(self, paths: Sequence[str | None]) -> None:
        self._wanted = paths
        self._nested = [column for column, path in enumerate(paths) if "." in (path or "")]
        cuts = ((path, dot.start()) for path in paths if path for dot in re.finditer(r"\.", path))
        self._holders = list(dict.fromkeys(path[:cut] for path, cut in cuts))
        self.paths = (*paths, *(each for each in self._holders if each not in paths))
        self._formats: dict[str, JsonFormat] = {}

    def may_fill(self, cells: Cells) -> bool:
        gaps = (cells.table[:, column, KIND] == ABSENT for column in self._nested)
        return any((each & (cells.reasons == 0)).any() for each in gaps)

    def opened(self, cells: Cells) -> Cells:
        """From cells for `paths`, which include those of the texts, to the wanted ones."""
        table = np.ascontiguousarray(cells.table[:, : len(self._wanted)])
        for holder in self._holders:
            kinds, starts, ends = cells.table[:, self.paths.index(holder)].T.copy()
            if (is_text := (kinds == TEXT) & (cells.reasons == 0)).any():
                inner = self._format(holder).cells(cells.data, np.where(is_text, starts, -1), ends)
                gaps = (table[..., KIND] == ABSENT) & (inner.reasons == 0)[:, None]
                np.copyto(table.view("V24"), inner.table.view("V24"), where=gaps[..., None])
                cells = cells.over(inner.data)
        return Cells(cells.data, table, cells.reasons)

    def _format(self, holder: str) -> JsonFormat:
        if holder not in self._formats:
            prefix = f"{holder}."
            rests = [p[len(prefix) :] if p and p.startswith(prefix) else None for p in self._wanted]
            self._formats[holder] = JsonFormat(rests)
        return self._formats[holder]


def _lookup(paths: Sequence[str | None]) -> json_scan.Lookup:
    steps, names = _steps(paths), b""
    edges, lengths = np.zeros(len(steps) + 1, json_scan.EDGE), np.zeros(256, np.uint64)
    edges[0].column = -1
    buckets = np.zeros(8 << len(steps).bit_length(), np.int64)
    for number, ((parent, name), (child, column)) in enumerate(steps.items(), start=1):
        edge, heading = edges[number], b'"%s":' % name
        edge.parent, edge.child, edge.column = parent, child, column
        edge.name, edge.length = len(names) + 1, len(name)
        edge.heading = len(heading) if re.fullmatch(rb"[ !#-\[\]-~]*", name) else 0
        buckets[_free_bucket(buckets, parent, name)] = number
        lengths[heading[1]] |= np.uint64(1 << len(name) % 64)
        names += heading
    longest = max((len(name) for _, name in steps), default=0)
    return json_scan.Lookup(
        *(edges, buckets, lengths, np.frombuffer(names + bytes(8), np.uint8)),
        np.zeros(DEEPEST_NESTING, json_scan.CONTAINER),
        np.empty(json_scan.MOST_GAPS, json_scan.GAP),
        np.zeros(ESCAPE_GROWTH * longest, np.uint8),
    )


def _free_bucket(buckets: Ints, bucket: int, name: bytes) -> int:
    for byte in name:
        bucket = bucket * 31 + byte
    while buckets[bucket % len(buckets)]:
        bucket += 1
    return bucket % len(buckets)


def _steps(paths: Sequence[str | None]) -> dict[tuple[int, bytes], tuple[int, int]]:
    """From a prefix and a name, to the longer prefix if it leads further, and its column if any."""
    columns = {tuple(path.split(".")): at for at, path in enumerate(paths) if path is not None}
    inner = dict.fromkeys(path[:length] for path in columns for length in range(len(path)))
    prefixes = {prefix: number for number, prefix in enumerate(inner, start=json_scan.ROOT)}
    return {
        (prefixes[target[:cut]], ".".join(target[cut:]).encode(errors="surrogateescape")): (
            prefixes.get(target, json_scan.NOWHERE),
            columns.get(target, -1),
        )
        for target in (*prefixes, *columns)
        for cut in range(len(target))
    }
