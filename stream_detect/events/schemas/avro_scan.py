"""The Avro kernel: it runs a small program, made from the writer's schema, over each record."""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bytes, Ints, record
from stream_detect.compiled import kernel
from stream_detect.events import words
from stream_detect.events.cells import END, ESCAPED, FLOAT, INSTANT, KIND, NULL, START, TEXT, Spans
from stream_detect.events.rejects import MALFORMED, TOO_DEEP, TRUNCATED
from stream_detect.events.schemas.decimals import LONGEST_DECIMAL
from stream_detect.events.schemas.layouts import ROW

# The column to fill is -1 for none. The operation says what the two arguments mean.
INSTRUCTION = record(operation="i8", column="i8", kind="i8", first="i8", second="i8")
(
    NOTHING,
    RAW,  # `first` little-endian bytes: a boolean, a float or a double
    FIXED,  # `first` bytes; a decimal has `second` as its scale
    JUMP,  # to `first`
    CALL,  # `first`, to skip a record that may contain itself
    RETURN,
    REPEAT,  # the block whose BLOCK is at `first`
    IF_NAME,  # go to `column` unless the latest BYTES are names[`first`:`second`]
    BEGIN_ITEM,  # the bytes between these two are listed, unless there are none
    END_ITEM,
    # The rest begin by reading a varint.
    LONG,  # an instant is multiplied by `first` and divided by `second`
    BYTES,  # a decimal has `second` as its scale
    ENUM,  # of `first` symbols, each a following row that holds its span of `names`
    UNION,  # of `first` branches, each a following row that holds where it begins
    BLOCK,  # of an array or a map, which ends at `first`
) = range(15)

STEPS_PER_BYTE = 64  # an array of nulls takes no bytes, however long it claims to be


class Program(NamedTuple):
    instructions: Array
    names: Bytes
    stack: Ints


@kernel
def find_cells(records: Spans, program: Program, table: Ints, items: Ints, reasons: Ints) -> int:
    """An enum's cell is a span of `names`, as if they followed `data`. Returns the items listed."""
    (data, starts, ends), (code, names, stack) = records, program
    count = item_start = 0
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        step = depth = reason = start = stop = 0
        steps_left = STEPS_PER_BYTE * (end - at) + 4 * len(code)
        while step >= 0 and not reason:
            this = code[np.uint64(step)]
            operation, column, kind = this.operation, this.column, this.kind
            first, second = this.first, this.second
            step, steps_left, number = step + 1, steps_left - 1, first
            if operation >= LONG:
                number, at = words.signed_varint(data, at, end)
            if at < 0 or steps_left < 0:
                reason = -at if at < 0 else MALFORMED
            elif operation == LONG:
                start = number
                if kind == INSTANT:
                    start = number * first // second
                    kind = kind if abs(number) <= (2**63 - 1) // first else NULL
            elif operation == BYTES or operation == FIXED or operation == RAW:  # noqa: SIM109
                if not 0 <= number <= end - at:
                    reason = MALFORMED if number < 0 else TRUNCATED
                    break
                start, stop, at = at, at + number, at + number
                if operation == RAW:
                    start = words.little_endian(data, start, number)
                elif kind == ESCAPED:
                    start, stop = start << 8 | number, second
                    kind = kind if number <= LONGEST_DECIMAL else NULL
                if kind == FLOAT and number == 4:
                    start = int(np.float64(np.uint32(start).view(np.float32)).view(np.int64))
            elif operation == ENUM or operation == UNION:  # noqa: SIM109
                if not 0 <= number < first:
                    reason = MALFORMED
                    break
                choice = code[step + number]
                start, stop = len(data) + choice.first, len(data) + choice.second
                step = step + first if operation == ENUM else choice.first
            elif operation == IF_NAME:
                size = stop - start
                same = size == second - first and words.same(data, start, names, first, size)
                step, column = step if same else column, -1
            elif operation == JUMP or (operation == BLOCK and number == 0):
                step = first
            elif operation == BLOCK or operation == CALL:  # noqa: SIM109
                if depth == len(stack):
                    reason = TOO_DEEP
                    break
                stack[depth] = abs(number) if operation == BLOCK else step
                depth += 1
                if operation == CALL:
                    step = first
                elif number < 0:  # the block's size in bytes follows
                    _, at = words.signed_varint(data, at, end)
                    reason = max(-at, 0)
            elif operation == REPEAT:
                stack[depth - 1] -= 1
                step = first + 1 if stack[depth - 1] else first
                depth -= step == first
            elif operation == RETURN:
                depth -= 1
                step = stack[depth] if depth >= 0 else -1
            elif operation == BEGIN_ITEM:
                item_start = at
            elif operation == END_ITEM and at > item_start and count < len(items):
                item, count = items[count], count + 1
                item[KIND], item[START], item[END], item[ROW] = TEXT, item_start, at, row
            if column >= 0 and not reason:
                cell = table[np.uint64(row), np.uint64(column)]
                cell[KIND], cell[START], cell[END] = kind, start, stop
        # Bytes left over mean that the record was written with some other schema.
        reasons[row] = reason if reason or at == end else MALFORMED
    return count
