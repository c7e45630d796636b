"""Feedback carries an incident's alerts, so that it means the same whenever it is read."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

import msgspec

from stream_detect.config.commands import essentials
from stream_detect.engine.output import Alert
from stream_detect.errors import UserError
from stream_detect.kafka.clients.log_reader import LogReader
from stream_detect.kafka.control.console import Console
from stream_detect.kafka.control.entries import MOST_BYTES
from stream_detect.kafka.state.reported import all_reports
from stream_detect.kafka.topics import settings_of
from stream_detect.pages import members_of

ROOM_BYTES = MOST_BYTES * 7 // 8  # the rest is for a group's labels


def find(console: Console, incident: str) -> tuple[Alert, list[Alert]]:
    """The incident's latest alert or page, and the alerts of all that it stands for."""
    kafka = settings_of(console.config)
    pages = _alerts(console, kafka.pages_topic) if console.config.has_labels else iter(())
    own = [page for page in pages if page["incident"] == incident and page["kind"] == "group"]
    alerts = _alerts(console, kafka.alert_topic)
    if own:
        page = own[-1]
        listed = {member["incident"] for member in page["group"]["members"]}
        began = page["group"]["first"]
        found = members_of(
            page, (a for a in alerts if a["time"] >= began or a["incident"] in listed)
        )
    else:
        own = found = [alert for alert in alerts if alert["incident"] == incident]
    if not found:
        raise UserError(
            f"{kafka.alert_topic} holds no alert of the incident {incident!r}. Give the `incident` "
            "of an alert or a page that the topic's retention has not yet removed"
        )
    return own[-1], found


def fitted(alerts: list[Alert]) -> list[Alert]:
    """What feedback needs of them, for as many as a command has room for, in their order.

    Every incident's strongest comes before any incident's second, and the strongest come first.
    """
    ranks: dict[str, int] = defaultdict(int)
    ranked: list[tuple[int, int, int]] = []
    for at in sorted(range(len(alerts)), key=lambda at: -_strength(alerts[at])):
        ranks[alerts[at]["incident"]] += 1
        ranked.append((ranks[alerts[at]["incident"]], len(ranked), at))
    needed = essentials(alerts)
    kept, size = [], 0
    for _, _, at in sorted(ranked):
        if (size := size + len(msgspec.json.encode(needed[at])) + 1) > ROOM_BYTES:
            break
        kept.append(at)
    return [needed[at] for at in sorted(kept)]


def _strength(alert: Alert) -> float:
    return float(alert["score"] or 0) if alert["status"] == "firing" else -1


def _alerts(console: Console, topic: str) -> Iterator[Alert]:
    kafka = settings_of(console.config)
    with closing(LogReader(kafka)) as reader:
        for report in all_reports(reader.read_all(console.cluster, topic), kafka.topic):
            yield report.alert
