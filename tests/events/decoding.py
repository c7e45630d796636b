"""Shorthand for tests of the decoder."""

import math

from stream_detect import config
from stream_detect.events.decoder import Decoder
from stream_detect.events.records import Records


def decoder(numbers=(), texts=(), key=None, kafka=None, **top):
    """With `silence`, the monitor can use a record that has none of the fields."""
    monitor = {"features": list(numbers), "include": list(texts), "key": key, "silence": "1h"}
    kafka = kafka and {"topic": "events", **kafka}
    return Decoder(config.parse({"monitors": [monitor], "kafka": kafka, **top}))


def outcomes(decoder, values, **envelope):
    """For each record, why it was rejected, or its fields with None for what is missing."""
    decoded = decoder.decode(Records.of(values, **envelope))
    found = dict(zip(decoded.rejects.rows.tolist(), decoded.rejects.reasons, strict=True))
    found |= dict(zip(decoded.batch.offsets.tolist(), events_of(decoded.batch), strict=True))
    return [found[row] for row in range(len(values))]


def events_of(batch):
    for row in range(len(batch)):
        numbers = {path: column[row] for path, column in batch.numbers.items()}
        yield (
            {path: None if math.isnan(value) else value for path, value in numbers.items()}
            | {f"text {path}": column[row] for path, column in batch.texts.items()}
            | ({"time": batch.times[row]} if batch.times[row] not in (0, -(2**63)) else {})
        )


def mutations(random, seeds, count):
    """Records with bytes changed, dropped, added or cut off."""
    for _ in range(count):
        record = bytearray(random.choice(seeds))
        for _ in range(random.randint(1, 3)):
            at = random.randrange(len(record) + 1)
            byte = random.choice([random.randrange(256), *b'"\\{}[],:-.eu0 \x80\xff'])
            change = random.choice(["replace", "replace", "drop", "add", "cut"])
            end = {"add": at, "cut": len(record)}.get(change, at + 1)
            record[at:end] = [byte] if change in ("replace", "add") else []
        yield bytes(record)
