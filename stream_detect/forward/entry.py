"""An alert or a page, with where and when it was written."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec
from kafka import TopicPartition

from stream_detect.engine.output import Alert
from stream_detect.kafka.clients.batches import ConsumerRecord
from stream_detect.kafka.state.reported import PAGES_HEADER

log = logging.getLogger(__name__)

Offsets = Mapping[TopicPartition, int]


class _Member(msgspec.Struct):
    key: str


class _Group(msgspec.Struct):
    by: dict[str, str]
    monitors: list[str]
    size: int
    members: list[_Member]


class Essentials(msgspec.Struct):
    """What a record must hold to be taken for an alert."""

    id: str
    incident: str
    status: str
    kind: str
    monitor: str
    summary: str
    key: str
    time: str | None
    score: float | None = None
    source: dict[str, Any] = {}
    include: dict[str, Any] = {}
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    group: _Group | msgspec.UnsetType = msgspec.UNSET


@dataclass(frozen=True)
class Entry:
    partition: TopicPartition
    offset: int
    written_at: float  # seconds since the epoch
    alert: Alert
    paged_in: str | None = None  # the topic that got the alert's page, if a pager took it
    since: Offsets | None = None  # reading from here gives this entry, and all that came after it

    @cached_property
    def happened_at(self) -> float:
        try:
            return datetime.fromisoformat(self.alert["time"]).timestamp()
        except (TypeError, ValueError, OverflowError):
            return self.written_at

    @property
    def opens_incident(self) -> bool:
        """Under `emit: events`, an alert is its own incident, and nothing resolves it."""
        return bool(self.alert["status"] == "firing" and self.alert["incident"] != self.alert["id"])


def entry_of(partition: TopicPartition, record: ConsumerRecord) -> Entry | None:
    try:
        alert = msgspec.json.decode(record.value or b"")
        msgspec.convert(alert, Essentials)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        where = f"{partition.topic}, partition {partition.partition}, offset {record.offset}"
        log.warning("Passing over a record that is not an alert (%s)", where)
        return None
    paged_in = (dict(record.headers).get(PAGES_HEADER) or b"").decode(errors="replace")
    return Entry(partition, record.offset, record.timestamp / 1000, alert, paged_in or None)
