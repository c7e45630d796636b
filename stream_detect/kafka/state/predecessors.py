"""After a change of `name`, resolves the incidents that were left open under the old one.

A predecessor sent alerts of the same monitors, about the same input, to the same topic, and has
stopped. Its state is never touched.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import closing

from kafka.errors import TopicAuthorizationFailedError

from stream_detect.engine.alerting.alerts import given_up
from stream_detect.engine.output import Alert
from stream_detect.kafka import clients
from stream_detect.kafka.clients.log_reader import LogReader
from stream_detect.kafka.state.reported import Reported, as_first, reports
from stream_detect.kafka.task import Task
from stream_detect.kafka.topics import Cluster, Layout

log = logging.getLogger(__name__)

WAIT_SECONDS = 3600  # one that works on for longer is a neighbour
LOOK_SECONDS = 5
MOST_RECORDS = 200_000  # of each partition, since no event is scored meanwhile


class Predecessors:
    """Those of one output topic. A task that has this duty has `progress.inherits_until`.

    That is the input's first partition for the alerts, and the pager for the pages.
    """

    def __init__(self, layout: Layout, cluster: Cluster, topic: str) -> None:
        self._layout, self._cluster, self._topic = layout, cluster, topic
        self._working: set[str | None] = set()
        self._look_at = 0.0

    def settle(self, task: Task, at_once: bool = False) -> None:
        """Call it once the task has caught up: it may report the same incidents by itself."""
        if not task.progress.inherits_until or not (at_once or time.monotonic() >= self._look_at):
            return
        self._look_at = time.monotonic() + LOOK_SECONDS
        if not (self._working and all(map(self._is_working, self._working))):
            self._resolve(task)
        if not self._working or time.time() > task.progress.inherits_until:
            task.progress.inherits_until, task.changed = 0, True

    def _resolve(self, task: Task) -> None:
        own, writers = self._layout.config.name, set()
        firing: dict[str, Reported] = {}
        for writer, alert, is_paged in self._reports():
            if writer != own and self._could_be_ours(alert):
                writers.add(writer)
            if alert["status"] == "firing":
                # It belongs to whoever reported it last, as a new name may find it again.
                known = firing.get(alert["incident"])
                first = known.alert if known else as_first(alert)
                firing[alert["incident"]] = Reported(writer, first, is_paged)
            else:
                firing.pop(alert["incident"], None)
        self._working = set(filter(self._is_working, writers))
        stopped = writers - self._working
        left = [r for r in firing.values() if r.writer in stopped and self._could_be_ours(r.alert)]
        if left:
            log.info("Resolving %d incidents that another name left in %s", len(left), self._topic)
        for report in left:
            task.announce([resolved := given_up(report.alert, task.now)])
            if report.is_paged and self._layout.config.has_labels:
                task.outbox.paged.add(resolved["id"])

    def _reports(self) -> Iterator[Reported]:
        kafka = self._layout.kafka
        topic = self._cluster.describe(self._topic)
        places = topic.all() if topic else []
        firsts, ends = self._cluster.beginnings(places), self._cluster.stable_ends(places)
        try:
            with closing(LogReader(kafka)) as reader:
                for place, end in ends.items():
                    start = max(firsts[place], end - MOST_RECORDS)
                    yield from reports(reader.read(place, start, end), kafka.topic)
        except TopicAuthorizationFailedError:
            log.info(
                "%s may not be read. If this configuration had another `name` before, `state "
                "reset` with the old file resolves the incidents that were left open",
                self._topic,
            )

    def _could_be_ours(self, alert: Alert) -> bool:
        for monitor in self._layout.config.monitors:
            if monitor.name == alert["monitor"]:
                if alert["kind"] == "silence":
                    return bool(monitor.silence_us)
                watched = [*monitor.feature_names, *monitor.categories]
                return all(field.get("name") in watched for field in alert["fields"])
        return False

    def _is_working(self, name: str | None) -> bool:
        """A writer without a name may be any group that reads the input."""
        if name is not None:
            return self._cluster.members(name) != []
        groups = {each["group_id"] for each in self._cluster.admin.list_groups()}
        kafka = self._layout.kafka
        topic, client = kafka.topic, (clients.COMMON | kafka.client)["client_id"]
        return any(
            member.client == client and (topic in member.topics or not member.topics)
            for group in groups - {self._layout.config.name}
            for member in self._cluster.members(group) or ()
        )
