"""The task that hears all others' notes, and groups their alerts into pages."""

from collections.abc import Mapping

from kafka import TopicPartition

from stream_detect.config.commands import Command
from stream_detect.config.kafka import Kafka
from stream_detect.engine.alerting.alerts import given_up
from stream_detect.engine.notes import Note, Raised
from stream_detect.engine.output import Alert
from stream_detect.engine.time.clock import EARLY, NEVER
from stream_detect.events.records import Records
from stream_detect.kafka.shuffle import dispatches
from stream_detect.kafka.shuffle.merge import Watermarks
from stream_detect.kafka.state.task_specs import TaskSpec
from stream_detect.kafka.task import ControlPosition, Task
from stream_detect.pages import Pager
from stream_detect.state import State

PAGER_STATE = "@pager"
LIVE_PATIENCE_SECONDS = 10  # for which a live alert's page waits for a task that is behind
STALL_PATIENCE_SECONDS = 60  # for which any page waits for a task that makes no progress


class PagerTask(Task):
    """The notes' partition. Its time is that of the slowest task, unless that takes too long.

    It outlives the configuration's labels, to send what it holds and close its pages.
    """

    def __init__(self, partition: TopicPartition, spec: TaskSpec, kafka: Kafka) -> None:
        super().__init__(partition, spec, kafka)
        self.pager = Pager(spec.config.monitors)
        self.states = {PAGER_STATE: State()} | {f"@{topic}": State() for topic in spec.hears}
        self._saved = self.states[PAGER_STATE].shared.declare_objects("pager")
        self._stages = {topic: Watermarks(self.states[f"@{topic}"]) for topic in spec.hears}
        self._is_awaited = False  # whether it holds an alert of a task that had caught up
        self._overdue_seconds = self._stalled_seconds = 0.0

    def flush(self) -> None:
        self._saved[0] = self.pager.dump()

    def restored(self) -> None:
        if self._saved:
            self.pager = Pager.load(self.spec.config.monitors, self._saved[0])

    def keeps(self, old: Task) -> set[str]:
        """Open pages hold under any settings."""
        return set(self.states) if old.spec.reads_times_as(self.spec) else {PAGER_STATE}

    def announce(self, alerts: list[Alert]) -> None:
        self.outbox.pages += alerts
        self.changed = True

    def advance(self, time: int) -> None:
        """NEVER sends all that is waiting."""
        self.announce(self.pager.advance(time) if time < NEVER else self.pager.finish())
        if time == NEVER and not self._stages:
            self.close({})

    def close(self, last_notes: Mapping[str, list[Note]]) -> None:
        """Send all that is waiting, resolve the pages that are then open, and start afresh."""
        for source, notes in last_notes.items():
            self.pager.take(source, notes)
        self.announce(self.pager.finish())
        self.announce([given_up(page, self.now) for page in self.pager.open_pages()])
        self.pager = Pager(self.spec.config.monitors)

    def obey(self, place: ControlPosition, command: Command) -> None:
        """Commands reach pages through the alerts that they cause."""

    def ended(self) -> None:
        self._pass_time(NEVER)

    def idle(self, seconds: float) -> None:
        deadline = self.pager.next_deadline()
        if not self._stages:
            if deadline is not None or self.pager.open_pages():
                self.ended()
            return
        self._is_awaited &= deadline is not None
        foremost = max(each.foremost for each in self._stages.values())
        if deadline is None or deadline >= foremost:
            self._overdue_seconds = self._stalled_seconds = 0
            return
        self._overdue_seconds += seconds * self._is_awaited
        self._stalled_seconds += seconds
        if (
            self._overdue_seconds >= LIVE_PATIENCE_SECONDS
            or self._stalled_seconds >= STALL_PATIENCE_SECONDS
        ):
            self._pass_time(foremost - 1)

    @property
    def now(self) -> int | None:
        return reached if (reached := self._reached()) > EARLY else None

    def _process(self, records: Records) -> None:
        reached = self._reached()
        for row in range(len(records)):
            dispatch = dispatches.decode(records.value(row))
            if dispatch.notes:
                self.pager.take(f"{dispatch.topic}/{dispatch.partition}", dispatch.notes)
            if dispatch.is_live and any(isinstance(note, Raised) for note in dispatch.notes):
                self._is_awaited = True
            if dispatch.mark and dispatch.topic in self._stages:
                self._stages[dispatch.topic].hear(dispatch.partitions, [dispatch.mark])
            before, reached = reached, self._reached()
            if reached != before:
                self._stalled_seconds = 0
            if reached > EARLY and (dispatch.notes or reached != before):
                self.advance(reached - 1)  # more may come that has this very time

    def _reached(self) -> int:
        heard = self.spec.hears.items()
        return min((self._stages[topic].reached(count) for topic, count in heard), default=EARLY)
