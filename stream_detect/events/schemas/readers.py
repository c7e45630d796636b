"""A registered Avro or Protobuf schema to what reads its records."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from stream_detect.errors import UserError
from stream_detect.events.registry import Schema
from stream_detect.events.schemas.avro_format import AvroLayout, AvroSchema
from stream_detect.events.schemas.layouts import Format, TypeLayout

MOST_PATHS = 1000


class Reader(NamedTuple):
    format: Format
    paths: list[str]  # all that the schema offers
    layout: TypeLayout


def reader_of(schema: Schema, indexes: Sequence[int], paths: Sequence[str | None]) -> Reader:
    if schema.type == "AVRO":
        avro = AvroSchema(schema)
        layout, offered = AvroLayout(avro.root), dict.fromkeys(islice(avro.paths(), MOST_PATHS))
        return Reader(layout.format(paths), list(offered), layout)
    try:
        from stream_detect.events.schemas.protobuf_format import ProtobufLayout
    except ImportError:
        raise UserError("the topic holds Protobuf: install stream-detect[protobuf]") from None
    message = ProtobufLayout.of(schema, indexes)
    return Reader(message.format(paths), list(islice(message.paths(), MOST_PATHS)), message)
