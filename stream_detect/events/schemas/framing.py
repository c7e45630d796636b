"""Which schema wrote each record, as Confluent's serializers say it.

A frame is a zero and a 4-byte id, or a one and a 16-byte GUID. For Protobuf, the position of the
message in its file follows. The frame stands in a header, or else before the payload.
"""

import logging
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

import numpy as np

from stream_detect.arrays import Bools, Bytes, Ints
from stream_detect.compiled import kernel
from stream_detect.errors import UserError
from stream_detect.events.cells import read_only
from stream_detect.events.envelope import header_spans
from stream_detect.events.records import Records
from stream_detect.events.registry import RegistryClient, Schema, UnusableSchema
from stream_detect.events.schemas import decimals
from stream_detect.events.schemas.readers import Reader, reader_of

log = logging.getLogger(__name__)

LONGEST_FRAME = 64
MOST_REMEMBERED = 1024
ASK_AGAIN_SECONDS = 60  # about a schema that the registry did not have


class SchemaGroup(NamedTuple):
    """Records with the same frame."""

    rows: Ints
    starts: Ints  # after the frame
    type: str | None  # AVRO, PROTOBUF or JSON; "" without a frame; None if it cannot be used
    schema: tuple[str, tuple[int, ...]] = ("", ())  # its identity, and the message's position


class Schemas:
    """What the registry said, remembered."""

    def __init__(self, client: RegistryClient, topic: str) -> None:
        self._client, self._topic = client, topic
        self._known: dict[str, tuple[Schema | None, float]] = {}
        self.reader = lru_cache(MOST_REMEMBERED)(self._reader)

    def groups(
        self, records: Records, starts: Ints, ends: Ints, side: str
    ) -> Iterator[SchemaGroup]:
        """`side` is `value` or `key`. Null payloads are in the group without a frame."""
        data = read_only(records.data)
        frames, frame_ends = header_spans(records, f"__{side}_schema_id")
        waiting = np.empty(len(starts), bool)
        _locate_frames(data, starts, ends, frames, frame_ends, waiting)
        if len(plain := np.flatnonzero(~waiting)):
            yield SchemaGroup(plain, starts[plain], "")
        rows = np.empty(len(starts), np.int64)
        while waiting.any():
            row = int(waiting.argmax())
            frame = data[frames[row] : min(frame_ends[row], frames[row] + LONGEST_FRAME)].tobytes()
            length, kind, schema = self._read(frame, side)
            same = rows[: _take_alike(data, frames, frame_ends, row, length, waiting, rows)].copy()
            yield SchemaGroup(
                same, starts[same] + length * (frames[same] == starts[same]), kind, schema
            )

    def _read(self, frame: bytes, side: str) -> tuple[int, str | None, tuple[str, tuple[int, ...]]]:
        """How much of it is the frame, the type of schema, and which."""
        size = 17 if frame[0] else 5
        number = int.from_bytes(frame[1:5], signed=True)
        name = f"guids/{UUID(bytes=frame[1:17])}" if frame[0] else f"ids/{number}"
        schema = self._schema(name, side) if frame[0] or number >= 0 else None
        if schema is None or schema.type != "PROTOBUF":
            return size, schema.type if schema else None, (name, ())
        try:
            rest = iter(frame[size:])
            indexes = tuple(_varint(rest) for _ in range(_varint(rest))) or (0,)
        except ValueError:
            return -1, None, (name, ())
        return len(frame) - len(list(rest)), schema.type, (name, indexes)

    def _schema(self, name: str, side: str = "value") -> Schema | None:
        schema, asked = self._known.get(name, (None, -np.inf))
        if schema or time.monotonic() < asked + ASK_AGAIN_SECONDS:
            return schema
        try:
            schema = self._client.schema(name, f"{self._topic}-{side}")
        except UnusableSchema as error:
            if len(self._known) < 20:  # garbage can name a new one in every record
                log.warning("Schema %s cannot be used: %s.", name, error)
        if len(self._known) >= MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
        self._known[name] = schema, time.monotonic()
        return schema

    def _reader(
        self, name: str, indexes: tuple[int, ...], paths: tuple[str | None, ...]
    ) -> Reader | None:
        schema = self._schema(name)
        try:
            return reader_of(schema, indexes, paths) if schema else None
        except UserError:
            raise
        # The schema is someone else's text, so any of these only means that it is not valid.
        except (
            UnusableSchema,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            RecursionError,
            OverflowError,
        ) as error:
            log.warning("Schema %s cannot be used: %r.", name, error)
            return None


def warm_up(format_name: str, lists: bool) -> None:
    """Compile the kernels of a binary format, with a schema that needs no registry."""
    data, spans = np.zeros(5, np.uint8), (np.array([0]), np.array([5]))
    waiting = np.ones(1, bool)
    _take_alike(read_only(data), *spans, 0, 5, waiting, np.zeros(1, np.int64))
    if format_name != "json":
        text = '"null"' if format_name == "avro" else 'syntax = "proto3"; message M {M m = 1;}'
        reader = reader_of(Schema(format_name.upper(), text, {}), (0,), ())
        decimals.resolved(reader.format.cells(data, *spans))
        for part in reader.layout.parts() if lists else ():
            part.items(data, *spans)


def _varint(rest: Iterator[int]) -> int:
    """A zigzag varint that may not be negative."""
    value = 0
    for shift, byte in zip((0, 7, 14), rest, strict=False):
        value |= (byte & 0x7F) << shift
        if byte < 0x80 and not value & 1:
            return value >> 1
    raise ValueError("not the position of a message")


@kernel
def _locate_frames(
    data: Bytes, starts: Ints, ends: Ints, frames: Ints, frame_ends: Ints, framed: Bools
) -> None:
    """`frames` are the headers' spans. Where there is none, the payload's takes its place."""
    for row in range(len(starts)):
        in_header = frames[row] >= 0
        if not in_header:
            frames[row], frame_ends[row] = starts[row], ends[row]
        length = frame_ends[row] - frames[row]
        magic = data[frames[row]] if starts[row] >= 0 and length >= 5 else 0xFF
        framed[row] = magic == 0 or (magic == 1 and in_header and length >= 17)


@kernel
def _take_alike(
    data: Bytes, frames: Ints, ends: Ints, first: int, length: int, waiting: Bools, rows: Ints
) -> int:
    """List the waiting rows that begin like this one, and count them. A length of -1 fits none."""
    count = 0
    for row in range(first, len(frames) if length > 0 else first + 1):
        same = waiting[row] and ends[row] - frames[row] >= length
        for byte in range(length if same else 0):
            same &= data[np.uint64(frames[row] + byte)] == data[np.uint64(frames[first] + byte)]
        if same:
            rows[count], waiting[row] = row, False
            count += 1
    return count
