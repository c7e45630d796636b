"""The replicas of an Alertmanager."""

import logging
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from stream_detect.engine.alerting.alerts import is_repeated
from stream_detect.errors import UserError
from stream_detect.forward.entry import Entry
from stream_detect.forward.history import LONGEST_INCIDENT_SECONDS
from stream_detect.forward.receivers.base import Receiver
from stream_detect.forward.receivers.endpoint import Endpoint, Unavailable
from stream_detect.forward.receivers.message import Sender, mute_command
from stream_detect.metrics.label_names import beside

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Announced:
    firing: Entry
    announced_at: float


class Alertmanager(Receiver):
    """Alertmanager resolves what it has not heard of for 5 minutes, so open incidents are resent.

    It also never notifies of an alert that ends within its route's `group_wait` or
    `group_interval`. A spike is over sooner, so every incident stays active for `hold_seconds`.
    And it notifies only of new labels, so each further `firing` alert is an alert of its own there.
    """

    batch_size = 500

    def __init__(self, endpoints: list[Endpoint], sender: Sender, hold_seconds: float) -> None:
        super().__init__(endpoints, sender)
        self._hold_seconds = hold_seconds
        self._open: dict[str, dict[str, Announced]] = {}  # by incident and `_repeat`

    def send(self, entries: list[Entry]) -> None:
        now = time.time()
        new: dict[str, dict[str, Announced]] = {}
        posts = {}
        for entry in entries:
            alert, name = entry.alert, entry.alert["incident"]
            if alert["status"] == "firing":
                new.setdefault(name, {})[_repeat(alert)] = Announced(entry, now)
                ends_at = None if entry.opens_incident else now + max(self._hold_seconds, 1)
                posts[name, _repeat(alert)] = self._postable(alert, now, ends_at)
                continue
            posts[name, ""] = self._postable(alert, now, now)  # in case its first is not known
            for repeat, known in (self._open.get(name, {}) | new.get(name, {})).items():
                ends_at = max(now, known.announced_at + self._hold_seconds)
                posts[name, repeat] = self._postable(known.firing.alert, now, ends_at)
                posts[name, repeat]["annotations"]["resolution"] = alert["summary"]
        self._post(list(posts.values()))

    def remember(self, entry: Entry, delivered_at: float) -> None:
        if entry.alert["status"] != "firing":
            self._open.pop(entry.alert["incident"], None)
        elif entry.opens_incident:
            announced = self._open.setdefault(entry.alert["incident"], {})
            announced[_repeat(entry.alert)] = Announced(entry, delivered_at)

    def greet(self) -> None:
        self._post([])

    def keep_alive(self) -> None:
        now = time.time()
        self._open = {
            name: announced
            for name, announced in self._open.items()
            if any(now - a.firing.written_at < LONGEST_INCIDENT_SECONDS for a in announced.values())
        }
        posts = [self._postable(entry.alert, now, None) for entry in self.followed()]
        # An empty list is posted too, so that an outage shows before there is an incident.
        for start in range(0, len(posts) or 1, self.batch_size):
            self._post(posts[start : start + self.batch_size])

    def followed(self) -> list[Entry]:
        return [each.firing for announced in self._open.values() for each in announced.values()]

    def _postable(self, alert: dict[str, Any], now: float, ends_at: float | None) -> dict[str, Any]:
        """Labels are an alert's identity, so whatever may change goes in the annotations."""
        labels = {name: alert.get(name) for name in ("monitor", "kind", "key", "incident")}
        labels |= {"alertname": f"StreamDetect{alert['kind'].title()}", "name": self.sender.name}
        labels["repeat"] = _repeat(alert)
        notes = {name: alert.get(name) for name in ("summary", "score", "time")}
        notes |= {"resolution": None, "mute": mute_command(alert, self.sender.path)}
        notes |= {f"include_{name}": value for name, value in alert.get("include", {}).items()}
        notes |= {f"source_{name}": value for name, value in alert.get("source", {}).items()}
        # The event's own time is not the start: it may be ahead of the end, which is refused.
        post: dict[str, Any] = {
            "labels": _texts(labels, alert.get("labels", {})),
            "annotations": _texts(notes, alert.get("annotations", {})),
        }
        if ends_at is not None:
            post |= {"startsAt": _rfc3339(now), "endsAt": _rfc3339(ends_at)}
        return post

    def _post(self, posts: list[dict[str, Any]]) -> None:
        """Replicas do not pass alerts on to each other, but one that has them will notify."""
        failures: list[Exception] = []
        for endpoint in self.endpoints:
            try:
                endpoint.post(posts)
            except (Unavailable, UserError) as failure:
                failures.append(failure)
        if len(failures) == len(self.endpoints):
            raise next((each for each in failures if isinstance(each, Unavailable)), failures[0])
        for each in failures:
            log.warning("One replica did not take the alerts: %s", each)


def _repeat(alert: dict[str, Any]) -> str:
    """Tells an incident's further `firing` alerts apart. It is empty for the first."""
    return str(alert["id"]) if is_repeated(alert) else ""


def _texts(own: dict[str, Any], users: dict[str, str]) -> dict[str, str]:
    """Alertmanager takes only text, under names made of letters, digits and underscores."""
    legal = {re.sub(r"[^A-Za-z0-9_]", "_", name): value for name, value in own.items()}
    return {
        name: str(value) for name, value in beside(legal, users).items() if value not in (None, "")
    }


def _rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
