"""Samples a topic or a file, and drafts its configuration."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml
from kafka.errors import KafkaError

from stream_detect.config import Config, document, parse
from stream_detect.errors import UserError
from stream_detect.events.decoder import RecordFields
from stream_detect.events.files import open_file
from stream_detect.events.records import Records
from stream_detect.events.texts import read_texts
from stream_detect.kafka.sampling import newest_records, refusal
from stream_detect.kafka.topics import Cluster, settings_of
from stream_detect.onboarding.proposal import RECORD_KEY, Sample, propose
from stream_detect.onboarding.template import render

SECRETS = ("password", "token", "secret")


def with_assignments(kafka: dict[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
    """Add settings such as `sasl.username=me`. A secret has to come from a variable or a file."""
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise UserError("--set takes NAME=VALUE, such as sasl.mechanism=PLAIN")
        if name.endswith(SECRETS) and not re.fullmatch(r"\$\{\w+\}", value):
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
        events = source.sample()
    if not events:
        raise UserError(f"{source.name} has no rows that can be read")
    proposal = propose(Sample(events), key, time)
    if not (proposal.features or proposal.categories or proposal.time or kafka):
        raise UserError(f"{source.name} has no number, category or time that could be watched")
    file = Path(source.name).name
    name = _name(kafka["topic"] if kafka else file.split(".")[0])
    return render(proposal, name, f"{len(events):,} rows of {file}", kafka)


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
    sample = _sample(fields, fetches)
    if not sample.events:
        raise UserError(_unreadable(settings.topic, fetches, settings.registry is not None))
    if binary := {kind for each in fetches for kind in fields.values.types(each)} - {"JSON"}:
        kafka = kafka | {"format": min(binary).lower()}
    origin = f"{len(sample.events):,} records of the topic {settings.topic}"
    return render(propose(sample, key, time), _name(settings.topic), origin, kafka)


def _connection(kafka: dict[str, Any]) -> Config:
    """Read as it will be from the written file, variables and all."""
    settings = {"kafka": kafka, "monitors": [{"window": "1m"}]}
    try:
        return parse(document.parse(yaml.safe_dump(settings)))
    except UserError as error:
        raise UserError(re.sub(r"^line \d+: ", "", str(error))) from None


def _sample(fields: RecordFields, fetches: list[Records]) -> Sample:
    sample = Sample([])
    for records in fetches:
        keys = read_texts(fields.cells(records), 0)
        for row, event in enumerate(fields.sample(records)):
            if event is not None:
                sample.events.append(event)
                sample.partitions.append(records.partition)
                sample.record_keys.append(keys[row])
    return sample


def _unreadable(topic: str, fetches: list[Records], has_registry: bool) -> str:
    if has_registry:
        return f"no record of {topic} is a JSON object, or has a schema that this registry knows"
    if any((records.value(0) or b"").startswith(b"\0") for records in fetches):
        return f"{topic} looks like Avro or Protobuf: name its Schema Registry with --registry URL"
    return f"no record of {topic} is a JSON object. For Avro or Protobuf, give --registry URL"


def _name(text: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', text).strip('-')[:80] or 'events'}-anomalies"
