"""Samples a topic or a file, and drafts its configuration."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml
from kafka.errors import KafkaError

from stream_detect.config import Config, document, parse
from stream_detect.config.input import Input
from stream_detect.config.kafka import Kafka
from stream_detect.errors import UserError
from stream_detect.events import feeds
from stream_detect.events.cells import Spans
from stream_detect.events.decoder import RecordFields
from stream_detect.events.envelope import header_spans
from stream_detect.events.files import open_file
from stream_detect.events.records import Records
from stream_detect.events.roles import mostly, require_header
from stream_detect.events.values.texts import read_texts
from stream_detect.kafka.clients.sampling import newest_records, refusal
from stream_detect.kafka.topics import Cluster, settings_of
from stream_detect.onboarding.draft import Sample
from stream_detect.onboarding.proposal import RECORD_KEY, propose
from stream_detect.onboarding.recognition import EXAMINED, recognise
from stream_detect.onboarding.template import render

SECRET = re.compile(r"(password|token|secret)$|headers\.[^.]*(auth|key|token|secret)[^.]*$", re.I)


def with_assignments(kafka: dict[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
    """Add settings such as `sasl.username=me`. A secret has to come from a variable or a file."""
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise UserError("--set takes NAME=VALUE, such as sasl.mechanism=PLAIN")
        if SECRET.search(name) and not re.fullmatch(r"\$\{\w+\}", value):
            raise UserError(
                f"{name} would be written out in clear. Use --set '{name}=${{VARIABLE}}', "
                f"with the quotes, or --set {name}.file=PATH"
            )
        if name.endswith("url") and "@" in value:
            raise UserError(
                "a login in the URL would be written out in clear. Use --set "
                "registry.username=NAME --set 'registry.password=${VARIABLE}'"
            )
        *sections, last = name.removeprefix("kafka.").split(".")
        place = kafka
        for section in sections:
            if not isinstance(place.get(section), dict):
                place[section] = {}
            place = place[section]
        is_plain = last != "username" and re.fullmatch(r"true|false|[1-9]\d*", value)
        place[last] = yaml.safe_load(value) if is_plain else value
    return kafka


def draft_for_file(
    path: str, kafka: dict[str, Any] | None, key: str | None, time: str | None
) -> str:
    with open_file(path, patient=True) as source:
        settings = None if source.is_table() else recognise(source.first_records())
        if settings:
            events, rows = feeds.sample(settings, source.first_records())
        else:
            events, rows = source.sample(), []
            require_header(source.name, source.paths(), events)
    if not events:
        raise UserError(f"{source.name} has no rows that can be read")
    draft = propose(
        Sample(events, input=settings, records=len(set(rows)), stamped=bool(kafka)), key, time
    )
    if not draft.monitors:
        raise UserError(f"{source.name} has no number, category or time that could be watched")
    file = Path(source.name).name
    name = _name(kafka["topic"] if kafka else file.split(".")[0])
    return render(
        draft, name, f"{len(events):,} {'events' if settings else 'rows'} of {file}", kafka
    )


def draft_for_topic(kafka: dict[str, Any], key: str | None, time: str | None) -> str:
    config = _connection(kafka)
    settings = settings_of(config)
    try:
        with closing(Cluster(config)) as cluster:
            fetches = newest_records(cluster, settings, cluster.input_topic())
    except KafkaError as error:
        raise refusal(error) from None
    if not fetches:
        raise UserError(
            f"topic {settings.topic} is empty. Produce some events first, or give a file of them: "
            f"stream-detect init FILE --topic {settings.topic}"
        )
    fields = RecordFields(settings, (RECORD_KEY,))
    if binary := {kind for each in fetches for kind in fields.values.types(each)} - {"JSON"}:
        kafka = kafka | {"format": min(binary).lower()}
    first = [records.take(slice(-(-EXAMINED // len(fetches)))) for records in fetches]
    feed = recognise(_documents(fields, first)[1], is_binary=bool(binary))
    sample = _sample(fields, fetches, feed)
    if not sample.events:
        raise UserError(unreadable(settings, fetches))
    origin = f"{len(sample.events):,} events of the topic {settings.topic}"
    return render(propose(sample, key, time), _name(settings.topic), origin, kafka)


def _connection(kafka: dict[str, Any]) -> Config:
    """Read as it will be from the written file, variables and all."""
    settings = {"kafka": kafka, "monitors": [{"window": "1m"}]}
    try:
        return parse(document.parse(yaml.safe_dump(settings)))
    except UserError as error:
        raise UserError(re.sub(r"^line \d+: ", "", str(error))) from None


def _documents(fields: RecordFields, fetches: list[Records]) -> tuple[list[Records], Spans]:
    """The records that there is time to read as JSON or text, and their values."""
    parts = [fields.documents(each, share=1 / len(fetches)).values() for each in fetches]
    read = [each.take(slice(len(own))) for each, own in zip(fetches, parts, strict=True)]
    return read, Spans.of([value for own in parts for value in own])


def _sample(fields: RecordFields, fetches: list[Records], settings: Input | None) -> Sample:
    if settings:
        fetches, values = _documents(fields, fetches)
        events, rows = feeds.sample(settings, values)
    else:
        found = [event for records in fetches for event in fields.sample(records)]
        rows = [row for row, event in enumerate(found) if event is not None]
        events = [event for event in found if event is not None]
    partitions = [records.partition for records in fetches for _ in range(len(records))]
    columns = (read_texts(fields.cells(records), 0) for records in fetches)
    keys = [column[row] for column in columns for row in range(len(column.hashes))]
    places = [partitions[row] for row in rows], [keys[row] for row in rows]
    return Sample(events, *places, settings, len(set(rows)), stamped=True)


def unreadable(kafka: Kafka, fetches: list[Records]) -> str:
    """Why no record gives an event, and what would help."""
    values = [value for records in fetches for value in records.values.values() if value]
    if not values:
        return f"the newest records of {kafka.topic} are all empty or tombstones"
    headed = any((header_spans(each, "__value_schema_id")[0] >= 0).any() for each in fetches)
    if headed or mostly(value.startswith(b"\0") for value in values):
        if kafka.registry:
            return f"no record of {kafka.topic} has a schema that this registry knows"
        return f"{kafka.topic} looks like Avro or Protobuf: name its registry with --registry URL"
    if mostly(value.lstrip()[:1] in b"{[" for value in values):
        return f"the records of {kafka.topic} begin as JSON, but are not valid or hold no object"
    if mostly(
        value.decode(errors="replace").strip().replace("\ufffd", "\0").isprintable()
        for value in values
    ):
        return f"the records of {kafka.topic} are text, but neither JSON objects nor lines of a log"
    return (
        f"the records of {kafka.topic} are binary, but not OTLP, and they name no schema. "
        "Avro and Protobuf are read only as a Schema Registry's serializers write them"
    )


def _name(text: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', text).strip('-')[:80] or 'events'}-anomalies"
