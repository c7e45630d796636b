"""The loop: poll, score, commit. It lives until the first error, which ends all that it holds."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from kafka import TopicPartition

from stream_detect.config.commands import Mute
from stream_detect.engine.output import Alert
from stream_detect.engine.time.clock import EARLY
from stream_detect.events.registry import RegistryUnavailable
from stream_detect.kafka.clients.split import Fetched
from stream_detect.kafka.control.obeying import catch_up
from stream_detect.kafka.finish import FinishLine
from stream_detect.kafka.group import ConsumerGroup
from stream_detect.kafka.losses import LossWatch
from stream_detect.kafka.paging import PagerTask
from stream_detect.kafka.rejects import RejectWatch
from stream_detect.kafka.state.pacing import Pacing
from stream_detect.kafka.state.predecessors import Predecessors
from stream_detect.kafka.state.replay import ROWS_AT_ONCE
from stream_detect.kafka.state.restore import Restorer
from stream_detect.kafka.state.store import Upload
from stream_detect.kafka.task import Outbox, SourceTask, Task
from stream_detect.kafka.topics import Cluster, Layout
from stream_detect.kafka.transactions import Transactions
from stream_detect.kafka.verification import Verification
from stream_detect.metrics import Metrics

log = logging.getLogger(__name__)

POLL_MS = 100
GATHER_SECONDS = 0.01  # when caught up, let events gather: tiny batches cost more than they gain
COMMIT_SECONDS = 0.25  # when behind, or with nothing to send
MOST_MESSAGES, MOST_SHUFFLED = 5000, 250_000  # in one transaction, so that it cannot time out
TICK_SECONDS = 1.0
BEHIND_RECORDS = 2000
MOST_SKEW_US = 60_000_000

Listener = Callable[[list[Alert]], None]


class LayoutChangedError(Exception):
    """A topic was recreated or given more partitions."""


class _InterruptedError(Exception):
    """A rebalance or a request to stop came during a restore."""


class Listeners(NamedTuple):
    """They hear of output once it is committed. Without labels, the pages are the alerts."""

    on_alerts: Listener
    on_pages: Listener


class Worker:
    def __init__(
        self,
        layout: Layout,
        cluster: Cluster,
        metrics: Metrics,
        must_leave: Callable[[], bool],
        listeners: Listeners,
        ends: Mapping[TopicPartition, int] | None,
    ) -> None:
        self._layout, self._cluster, self._metrics = layout, cluster, metrics
        self._must_leave, self._listeners = must_leave, listeners
        self._finish = None if ends is None else FinishLine(layout, cluster, ends)
        self._pacing = Pacing(layout.kafka.snapshot_seconds)
        self._verification = Verification(layout.config, cluster, layout.source.topic)
        self._former_alerts = Predecessors(layout, cluster, layout.kafka.alert_topic)
        self._former_pages = Predecessors(layout, cluster, layout.kafka.pages_topic)
        self._losses = LossWatch(layout.config)
        self._tasks: dict[TopicPartition, Task] = {}
        self._ends: dict[TopicPartition, int] = {}
        self._upload: Upload | None = None
        self._adopted = 0  # the rebalance whose assignment the tasks match
        self._committed_at = self._ticked_at = self._polled_at = time.monotonic()
        self.has_worked = False  # on partitions that it had taken over

    def run(self) -> None:
        self._verification.run_if_due()
        with ExitStack() as stack:
            stack.callback(self._drop_all)
            layout = self._layout
            self._restorer = stack.enter_context(
                closing(Restorer(layout, self._cluster, self._pulse))
            )
            self._group = stack.enter_context(closing(ConsumerGroup(layout)))
            self._transactions = stack.enter_context(closing(Transactions(layout)))
            tasks = self._restorer.tasks
            self._watch = RejectWatch(layout.config, tasks.decoder(tasks.specs[layout.kafka.topic]))
            while not self._must_leave() and not self._is_finished():
                self._turn()
            self._watch.report()
            if self._is_settled():
                self._commit()
                if self._finish and not self._must_leave():
                    self._inherit(at_once=True)
                for task in self._tasks.values():
                    if task.unsaved:
                        self._save(task)

    def _is_settled(self) -> bool:
        return self._group.member is not None and self._adopted == self._group.rebalances

    def _is_finished(self) -> bool:
        finish = self._finish
        return bool(finish and self._is_settled() and finish.reached(self._tasks, self._group))

    def _turn(self) -> None:
        self._polled_at = time.monotonic()
        fetches = self._group.poll(0 if self._upload and self._is_settled() else POLL_MS)
        if not self._group.member:
            self._metrics.beat(False, "joining the consumer group")
            self._adopted = 0  # what was fetched is dropped, so positions must be set again
        elif not self._is_settled():
            with suppress(_InterruptedError):
                self._adopt()
        else:
            try:
                self._work(fetches)
            except RegistryUnavailable as error:
                self._wait_for_registry(error)

    def _work(self, fetches: list[tuple[TopicPartition, Fetched]]) -> None:
        self._metrics.beat(True)
        behind = any(self._is_behind(partition, fetched) for partition, fetched in fetches)
        if behind:
            self._group.reader.prefetch()
        for partition, fetched in fetches:
            self._feed(self._tasks[partition], fetched)
        now = time.monotonic()
        if now - self._ticked_at >= TICK_SECONDS:
            self._tick(now)
        if not self._upload and (due := self._pacing.due(self._tasks.values(), now)):
            self._upload = Upload(due, self._layout, is_live=not behind)
        urgent = not behind and any(_has_output(task.outbox) for task in self._tasks.values())
        if urgent or self._upload or now - self._committed_at >= COMMIT_SECONDS:
            self._commit()
        self._steer()
        if fetches and not behind and not self._upload:
            time.sleep(max(0.0, self._polled_at + GATHER_SECONDS - time.monotonic()))

    def _is_behind(self, partition: TopicPartition, fetched: Fetched) -> bool:
        """Whether much more is waiting than was fetched. A shuffle's records are whole blocks."""
        waiting = (self._group.consumer.highwater(partition) or 0) - fetched.next_offset
        return (
            waiting > min(BEHIND_RECORDS, len(fetched.records))
            or len(fetched.records.data) > 1 << 19
        )

    def _feed(self, task: Task, fetched: Fetched) -> None:
        records, next_offset = fetched.records, fetched.next_offset
        end = self._finish.end_of(task) if self._finish else None
        if end is not None and next_offset > end:
            next_offset = max(end, task.progress.offset)
            records = records.take(slice(int(np.searchsorted(records.offsets, end))))
        for start in range(0, len(records) or 1, ROWS_AT_ONCE):
            stop = start + ROWS_AT_ONCE
            reached = int(records.offsets[stop]) if stop < len(records) else next_offset
            if isinstance(task, SourceTask):
                task.read_wall_clock(time.time_ns() // 1000)
            task.feed(records.take(slice(start, stop)), reached)
            if self._is_full():
                self._commit()

    def _is_full(self) -> bool:
        outboxes = [task.outbox for task in self._tasks.values() if task.changed]
        messages = sum(len(o.alerts) + len(o.pages) + len(o.dead_letters) for o in outboxes)
        shuffled = sum(each.records for each in outboxes if each.shuffled)
        return messages >= MOST_MESSAGES or shuffled >= MOST_SHUFFLED

    def _steer(self) -> None:
        """Pause what has ended, and sources so far ahead that their events would only wait."""
        finish, consumer = self._finish, self._group.consumer
        held = {p for p, task in self._tasks.items() if finish and finish.has_ended(task)}
        clocks = {
            partition: task.clock.time
            for partition, task in self._tasks.items()
            if isinstance(task, SourceTask) and task.spec.feeds_shuffle
            if task.clock.time > EARLY and partition not in held
        }
        lagging = [at for p, at in clocks.items() if self._tasks[p].progress.offset < self._ends[p]]
        if lagging:
            limit = min(lagging) + MOST_SKEW_US
            held |= {partition for partition, at in clocks.items() if at > limit}
        if held != (paused := consumer.paused()):
            consumer.pause(*held - paused)
            consumer.resume(*paused - held)

    def _tick(self, now: float) -> None:
        """Once a second: check the topics, report the lag, and let time pass where it is quiet."""
        elapsed, self._ticked_at = now - self._ticked_at, now
        for topic in (*(stage.topic for stage in self._layout.stages.values()), self._layout.state):
            if self._cluster.describe(topic.name) != topic:
                raise LayoutChangedError(f"topic {topic.name} has changed")
        self._obey()
        earlier, self._ends = self._ends, self._cluster.ends(self._tasks)
        # Having read all that was there a moment ago counts too, for a stream of only rejects.
        known = earlier if elapsed < 2 * TICK_SECONDS else self._ends
        for partition, task in self._tasks.items():
            offset = task.progress.offset
            lag = max(0, self._ends[partition] - offset)
            self._metrics.partition(self._label(task), lag, task.engine.gauges())
            if self._finish:
                continue
            if offset >= known[partition]:
                task.idle(min(elapsed, 2 * TICK_SECONDS))
            else:
                task.lagging()
        pagers = [task.pager for task in self._tasks.values() if isinstance(task, PagerTask)]
        self._metrics.open_pages([page for pager in pagers for page in pager.open_pages()])
        self._inherit_if_read_to(earlier)
        self._watch.report()
        self._verification.run_if_due()

    def _obey(self) -> None:
        control = self._restorer.control
        control.refresh_if_allowed()
        for task in self._tasks.values():
            catch_up(task, control)
        mutes = (each for each in control.standing() if isinstance(each, Mute))
        self._metrics.mutes(sum(each.since <= time.time() * 1e6 < each.until for each in mutes))

    def _inherit_if_read_to(self, ends: Mapping[TopicPartition, int]) -> None:
        if all(task.progress.offset >= ends[each] for each, task in self._tasks.items()):
            self._inherit()

    def _inherit(self, at_once: bool = False) -> None:
        for task in self._tasks.values():
            if task.progress.inherits_until:
                self._commit()  # the alert topic must show all that this worker has found
                former = self._former_pages if task.spec.is_pager else self._former_alerts
                former.settle(task, at_once)
                self._commit()

    def _commit(self) -> None:
        assert self._group.member
        started, upload = time.monotonic(), self._upload
        outboxes = self._transactions.commit(self._group.member, self._tasks.values(), upload)
        self._committed_at = now = time.monotonic()
        if upload:
            upload.seconds += now - started
            if upload.done:
                self._upload = None
                self._pacing.saved(upload.task, upload.seconds, now)
                self._metrics.snapshotted(upload.size, upload.seconds)
        if outboxes:
            self.has_worked |= self._is_settled()
            self._report(outboxes)

    def _report(self, outboxes: list[Outbox]) -> None:
        timestamps = np.concatenate([[], *(part for each in outboxes for part in each.timestamps)])
        tallies = [tally for each in outboxes for tally in each.tallies]
        self._losses.note(tallies)
        self._metrics.committed(
            tallies,
            sum(each.records for each in outboxes),
            sum((each.rejects for each in outboxes), Counter[str]()),
            time.time() - timestamps[timestamps >= 0] / 1000,
        )
        self._metrics.records_lost(sum(each.lost for each in outboxes))
        for _ in range(sum(each.rejected_commands for each in outboxes)):
            self._metrics.command_rejected()
        if alerts := [alert for each in outboxes for alert in each.alerts]:
            self._listeners.on_alerts(alerts)
        self._metrics.paged(pages := [page for each in outboxes for page in each.pages])
        if pages := pages if self._layout.config.has_labels else pages + alerts:
            self._listeners.on_pages(pages)

    def _save(self, task: Task) -> None:
        while self._upload:
            self._commit()
        self._upload = Upload(task, self._layout)
        while self._upload:
            self._commit()

    def _adopt(self) -> None:
        """Take up an assignment. A task is kept if no one else has committed for it meanwhile."""
        group, self._upload = self._group, None
        self._restoring = group.rebalances
        committed = group.committed(group.consumer.assignment())
        for partition, task in list(self._tasks.items()):
            found = committed.get(partition)
            if found and found.stamp == task.committed.stamp:
                del committed[partition]
            else:
                self._metrics.revoked(self._label(self._tasks.pop(partition)))
        started = time.monotonic()
        for task in self._restorer.restore(committed):
            task.tally = partial(self._metrics.tally, self._label(task), engine=task.engine)
            if isinstance(task, SourceTask):
                task.watch = self._watch
                task.take_up(time.time_ns() // 1000)
            self._tasks[task.partition] = task
            if not task.progress.snapshot:
                self._save(task)
            self._pulse()
        self._obey()
        self._ends = self._cluster.ends(self._tasks)
        self._rewind()
        self._steer()
        self._adopted, self._ticked_at = group.rebalances, time.monotonic()
        if group.stands_by:
            log.warning(
                "Standing by: the workers of %s that are at work have other settings or another "
                "version. This one takes over when the last of them has stopped",
                self._layout.config.name,
            )
            return
        self._inherit_if_read_to(self._ends)  # better now than when events are waiting
        log.info(
            "Working on %d of %d partitions; %d taken over in %.2f s",
            *(len(self._tasks), len(self._layout.partitions), len(committed)),
            time.monotonic() - started,
        )

    def _pulse(self) -> None:
        """Stay in the group during a long restore. The partitions are paused meanwhile."""
        self._metrics.beat(False, "restoring state")
        group = self._group
        if time.monotonic() - self._polled_at >= TICK_SECONDS:
            self._polled_at = time.monotonic()
            group.poll(0)
        if self._must_leave() or not group.member or group.rebalances != self._restoring:
            raise _InterruptedError

    def _rewind(self) -> None:
        for partition, task in self._tasks.items():
            self._group.consumer.seek(partition, task.progress.offset)

    def _wait_for_registry(self, error: RegistryUnavailable) -> None:
        log.warning("Waiting for the Schema Registry: %s", error)
        self._metrics.beat(False, "the Schema Registry does not answer")
        self._commit()
        self._rewind()
        time.sleep(2 * TICK_SECONDS)

    def _drop_all(self) -> None:
        while self._tasks:
            self._metrics.revoked(self._label(self._tasks.popitem()[1]))
        self._upload = None
        self._metrics.open_pages([])

    @staticmethod
    def _label(task: Task) -> int | str:
        return task.partition.partition if isinstance(task, SourceTask) else task.label


def _has_output(outbox: Outbox) -> bool:
    return bool(outbox.alerts or outbox.pages or outbox.mark)
