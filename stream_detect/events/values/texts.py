"""Columns of text, and the hash by which the engine knows a value."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache, reduce
from hashlib import blake2b
from operator import or_

import numpy as np

from stream_detect.arrays import Array, Bools, Bytes, Hashes, Ints
from stream_detect.compiled import helper, kernel
from stream_detect.events import words
from stream_detect.events.batch import Texts
from stream_detect.events.cells import (
    BARE,
    BOOLEAN,
    COMPOUND,
    DECIMAL,
    END,
    FLOAT,
    INSTANT,
    INTEGER,
    KIND,
    NULL,
    START,
    TEXT,
    Cells,
    read_only,
)
from stream_detect.events.rejects import LONGEST_TEXT
from stream_detect.events.values.scalars import EARLIEST, LATEST

UNUSUAL = 1  # in place of a hash: the kernel has left the text to Python
RECENT = 256  # cells that are remembered, as the events of a record share many
USUAL_BYTES = 48
LONGEST_INTEGER = 20
MINUS, POINT, ZERO = b"-.0"
BOOLEANS = np.frombuffer(b"falsetrue", np.uint8)
WHOLE_NUMBER = re.compile(rb"(-?\d{1,999})\.0+")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def texts_of(values: Sequence[str | None]) -> Texts:
    encoded = [(value or "").encode(errors="backslashreplace") for value in values]
    lengths = np.array([len(value) for value in encoded], np.int64)
    ends = np.cumsum(lengths)
    data = np.frombuffer(bytearray().join(encoded), np.uint8)
    hashes = np.array([value is not None for value in values], np.uint64)
    starts = ends - lengths
    hash_spans(read_only(data), starts, ends, hashes)
    return Texts(data, starts, ends, hashes)


@cache
def constant_texts(values: tuple[str | None, ...]) -> Texts:
    return texts_of(values)


def is_among(texts: Texts, *values: str | None) -> Bools:
    among: Bools = reduce(or_, (texts.hashes == each for each in constant_texts(values).hashes))
    return among


def first_of_each(hashes: Hashes) -> tuple[Ints, Ints]:
    """A row for each different hash, and which of them each row has."""
    which, examples = np.empty((2, len(hashes)), np.int64)
    table = np.zeros(2 << len(hashes).bit_length(), np.int32)
    return examples[: _number_alike(hashes, table, which, examples)], which


def distinct(texts: Texts) -> tuple[list[str], Ints]:
    """The different texts, and which of them each is."""
    rows, which = first_of_each(texts.hashes)
    spans = zip(texts.starts[rows].tolist(), texts.ends[rows].tolist(), strict=True)
    return [str(texts.data[a:b].data, "utf-8", "backslashreplace") for a, b in spans], which


def read_texts(cells: Cells, column: int) -> Texts:
    """A column as text in a buffer of its own. A whole number reads as 7, never as 7.0."""
    rows = len(cells.table)
    (starts, ends), hashes = np.empty((2, rows), np.int64), np.empty(rows, np.uint64)
    size, data = rows * USUAL_BYTES, None
    while data is None or size > len(data):
        data, recent = np.empty(size, np.uint8), np.zeros(RECENT, np.int64)
        size, has_unusual = _copy(
            cells.data, cells.table, column, recent, data, starts, ends, hashes
        )
    data = data[:size]
    is_valid = _is_utf8(data)
    if has_unusual or not is_valid:
        unusual = np.flatnonzero(hashes == UNUSUAL if is_valid else hashes)
        # Fractions and times mostly repeat, so each different cell is spelled once.
        alike = cells.table[unusual, column].view("V24").ravel()
        _, firsts, kinds = np.unique(alike, return_index=True, return_inverse=True)
        spelled = texts_of([spell(cells, row, column) for row in unusual[firsts].tolist()])
        spelled = spelled.take(kinds)
        starts[unusual], ends[unusual] = spelled.starts + size, spelled.ends + size
        data, hashes[unusual] = np.concatenate([data, spelled.data]), spelled.hashes
    return Texts(data, starts, ends, hashes)


def _is_utf8(data: Bytes) -> bool:
    try:
        str(data.data, "utf-8")
    except UnicodeDecodeError:
        return False
    return True


def spell(cells: Cells, row: int, column: int) -> str:
    """The text of any cell that has one, slowly."""
    kind, start, end = cells.table[row, column].tolist()
    if kind == FLOAT:
        number = float(np.int64(start).view(np.float64))
        return str(int(number)) if number.is_integer() else repr(number)
    if kind == DECIMAL:
        return f"{Decimal(start).scaleb(-end).normalize():f}"
    if kind == INSTANT and EARLIEST <= start <= LATEST:
        return (EPOCH + timedelta(microseconds=start)).isoformat().replace("+00:00", "Z")
    if kind >= BOOLEAN:
        return str(bool(start) if kind == BOOLEAN else start).lower()
    if kind == BARE and (whole := WHOLE_NUMBER.fullmatch(cells.span(row, column))):
        return whole[1].decode()
    text = cells.span(row, column)
    if len(text) > LONGEST_TEXT:
        beginning = text[: LONGEST_TEXT - 24].decode(errors="ignore")
        return f"{beginning}... {blake2b(text, digest_size=8).hexdigest()}"
    return text.decode(errors="backslashreplace")


@kernel
def _copy(
    data: Bytes,
    table: Ints,
    column: int,
    recent: Ints,
    out: Bytes,
    starts: Ints,
    ends: Ints,
    hashes: Hashes,
) -> tuple[int, bool]:
    """Returns the bytes used, or needed if `out` is too small, and whether any are UNUSUAL."""
    at, has_unusual = 0, False
    for row in range(len(table)):
        cell = table[row, np.uint64(column)]
        kind, start, end = cell[KIND], cell[START], cell[END]
        place = np.uint64(start & RECENT - 1)
        twin, recent[place] = np.uint64(recent[place]), row
        other = table[twin, np.uint64(column)]
        if other[START] == start and other[END] == end and other[KIND] == kind and row:
            starts[row], ends[row], hashes[row] = starts[twin], ends[twin], hashes[twin]
            continue
        if kind == FLOAT:
            number = np.int64(start).view(np.float64)
            if abs(number) < 1e18 and number == int(number):
                kind, start = INTEGER, int(number)
            elif not np.isfinite(number):
                kind = NULL
        elif kind == BARE:
            end = _without_zero_fraction(data, start, end)
        is_span = TEXT <= kind <= COMPOUND and end - start <= LONGEST_TEXT
        starts[row], is_written = at, True
        if at + (end - start if is_span else LONGEST_INTEGER) + 8 >= len(out):
            return 2 * len(out) + LONGEST_TEXT, has_unusual
        if is_span:
            at = words.copy(data, start, end, out, at)
        elif kind == INTEGER and start > -(10**18):
            at = _write_integer(start, out, at)
        elif kind == BOOLEAN:
            for source in range(5 if start else 0, 9 if start else 5):
                out[at] = BOOLEANS[source]
                at += 1
        else:
            hashes[row], is_written = np.uint64(UNUSUAL * (kind > NULL)), False
            has_unusual |= kind > NULL
        if is_written:
            hashes[row] = _hash(out, starts[row], at)
        ends[row] = at
        out[np.uint64(at)] = 0  # or two broken characters could join up into a valid one
        at += 1
    return at, has_unusual


@helper
def _without_zero_fraction(data: Bytes, start: int, end: int) -> int:
    point = end - 1
    while point > start and data[point] == ZERO:
        point -= 1
    if point <= start or point == end - 1 or data[point] != POINT:
        return end
    for at in range(start + (data[start] == MINUS), point):
        if not ZERO <= data[at] <= ZERO + 9:
            return end
    return point


@helper
def _write_integer(value: int, out: Bytes, at: int) -> int:
    out[at] = MINUS
    at += value < 0
    value = abs(value)
    digits, rest = 1, value // 10
    while rest:
        digits, rest = digits + 1, rest // 10
    for place in range(digits - 1, -1, -1):
        out[at + place] = ZERO + value % 10
        value //= 10
    return at + digits


@kernel
def _number_alike(hashes: Hashes, table: Array, which: Ints, examples: Ints) -> int:
    """In order of their first rows, which are the examples. Returns how many there are."""
    count, mask = 0, np.uint64(len(table) - 1)
    for row in range(len(hashes)):
        place = hashes[row] & mask
        while table[place] and hashes[examples[table[place] - 1]] != hashes[row]:
            place = place + np.uint64(1) & mask
        if not table[place]:
            examples[count], table[place], count = row, count + 1, count + 1
        which[row] = table[place] - 1
    return count


@kernel
def hash_spans(data: Bytes, starts: Ints, ends: Ints, hashes: Hashes) -> None:
    """Replace each entry of `hashes` that is not 0."""
    for row in range(len(hashes)):
        if hashes[row]:
            hashes[row] = _hash(data, starts[row], ends[row])


@helper
def _hash(data: Bytes, at: int, end: int) -> np.uint64:
    """Never 0. Snapshots hold these, so they cannot change."""
    state = _mix(np.uint64(end - at + 1))
    while at < end:
        if at + 8 <= len(data):  # with a constant length, the compiler makes one load of a word
            word = _word(data, at, 8) >> np.uint64(8 * max(at + 8 - end, 0))
        else:
            word = _word(data, at, end - at)
        state, at = _mix(state ^ word), at + 8
    return state if state else np.uint64(1)


@helper
def _word(data: Bytes, at: int, length: int) -> np.uint64:
    word = np.uint64(0)
    for byte in range(length):
        word = word << np.uint64(8) | np.uint64(data[np.uint64(at + byte)])
    return word


@helper
def _mix(word: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64: every input bit reaches every output bit."""
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> np.uint64(31)
