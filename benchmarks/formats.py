"""Generated events as JSON, Avro or Protobuf, and the quickest way for a peer to read them back."""

import io
import json

import fastavro
import orjson
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Field = descriptor_pb2.FieldDescriptorProto
PREFIX_BYTES = 5


def columns(names):
    return {"ts": "long", "host": "string", **dict.fromkeys(names, "double"), "note": "string"}


def avro_schema(names):
    fields = [{"name": name, "type": kind} for name, kind in columns(names).items()]
    return {"type": "record", "name": "Event", "fields": fields}


def protobuf_class(names):
    kinds = {"long": Field.TYPE_INT64, "string": Field.TYPE_STRING, "double": Field.TYPE_DOUBLE}
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto3")
    message = file.message_type.add(name="Event")
    for number, (name, kind) in enumerate(columns(names).items(), 1):
        message.field.add(name=name, number=number, type=kinds[kind], label=Field.LABEL_OPTIONAL)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))


def encoder(kind, names, registry):
    """A function from a frame to its records' values."""
    if kind == "json":
        return lambda frame: frame.write_ndjson().encode().splitlines()
    if kind == "protobuf":
        from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
        from confluent_kafka.serialization import SerializationContext

        event = protobuf_class(names)
        # An empty message is serialized as the prefix alone.
        prefix = ProtobufSerializer(event, registry.client())(
            event(), SerializationContext("t", "value")
        )
        return lambda frame: [prefix + event(**row).SerializeToString() for row in frame.to_dicts()]
    prefix = registry.prefix(json.dumps(avro_schema(names)))
    schema = fastavro.parse_schema(avro_schema(names))

    def write(row):
        buffer = io.BytesIO()
        fastavro.schemaless_writer(buffer, schema, row)
        return prefix + buffer.getvalue()

    return lambda frame: list(map(write, frame.to_dicts()))


def decoder(kind, names):
    """A function from a value to a dict. Unlike ours, it is told the schema beforehand."""
    if kind == "json":
        return orjson.loads
    if kind == "avro":
        schema = fastavro.parse_schema(avro_schema(names))
        return lambda value: fastavro.schemaless_reader(io.BytesIO(value[PREFIX_BYTES:]), schema)
    event, wanted = protobuf_class(names), ["host", *names]

    def read(value):
        message = event.FromString(value[PREFIX_BYTES + 1 :])
        return {name: getattr(message, name) for name in wanted}

    return read
