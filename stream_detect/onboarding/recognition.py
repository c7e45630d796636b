"""Which feed some records are, as the `input` that reads them."""

import re
from collections import Counter
from typing import Any

import numpy as np
from msgspec.structs import replace

from stream_detect.config.input import FeedName, Input, Series
from stream_detect.errors import UserError
from stream_detect.events.cells import INSTANT, KIND, Spans
from stream_detect.events.feeds import Feed
from stream_detect.events.objects import document, flattened, opened
from stream_detect.events.roles import mostly, profiles
from stream_detect.onboarding.change_logs import base64_columns
from stream_detect.onboarding.logs import message_field

EXAMINED = 200  # records
OTLP: dict[str, FeedName] = {
    "resourceMetrics": "otlp_metrics",
    "resourceSpans": "otlp_spans",
    "resourceLogs": "otlp_logs",
}
NAMES = ("name", "metric", "metric_name", "metricName", "__name__", "measurement")
LABELS = ("labels", "tags", "dimensions", "attributes")
VALUES = ("value", "fields", "values")
COLLECTD = Series(
    name=["plugin", "type"], labels=["host", "plugin_instance", "type_instance"], value="values"
)
CHANGE = {"op", "source"}
INFLUX_OR_GRAPHITE = r"(\S+ [^ =]+=\S+|[\w.;=-]+ [-\d.e]+) \d{10,19}"
PROMETHEUS = r"# (HELP|TYPE) .*|[a-z_:]\w*(\{.*\})? ([-+\d.e]+|NaN|.Inf)( \d{13})?"
METRIC_LINE = re.compile(rf"({INFLUX_OR_GRAPHITE}|{PROMETHEUS})\s*")

Object = dict[str, Any]


def recognise(records: Spans, is_binary: bool = False) -> Input | None:
    """None if they are plain events, or nothing that is known. Binary ones come as JSON."""
    records = records.take(np.flatnonzero(records.ends > records.starts)[:EXAMINED])
    written = list(map(document, records.values()))
    documents = [each for each in map(opened, written) if isinstance(each, dict | list)]
    if is_binary:  # its schema deals with a change log's decimals
        is_change = _shared([each for each in documents if isinstance(each, dict)]) >= CHANGE
        return None if is_change else _of_arrays(documents)
    if len(documents) >= len(written) / 2:
        in_strings = (
            Input(unnest=".") if mostly(isinstance(each, str) for each in written) else None
        )
        return _of_json(documents) or in_strings if documents else None
    return _of_protobuf(records) or _of_text(records)


def _of_protobuf(records: Spans) -> Input | None:
    """Nothing names the signal, but only the right one finds the events' times."""
    if not mostly(value.startswith(b"\n") for value in records.values()):
        return None
    for feed in OTLP.values():
        cells = Feed(Input(feed=feed), ["time"]).cells(*records)
        if (cells.table[:, 0, KIND] == INSTANT).sum() > len(cells.table) / 2:
            return Input(feed=feed)
    return None


def _of_text(records: Spans) -> Input | None:
    import polars as pl  # which is slow to import

    from stream_detect.events.feeds.lines import PATTERNS, groups

    lines = [value.decode(errors="replace") for value in records.values()]
    if mostly(bool(METRIC_LINE.fullmatch(line)) for line in lines):
        raise UserError(
            "these are metrics in a line protocol, of InfluxDB, Graphite or Prometheus, "
            "which is not read. "
            'Have the producer write JSON; in Telegraf, that is data_format = "json"'
        )
    if not mostly(not re.search("[\0-\x08]", line) for line in lines):
        return None
    if sum(map(_is_wordy, lines)) <= len(lines) / 2:
        return None
    # The lines of a stack trace have no header, and may well be most.
    heads = pl.Series([line for line in lines if not line[:1].isspace()], dtype=pl.String)
    fitting = (name for name in PATTERNS if groups(heads, name)["time"].count() > len(heads) / 2)
    return Input(feed="text", pattern=next(fitting, None))


def _is_wordy(line: str) -> bool:
    """Unlike a row of CSV, whose date may have spaces too."""
    words = [word for word in line.split() if re.search(r"[^\W\d]", word) and "," not in word[:-1]]
    return len(words) >= 2 or (bool(words) and not line.isascii() and "," not in line)


def _of_json(documents: list[Any]) -> Input | None:
    objects = [each for each in documents if isinstance(each, dict)]
    shared = _shared(objects)
    if signals := OTLP.keys() & shared:
        return Input(feed=OTLP[min(signals)])
    if {"schema", "payload"} <= shared:
        return Input(feed="connect")
    if shared >= CHANGE:
        rows = [dict(flattened(each)) for each in objects]
        scaled = any(path.endswith(".scale") for row in rows for path in row)
        decimals = dict.fromkeys(base64_columns(rows), 0)
        return Input(feed="connect", decimals=decimals) if decimals or scaled else None
    return _of_arrays(documents)


def _of_arrays(documents: list[Any]) -> Input | None:
    settings = Input(unnest="." if any(isinstance(each, list) for each in documents) else None)
    objects = [item for each in documents for item in _items(each) if isinstance(item, dict)]
    prefix = ""
    while not (series := _series(objects, prefix)) and (array := _array_of_events(objects)):
        prefix += f"{array}."
        settings = Input(unnest=prefix[:-1])
        inner = (_items(dict(flattened(each)).get(array, each)) for each in objects)
        objects = [item for items in inner for item in items if isinstance(item, dict)]
    return replace(settings, series=series) if series or settings.unnest else None


def _items(value: Any) -> list[Any]:
    return items if isinstance(items := opened(value), list) else [value]


def _shared(objects: list[Object]) -> set[str]:
    """The members that most have."""
    counts = Counter(name for each in objects for name in each)
    return {name for name, count in counts.items() if count > len(objects) / 2}


def _series(objects: list[Object], prefix: str) -> Series | None:
    shared = _shared(objects)
    if any(isinstance(each.get("metrics"), list) for each in objects):  # batches among singles
        return None
    if {"plugin", "values", "host"} <= shared and not prefix:
        return COLLECTD
    name, labels, value = (
        next(filter(shared.__contains__, each), "") for each in (NAMES, LABELS, VALUES)
    )
    labelled = labels and mostly(isinstance(opened(each.get(labels)), dict) for each in objects)
    if not (name and value and labelled):
        return None
    return Series(name=prefix + name, labels=prefix + labels, value=prefix + value)


def _array_of_events(objects: list[Object]) -> str | None:
    """The fullest array that nearly all records have, and whose items could be watched."""
    rows, arrays = [dict(flattened(each)) for each in objects], dict[str, list[Any]]()
    for row in rows:
        for path, value in row.items():
            if isinstance(items := opened(value), list) and items:
                arrays.setdefault(path, []).extend(items[:EXAMINED])
    own = profiles(rows)
    has_numbers = any(each.role == "number" for each in own)
    has_id = any(each.words[-1:] == ["id"] and each.distinct == len(rows) for each in own)

    def holds_events(path: str) -> bool:
        items = [item for item in arrays[path] if isinstance(item, dict)][:1000]
        if not items:
            return not has_numbers and all(type(item) in (int, float) for item in arrays[path])
        pairs = zip(rows, objects, strict=True)
        if not mostly(path in row or each.keys() >= items[0].keys() for row, each in pairs):
            return False
        roles = {each.role for each in profiles(items)}
        if "time" in roles or (has_numbers and has_id):  # the lines of an order are no events
            return "time" in roles
        return "number" in roles or bool(message_field(profiles(items)) or _array_of_events(items))

    return max(filter(holds_events, arrays), key=lambda path: len(arrays[path]), default=None)
