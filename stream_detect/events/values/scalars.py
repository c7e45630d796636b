"""Kernels that read cells as numbers and as times. They share the reading of decimal digits."""

import math
from fractions import Fraction

import numpy as np

from stream_detect.arrays import Bytes, Floats, Ints
from stream_detect.compiled import helper, kernel
from stream_detect.events import words
from stream_detect.events.batch import NO_TIME
from stream_detect.events.cells import (
    BARE,
    BOOLEAN,
    DECIMAL,
    END,
    FLOAT,
    INSTANT,
    INTEGER,
    KIND,
    START,
    TEXT,
)

# Real values are finite or NaN, so these can mark the cells that Python has to look at.
HARD = math.inf  # a number too close to call, or too near the ends of the range
UNREAD = -math.inf  # text that is no number

WRITTEN = NO_TIME + 1  # in place of a time that is text, but no number
BY_SIZE = 99  # in place of an epoch's unit, as a power of ten of a microsecond
EARLIEST, LATEST = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1  # the years 1 to 9999

MINUS, PLUS, POINT, COMMA, COLON, SLASH, SPACE, ZERO, BRACKET = b"-+.,:/ 0["
LETTER_E, LETTER_T, LETTER_Z = b"etz"
TRUE, FALSE, UTC, GMT = (int.from_bytes(word) for word in (b"true", b"false", b"utc", b"gmt"))
MONTH_DAYS = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
TENS = 10 ** np.arange(19)
SAFE_DIGITS = 18  # always fit a mantissa
FULL = 10**17  # a mantissa this large takes no further digit

# Each power of ten as the sum of two floats, which gives about 106 bits.
WIDEST_POWER = 100
_EXACT = [Fraction(10) ** power for power in range(-WIDEST_POWER, WIDEST_POWER + 1)]
POWERS = np.array([(float(exact), float(exact - Fraction(float(exact)))) for exact in _EXACT])


@kernel
def read_numbers(data: Bytes, table: Ints, point: int, out: Floats) -> int:
    """Read the first columns of `table` as the rows of `out`. Returns how many are marked."""
    marked = 0
    for row in range(out.shape[1]):
        for column in range(out.shape[0]):
            kind, start, end = _cell(data, table, row, column)
            value, in_digits = math.nan, kind == DECIMAL
            mantissa, rest, power, negative = abs(start), 0.0, -end, start < 0
            if kind == BARE or kind == TEXT:  # noqa: SIM109
                in_digits, mantissa, rest, power = _decimal(data, start, end, point)
                negative = in_digits and data[np.uint64(start)] == MINUS
            if in_digits:
                value = _nearest_float(mantissa, rest, power)
                value = -value if negative and value != HARD else value
            elif kind == BARE or kind == TEXT:  # noqa: SIM109
                value = _word_value(data, start, end)
            elif kind == FLOAT:
                value = np.int64(start).view(np.float64)
                value = value if math.isfinite(value) else math.nan
            elif kind == INTEGER or kind == BOOLEAN:  # noqa: SIM109
                value = float(start)
            elif kind == INSTANT:
                value = start / 1e6
            out[column, row] = value
            marked += math.isinf(value)
    return marked


@kernel
def read_times(data: Bytes, table: Ints, column: int, point: int, unit: int, out: Ints) -> int:
    """Epochs as microseconds, or NO_TIME. Returns how many are left as WRITTEN."""
    written = 0
    for row in range(len(out)):
        kind, start, end = _cell(data, table, row, column)
        time, mantissa, power = NO_TIME, start, -end if kind == DECIMAL else 0
        is_text = TEXT <= kind <= BARE
        if is_text:
            valid, mantissa, _, power = _decimal(data, start, end, point)
            if not valid:
                out[row], written = WRITTEN, written + 1
                continue
            mantissa = -mantissa if data[start] == MINUS else mantissa
        if is_text or kind == INTEGER or kind == DECIMAL:  # noqa: SIM109
            time = _epoch(mantissa, power, unit)
        elif kind == FLOAT:
            time = _float_epoch(np.int64(start).view(np.float64), unit)
        elif kind == INSTANT:
            time = start
        out[row] = time if EARLIEST <= time <= LATEST else NO_TIME
    return written


@kernel
def read_written_times(data: Bytes, table: Ints, column: int, out: Ints) -> None:
    """A kernel of its own, so that a file of epochs never has to compile it."""
    time, before, size = NO_TIME, 0, 0  # neighbours often have one time
    for row in range(len(out)):
        if out[row] == WRITTEN:
            _, start, end = _cell(data, table, row, column)
            if end - start != size or not words.same(data, start, data, before, size):
                time, before, size = _iso_time(data, start, end), start, end - start
            out[row] = time if EARLIEST <= time <= LATEST else NO_TIME


@helper
def _cell(data: Bytes, table: Ints, row: int, column: int) -> tuple[int, int, int]:
    """A cell, without the spaces around its text."""
    cell = table[np.uint64(row), np.uint64(column)]
    kind, start, end = cell[KIND], cell[START], cell[END]
    if kind == TEXT:
        while start < end and data[start] <= SPACE:
            start += 1
        while start < end and data[end - 1] <= SPACE:
            end -= 1
    return kind, start, end


@helper
def _digit(data: Bytes, at: int, end: int) -> int:
    """Negative if there is none."""
    digit = words.peek(data, at, end) - ZERO
    return digit if digit <= 9 else -1


@helper
def _word(data: Bytes, start: int, end: int) -> int:
    """A short word in lower case, as an integer."""
    word = 0
    for at in range(start, min(end, start + 7)):
        word = word << 8 | data[at] | 0x20
    return word


@helper
def _word_value(data: Bytes, start: int, end: int) -> float:
    word = _word(data, start, end)
    if word == TRUE or word == FALSE:  # noqa: SIM109
        return 1.0 if word == TRUE else 0.0
    return math.nan if end == start or (end == start + 1 and word == MINUS) else UNREAD


@helper
def _decimal(data: Bytes, at: int, end: int, point: int) -> tuple[bool, int, float, int]:
    """Whether the text is a number, and its size as (mantissa + rest) * 10 ** power."""
    sign = words.peek(data, at, end)
    at += (sign == MINUS) + (sign == PLUS)
    first, point_at = at, -1
    dropped, rest, weight = 0, 0.0, 1.0
    safe = min(end, at + SAFE_DIGITS)
    mantissa, at = _take_digits(data, at, safe, 0)
    if words.peek(data, at, safe) == point:
        point_at = at
        mantissa, at = _take_digits(data, at + 1, safe, mantissa)
    while at < end:
        digit = np.uint64(data[np.uint64(at)]) - np.uint64(ZERO)
        if digit > np.uint64(9):
            if data[np.uint64(at)] != point or point_at >= 0:
                break
            point_at = at
        elif mantissa < FULL:
            mantissa = mantissa * 10 + int(np.int64(digit))
        else:
            dropped += 1
            weight /= 10
            rest += weight * float(digit)
        at += 1
    valid = at - first > (point_at >= 0)
    power = dropped - (at - point_at - 1 if point_at >= 0 else 0)
    if words.peek(data, at, end) | 0x20 == LETTER_E:
        sign = words.peek(data, at + 1, end)
        at += 1 + (sign == MINUS) + (sign == PLUS)
        valid &= at < end
        exponent = 0
        while _digit(data, at, end) >= 0:
            exponent = min(exponent * 10 + _digit(data, at, end), 10**9)
            at += 1
        power += -exponent if sign == MINUS else exponent
    return valid and at == end, mantissa, rest, power


@helper
def _take_digits(data: Bytes, at: int, end: int, mantissa: int) -> tuple[int, int]:
    while at < end:
        digit = np.uint64(data[np.uint64(at)]) - np.uint64(ZERO)
        if digit > np.uint64(9):
            break
        mantissa, at = mantissa * 10 + int(np.int64(digit)), at + 1
    return mantissa, at


@helper
def _nearest_float(mantissa: int, rest: float, power: int) -> float:
    """The correctly rounded value, or HARD."""
    high = float(mantissa)
    if mantissa <= 1 << 53 and -22 <= power <= 22:  # both are exact, so there is one rounding
        exact: float = POWERS[np.uint64(WIDEST_POWER + abs(power)), 0]
        return high / exact if power < 0 else high * exact
    if abs(power) > WIDEST_POWER:
        return HARD
    low = float(mantissa - int(high)) + rest
    scale, scale_low = POWERS[WIDEST_POWER + power, 0], POWERS[WIDEST_POWER + power, 1]
    product = high * scale
    error = _product_error(high, scale, product) + (high * scale_low + low * scale)
    doubt = product * 2.0**-90
    value: float = product + (error + doubt)
    if value == product + (error - doubt):
        return value
    return high if power == 0 and rest == 0 else HARD


@helper
def _product_error(left: float, right: float, product: float) -> float:
    """Exactly what rounding took from a product (Dekker, 1971)."""
    left_high = left * 134217729.0 - (left * 134217729.0 - left)
    right_high = right * 134217729.0 - (right * 134217729.0 - right)
    left_low, right_low = left - left_high, right - right_high
    error = left_high * right_high - product + left_high * right_low + left_low * right_high
    return error + left_low * right_low


@helper
def _unit(size: float, unit: int) -> int:
    """Seconds reach 1e11 in the year 5138, and milliseconds passed it in 1973; and so on."""
    if unit != BY_SIZE:
        return unit
    if 19_700_101e6 <= size < 21_000_101e6:  # 20270102093000 is no count of milliseconds
        return WIDEST_POWER  # which puts it out of range
    return 6 if size < 1e11 else 3 if size < 1e14 else 0 if size < 1e17 else -3


@helper
def _epoch(mantissa: int, power: int, unit: int) -> int:
    if not -30 < power < 30:
        return NO_TIME
    size = abs(float(mantissa)) * POWERS[WIDEST_POWER + power, 0]
    unit = _unit(size, unit)
    shift = power + unit
    if size * POWERS[WIDEST_POWER + unit, 0] > 1e18 or abs(shift) > 18:
        return NO_TIME
    if shift >= 0:
        return int(mantissa * TENS[shift])
    # Nanoseconds are cut off, as in ISO times. Fewer digits are a printed float, which is rounded.
    half = TENS[-shift] // 2 if abs(mantissa) < FULL else 0
    return int((mantissa + half) // TENS[-shift])


@helper
def _float_epoch(value: float, unit: int) -> int:
    scale: float = POWERS[WIDEST_POWER + _unit(abs(value), unit), 0]
    if not abs(value) * scale < 1e18:
        return NO_TIME
    if scale < 1:
        return int(value) // 1000 if abs(value) < 9e18 else NO_TIME
    whole = math.floor(value)
    return whole * int(scale) + int((value - whole) * scale + 0.5)


@helper
def _field(data: Bytes, at: int, end: int, width: int) -> tuple[int, int]:
    """Up to so many digits and the position after them. With none, a value that fits nowhere."""
    value, start = 0, at
    while at < start + width and _digit(data, at, end) >= 0:
        value = value * 10 + _digit(data, at, end)
        at += 1
    return value if at > start else 99_999, at


@helper
def _iso_time(data: Bytes, start: int, end: int) -> int:
    """ISO 8601 and its everyday relatives, which all begin with the year. No zone means UTC."""
    year, at = _field(data, start, end, 4)
    mark = words.peek(data, at, end)
    marked = MINUS <= mark <= SLASH
    if at != start + 4:
        return NO_TIME
    month, at = _field(data, at + marked, end, 2)
    if marked and words.peek(data, at, end) != mark:
        return NO_TIME
    day, at = _field(data, at + marked, end, 2)
    leap_day = month == 2 and year % (4 if year % 100 else 400) == 0
    if not (1 <= month <= 12 and 1 <= day <= MONTH_DAYS[month] + leap_day):
        return NO_TIME
    midnight = (_days(year, month) + day - 1) * 86_400_000_000
    if at == end:
        return midnight
    if words.peek(data, at, end) != SPACE and words.peek(data, at, end) | 0x20 != LETTER_T:
        return NO_TIME
    clock, at = _clock(data, at + 1, end)
    offset = _zone(data, at + (words.peek(data, at, end) == SPACE), end)
    return NO_TIME if clock < 0 or offset == NO_TIME else midnight + clock - offset


@helper
def _days(year: int, month: int) -> int:
    """From the epoch to the first of a month, counting years from March so leap days come last."""
    year, month = (year - 1, month + 9) if month < 3 else (year, month - 3)
    return year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


@helper
def _clock(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Microseconds in hh[:mm[:ss[.fff]]], or -1, and the position after it."""
    seconds, parts = 0, 0
    while parts < 3:
        value, at = _field(data, at, end, 2)
        if value > (24 if parts == 0 else 58 + parts):  # a leap second is 60
            return -1, at
        seconds += value * (3600 if parts == 0 else 60 if parts == 1 else 1)
        parts += 1
        if parts < 3 and words.peek(data, at, end) == COLON:
            at += 1
        elif _digit(data, at, end) < 0:
            break
    micros, mark = seconds * 1_000_000, words.peek(data, at, end)
    if parts == 3 and (mark == POINT or mark == COMMA):  # noqa: SIM109
        at += 1
        place = 5
        while _digit(data, at, end) >= 0:
            micros += _digit(data, at, end) * TENS[place] if place >= 0 else 0
            place -= 1
            at += 1
    return micros if seconds <= 86_400 else -1, at


@helper
def _zone(data: Bytes, at: int, end: int) -> int:
    """Microseconds ahead of UTC. A name after the offset, as Java and Go write, adds nothing."""
    sign, offset = words.peek(data, at, end), 0
    if sign == PLUS or sign == MINUS:  # noqa: SIM109
        hours, at = _field(data, at + 1, end, 2)
        minutes, colon = 0, words.peek(data, at, end) == COLON
        if colon or _digit(data, at, end) >= 0:
            minutes, at = _field(data, at + colon, end, 2)
        offset = (hours * 60 + minutes) * 60_000_000 if hours < 24 and minutes < 60 else -1
    elif sign | 0x20 == LETTER_Z:
        at += 1
    else:
        word = _word(data, at, end)
        return 0 if at >= end or word == UTC or word == GMT else NO_TIME  # noqa: SIM109
    if offset < 0 or (at < end and data[at] != BRACKET and data[at] != SPACE):
        return NO_TIME
    return -offset if sign == MINUS else offset
