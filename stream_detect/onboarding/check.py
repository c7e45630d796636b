"""Tries a configuration on a sample, and writes nothing anywhere."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from kafka.errors import KafkaError

from stream_detect.config import Config
from stream_detect.config.kafka import Kafka
from stream_detect.engine import Engine
from stream_detect.engine.alerting.alerts import iso
from stream_detect.engine.features.filters import passes
from stream_detect.errors import UserError
from stream_detect.events.batch import NO_TIME, Batch, concat
from stream_detect.events.cells import Spans
from stream_detect.events.columns import Columns, Decoded
from stream_detect.events.decoder import Decoder
from stream_detect.events.files import as_feed, open_file
from stream_detect.events.registry import RegistryClient
from stream_detect.events.rejects import EXPLANATIONS
from stream_detect.events.values.lookalikes import refuse_lookalikes
from stream_detect.kafka.clients.sampling import SAMPLE_RECORDS, newest_records, refusal
from stream_detect.kafka.topics import (
    Cluster,
    Topic,
    dead_letter_topic,
    notes_topic,
    placement,
    settings_of,
    state_topic,
)
from stream_detect.kafka.verification import keying_doubt, relies_on_keying
from stream_detect.onboarding.findings import Finding, Level
from stream_detect.onboarding.fleet_checks import of_fleet
from stream_detect.onboarding.init import unreadable
from stream_detect.onboarding.mistakes import mistakes
from stream_detect.onboarding.recognition import recognise
from stream_detect.wording import listing, printable, suggestion

SHOWN_EVENTS = 5
WIDEST_CELL = 48


def findings(config: Config, file: str | None) -> Iterator[Finding]:
    """With a file, its rows are the sample and Kafka is left alone."""
    kafka = None if file else config.kafka
    secret = kafka.signing_key() if kafka else None
    timed = config.time is not None or not file
    engine = Engine(config.monitors, config.lateness_us, timed=timed, secret=secret)
    if kafka:
        engine.flush()  # which refuses river's models if there is no secret
    yield Finding("ok", f"settings are valid: {listing(each.name for each in config.monitors)}")
    try:
        if file:
            yield from _of_file(config, file)
        elif kafka:
            yield from _of_topic(config, kafka)
        else:
            yield Finding(
                "note", "there is no `kafka` section; to try a file, name it after CONFIG"
            )
    except KafkaError as error:
        yield Finding("problem", str(refusal(error)))
    except UserError as error:
        yield Finding("problem", str(error))


def _of_file(config: Config, path: str) -> Iterator[Finding]:
    with open_file(path, patient=True) as opened:
        source = as_feed(opened, config.input)
        columns, parts, sample = source.columns(config.fields), [], source.sample()
        if not (config.input or source.is_table()) and (advice := _advice(source.first_records())):
            yield advice
        for decoded in source.read(columns):
            parts.append(decoded)
            if sum(len(each.batch) + len(each.rejects) for each in parts) >= SAMPLE_RECORDS:
                break
        yield from _of_sample(config, columns, parts, source.paths(), sample)


def _advice(records: Spans, is_binary: bool = False) -> Finding | None:
    if not (settings := recognise(records, is_binary)):
        return None
    kind = (
        "series of metrics"
        if settings.series
        else "arrays of events"
        if settings.unnest
        else settings.feed
    )
    return Finding(
        "note", f"the records look like {kind}; `stream-detect init` drafts their `input`"
    )


def _of_topic(config: Config, kafka: Kafka) -> Iterator[Finding]:
    with closing(Cluster(config)) as cluster:
        yield Finding("ok", f"connected to {', '.join(kafka.servers)}")
        topic = cluster.input_topic()
        yield Finding(
            "ok",
            f"topic {topic.name} has {topic.partitions} partition{'s' * (topic.partitions > 1)}",
        )
        shuffles = placement(config, topic.partitions)
        del shuffles[topic.name]
        for monitors in shuffles.values():
            names = listing(monitor.name for monitor in monitors)
            by = listing(monitors[0].routing_fields)
            why = f"as the topic is not `keyed_by` {by}" if by else "as there is no key"
            yield Finding("note", f"{names}: events are shuffled, {why}")
        outputs = [kafka.alert_topic, dead_letter_topic(config), state_topic(config), *shuffles]
        outputs += [kafka.pages_topic, notes_topic(config)] if config.has_labels else []
        if missing := [name for name in outputs if cluster.describe(name) is None]:
            yield Finding("note", f"run will create {listing(missing)}")
        yield from _of_records(config, kafka, cluster, topic)


def _of_records(config: Config, kafka: Kafka, cluster: Cluster, topic: Topic) -> Iterator[Finding]:
    fetches = newest_records(cluster, kafka, topic)
    if kafka.registry:
        RegistryClient(kafka.registry).check()
        yield Finding("ok", f"the Schema Registry at {kafka.registry.url} answers")
    decoder = Decoder(config)
    parts = [decoder.decode_quietly(records) for records in fetches]
    found = dict.fromkeys(path for records in fetches for path in decoder.fields_found(records))
    sample = [event for records in fetches for event in decoder.sample(records)]
    yield from _of_sample(config, decoder.columns, parts, list(found), sample)
    if fetches and not config.input:
        if advice := _advice(decoder.documents(fetches[0]), is_binary=kafka.format != "json"):
            yield advice
        elif not found and kafka.format == "json":
            yield Finding(
                "note", unreadable(kafka, fetches).replace("--registry URL", "`registry`")
            )
    if fetches and kafka.partition_key and topic.partitions > 1:
        yield _of_keying(config, cluster, topic, concat([part.batch for part in parts]))


def _of_keying(config: Config, cluster: Cluster, topic: Topic, events: Batch) -> Finding:
    named = listing(settings_of(config).partition_key)
    if not relies_on_keying(config, topic):
        return Finding("note", f"keyed_by has no effect, as no monitor's key includes {named}")
    if doubt := keying_doubt(config, cluster, topic, events):
        return Finding("problem" if doubt.is_fatal else "note", doubt.text)
    return Finding("ok", f"each sampled {named} stays in one partition")


def _of_sample(
    config: Config,
    columns: Columns,
    parts: list[Decoded],
    found: list[str],
    sample: list[dict[str, Any]],
) -> Iterator[Finding]:
    if not parts:
        yield Finding("note", "there are no records yet, so the fields were not tried")
        return
    batch = concat([part.batch for part in parts])
    rejects = Counter(reason for part in parts for reason in part.rejects.reasons)
    total = len(batch) + rejects.total()
    level: Level = "ok" if len(batch) > total / 2 else "problem"
    yield Finding(
        level,
        f"{len(batch):,} of {total:,} sampled {'events' if config.input else 'records'} are usable",
    )
    for reason, count in rejects.most_common():
        text = f"{count:,} rejected, {reason}: {EXPLANATIONS[reason]}"
        if reason == "bad_time" and columns.bad_time:
            text += f", such as {columns.bad_time[1]!r}"
        yield Finding("note", text)
    for path in columns.fields.paths if found else ():
        if path in columns.unseen:
            yield Finding("problem", f"no sampled record has {path!r}. {suggestion(path, found)}")
        elif len(batch):
            yield from _of_field(config, columns, batch, path)
    refuse_lookalikes(columns, batch)
    if len(batch):
        yield from _of_filters(config, batch)
        for monitor in config.monitors if not columns.unseen else ():
            yield from of_fleet(monitor, batch)
        yield from (Finding("problem", text) for text in mistakes(config, sample, batch))
        table = _table(batch.take(slice(-SHOWN_EVENTS, None)))
        yield Finding("ok", f"the last events, as parsed:\n{table}")


def _of_field(config: Config, columns: Columns, batch: Batch, path: str) -> Iterator[Finding]:
    """Judged among the events of the monitors that read it."""
    filters = [each.filter for each in config.monitors if path in (*each.numbers, *each.texts)]
    if filters and all(filters):
        batch = batch.take(np.flatnonzero(np.any([passes(f, batch) for f in filters if f], axis=0)))
    if not len(batch):
        return
    missing = 0.0
    if path in batch.numbers:
        missing = float(np.isnan(batch.numbers[path]).mean())
    elif path in batch.texts:
        missing = float((batch.texts[path].hashes == 0).mean())
    if path in columns.unread:
        text = f"{path} holds text that is no number, such as {columns.unread[path][1]!r}"
        yield Finding("problem" if missing == 1 else "note", text)
    elif missing:
        vital = any(path in (*each.key_fields, *each.feature_names) for each in config.monitors)
        level: Level = "problem" if missing == 1 and vital else "note"
        yield Finding(level, f"{path} is missing from {missing:.1%} of the events")


def _of_filters(config: Config, batch: Batch) -> Iterator[Finding]:
    idle = [
        each for each in config.monitors if each.filter and not passes(each.filter, batch).any()
    ]
    level: Level = "problem" if len(idle) == len(config.monitors) else "note"
    for monitor in idle:
        yield Finding(level, f"{monitor.name}: `{monitor.where}` passes none of the sample")


def _table(batch: Batch) -> str:
    columns = [["time", *map(iso, batch.times.tolist())]] if batch.times[0] != NO_TIME else []
    for path, texts in batch.texts.items():
        if path == "buckets":  # which are packed
            continue
        columns.append([path, *(texts[row] for row in range(len(batch)))])
    for path, values in batch.numbers.items():
        columns.append([path, *(f"{each:.8g}" for each in values)])
    cells = [[printable(cell or "")[:WIDEST_CELL] for cell in column] for column in columns]
    widths = [max(map(len, column)) for column in cells]
    rows = zip(*cells, strict=True)
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
