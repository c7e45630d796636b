"""The Protobuf kernel: it walks each record's fields, and enters only the wanted messages."""

import numpy as np

from stream_detect.arrays import Array, Bytes, Ints, Record, record
from stream_detect.compiled import helper, kernel
from stream_detect.events import words
from stream_detect.events.cells import END, ESCAPED, FLOAT, INTEGER, KIND, NULL, START, TEXT
from stream_detect.events.rejects import MALFORMED, TOO_DEEP, TRUNCATED
from stream_detect.events.schemas.decimals import LONGEST_DECIMAL, UNSIGNED
from stream_detect.events.schemas.layouts import ROW

VARINT, EIGHT_BYTES, DELIMITED, GROUP_START, GROUP_END, FOUR_BYTES = range(6)

# For a field. A message's rules are consecutive; `first` and `last` span those of an inner message,
# or an enum's symbols, which are rules too. A cell starts as the rule's default.
RULE = record(
    **dict.fromkeys(
        ("tag", "reading", "column", "kind", "first", "last", "name", "name_end"), "i8"
    ),
    **dict.fromkeys(("default_kind", "default_start", "default_end"), "i8"),
)
OUTER = record(message="i8", end="i8", latest="i8")  # a message around the one that is being read
(
    PLAIN,
    SIGNED_32,
    UNSIGNED_64,
    ZIGZAG,
    SINGLE,
    SYMBOL,
    MESSAGE,
    ENTRY,  # of a map, if its key is the rule's name
    SECONDS,  # these two add up to a time or a duration
    NANOSECONDS,
    UNSCALED,  # and these two to a decimal
    SCALE,
) = range(12)
MOST_SECONDS = 10**12


@kernel
def find_cells(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    rules: Array,
    names: Bytes,
    stack: Array,
    table: Ints,
    reasons: Ints,
) -> None:
    """The last rule is the whole record's. A symbol is a span of `names`, as if after `data`."""
    for row in range(len(starts)):
        at, end, cells = starts[row], ends[row], table[row]
        message, depth, groups = len(rules) - 1, 0, 0
        latest = rules[message].first
        _set_defaults(rules, message, len(data), cells)
        while at >= 0 and (at < end or depth):
            if at == end:
                depth -= 1
                outer = stack[depth]
                message, end, latest = outer.message, outer.end, outer.latest
                continue
            tag, start, value, at = _field(data, at, end)
            groups += int(tag & 7 == GROUP_START) - int(tag & 7 == GROUP_END)
            if at < 0 or groups:
                continue
            # Fields usually come in order, so the search goes on from the latest match.
            first, last, found = rules[message].first, rules[message].last, False
            for _ in range(last - first):
                rule = rules[np.uint64(latest)]
                latest = latest + 1 if latest + 1 < last else first
                found = rule.tag == tag
                if found and rule.reading == ENTRY:
                    found = _has_key(data, start, at, names, rule.name, rule.name_end)
                if found:
                    break
            if not found:
                continue
            if rule.reading != MESSAGE and rule.reading != ENTRY:
                _store(rules, rule, value, start, at, len(data), cells[np.uint64(rule.column)])
            elif depth == len(stack):
                at = -TOO_DEEP
            else:
                outer = stack[depth]
                outer.message, outer.end, outer.latest = message, end, latest
                message = (latest if latest > first else last) - 1
                depth, at, end, latest = depth + 1, start, at, rule.first
                _set_defaults(rules, message, len(data), cells)
        reasons[row] = -at if at < 0 else MALFORMED if groups else 0


@kernel
def list_items(
    data: Bytes, starts: Ints, ends: Ints, rules: Array, items: Ints, reasons: Ints
) -> int:
    """Each value of the record's only wanted field, packed or not. Returns their number."""
    rule, count = rules[rules[len(rules) - 1].first], 0
    for row in range(len(starts)):
        at, packed_to, groups = starts[row], 0, 0
        while 0 <= at < ends[row]:
            if at < packed_to:
                tag = rule.tag
                start, value, at = content(data, at, packed_to, tag & 7)
            else:
                tag, start, value, at = _field(data, at, ends[row])
            groups += int(tag & 7 == GROUP_START) - int(tag & 7 == GROUP_END)
            if at < 0 or groups:
                continue
            if tag == rule.tag and count < len(items):
                _store(rules, rule, value, start, at, len(data), items[count])
                items[count, ROW], count = row, count + 1
            elif tag != rule.tag and tag == rule.tag & ~7 | DELIMITED:
                at, packed_to = start, at
        reasons[row] = -at if at < 0 else MALFORMED if groups else 0
    return count


@helper
def _set_defaults(rules: Array, message: int, names_at: int, cells: Ints) -> None:
    """proto3 does not write a zero. A message that comes twice keeps what it has."""
    for index in range(rules[message].first, rules[message].last):
        rule = rules[np.uint64(index)]
        if rule.column >= 0 and cells[np.uint64(rule.column), KIND] <= NULL:
            cell = cells[np.uint64(rule.column)]
            shift = names_at if rule.default_kind == TEXT else 0
            cell[KIND] = rule.default_kind
            cell[START], cell[END] = rule.default_start + shift, rule.default_end + shift


@helper
def _store(
    rules: Array, rule: Record, value: int, start: int, end: int, names_at: int, cell: Ints
) -> None:
    reading, kind = rule.reading, rule.kind
    small = int(np.int64(np.int32(np.int64(value))))
    if reading >= SECONDS:
        if reading == SECONDS:
            cell[START] += min(max(value, -MOST_SECONDS), MOST_SECONDS) * 1_000_000
        elif reading == NANOSECONDS:
            cell[START] += small // 1000
        elif reading == SCALE:
            cell[END] = small
        else:
            cell[KIND] = ESCAPED if end - start <= LONGEST_DECIMAL else NULL
            cell[START] = start << 8 | end - start
        return
    if reading == SYMBOL:
        kind, value = INTEGER, small  # unless the schema has a name for it
        for symbol in range(rule.first, rule.last):
            if rules[symbol].tag == small:
                kind, value = TEXT, names_at + rules[symbol].name
                end = names_at + rules[symbol].name_end
                break
    elif kind == TEXT:
        value = start
    elif reading == SIGNED_32:
        value = small
    elif reading == ZIGZAG:
        value = words.zigzag(value)
    elif reading == SINGLE:
        kind, value = FLOAT, int(np.float64(np.uint32(value).view(np.float32)).view(np.int64))
    elif reading == UNSIGNED_64 and value < 0:
        kind, end = ESCAPED, UNSIGNED
    cell[KIND], cell[START], cell[END] = kind, value, end


@helper
def _field(data: Bytes, at: int, end: int) -> tuple[int, int, int, int]:
    """Its tag, where its content starts, its bits, and its end or minus a reason to reject."""
    tag, at = words.varint(data, at, end)
    if at >= 0 and (tag < 8 or tag & 7 > FOUR_BYTES):
        at = -MALFORMED
    start, value, at = content(data, at, end, tag & 7)
    return tag, start, value, at


@helper
def content(data: Bytes, at: int, end: int, wire: int) -> tuple[int, int, int]:
    """The same without the tag, which has been read."""
    value = 0
    if at >= 0 and (wire == VARINT or wire == DELIMITED):  # noqa: SIM109
        value, at = words.varint(data, at, end)
    size = value if wire == DELIMITED else 8 if wire == EIGHT_BYTES else 4 * (wire == FOUR_BYTES)
    if at < 0 or not 0 <= size <= end - at:
        return at, value, at if at < 0 else -TRUNCATED
    if wire != DELIMITED:
        value |= words.little_endian(data, at, size)
    return at, value, at + size


@helper
def _has_key(data: Bytes, at: int, end: int, names: Bytes, name: int, name_end: int) -> bool:
    """Whether a map's entry begins with this key, as every serializer writes it."""
    tag, start, _, at = _field(data, at, end)
    fits = at >= 0 and tag == 1 << 3 | DELIMITED and at - start == name_end - name
    return fits and words.same(data, start, names, name, at - start)
