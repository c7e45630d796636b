"""What the alert topic says of incidents, where no state can say it."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from stream_detect.engine.output import Alert
from stream_detect.events.records import Records
from stream_detect.kafka.clients.split import headers_of

WRITER_HEADER = "ce_deployment"  # the configuration's name
PAGES_HEADER = "ce_pages"  # the pages topic, on an alert that reaches people through that


class Reported(NamedTuple):
    writer: str | None  # the first release did not say
    alert: Alert
    is_paged: bool = False


class _Source(msgspec.Struct):
    topic: str | None


class _Essentials(msgspec.Struct):
    id: str
    incident: str
    status: str
    kind: str
    monitor: str
    key: str
    time: str
    score: float | None
    summary: str
    fields: list[dict[str, Any]]
    source: _Source


def reports(log: Iterable[Records], topic: str) -> Iterator[Reported]:
    """Those of incidents. Under `emit: events` an alert is its own, and never resolves."""
    return (each for each in all_reports(log, topic) if each.alert["id"] != each.alert["incident"])


def all_reports(log: Iterable[Records], topic: str) -> Iterator[Reported]:
    """The alerts about the input `topic`. Anything else in the log is passed over."""
    for records in log:
        for row in range(len(records)):
            try:
                alert = msgspec.json.decode(records.value(row) or b"")
                found = msgspec.convert(alert, _Essentials)
            except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
                continue
            if found.source.topic == topic:
                headers = headers_of(records, row)
                yield Reported(headers.get(WRITER_HEADER), alert, PAGES_HEADER in headers)


def still_open(known: Iterable[Alert], reported: Iterable[Reported], name: str) -> list[Alert]:
    """The first alert of each key's last incident, unless it is resolved.

    Silences, limits and departures from peers are left out, as `Engine.open_incidents` does.
    `known` were open before, and the log may no longer reach back to them.
    """
    firing = {(alert["monitor"], alert["key"]): alert for alert in known}
    for writer, alert, _ in reported:
        is_apart = alert["kind"] in ("silence", "limit") or alert.get("cause") == "peers"
        if writer not in (name, None) or is_apart:
            continue
        key = alert["monitor"], alert["key"]
        is_open = key in firing and firing[key]["incident"] == alert["incident"]
        if alert["status"] == "firing" and not is_open:
            firing[key] = as_first(alert)
        elif alert["status"] != "firing" and is_open:
            del firing[key]
    return list(firing.values())


def as_first(alert: Alert) -> Alert:
    """Where the log has lost an incident's first alert, a further one stands in for it."""
    first = dict(alert)
    first["time"] = first.pop("started", alert["time"])
    return first
