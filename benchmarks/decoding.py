"""Records to columns, beside the usual Python decoder of each format, in CPU ns per record.

python -m benchmarks.decoding [--seconds S]

The peers only make an object of each record. Ours also extracts the key, time and four numbers.
"""

import argparse
import base64
import io
import json
import random
import time

import fastavro
import orjson
from google.protobuf import descriptor_pb2, message_factory

from stream_detect import config
from stream_detect.events.decoder import Decoder
from stream_detect.events.records import Records
from tests.registry import Registry

FEATURES = ["cpu", "memory", "latency", "network"]
FETCH_BYTES = 1 << 20
AVRO_TYPES = {int: "long", float: "double", str: "string"}
PROTOBUF_TYPES = {int: "TYPE_INT64", float: "TYPE_DOUBLE", str: "TYPE_STRING"}
SHAPES = {
    "small": {},
    "10 KB of text": {"body": "lorem ipsum " * 850},
    "400 more fields": {f"field_{at}": "some words" if at % 2 else at * 1.5 for at in range(400)},
}


def events(extra):
    rng = random.Random(1)
    for at in range(FETCH_BYTES // (len(json.dumps(extra)) + 108)):
        numbers = {name: round(rng.gauss(50, 9), 2) for name in FEATURES}
        yield {"ts": 1_800_000_000_000 + at, "host": f"h-{rng.randrange(3000)}"} | numbers | extra


def as_json(registry, events):
    return [json.dumps(each).encode() for each in events], orjson.loads


def as_avro(registry, events):
    fields = [{"name": name, "type": AVRO_TYPES[type(value)]} for name, value in events[0].items()]
    schema = {"type": "record", "name": "Event", "fields": fields}
    prefix, parsed, payloads = (
        registry.prefix(json.dumps(schema)),
        fastavro.parse_schema(schema),
        [],
    )
    for each in events:
        fastavro.schemaless_writer(body := io.BytesIO(), parsed, each)
        payloads.append(prefix + body.getvalue())
    return payloads, lambda payload: fastavro.schemaless_reader(io.BytesIO(payload[5:]), parsed)


def as_protobuf(registry, events):
    fields = [
        {"name": name, "number": number, "type": PROTOBUF_TYPES[type(value)], "label": 1}
        for number, (name, value) in enumerate(events[0].items(), start=1)
    ]
    file = descriptor_pb2.FileDescriptorProto(
        name="event.proto", syntax="proto3", message_type=[{"name": "Event", "field": fields}]
    )
    message = message_factory.GetMessages([file])["Event"]
    prefix = registry.prefix(base64.b64encode(file.SerializeToString()).decode(), "PROTOBUF")
    payloads = [prefix + b"\0" + message(**each).SerializeToString() for each in events]
    return payloads, lambda payload: message.FromString(payload[6:])


def nanoseconds(work, count, seconds):
    work()
    start, rounds = time.process_time(), 0
    while (spent := time.process_time() - start) < seconds:
        work()
        rounds += 1
    return spent / rounds / count * 1e9


def compare(registry, form, encode, extra, seconds):
    payloads, peer = encode(registry, list(events(extra)))
    kafka = (
        None
        if form == "json"
        else {"topic": "t", "format": form, "registry": {"url": registry.url}}
    )
    monitors = [{"key": "host", "features": FEATURES}]
    decoder = Decoder(config.parse({"time": "ts", "kafka": kafka, "monitors": monitors}))
    records = Records.of(payloads)
    if len(decoder.decode(records).batch) != len(payloads):
        raise SystemExit(f"{form}: records were rejected")

    def peer_work():
        for payload in payloads:
            peer(payload)

    works = (lambda: decoder.decode(records), peer_work)
    return len(payloads[0]), *(nanoseconds(work, len(payloads), seconds) for work in works)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each figure")
    seconds = parser.parse_args().seconds
    formats = [("json", as_json, "orjson"), ("avro", as_avro, "fastavro")]
    formats += [("protobuf", as_protobuf, "protobuf")]
    print("| format | record | bytes | ours, ns | peer | peer, ns |\n|---|---|---|---|---|---|")
    with Registry() as registry:
        for form, encode, peer in formats:
            for shape, extra in SHAPES.items():
                size, ours, theirs = compare(registry, form, encode, extra, seconds)
                print(f"| {form} | {shape} | {size:,} | {ours:,.0f} | {peer} | {theirs:,.0f} |")


if __name__ == "__main__":
    main()
