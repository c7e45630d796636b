"""Taking over partitions: each goes on exactly where it was, or the user hears why it cannot."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby

from kafka import TopicPartition
from kafka.errors import TopicAuthorizationFailedError

from stream_detect.engine.notes import Raised
from stream_detect.engine.output import Alert, Output
from stream_detect.engine.time.clock import EARLY
from stream_detect.errors import UserError
from stream_detect.kafka.clients.log_reader import LogReader
from stream_detect.kafka.control.log import ControlLog
from stream_detect.kafka.group import Committed
from stream_detect.kafka.paging import PagerTask
from stream_detect.kafka.state import predecessors, replay, reported, store
from stream_detect.kafka.state.store import Manifest, Stored
from stream_detect.kafka.task import Outbox, Progress, ShuffleTask, Task
from stream_detect.kafka.tasks import Tasks
from stream_detect.kafka.topics import Cluster, Layout
from stream_detect.state.snapshot import DamagedError

log = logging.getLogger(__name__)

RESET = "`stream-detect state reset CONFIG`"
RESUME = "`stream-detect state resume CONFIG`"


class StateError(UserError):
    """The stored state does not fit the cluster. The message names the command that mends it."""


@dataclass(frozen=True)
class Mending:
    """What the user has allowed, through `stream-detect state`."""

    resume: bool = False  # go on with the topics and offsets as they are now
    reset: str | None = None  # a monitor to relearn


class Restorer:
    """`pulse` is called between fetches, and may raise to interrupt a restore."""

    def __init__(
        self, layout: Layout, cluster: Cluster, pulse: Callable[[], None] = lambda: None
    ) -> None:
        self.tasks = Tasks(layout)
        self.control = ControlLog(layout.config, cluster)
        self._layout, self._cluster = layout, cluster
        self._logs = LogReader(layout.kafka, pulse)

    def close(self) -> None:
        self._logs.close()

    def stored(self, wanted: Sequence[TopicPartition]) -> Iterator[tuple[TopicPartition, Stored]]:
        """Fetch the group's offsets first: that waits for a former owner's last transaction."""
        home_of = self._layout.state_partition
        homes = set(map(home_of, wanted))
        beginnings, ends = self._cluster.beginnings(homes), self._cluster.ends(homes)
        for home, partitions in groupby(sorted(wanted, key=home_of), home_of):
            records = self._logs.read(home, beginnings[home], ends[home])
            yield from store.collect(records, partitions).items()

    def restore(
        self,
        committed: Mapping[TopicPartition, Committed | None],
        mending: Mending = Mending(),
    ) -> Iterator[Task]:
        """A task for each partition. One without `progress.snapshot` must be saved at once."""
        beginnings, ends = self._cluster.beginnings(committed), self._cluster.ends(committed)
        for partition, stored in self.stored(list(committed)):
            offset, present = committed[partition], range(beginnings[partition], ends[partition])
            with self._damage_explained(partition):
                if stored.exists:
                    task = self._resumed(partition, stored, offset, present, mending)
                else:
                    task = self._fresh(partition, stored, offset, present)
            if task.progress.offset < present.start:
                log.error(
                    "%s: offsets %d to %d were deleted before they were read, and are not scored",
                    *(task.label, task.progress.offset, present.start - 1),
                )
                lost = present.start - task.progress.offset
                _move(task, present.start)
                task.outbox.lost += lost
            task.committed = offset or Committed(task.progress.offset)
            yield task

    def peek(self, partitions: Sequence[TopicPartition]) -> Iterator[Task]:
        """The tasks that have state, under the settings that they last ran with."""
        for partition, stored in self.stored(partitions):
            if not stored.exists:
                continue
            try:
                yield self._replayed(partition, stored)
            except DamagedError:  # the read may have ended inside a worker's transaction
                [(_, stored)] = self.stored([partition])
                with self._damage_explained(partition):
                    yield self._replayed(partition, stored)

    def farewell(self, partitions: Sequence[TopicPartition]) -> list[Outbox]:
        """What resolves the open incidents and pages, as far as the state can be read."""
        outboxes: dict[str, Outbox] = {}
        pager = None
        for task in self._readable(partitions):
            for monitor in task.monitors:
                if output := task.engine.forget(monitor.name, None):
                    task.emit(output)
            outboxes[task.label] = task.outbox
            if isinstance(task, PagerTask) and task.partition.partition == 0:
                pager = task
        if pager:
            self._read_on(pager)
            pager.close({label: outbox.notes for label, outbox in outboxes.items()})
        else:
            for outbox in outboxes.values():
                outbox.paged.clear()
        return list(outboxes.values())

    def _readable(self, partitions: Sequence[TopicPartition]) -> Iterator[Task]:
        for partition, stored in self.stored(partitions):
            try:
                if stored.exists:
                    yield self._replayed(partition, stored)
            except (DamagedError, UserError) as error:
                log.warning("Open incidents of %s/%d stay unresolved: %s", *partition, error)

    def _read_on(self, task: Task) -> None:
        """To the partition's end, or to a record that cannot be read."""
        partition = task.partition
        start = max(task.progress.offset, self._cluster.beginnings([partition])[partition])
        end = self._cluster.ends([partition])[partition]
        with suppress(UserError):
            for records in self._logs.read(partition, start, end):
                task.feed(records, end)

    def _replayed(
        self, partition: TopicPartition, stored: Stored, reset: str | None = None
    ) -> Task:
        manifest, progress = stored.open()
        task = replay.load(self.tasks, partition, manifest, stored.blocks, reset)
        start, end = manifest.offset, progress.offset
        if self._was_recreated(partition, manifest):
            end = start
        elif start < end:
            start = max(start, self._cluster.beginnings([partition])[partition])
            end = min(end, self._cluster.ends([partition])[partition])
        is_exact = manifest.replays_exactly
        known = [] if is_exact else task.engine.open_incidents()
        self.control.refresh_if_allowed()
        replay.replay(task, progress, self._logs.read(partition, start, end), self.control)
        if not is_exact:
            log.info("%s: another version wrote its state, which is kept", task.label)
            if task.unsaved and task.monitors:
                self._agree_with_alerts(task, known)
            progress.snapshot = b""
        return task

    def _agree_with_alerts(self, task: Task, known: list[Alert]) -> None:
        """After a replay by other code than that which sent the alerts, those have the last word.

        `known` were open at the snapshot.
        """
        kafka = self._layout.kafka
        reports = reported.reports(
            self._logs.read_all(self._cluster, kafka.alert_topic), kafka.topic
        )
        try:
            firing = reported.still_open(known, reports, self._layout.config.name)
        except TopicAuthorizationFailedError:
            log.warning(
                "%s: its worker did not stop cleanly, and %s may not be read. Incidents that began "
                "or ended since the snapshot may be reported twice or stay unresolved",
                *(task.label, kafka.alert_topic),
            )
            # An incident that nobody has heard of would keep its key from alerting.
            heard = {each["incident"] for each in known}
            unheard = [e for e in task.engine.open_incidents() if e["incident"] not in heard]
            task.emit(Output(unheard, [Raised(task.now or EARLY, each) for each in unheard]))
            return
        task.engine.assume_incidents(firing)

    def _fresh(
        self,
        partition: TopicPartition,
        stored: Stored,
        committed: Committed | None,
        present: range,
    ) -> Task:
        if committed and committed.is_ours:
            raise DamagedError("it is gone, although the group has committed offsets")
        if committed and committed.offset > present.stop:
            raise StateError(
                f"the group's offset in {partition.topic}/{partition.partition} is beyond the "
                f"end. {RESET} starts at the end."
            )
        task = self.tasks.make(partition)
        task.stored = set(stored.blocks)
        if partition.partition == 0 and not isinstance(task, ShuffleTask):
            task.progress.inherits_until = time.time() + predecessors.WAIT_SECONDS
        # A shuffle, and a partition that was added later, hold nothing from before the group.
        kafka = self._layout.kafka
        original = partition.topic == kafka.topic and (
            partition.partition < self._layout.state.partitions
        )
        if committed:
            _move(task, committed.offset)
        else:
            _move(task, present.stop if original and kafka.start == "latest" else present.start)
        return task

    def _resumed(
        self,
        partition: TopicPartition,
        stored: Stored,
        committed: Committed | None,
        present: range,
        mending: Mending,
    ) -> Task:
        manifest, progress = stored.open()
        mishap = self._mishap(partition, manifest, progress, committed, present)
        abandoned = partition.topic != self._layout.kafka.topic and not manifest.spec.monitors
        if mishap and not (mending.resume or abandoned):
            raise StateError(f"{partition.topic}/{partition.partition}: {mishap}")
        task = self._replayed(partition, stored, mending.reset)
        task = replay.update(self.tasks, task, mending.reset)
        if self._was_recreated(partition, manifest):
            _move(task, present.start)
        elif mishap:
            _move(task, min(progress.offset, present.stop))
        elif committed is None:
            log.info("%s: the group has no offset; going on from the state topic's", task.label)
        elif committed.offset > progress.offset:
            log.warning(
                "%s: the group's offset was moved on from %d to %d; what lies between is skipped",
                *(task.label, progress.offset, committed.offset),
            )
            _move(task, min(committed.offset, present.stop))
        return task

    def _mishap(
        self,
        partition: TopicPartition,
        manifest: Manifest,
        progress: Progress,
        committed: Committed | None,
        present: range,
    ) -> str | None:
        """Why going on would be wrong, and what mends it."""
        before, now = manifest.spec, self.tasks.specs[partition.topic]
        if self._was_recreated(partition, manifest):
            return (
                f"the topic was deleted and created again. {RESUME} keeps the models and reads "
                f"the new topic from its start; {RESET} learns anew."
            )
        if before.partitions != now.partitions and set(before.monitors) & set(now.monitors):
            return (
                f"the topic went from {before.partitions} to {now.partitions} partitions, so keys "
                f"have moved away from their models. {RESUME} keeps the models of the keys that "
                f"stayed, and the others look silent until they expire; {RESET} learns anew."
            )
        if progress.offset > present.stop:
            return (
                f"it was read up to offset {progress.offset}, but now ends at {present.stop}. "
                f"{RESUME} keeps the models and goes on from the end; {RESET} learns anew."
            )
        if committed and committed.offset < progress.offset:
            return (
                f"the group's offset was moved back from {progress.offset} to {committed.offset}, "
                f"and the models would learn those events twice. {RESET} learns anew from there; "
                f"{RESUME} undoes the move."
            )
        if committed and committed.is_ours and committed.offset > progress.offset:
            raise DamagedError("it is older than the group's offset")
        return None

    @contextmanager
    def _damage_explained(self, partition: TopicPartition) -> Iterator[None]:
        try:
            yield
        except DamagedError as error:
            whose, mend = "", RESET
            if error.monitor:
                whose = f"monitor {error.monitor} on "
                mend = f"`stream-detect state reset CONFIG --monitor {error.monitor}`"
            raise StateError(
                f"the state of {whose}{partition.topic}/{partition.partition} in "
                f"{self._layout.state.name} cannot be used: {error}. If another version wrote it, "
                f"run that one; or learn anew with {mend}."
            ) from None

    def _was_recreated(self, partition: TopicPartition, manifest: Manifest) -> bool:
        before, now = manifest.spec.topic_id, self.tasks.specs[partition.topic].topic_id
        return bool(before and now and before != now)


def _move(task: Task, offset: int) -> None:
    """A replay cannot skip, so a move calls for a new snapshot."""
    task.progress.offset, task.progress.snapshot = offset, b""
