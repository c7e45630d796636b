"""The pages that the report lists, in bounded memory."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass

from stream_detect.engine.alerting.alerts import is_repeated
from stream_detect.engine.output import Alert
from stream_detect.pages import members_of
from stream_detect.report.summary import MonitorSummary, position

MOST_PAGES = 40
MEMBERS_DRAWN = 3
ALERTS_RECALLED = 1000


@dataclass
class ListedPage:
    firing: Alert
    latest: Alert  # its resolution, if it has one
    drawn: list[Alert]  # of the members whose charts it leads to

    @property
    def start(self) -> int:
        return position(self.firing)

    @property
    def end(self) -> int | None:
        over = self.latest["status"] == "resolved" or self.firing["id"] == self.firing["incident"]
        return position(self.latest) if over else None

    @property
    def size(self) -> int:
        return int(self.latest.get("group", {}).get("size", 1))

    @property
    def weight(self) -> tuple[int, float]:
        """A silence or a limit has no score, but is no matter of chance."""
        scores = self.firing["score"], self.latest["score"]
        return self.size, math.inf if None in scores else max(scores)


class Timeline:
    def __init__(self, summaries: Mapping[str, MonitorSummary]) -> None:
        self.summaries = summaries
        self.kinds: Counter[str] = Counter()
        self.repeats = 0  # pages that told more of an open incident
        self._entries: dict[str, ListedPage] = {}
        self._recent: deque[Alert] = deque(maxlen=ALERTS_RECALLED)

    def add_alerts(self, alerts: list[Alert]) -> None:
        firing = (alert for alert in alerts if alert["status"] == "firing")
        self._recent.extend(filter(self.has_chart, firing))

    def add_pages(self, pages: list[Alert]) -> None:
        for page in pages:
            if entry := self._entries.get(page["incident"]):
                entry.latest = page
            elif page["status"] == "firing":
                self._entries[page["incident"]] = ListedPage(page, page, self._choose(page))
            self.kinds[page["kind"]] += page["status"] == "firing"
            self.repeats += is_repeated(page)
        if pages:
            # One that is still open may yet grow, so more are kept than are shown.
            heaviest = self._heaviest(5 * MOST_PAGES)
            self._entries = {entry.firing["incident"]: entry for entry in heaviest}
            drawn = [alert for entry in heaviest[:MOST_PAGES] for alert in entry.drawn]
            for name, summary in self.summaries.items():
                summary.traces.keep([alert["key"] for alert in drawn if alert["monitor"] == name])

    def has_chart(self, alert: Alert) -> bool:
        summary = self.summaries[alert["monitor"]]
        return bool(summary.monitor.feature_names) and alert["key"] in summary.traces.by_key

    def entries(self) -> list[ListedPage]:
        """In order of time. Of too many, the largest groups and the highest scores are kept."""
        return sorted(self._heaviest(MOST_PAGES), key=lambda entry: entry.start)

    def _heaviest(self, count: int) -> list[ListedPage]:
        return heapq.nlargest(count, self._entries.values(), lambda entry: entry.weight)

    def _choose(self, page: Alert) -> list[Alert]:
        """Those with the longest history first."""
        if page["kind"] != "group":
            return [page]
        found = filter(self.has_chart, members_of(page, self._recent))
        members = {(alert["monitor"], alert["key"]): alert for alert in found}
        return sorted(members.values(), key=self._began_late)[:MEMBERS_DRAWN]

    def _began_late(self, alert: Alert) -> bool:
        return self.summaries[alert["monitor"]].traces.began_late(alert["key"])
