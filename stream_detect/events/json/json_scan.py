"""The JSON kernel: it validates each record alone, and notes where the wanted paths are.

Like Python's `json`, it keeps the last of two members with one name. Most records differ from the
one before only in their scalars, and then the text between those is compared, not parsed.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bytes, Hashes, Ints, Record, record
from stream_detect.compiled import helper, kernel
from stream_detect.events import words
from stream_detect.events.cells import ABSENT, COMPOUND, END, ESCAPED, KIND, START, TEXT
from stream_detect.events.json import tokens
from stream_detect.events.json.tokens import (
    CLOSE_OBJECT,
    COMMA,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    UNEXPECTED,
)
from stream_detect.events.rejects import (
    DEEPEST_NESTING,
    LARGEST_RECORD,
    TOMBSTONE,
    TOO_DEEP,
    TOO_LARGE,
)

NOWHERE, ROOT = 0, 1  # prefixes
# A member's name that leads from one prefix of a wanted path to a longer one. Row 0 is no edge.
EDGE = record(
    parent="i8",
    name="i8",  # where it is among the names
    length="i8",
    child="i8",
    column="i8",
    heading="i8",  # the length of `"name":`; 0 if the name needs escapes
    # The latest record to take the edge, the span of its value there, and the edge that came next.
    taken_by="i8",
    taken_from="i8",
    taken_to="i8",
    next="i8",
)
# An open object or array: its closing byte, the prefix that it stands for, and the edge to it.
CONTAINER = record(closer="i8", prefix="i8", entrance="i8")
# The text before each scalar of the record that was last parsed, and then that after the last.
GAP = record(start="i8", size="i8", column="i8")
MOST_GAPS = 4096
PATIENCE, RETRY = 8, 32  # after so many misses more than hits, only one in so many is compared


class Lookup(NamedTuple):
    edges: Array
    buckets: Ints  # of edges, by a hash of the prefix and the name
    lengths: Hashes  # by first byte, a bit for the length of each name that begins with it
    names: Bytes  # each as `"name":`
    stack: Array
    gaps: Array
    scratch: Bytes


@kernel
def find_cells(
    data: Bytes, starts: Ints, ends: Ints, lookup: Lookup, table: Ints, reasons: Ints
) -> int:
    """Fill `table` and `reasons`. Returns how many of the cells are ESCAPED."""
    edges, gaps = lookup.edges, lookup.gaps
    escaped = known = misses = 0
    for edge in range(len(edges)):
        edges[edge].taken_by = -1
    for row in range(len(starts)):
        at, end, cells = starts[row], ends[row], table[row]
        if at < 0 or end - at > LARGEST_RECORD:
            reasons[row] = TOMBSTONE if at < 0 else TOO_LARGE
            continue
        if known and (misses < PATIENCE or not row % RETRY):
            found = _follow(data, at, end, gaps[:known], cells)
            misses = min(misses + 1, PATIENCE) if found < 0 else max(misses - 1, 0)
            if found >= 0:
                escaped += found
                continue
        known, gap_start, is_plain = 0, at, True
        at, is_object = tokens.skip_prefix(data, at, end), False
        depth = closer = prefix = entrance = latest = 0  # of the innermost container
        while at >= 0:
            at, edge = tokens.skip_space(data, at, end), 0
            if closer == CLOSE_OBJECT:
                # Records mostly list their members in one order, so a guess saves the search.
                edge = edges[np.uint64(latest)].next
                if _is_next(data, at, end, prefix, edges[np.uint64(edge)], lookup.names):
                    at = tokens.skip_space(data, at + edges[np.uint64(edge)].heading, end)
                else:
                    at, edge = _name(data, at, end, prefix, lookup)
                    at = tokens.skip_colon(data, at, end)
                    if at < 0:
                        break
                if edge:
                    edges[np.uint64(latest)].next = latest = edge
                    is_plain &= edges[np.uint64(edge)].taken_by != row
                    _take(edges[np.uint64(edge)], row, at, cells)

            byte = words.peek(data, at, end)
            if byte == OPEN_OBJECT or byte == OPEN_ARRAY:  # noqa: SIM109
                if depth == DEEPEST_NESTING:
                    at = -TOO_DEEP
                    break
                outer = lookup.stack[np.uint64(depth)]
                outer.closer, outer.prefix, outer.entrance = closer, prefix, entrance
                closer, prefix, entrance = byte + 2, edges[edge].child if depth else ROOT, edge
                is_object |= not depth and byte == OPEN_OBJECT
                depth += 1
                at = tokens.skip_space(data, at + 1, end)
                if words.peek(data, at, end) != closer:
                    continue
            else:
                start = at
                at, kind = tokens.skip_scalar(data, at, end)
                known = _add_gap(gaps, known, gap_start, start, edges[np.uint64(edge)].column)
                gap_start = at
                if edge and at >= 0:
                    quotes = byte == QUOTE
                    _note(edges[np.uint64(edge)], kind, start + quotes, at - quotes, cells)
                    escaped += kind == ESCAPED

            while at >= 0:
                at = tokens.skip_space(data, at, end)
                if not depth:
                    break
                byte = words.peek(data, at, end)
                if byte == COMMA:
                    at += 1
                    break
                at = at + 1 if byte == closer else UNEXPECTED - at
                if entrance:
                    is_plain &= edges[entrance].column < 0
                    _note(edges[entrance], COMPOUND, edges[entrance].taken_from, at, cells)
                depth -= 1
                outer = lookup.stack[np.uint64(depth)]
                closer, prefix, entrance = outer.closer, outer.prefix, outer.entrance
            if not depth:
                break
        reasons[row] = 0 if at == end and is_object else tokens.reason_at(data, at, end)
        known = _add_gap(gaps, known, gap_start, end, -1)
        known *= is_plain and known < len(gaps) and not reasons[row]
    return escaped


@kernel
def unescape_cells(data: Bytes, out: Bytes, table: Ints) -> int:
    """Write ESCAPED cells as TEXT from `out[len(data)]` on, and return where they end."""
    written = len(data)
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            cell = table[row, column]
            if cell[KIND] == ESCAPED:
                end = tokens.unescape(data, cell[START], cell[END], out, written)
                cell[KIND], cell[START], cell[END], written = TEXT, written, end, end
    return written


@helper
def _add_gap(gaps: Array, count: int, start: int, end: int, column: int) -> int:
    gap = gaps[np.uint64(min(count, len(gaps) - 1))]
    gap.start, gap.size, gap.column = start, end - start, column
    return count + 1


@helper
def _follow(data: Bytes, at: int, end: int, gaps: Array, cells: Ints) -> int:
    """How many cells are ESCAPED; or -1, and no cells, if the record has other gaps."""
    escaped = 0
    for step in range(len(gaps)):
        gap = gaps[step]
        start = at + gap.size
        if at < 0 or start > end or not words.same(data, at, data, gap.start, gap.size):
            break
        if step == len(gaps) - 1 and start == end:
            return escaped
        at, kind = tokens.skip_scalar(data, start, end)
        if gap.column >= 0:
            cell, quotes = cells[np.uint64(gap.column)], words.peek(data, start, end) == QUOTE
            cell[KIND], cell[START], cell[END] = kind, start + quotes, at - quotes
            escaped += kind == ESCAPED
    for column in range(len(cells)):
        cells[column, KIND] = cells[column, START] = cells[column, END] = 0
    return -1


@helper
def _take(edge: Record, row: int, at: int, cells: Ints) -> None:
    """Begin a member's value, dropping what was found inside an earlier member of that name."""
    if edge.taken_by == row:
        for column in range(len(cells)):
            if edge.taken_from <= cells[column, START] < edge.taken_to:
                cells[column, KIND] = ABSENT
    edge.taken_by, edge.taken_from = row, at


@helper
def _note(edge: Record, kind: int, start: int, end: int, cells: Ints) -> None:
    edge.taken_to = end
    if edge.column >= 0:
        cell = cells[np.uint64(edge.column)]
        cell[KIND], cell[START], cell[END] = kind, start, end


@helper
def _is_next(data: Bytes, at: int, end: int, prefix: int, edge: Record, names: Bytes) -> bool:
    fits = edge.parent == prefix and 0 < edge.heading <= end - at
    return bool(fits) and words.same(data, at, names, edge.name - 1, edge.heading)


@helper
def _name(data: Bytes, at: int, end: int, prefix: int, lookup: Lookup) -> tuple[int, int]:
    """Skip a member's name. Also returns the edge that it is from this prefix, or 0."""
    start, scratch = at + 1, lookup.scratch
    at, has_escapes = tokens.skip_string(data, at, end)
    length = at - 1 - start
    if at < 0 or prefix == NOWHERE or length > len(scratch):
        return at, 0
    if has_escapes:
        length = tokens.unescape(data, start, at - 1, scratch, 0)
    elif not lookup.lengths[data[np.uint64(start)]] >> np.uint64(length & 63) & np.uint64(1):
        return at, 0
    bucket = prefix
    for byte in range(length):
        bucket = bucket * 31 + (scratch[byte] if has_escapes else data[np.uint64(start + byte)])
    while True:
        number = lookup.buckets[np.uint64(bucket & (len(lookup.buckets) - 1))]
        edge = lookup.edges[np.uint64(number)]
        same = edge.parent == prefix and edge.length == length
        for byte in range(length if same else 0):
            written = scratch[byte] if has_escapes else data[np.uint64(start + byte)]
            same &= written == lookup.names[np.uint64(edge.name + byte)]
        if same or not number:
            return at, number
        bucket += 1
