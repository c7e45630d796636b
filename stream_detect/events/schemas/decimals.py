"""Binary decimals and unsigned integers, which Avro and Protobuf leave as ESCAPED cells.

A decimal's START is 256 times the position of its big-endian bytes plus their number, and its END
is its scale. An integer beyond int64 has its bits in START, and UNSIGNED as its END.
"""

from decimal import Context, Decimal

import numpy as np

from stream_detect.arrays import Bytes, Ints
from stream_detect.compiled import kernel
from stream_detect.events.cells import BARE, DECIMAL, END, ESCAPED, KIND, NULL, START, Cells

UNSIGNED = 1 << 40
LONGEST_DECIMAL = 255  # bytes
WIDEST_SCALE = 300
EXACT = Context(prec=1000)


def resolved(cells: Cells) -> Cells:
    if not _read_short(cells.data, cells.table):
        return cells
    places = np.nonzero(cells.table[:, :, KIND] == ESCAPED)
    data = cells.data.tobytes()
    texts = [_digits(data, start, scale) for _, start, scale in cells.table[places].tolist()]
    bounds = np.cumsum([len(data), *map(len, texts)])
    cells.table[places] = np.column_stack([np.full(len(texts), BARE), bounds[:-1], bounds[1:]])
    return cells.over(np.frombuffer(data + "".join(texts).encode(), np.uint8))


def _digits(data: bytes, start: int, scale: int) -> str:
    if scale == UNSIGNED:
        return str(start % 2**64)
    at, length = divmod(start, 256)
    unscaled = int.from_bytes(data[at : at + length], signed=True)
    return f"{Decimal(unscaled).scaleb(-scale, EXACT).normalize(EXACT):f}"


@kernel
def _read_short(data: Bytes, table: Ints) -> int:
    """Turn what fits into DECIMAL cells, and count the rest."""
    left = 0
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            cell = table[row, column]
            if cell[KIND] != ESCAPED:
                continue
            if cell[END] == UNSIGNED:
                left += 1
                continue
            at, length = cell[START] >> 8, cell[START] & 0xFF
            value, fits = -1 if length and data[at] >= 0x80 else 0, True
            for byte in range(at, at + length):
                fits &= -(1 << 54) < value < 1 << 54
                value = value << 8 | data[byte]
            if abs(cell[END]) > WIDEST_SCALE:
                cell[KIND] = NULL
            elif fits:
                cell[KIND], cell[START] = DECIMAL, value
            else:
                left += 1
    return left
