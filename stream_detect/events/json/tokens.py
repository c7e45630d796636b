"""Helpers that skip JSON's tokens. They accept what Python's `json` accepts.

Each returns the position after what it skipped. A fault is negative: minus the code of a reason to
reject, or UNEXPECTED minus the position of a byte that does not belong.
"""

import numpy as np

from stream_detect.arrays import Bytes
from stream_detect.compiled import helper
from stream_detect.events import words
from stream_detect.events.cells import BARE, ESCAPED, NULL, TEXT
from stream_detect.events.rejects import INVALID_UTF8, MALFORMED, NOT_AN_OBJECT, TRUNCATED
from stream_detect.events.words import HIGH_BITS, ONES

UNEXPECTED = -100

QUOTE, BACKSLASH, COLON, COMMA, MINUS, PLUS, POINT, ZERO = b'"\\:,-+.0'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY, LETTER_E, LETTER_U = b"{}[]eu"
BLOCK = 64  # bytes of a long text that are looked at together
REGISTRY_PREFIX = 5  # a zero byte and a schema's id

UNESCAPED = np.zeros(256, np.uint8)
UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
HEX_DIGITS = np.full(256, -1 << 20, np.int64)
HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
# By first byte: each word that may stand as a value, and the kind of its cell.
LITERALS = np.zeros((256, 9), np.uint8)
LITERAL_KINDS = np.full(256, NULL, np.uint8)
LITERAL_KINDS[list(b"tf")] = BARE
for _word in (b"true", b"false", b"null", b"NaN", b"Infinity"):
    LITERALS[_word[0], : len(_word)] = list(_word)


@helper
def reason_at(data: Bytes, at: int, end: int) -> int:
    """Why a record is rejected, given where its scan ended."""
    if at >= 0:
        return MALFORMED if at < end else NOT_AN_OBJECT
    if at > UNEXPECTED:
        return -at
    if UNEXPECTED - at >= end:
        return TRUNCATED
    return INVALID_UTF8 if data[UNEXPECTED - at] >= 0xF5 else MALFORMED


@helper
def skip_prefix(data: Bytes, at: int, end: int) -> int:
    """Pass a Schema Registry prefix or a byte order mark."""
    if end - at > REGISTRY_PREFIX and data[at] == 0:
        return at + REGISTRY_PREFIX
    if end - at >= 3 and data[at] == 0xEF and data[at + 1] == 0xBB and data[at + 2] == 0xBF:
        return at + 3
    return at


@helper
def skip_space(data: Bytes, at: int, end: int) -> int:
    while True:
        byte = words.peek(data, at, end)
        if byte > 0x20 or not (1 << 0x20 | 1 << 0x0D | 1 << 0x0A | 1 << 0x09) >> byte & 1:
            return at
        at += 1


@helper
def skip_colon(data: Bytes, at: int, end: int) -> int:
    if at < 0:
        return at
    at = skip_space(data, at, end)
    if words.peek(data, at, end) != COLON:
        return UNEXPECTED - at
    return skip_space(data, at + 1, end)


@helper
def skip_scalar(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Also returns the kind of cell that the value makes."""
    byte = words.peek(data, at, end)
    if byte == QUOTE:
        at, has_escapes = skip_string(data, at, end)
        return at, ESCAPED if has_escapes else TEXT
    signed = byte == MINUS
    if signed:
        at += 1
        byte = words.peek(data, at, end)
    # Only Infinity has an eighth letter, and only it may have a sign.
    if byte <= ZERO + 9 or not LITERALS[byte, 7 * signed]:
        return _skip_number(data, at, end), BARE
    length = 1
    while LITERALS[byte, length]:
        if words.peek(data, at + length, end) != LITERALS[byte, length]:
            return UNEXPECTED - at - length, NULL
        length += 1
    return at + length, LITERAL_KINDS[byte] + 0


@helper
def _skip_number(data: Bytes, at: int, end: int) -> int:
    at = at + 1 if words.peek(data, at, end) == ZERO else _skip_digits(data, at, end)
    if at >= 0 and words.peek(data, at, end) == POINT:
        at = _skip_digits(data, at + 1, end)
    if at >= 0 and words.peek(data, at, end) | 0x20 == LETTER_E:
        sign = words.peek(data, at + 1, end)
        at += 1 + (sign == PLUS) + (sign == MINUS)
        at = _skip_last_digits(data, at, at, end)
    return at


@helper
def _skip_digits(data: Bytes, start: int, end: int) -> int:
    at = start
    while at + 8 <= end:
        word = words.word_at(data, at) ^ ONES * np.uint64(ZERO)
        others = (word + ONES * np.uint64(0x80 - 10) | word) & HIGH_BITS
        if others:
            at += words.first_marked(others)
            return at if at > start else UNEXPECTED - at
        at += 8
    return _skip_last_digits(data, start, at, end)


@helper
def _skip_last_digits(data: Bytes, start: int, at: int, end: int) -> int:
    """One by one, which is enough for an exponent and quicker to compile."""
    while ZERO <= words.peek(data, at, end) <= ZERO + 9:
        at += 1
    return at if at > start else UNEXPECTED - at


@helper
def skip_string(data: Bytes, at: int, end: int) -> tuple[int, bool]:
    """Also returns whether the string has escapes."""
    if words.peek(data, at, end) != QUOTE:
        return UNEXPECTED - at, False
    at += 1
    has_escapes = False
    while at >= 0:
        long_from = at + BLOCK
        while at + 8 <= end:
            word = words.word_at(data, at)
            quotes = (word ^ ONES * np.uint64(QUOTE)) - ONES
            backslashes = (word ^ ONES * np.uint64(BACKSLASH)) - ONES
            special = (quotes | backslashes | word - ONES * np.uint64(0x20) | word) & HIGH_BITS
            if special:
                at += words.first_marked(special)
                break
            at += 8
            if at == long_from:
                at = _skip_plain_blocks(data, at, end - 8)
        byte = words.peek(data, at, end)
        if byte == QUOTE:
            return at + 1, has_escapes
        if byte == BACKSLASH:
            has_escapes = True
            at = _skip_escape(data, at + 1, end)
        elif byte >= 0x80:
            at = _skip_character(data, at, end)
        else:
            at = at + 1 if byte >= 0x20 else UNEXPECTED - at
    return at, False


@helper
def _skip_plain_blocks(data: Bytes, at: int, end: int) -> int:
    """The compiler makes vector instructions of the inner loop."""
    while at + BLOCK <= end:
        is_special = False
        for place in range(BLOCK):
            byte = data[np.uint64(at + place)]
            is_special |= (np.int8(byte) < 0x20) | (byte == QUOTE) | (byte == BACKSLASH)
        if is_special:
            break
        at += BLOCK
    return at


@helper
def _skip_escape(data: Bytes, at: int, end: int) -> int:
    if words.peek(data, at, end) != LETTER_U:
        return at + 1 if UNESCAPED[words.peek(data, at, end)] else UNEXPECTED - at
    if at + 5 > end:
        return -TRUNCATED
    return at + 5 if _code_unit(data, at + 1) >= 0 else -MALFORMED


@helper
def _skip_character(data: Bytes, at: int, end: int) -> int:
    """One character of several bytes: in its shortest form, and no surrogate."""
    lead = words.peek(data, at, end)
    if not 0xC2 <= lead <= 0xF4:
        return -INVALID_UTF8
    low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    after = at + 2 + (lead >= 0xE0) + (lead >= 0xF0)
    for following in range(at + 1, after):
        if not low <= words.peek(data, following, end) <= high:
            return -INVALID_UTF8 if following < end else -TRUNCATED
        low, high = 0x80, 0xBF
    return after


@helper
def _code_unit(data: Bytes, at: int) -> int:
    """Four hexadecimal digits; negative if they are not."""
    unit = 0
    for digit in range(at, at + 4):
        unit = unit * 16 + HEX_DIGITS[data[digit]]
    return unit


@helper
def unescape(data: Bytes, at: int, end: int, out: Bytes, written: int) -> int:
    """Write a valid string's text from `out[written]` on, and return where it ends."""
    while at < end:
        byte = data[np.uint64(at)]
        if byte != BACKSLASH:
            out[np.uint64(written)], at, written = byte, at + 1, written + 1
            continue
        byte = data[np.uint64(at + 1)]
        if byte != LETTER_U:
            out[np.uint64(written)], at, written = UNESCAPED[byte], at + 2, written + 1
            continue
        point = _code_unit(data, at + 2)
        at += 6
        if point >> 10 == 0x36 and at < end and data[at] == BACKSLASH and data[at + 1] == LETTER_U:
            second = _code_unit(data, at + 2)
            if second >> 10 == 0x37:
                point = 0x10000 + ((point & 0x3FF) << 10 | second & 0x3FF)
                at += 6
        following = 0 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
        out[written] = (0xF80 >> following & 0xF0 if following else 0) | point >> 6 * following
        for place in range(1, following + 1):
            out[written + place] = 0x80 | point >> 6 * (following - place) & 0x3F
        written += following + 1
    return written
