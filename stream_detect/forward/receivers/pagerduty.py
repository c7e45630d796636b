"""PagerDuty's Events API v2. The incident is the `dedup_key`, so sending twice does no harm.

A trigger with the key of an open alert notifies nobody, so each further `firing` has its own.
"""

import logging
import time
from typing import Any

from stream_detect.engine.alerting.alerts import is_repeated
from stream_detect.engine.output import Alert
from stream_detect.forward.entry import Entry
from stream_detect.forward.history import LONGEST_INCIDENT_SECONDS
from stream_detect.forward.receivers.base import Receiver
from stream_detect.forward.receivers.endpoint import Endpoint
from stream_detect.forward.receivers.message import Sender, message_of
from stream_detect.forward.receivers.text import clipped, inert

log = logging.getLogger(__name__)

EVENTS_URL = "https://events.pagerduty.com/v2/enqueue"
KEY_LENGTH, LONGEST_SUMMARY, LONGEST_NAME = 32, 1024, 255
SEVERITIES = ("critical", "error", "warning", "info")


class PagerDuty(Receiver):
    gap_seconds = 0.5

    def __init__(self, endpoint: Endpoint, sender: Sender, routing_key: str) -> None:
        super().__init__([endpoint], sender)
        self._routing_key = routing_key
        self._repeats: dict[str, dict[str, Entry]] = {}  # by open incident and `dedup_key`
        if len(routing_key) != KEY_LENGTH:
            log.warning("PagerDuty may refuse the routing key: it is not %d characters", KEY_LENGTH)

    @property
    def destination(self) -> str:
        return f"{super().destination} {self._routing_key}"

    def send(self, entries: list[Entry]) -> None:
        for entry in entries:
            page = entry.alert
            if page["status"] == "firing":
                self._post(_dedup_key(page), self._trigger(page))
                continue
            for key in [_dedup_key(page), *self._repeats.get(page["incident"], ())]:
                self._post(key, {"event_action": "resolve"})

    def remember(self, entry: Entry, delivered_at: float) -> None:
        page = entry.alert
        if page["status"] != "firing":
            self._repeats.pop(page["incident"], None)
        elif is_repeated(page):
            self._repeats.setdefault(page["incident"], {})[_dedup_key(page)] = entry

    def followed(self) -> list[Entry]:
        oldest = time.time() - LONGEST_INCIDENT_SECONDS
        entries = (entry for each in self._repeats.values() for entry in each.values())
        return [entry for entry in entries if entry.written_at > oldest]

    def _post(self, key: str, event: dict[str, Any]) -> None:
        self.endpoints[0].post({"routing_key": self._routing_key, "dedup_key": key} | event)

    def _trigger(self, page: Alert) -> dict[str, Any]:
        message = message_of(page, self.sender)
        severity = (page.get("annotations", {}) | page.get("labels", {})).get("severity", "")
        payload = {
            "summary": clipped(f"{message.subject}: {message.summary}", LONGEST_SUMMARY),
            "source": inert(page["key"] or page["monitor"], LONGEST_NAME),
            "severity": severity.lower() if severity.lower() in SEVERITIES else "error",
            "timestamp": page["time"],
            "component": inert(page["monitor"], LONGEST_NAME),
            "group": self.sender.name,
            "class": inert(page["kind"], LONGEST_NAME),
            "custom_details": message.facts | ({"to mute": message.mute} if message.mute else {}),
        }
        return {
            "event_action": "trigger",
            "client": "stream-detect",
            "payload": {name: value for name, value in payload.items() if value},
            "links": [{"href": url, "text": name} for name, url in message.links.items()],
        }


def _dedup_key(page: Alert) -> str:
    key: str = f"{page['incident']}/{page['id']}" if is_repeated(page) else page["incident"]
    return key[:LONGEST_NAME]
