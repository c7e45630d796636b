"""Kernels that lay whole records out as one tree of nodes, and that walk it.

Node 0 stands for all that is absent. Feeds repeat themselves, in schemas, resources and labels, so
an object or a message with the very bytes of a recent one shares that one's members.
"""

import numpy as np

from stream_detect.arrays import Array, Bytes, Ints, Record, record
from stream_detect.compiled import helper, kernel
from stream_detect.events import words
from stream_detect.events.cells import (
    BOOLEAN,
    COMPOUND,
    END,
    ESCAPED,
    FLOAT,
    INTEGER,
    KIND,
    START,
    TEXT,
)
from stream_detect.events.json import tokens
from stream_detect.events.json.tokens import CLOSE_OBJECT, COMMA, OPEN_ARRAY, OPEN_OBJECT, QUOTE
from stream_detect.events.rejects import (
    DEEPEST_NESTING,
    MALFORMED,
    MOST_VALUES,
    TOO_DEEP,
    TOO_MANY,
)
from stream_detect.events.schemas import protobuf_scan
from stream_detect.events.schemas.protobuf_scan import DELIMITED, EIGHT_BYTES, FOUR_BYTES, VARINT

# A cell, a name as its start and size, the first member, and the next member of the same parent.
NODE = record(
    start="i8", end="i8", name="i8", name_size="i4", first="i4", next="i4", kind="i2", shape="i2"
)
BY_POSITION = -1  # as the size of an item's name, which is then a number
PADDING = bytes(8)  # with which a short name can be read as one word
SCALAR, PLAIN_TEXT, ARRAY, OBJECT = range(4)  # shapes

# An object, array or message: while it is being read, and afterwards to be compared with.
LEVEL = record(node="i8", start="i8", end="i8", values="i8", slot="i8", type="i8", last="i8")
SLOTS = 64  # for recent ones, at each depth or of each type
USED = record(nodes="i8", bytes="i8")
# A record of the input: its span, the reason to reject it, and its node.
PARSED = record(start="i8", end="i8", reason="i8", root="i8")

# A rule says how to read one field of one type of message. A `reading` of 0 skips the field.
RULE = record(reading="i8", inner="i8", repeated="i8", name_start="i8", name_end="i8")
MESSAGE, STRING, BOOL, INT64, SINT32, FIXED64, DOUBLE = range(1, 8)
WIRES = np.array([-1, DELIMITED, DELIMITED, VARINT, VARINT, VARINT, EIGHT_BYTES, EIGHT_BYTES])
KINDS = np.array([0, COMPOUND, TEXT, BOOLEAN, INTEGER, INTEGER, INTEGER, FLOAT])


@kernel
def add_json(
    data: Bytes, buffer: Bytes, records: Array, nodes: Array, used: Array, levels: Array
) -> bool:
    """False if the nodes ran out.

    `buffer` begins with `data`, and takes unescaped text. The last row of `levels` is the stack.
    """
    count, written, stack = used[0].nodes, used[0].bytes, levels[DEEPEST_NESTING]
    for row in range(len(records)):
        if records[row].reason:
            continue
        end, records[row].root = records[row].end, count
        at = tokens.skip_prefix(data, records[row].start, end)
        depth = closer = parent = last = values = 0
        while at >= 0:
            if count == len(nodes):
                return False
            node = _new(nodes, count, parent, last)
            at = tokens.skip_space(data, at, end)
            if closer == CLOSE_OBJECT:
                start = at + 1
                at, has_escapes = tokens.skip_string(data, at, end)
                node.name, node.name_size = start, at - 1 - start
                if has_escapes:
                    node.name = written
                    written = tokens.unescape(data, start, at - 1, buffer, written)
                    node.name_size = written - node.name
                at = tokens.skip_colon(data, at, end)
            last, count, values = count, count + 1, values + 1
            if at < 0 or values > MOST_VALUES:
                at = at if at < 0 else -TOO_MANY
                break

            byte, start = words.peek(data, at, end), at
            if byte != OPEN_OBJECT and byte != OPEN_ARRAY:
                at, node.kind = tokens.skip_scalar(data, at, end)
                node.start, node.end = start + (byte == QUOTE), at - (byte == QUOTE)
                if node.kind == ESCAPED:
                    node.kind, node.start = TEXT, written
                    node.end = written = tokens.unescape(data, start + 1, at - 1, buffer, written)
            elif depth == DEEPEST_NESTING:
                at = -TOO_DEEP
            else:
                slot = _slot(data, node)
                recent = levels[np.uint64(depth), np.uint64(slot)]
                node.kind, node.shape = COMPOUND, OBJECT if byte == OPEN_OBJECT else ARRAY
                if _repeats(data, at, end, recent) and values + recent.values <= MOST_VALUES:
                    node.start, node.end = recent.start, recent.end
                    node.first = nodes[np.uint64(recent.node)].first
                    at, values = at + recent.end - recent.start, values + recent.values
                else:
                    _enter(stack[np.uint64(depth)], last, at, values, slot, closer)
                    depth, closer, parent, last = depth + 1, byte + 2, last, 0
                    at = tokens.skip_space(data, at + 1, end)
                    if words.peek(data, at, end) != closer:
                        continue

            while at >= 0:
                at = tokens.skip_space(data, at, end)
                if not depth:
                    break
                byte = words.peek(data, at, end)
                if byte != closer:
                    at = at + 1 if byte == COMMA else tokens.UNEXPECTED - at
                    break
                at, depth = at + 1, depth - 1
                level = stack[np.uint64(depth)]
                _leave(level, at, values, levels[np.uint64(depth)])
                last, closer = level.node, level.type
                parent = stack[np.uint64(depth - 1)].node if depth else 0
                nodes[np.uint64(last)].start, nodes[np.uint64(last)].end = level.start, at
            if not depth:
                break
        records[row].reason = 0 if at == end else tokens.reason_at(data, at, end)
    used[0].nodes, used[0].bytes = count, written
    return True


@kernel
def add_protobuf(
    data: Bytes, rules: Array, records: Array, nodes: Array, used: Array, levels: Array
) -> bool:
    """Likewise. Each record is a message of type 0, and no type contains itself."""
    count, stack = used[0].nodes, levels[DEEPEST_NESTING]
    for row in range(len(records)):
        if records[row].reason:
            continue
        if count == len(nodes):
            return False
        at, level, records[row].root = records[row].start, stack[0], count
        root = _new(nodes, count, 0, 0)
        root.kind, root.shape = COMPOUND, OBJECT
        _enter(level, count, at, 0, 0, 0)
        level.end, count = records[row].end, count + 1
        depth = values = packed_to = number = 0
        while at >= 0 and (depth or at < level.end):
            if at == level.end:
                _leave(level, at, values, levels[np.uint64(level.type)])
                depth -= 1
                level = stack[np.uint64(depth)]
                continue
            wire, end = -1, level.end
            if at >= packed_to:
                tag, at = words.varint(data, at, end)
                wire, number = tag & 7, tag >> 3
                at = -MALFORMED if at >= 0 and number < 1 else at
            rule = rules[np.uint64(level.type), np.uint64(number * (0 < number < rules.shape[1]))]
            expected = WIRES[np.uint64(rule.reading)]
            if wire < 0:
                wire, end = expected, packed_to
            if at >= 0 and wire > DELIMITED and wire != FOUR_BYTES:  # OTLP has no groups
                at = -MALFORMED
            start, value, at = protobuf_scan.content(data, at, end, wire)
            if at < 0 or not rule.reading:
                continue
            if wire == DELIMITED != expected and rule.repeated:
                at, packed_to = start, at
                continue
            if wire != expected or values >= MOST_VALUES:
                at = -MALFORMED if wire != expected else -TOO_MANY
                continue
            if count + 2 > len(nodes):
                return False
            count, values = _add_field(nodes, count, level, rule), values + 1
            node = nodes[np.uint64(count - 1)]
            _store(node, rule.reading, value, start, at)
            if rule.reading == MESSAGE:
                slot = (at - start + 7 * node.name) & SLOTS - 1
                recent = levels[np.uint64(rule.inner), np.uint64(slot)]
                fits = recent.end - recent.start == at - start
                if fits and _repeats(data, start, at, recent):
                    node.first, values = nodes[np.uint64(recent.node)].first, values + recent.values
                else:
                    depth += 1
                    level = stack[np.uint64(depth)]
                    _enter(level, count - 1, start, values, slot, rule.inner)
                    level.end, at = at, start
        records[row].reason = TOO_MANY if values > MOST_VALUES else max(-at, 0)
    used[0].nodes = count
    return True


@kernel
def find_members(data: Bytes, nodes: Array, parents: Ints, name: Bytes, found: Ints) -> int:
    """Each parent's last member of this name, which is followed by PADDING.

    Returns how many parents are text that may be JSON.
    """
    size = len(name) - 8
    unopened = searched = match = 0
    for row in range(len(parents)):
        parent = nodes[np.uint64(parents[row])]
        unopened += parent.shape == SCALAR and parent.kind == TEXT
        member = parent.first if parent.shape == OBJECT else 0
        if member == searched:
            member = 0
        else:
            searched, match = member, 0
        while member:
            node = nodes[np.uint64(member)]
            if node.name_size == size and words.same(data, node.name, name, 0, size):
                match = member
            member = node.next
        found[row] = match
    return unopened


@kernel
def list_members(nodes: Array, parents: Ints, shapes: int, found: Ints) -> int:
    """The row and the node of each member, as far as there is room, and their number.

    `shapes` is the last shape that is opened. Any other node stands for itself.
    """
    count = 0
    for row in range(len(parents)):
        parent = nodes[np.uint64(parents[row])]
        opened = ARRAY <= parent.shape <= shapes
        member = parent.first if opened else parents[row]
        while member:
            if count < found.shape[1]:
                found[0, np.uint64(count)], found[1, np.uint64(count)] = row, member
            count += 1
            member = nodes[np.uint64(member)].next if opened else 0
    return count


@kernel
def copy_cells(nodes: Array, chosen: Ints, of_names: bool, table: Ints) -> None:
    """`chosen` has a row for each column of the table."""
    for row in range(chosen.shape[1]):
        for column in range(chosen.shape[0]):
            node, cell = nodes[np.uint64(chosen[column, row])], table[row, column]
            cell[KIND], cell[START], cell[END] = _cell(node, of_names)


@kernel
def copy_spans(nodes: Array, chosen: Ints, of_names: bool, starts: Ints, ends: Ints) -> bool:
    """Returns whether any is yet to be spelled, as it is no text. It then starts at -1."""
    any_other = False
    for row in range(len(chosen)):
        kind, starts[row], ends[row] = _cell(nodes[np.uint64(chosen[row])], of_names)
        if kind and kind != TEXT:
            starts[row], any_other = -1, True
    return any_other


@helper
def _cell(node: Record, of_name: bool) -> tuple[int, int, int]:
    if of_name and node.kind:
        kind = INTEGER if node.name_size == BY_POSITION else TEXT
        return kind, node.name, node.name + node.name_size
    return node.kind, node.start, node.end


@helper
def _new(nodes: Array, number: int, parent: int, last: int) -> Record:
    """A blank node that follows its parent's last member, and is named by its position."""
    node = nodes[np.uint64(number)]
    node.start = node.end = node.name = node.first = node.next = node.kind = node.shape = 0
    node.name_size = BY_POSITION
    if last:
        nodes[np.uint64(last)].next, node.name = number, nodes[np.uint64(last)].name + 1
    elif parent:
        nodes[np.uint64(parent)].first = number
    return node


@helper
def _slot(data: Bytes, node: Record) -> int:
    """By its name or position, where a recent node that is like it would be."""
    if node.name_size <= 0 or node.name >= len(data):
        return int(node.name & 7)
    return int(8 + (5 * node.name_size + data[np.uint64(node.name)]) % (SLOTS - 8))


@helper
def _enter(level: Record, node: int, start: int, values: int, slot: int, kind: int) -> None:
    level.node, level.start, level.values, level.slot, level.type = node, start, values, slot, kind
    level.last = 0


@helper
def _leave(level: Record, end: int, values: int, slots: Array) -> None:
    recent = slots[np.uint64(level.slot)]
    recent.node, recent.start, recent.end = level.node, level.start, end
    recent.values = values - level.values


@helper
def _repeats(data: Bytes, at: int, end: int, recent: Record) -> bool:
    size = recent.end - recent.start
    return bool(0 < size <= end - at) and words.same(data, at, data, recent.start, size)


@helper
def _add_field(nodes: Array, count: int, level: Record, rule: Record) -> int:
    """A repeated field goes into an array, as in JSON. The new node is the last.

    An array's cell is an empty span, whose place says which item is its last.
    """
    holder = 0
    if rule.repeated:
        is_latest = nodes[np.uint64(level.last)].name == rule.name_start
        holder = level.last if is_latest else nodes[np.uint64(level.node)].first
        while holder and nodes[np.uint64(holder)].name != rule.name_start:
            holder = nodes[np.uint64(holder)].next
    if not holder:
        node = _new(nodes, count, level.node, level.last)
        node.name, node.name_size = rule.name_start, rule.name_end - rule.name_start
        holder, level.last, count = count, count, count + 1
    if rule.repeated:
        array = nodes[np.uint64(holder)]
        _new(nodes, count, holder, array.end)
        array.kind, array.shape, array.start, array.end = COMPOUND, ARRAY, count, count
        count += 1
    return count


@helper
def _store(node: Record, reading: int, value: int, start: int, end: int) -> None:
    if reading == SINT32:
        value = words.zigzag(value & 2**32 - 1)
    elif reading == BOOL:
        value = 1 if value else 0
    elif reading == STRING:
        value = start
    elif reading == MESSAGE:
        value, node.shape = end, OBJECT
    node.kind, node.start, node.end = KINDS[np.uint64(reading)], value, end
