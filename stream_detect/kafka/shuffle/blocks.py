"""Events on their way to the partition that owns their key, as blocks of columns.

A block also tells how far time has come at its sources, the partitions of the input. Stream time
after the shuffle is that of the slowest source, so no window closes while one is behind.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from stream_detect.arrays import Floats, Ints
from stream_detect.config import Monitor
from stream_detect.engine.keys.names import key_hashes
from stream_detect.errors import UserError
from stream_detect.events.batch import Batch, Texts, concat
from stream_detect.kafka.shuffle import packing
from stream_detect.kafka.shuffle.packing import PackedInts, PackedTexts

VERSION = 2  # it reads the first too
ACTIVE = -1  # in place of a quiet time: the source may have records waiting
CAUGHT_UP = -2  # it has events, and has read them as they came for a while
# A mark's rank is the sum of what speaks for its source's clock.
NOT_IN_FUTURE, SURE = 1, 2
PROVISIONAL = -1  # in place of a rank: the source has come at least this far


class Mark(NamedTuple):
    source: int
    time: int  # the source's stream time
    quiet: int  # for how many microseconds it has had nothing more to send, or one of the above
    rank: int = SURE + NOT_IN_FUTURE


class Timed(NamedTuple):
    """Events, each with what its source's clock made of it."""

    batch: Batch
    clock: Ints
    heard: Ints

    def take(self, rows: Ints | slice) -> "Timed":
        return Timed(self.batch.take(rows), self.clock[rows], self.heard[rows])


class Block(Struct, array_like=True):
    """In version 1, the integers stand whole and one column after the other, and have no codes."""

    version: int
    sources: int
    marks: list[Mark]
    # Partitions, offsets and times; then clock and heard, each less the time.
    integers: list[PackedInts] | bytearray = msgspec.field(default_factory=bytearray)
    numbers: dict[str, bytearray] = {}
    texts: dict[str, PackedTexts] = {}
    elements: PackedInts | None = None
    codes: dict[str, PackedInts] = {}  # which of its texts each event has


def route(
    parts: Sequence[Timed],
    marks: list[Mark],
    sources: int,
    monitors: Sequence[Monitor],
    partitions: int,
    block_bytes: int = 1 << 19,
) -> Iterator[tuple[int, bytes]]:
    """Blocks by partition for monitors that are routed alike. Every partition hears of the marks.

    A block's events take about `block_bytes`.
    """
    empty = msgspec.msgpack.encode(Block(VERSION, sources, marks))
    if not parts:
        yield from ((partition, empty) for partition in range(partitions))
        return
    events = join([part._replace(batch=_select(part.batch, monitors)) for part in parts])
    hashes = key_hashes(events.batch, sorted(monitors[0].routing_fields))
    owners = ((hashes >> np.uint64(32)) * np.uint64(partitions) >> np.uint64(32)).astype(np.uint16)
    order = np.argsort(events.clock, kind="stable")
    order = order[np.argsort(owners[order], kind="stable")]
    bounds = np.cumsum(np.bincount(owners, minlength=partitions))

    def cut(rows: Ints, pieces: int, is_last: bool) -> Iterator[bytes]:
        for piece in np.array_split(rows, min(pieces, len(rows))):
            ends = is_last and piece[-1] == rows[-1]
            told = marks if ends else _held_back(marks, int(events.clock[piece[-1]]))
            block = encode(events, piece, told, sources)
            if (size := len(block) - len(empty)) <= block_bytes or len(piece) == 1:
                yield block
            else:
                yield from cut(piece, size // block_bytes + 1, ends)

    # As if texts repeated. If they do not, a piece turns out too large and is cut again.
    row_bytes = 16 + 8 * len(events.batch.numbers) + 4 * len(events.batch.texts)
    for partition, rows in enumerate(np.split(order, bounds[:-1])):
        pieces = len(rows) * row_bytes // block_bytes + 1
        for block in cut(rows, pieces, is_last=True) if len(rows) else [empty]:
            yield partition, block


def _held_back(marks: list[Mark], reached: int) -> list[Mark]:
    """The pieces that follow may hold events from this time on, from any of the sources."""
    return [Mark(mark.source, min(mark.time, reached), ACTIVE, PROVISIONAL) for mark in marks]


def _select(batch: Batch, monitors: Sequence[Monitor]) -> Batch:
    numbers = {path: batch.numbers[path] for each in monitors for path in each.numbers}
    texts = {path: batch.texts[path] for each in monitors for path in each.texts}
    return replace(batch, numbers=numbers, texts=texts)


def join(parts: Sequence[Timed]) -> Timed:
    batches, clocks, heard = zip(*parts, strict=True)
    return Timed(concat(batches), np.concatenate(clocks), np.concatenate(heard))


def encode(events: Timed, rows: Ints, marks: list[Mark], sources: int) -> bytes:
    batch, times = events.batch, events.batch.times[rows]
    block = Block(VERSION, sources, marks)
    lags = events.clock[rows] - times, events.heard[rows] - times
    integers = batch.partitions[rows], batch.offsets[rows], times, *lags
    block.integers = list(map(packing.pack_ints, integers))
    block.numbers = {path: bytearray(column[rows]) for path, column in batch.numbers.items()}
    for path, column in batch.texts.items():
        block.texts[path], block.codes[path] = packing.pack_texts(column, rows)
    if batch.elements is not None:
        block.elements = packing.pack_ints(batch.elements[rows])
    return msgspec.msgpack.encode(block)


def decode(value: bytes | None, monitors: Sequence[Monitor]) -> tuple[Block, Timed]:
    """A block's events. A column that was not yet wanted when it was written reads as missing."""
    try:
        block = msgspec.msgpack.decode(value or b"", type=Block)
        if not 1 <= block.version <= VERSION:
            raise ValueError(f"it has version {block.version}")
        if not all(0 <= mark.source < block.sources < 1 << 20 for mark in block.marks):
            raise ValueError("it names an unknown source")
        return block, _events(block, monitors)
    except (msgspec.DecodeError, ValueError, IndexError) as error:
        raise UserError(
            f"a record in a shuffle topic is not a block that this version can read: {error}. "
            "Only this service may write there. `stream-detect state reset CONFIG` skips it"
        ) from None


def _events(block: Block, monitors: Sequence[Monitor]) -> Timed:
    partitions, offsets, times, clock, heard = _integers(block.integers)
    rows = len(times)

    def numbers(path: str) -> Floats:
        if path not in block.numbers:
            return np.full(rows, np.nan)
        return np.frombuffer(block.numbers[path], float).reshape(rows)

    def texts(path: str) -> Texts:
        if path not in block.texts:
            nowhere = np.zeros(rows, np.int64)
            return Texts(np.empty(0, np.uint8), nowhere, nowhere, np.zeros(rows, np.uint64))
        column = packing.unpack_texts(block.texts[path], block.codes.get(path))
        if len(column.hashes) != rows:
            raise ValueError("its columns differ in length")
        return column

    batch = Batch(
        partitions,
        offsets,
        times,
        {path: numbers(path) for monitor in monitors for path in monitor.numbers},
        {path: texts(path) for monitor in monitors for path in monitor.texts},
        None if block.elements is None else packing.unpack_ints(block.elements).reshape(rows),
    )
    return Timed(batch, clock, heard)


def _integers(packed: list[PackedInts] | bytearray) -> Ints:
    if isinstance(packed, bytearray):
        return np.frombuffer(packed, np.int64).reshape(5, -1)
    columns = np.stack(list(map(packing.unpack_ints, packed)))
    columns[3:] += columns[2]
    return columns
