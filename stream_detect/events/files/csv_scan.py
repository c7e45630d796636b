"""The CSV kernel: rows to cells, as RFC 4180 has them, with any kind of line ending."""

import numpy as np

from stream_detect.arrays import Bytes, Ints
from stream_detect.compiled import helper, kernel
from stream_detect.events.cells import BARE, END, KIND, NULL, START, TEXT
from stream_detect.events.rejects import LARGEST_RECORD, MALFORMED, WRONG_COLUMNS

QUOTE, SPACE, NEWLINE, RETURN = b'" \n\r'


@kernel
def find_cells(
    data: Bytes, at: int, final: bool, delimiter: int, columns: Ints, table: Ints, reasons: Ints
) -> tuple[int, int]:
    """Read whole rows from `at` on, and return how many and where the next begins.

    `columns` gives the column of `table` for each of the header's, or -1. The data ends with a
    line break. Unless it is `final`, a quoted cell may go on in the next piece.
    """
    rows = 0
    while rows < len(reasons) and at < len(data):
        first, cell, reason = at, 0, 0
        for column in range(table.shape[1]):
            table[rows, column, KIND] = NULL
        while True:
            kind, start, end, at = _cell(data, at, delimiter)
            if at == len(data) and not final and at - first <= LARGEST_RECORD:
                return rows, first
            if at == len(data) or not _ends_cell(data[at], delimiter):
                # A stray quote costs its own line, not those up to the next quote.
                at, reason = first, MALFORMED
                while data[at] != NEWLINE and data[at] != RETURN:
                    at += 1
            elif cell >= len(columns):
                reason = WRONG_COLUMNS if end > start else reason
            elif columns[cell] >= 0:
                found = table[np.uint64(rows), np.uint64(columns[cell])]
                found[KIND], found[START], found[END] = kind, start, end
            cell, at = cell + 1, at + 1
            if data[np.uint64(at - 1)] != delimiter:
                break
        at += at < len(data) and data[at - 1] == RETURN and data[at] == NEWLINE
        # With one column, a blank line is a missing value. With more, it is no row.
        if cell > 1 or kind != NULL or len(columns) == 1:
            reasons[rows] = reason
            rows += 1
    return rows, at


@kernel
def undouble_quotes(data: Bytes, copy: Bytes, table: Ints) -> None:
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            cell = table[row, column]
            if cell[KIND] == TEXT:
                at = written = cell[START]
                while at < cell[END]:
                    copy[written] = data[at]
                    at, written = at + 1 + (data[at] == QUOTE), written + 1
                cell[END] = written


@helper
def _ends_cell(byte: int, delimiter: int) -> bool:
    return (byte == delimiter) | (byte == NEWLINE) | (byte == RETURN)


@helper
def _cell(data: Bytes, at: int, delimiter: int) -> tuple[int, int, int, int]:
    """A cell's kind and span, without quotes or padding, and the position after it."""
    while data[np.uint64(at)] == SPACE:
        at += 1
    start = at
    if data[np.uint64(at)] != QUOTE:
        while not _ends_cell(data[np.uint64(at)], delimiter):
            at += 1
        end = at
        while end > start and data[np.uint64(end - 1)] == SPACE:
            end -= 1
        return BARE if end > start else NULL, start, end, at
    at += 1
    while at < len(data) and (data[np.uint64(at)] != QUOTE or data[at + 1] == QUOTE):
        at += 1 + (data[np.uint64(at)] == QUOTE)
    end, at = at, min(at + 1, len(data))
    while at < len(data) and data[at] == SPACE:
        at += 1
    return TEXT, start + 1, end, at
