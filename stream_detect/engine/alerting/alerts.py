"""Builds alerts as alert.schema.json describes them, and remembers where each belongs in order."""

from hashlib import blake2b
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from stream_detect.arrays import Ints
from stream_detect.config.monitor import Monitor
from stream_detect.config.units import SECOND, spell_duration
from stream_detect.engine.alerting.explanations import Account, Field, finite, summary
from stream_detect.engine.keys.labels import Labels
from stream_detect.engine.output import Alert, Scored
from stream_detect.engine.points import Points
from stream_detect.events.batch import NO_TIME, Batch
from stream_detect.state import Table
from stream_detect.wording import printable

VERSION = 1
WHOLE_STREAM = "*"  # the key of a silence of all keys

ENDINGS = {
    "normal": "back to normal",
    "adopted": "not back to normal, but taken as the new normal",
    "idle": "no further events",
    "returned": "sending again",
    "expired": "key expired",
    "evicted": "key evicted",
    "forgotten": "key forgotten",
    "dismissed": "marked as false",
}
RECOVERIES = ("normal", "returned", "dismissed")  # after any other ending, the fault may go on

Source = tuple[int, ...]  # a partition, an offset and, in a record of several, an element


class Placed(NamedTuple):
    """An alert, with what decides its place among those of one batch."""

    position: int
    time: int  # of the stream
    key: int  # its hash
    alert: Alert


class Tally(NamedTuple):
    """An incident's totals."""

    flagged: int
    peak: float
    duration: int | None


def headers(alert: Alert) -> list[tuple[str, bytes]]:
    """CloudEvents headers, in binary mode."""
    values = {
        "ce_specversion": "1.0",
        "ce_id": alert["id"],
        "ce_source": f"/stream-detect/{quote(alert['monitor'])}",
        "ce_type": f"stream-detect.{alert['kind']}.{alert['status']}",
        "ce_time": alert["time"],
        "content-type": "application/json",
    }
    return [(name, value.encode()) for name, value in values.items() if value]


def iso(time: int) -> str | None:
    return None if time == NO_TIME else f"{np.datetime64(time // 1000, 'ms')}Z"


def digest(*parts: object) -> str:
    return blake2b(" ".join(map(str, parts)).encode(), digest_size=12).hexdigest()


class Alerts:
    """One monitor's alerts of the current batch."""

    def __init__(
        self, monitor: Monitor, topic: str | None, keys: Table, labels: Labels | None = None
    ) -> None:
        self.placed: list[Placed] = []
        self._monitor, self._topic, self._keys, self._labels = monitor, topic, keys, labels

    def add(self, position: int, time: int, slot: int | None, alert: Alert) -> None:
        key = 0 if slot is None else int(self._keys["hash"][slot])
        self.placed.append(Placed(position, time, key, alert))

    def firing(
        self, points: Points, scored: Scored, rows: Ints, accounts: list[Account]
    ) -> list[Alert]:
        """The alerts for these rows, not yet added."""
        monitor, verdicts = self._monitor, scored.verdicts
        members = {name: own.round(2).tolist() for name, own in verdicts.detectors(rows).items()}
        alerts = []
        for at, row in enumerate(rows.tolist()):
            alert = self.of_point("outlier", points, row)
            alert.update(strength(verdicts.scores.item(row)), **accounts[at].members())
            alert["detectors"] = {
                name: each[at] for name, each in members.items() if finite(each[at]) is not None
            }
            if monitor.emit == "events":
                alert["incident"] = alert["id"]
            alerts.append(alert)
        return alerts

    def of_point(self, kind: str, points: Points, row: int, *subject: str) -> Alert:
        """An alert with no explanation yet. `subject` tells it from others of the same point."""
        monitor, batch = self._monitor, points.batch
        slot, time = points.slots.item(row), points.times.item(row)
        source: Source = points.partitions.item(row), points.offsets.item(row)
        if batch is not None and batch.elements is not None:
            source += (batch.elements.item(row),)
        alert = self._begin(kind, slot, time, source, iso(time), *subject)
        if monitor.window_us:
            alert["window"] = {"start": iso(time - monitor.window_us), "end": alert["time"]}
        if monitor.include and batch is not None:
            alert["include"] = {path: batch.texts[path][row] for path in monitor.include}
        return alert | self._labelled(slot, points.positions.item(row), batch, row)

    def unlike_peers(
        self, slot: int, position: int, time: int, source: Source, fields: list[Field], score: float
    ) -> Alert:
        alert = self._begin("outlier", slot, time, source, iso(time), "peers") | strength(score)
        alert |= {
            "detectors": {"peers": alert["score"]},
            "cause": "peers",
            "fields": fields,
            "summary": summary("peers", fields, 0),
        }
        return alert | self._labelled(slot, position)

    def resolved(
        self, firing: Alert, time: int, reason: str, tally: Tally, source: tuple[int, ...] | None
    ) -> Alert:
        """It repeats the firing alert's explanation, so that it can be read alone."""
        unit = "window" if self._monitor.window_us else "event"
        extent = f"{tally.flagged:,} flagged {unit}{'s' * (tally.flagged > 1)}"
        if tally.duration:
            extent += f" in {spell_duration(tally.duration)}"
        alert = _ended(firing, time, reason, tally.duration) | strength(tally.peak)
        for each in firing.get("adopted", ()):
            extent += printable(
                f"; {each['name']} was {each['old']:.4g} and is now {each['new']:.4g}"
            )
        alert["summary"] = f"{ENDINGS[reason]} after {extent}; began: {firing['summary']}"
        alert["count"], alert["peak"] = tally.flagged, alert["score"]
        if source:
            alert["source"] = self._source(source)
        return alert

    def silent(
        self, position: int, time: int, slot: int | None, heard: int, partition: int, offset: int
    ) -> None:
        alert = self._silence(slot, heard, partition, offset, iso(time))
        alert |= self._labelled(slot, position)
        scope = " from any key" if slot is None else ""
        alert["summary"] = (
            f"no events{scope} for {spell_duration(time - heard)}, since {iso(heard)}"
        )
        self.add(position, time, slot, alert)

    def silence_ended(
        self,
        position: int,
        time: int,
        slot: int | None,
        heard: int,
        partition: int,
        offset: int,
        reason: str,
    ) -> None:
        firing = self._silence(slot, heard, partition, offset, iso(heard))
        firing |= self._labelled(slot, position)
        length = max(time - heard, 0)
        alert = _ended(firing, time, reason, length)
        alert["summary"] = f"{ENDINGS[reason]} after {spell_duration(length)} of silence"
        self.add(position, time, slot, alert)

    def open_silence(self, slot: int | None, heard: int, partition: int, offset: int) -> Alert:
        return self._silence(slot, heard, partition, offset, None) | self._labelled(slot, 0)

    def _silence(
        self, slot: int | None, heard: int, partition: int, offset: int, time: str | None
    ) -> Alert:
        alert = self._begin("silence", slot, heard, (partition, offset), time)
        return alert | {"last_seen": iso(heard)}

    def _begin(
        self,
        kind: str,
        slot: int | None,
        time: int,
        source: Source,
        shown: str | None,
        *subject: str,
    ) -> Alert:
        # The topic stays out of the ids, so that a file of a partition's events gives the same.
        key = WHOLE_STREAM if slot is None else self._keys.objects["name"][slot]
        incident = digest(self._monitor.name, kind, time, *source, slot is None, key, *subject)
        return {
            "version": VERSION,
            "id": digest(incident, "firing"),
            "incident": incident,
            "status": "firing",
            "kind": kind,
            "monitor": self._monitor.name,
            "key": key,
            "time": shown,
            "score": None,
            "p_value": None,
            "summary": "",
            "fields": [],
            "detectors": {},
            "source": self._source(source),
        }

    def _labelled(
        self, slot: int | None, position: int, batch: Batch | None = None, row: int = 0
    ) -> Alert:
        """The key's labels before this position, and those of the event at this row."""
        monitor, labels = self._monitor, {}
        if self._labels and slot is not None:
            labels = self._labels.of(slot, position)
            labels |= {} if batch is None else self._labels.of_event(batch, row)
        added: Alert = {"annotations": monitor.annotations} if monitor.annotations else {}
        if self._labels or monitor.fixed_labels:
            added["labels"] = labels | monitor.fixed_labels
        return added

    def _source(self, source: Source) -> dict[str, Any]:
        names = ("partition", "offset", "element")
        return {"topic": self._topic, **dict(zip(names, source, strict=False))}


def given_up(firing: Alert, now: int | None) -> Alert:
    """Resolves an incident of which only its firing alert is known."""
    alert = over(firing, NO_TIME if now is None else now, "forgotten", None)
    alert["time"] = max(alert["time"] or "", firing["time"])
    alert["summary"] = f"no longer followed; began: {firing['summary']}"
    return alert


def over(firing: Alert, time: int, reason: str, duration: int | None) -> Alert:
    """Resolves an incident that has no tally."""
    extent = f" after {spell_duration(duration)}" if duration else ""
    alert = _ended(firing, time, reason, duration)
    alert["summary"] = f"{ENDINGS[reason]}{extent}; began: {firing['summary']}"
    return alert | {"count": 1, "peak": firing["score"]} if firing["kind"] == "outlier" else alert


def repeated(alert: Alert, first: Alert) -> Alert:
    """A further `firing` alert of an open incident. It keeps its own id."""
    # Labels route an alert, so all of an incident's must go the same way.
    same = {name: first[name] for name in ("incident", "labels") if name in first}
    return alert | same | {"started": first["time"]}


def is_repeated(alert: Alert) -> bool:
    return alert["status"] == "firing" and "started" in alert


def is_recovery(alert: Alert) -> bool:
    """Whether a `resolved` alert or page says that all is well."""
    return alert.get("reason", "normal") in RECOVERIES


def strength(score: float) -> dict[str, float]:
    return {"score": round(score, 3), "p_value": float(f"{10.0**-score:.3g}")}


def _ended(firing: Alert, time: int, reason: str, duration: int | None) -> Alert:
    return firing | {
        "id": digest(firing["incident"], "resolved"),
        "status": "resolved",
        "time": iso(time),
        "reason": reason,
        "started": firing["time"],
        "duration": None if duration is None else duration / SECOND,
    }
