"""A registered Avro or Protobuf schema to what reads its records."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from stream_detect.arrays import Bytes, Ints
from stream_detect.errors import UserError
from stream_detect.events.cells import Cells
from stream_detect.events.registry import Schema
from stream_detect.events.schemas.avro_format import AvroSchema

MOST_PATHS = 1000


class Format(Protocol):
    def cells(self, data: Bytes, starts: Ints, ends: Ints) -> Cells: ...


class Reader(NamedTuple):
    format: Format
    paths: list[str]  # all that the schema offers


def reader_of(schema: Schema, indexes: Sequence[int], paths: Sequence[str | None]) -> Reader:
    if schema.type == "AVRO":
        avro = AvroSchema(schema)
        return Reader(avro.format(paths), list(dict.fromkeys(islice(avro.paths(), MOST_PATHS))))
    try:
        from stream_detect.events.schemas.protobuf_format import ProtobufSchema
    except ImportError:
        raise UserError("the topic holds Protobuf: install stream-detect[protobuf]") from None
    message = ProtobufSchema(schema, indexes)
    return Reader(message.format(paths), list(islice(message.paths(), MOST_PATHS)))
