"""A task from its snapshot: load it, replay what followed, then take up the current settings.

The replay runs under the settings that the snapshot holds. Under any others it could open or
close incidents that the committed alerts know nothing of.
"""

import logging
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from kafka import TopicPartition

from stream_detect.engine.upgrades import upgraded
from stream_detect.errors import UserError
from stream_detect.events.records import Records
from stream_detect.kafka.control.log import ControlLog
from stream_detect.kafka.state.store import Manifest
from stream_detect.kafka.state.task_specs import dropped_monitors
from stream_detect.kafka.task import Outbox, Progress, SourceTask, Task
from stream_detect.kafka.tasks import Tasks
from stream_detect.state import migrations, snapshot
from stream_detect.state.snapshot import Blocks, DamagedError

log = logging.getLogger(__name__)

ROWS_AT_ONCE = 1 << 15


def load(
    tasks: Tasks, partition: TopicPartition, manifest: Manifest, blocks: Blocks, reset: str | None
) -> Task:
    """The task as of its snapshot. `reset` names a monitor that the user wants to relearn."""
    spec = tasks.specs[partition.topic].in_order_of(manifest.spec)
    dropped = dropped_monitors(manifest.spec, spec, reset)
    try:
        return _filled(tasks.make(partition, manifest.spec), manifest, blocks)
    except (DamagedError, UserError):
        if not dropped:
            raise
    # These were loaded only to resolve their incidents, so they may not stand in the way.
    log.warning("The open incidents of %s cannot be read, and stay unresolved", ", ".join(dropped))
    return _filled(tasks.make(partition, manifest.spec, dropped), manifest, blocks)


def _filled(task: Task, manifest: Manifest, blocks: Blocks) -> Task:
    monitors = {monitor.name: monitor for monitor in task.monitors}
    for name, state in task.states.items():
        try:
            tables = snapshot.read(manifest.states.get(name, {}), blocks)
            if name in monitors:
                tables = upgraded(tables, monitors[name], manifest.versions, manifest.labels[name])
            else:
                tables = migrations.migrate_partition(tables, manifest.versions)
            snapshot.fill(state, tables)
        except DamagedError as error:
            raise DamagedError(str(error), None if name.startswith("@") else name) from None
    task.restored()
    task.stored = set(blocks)
    return task


def replay(
    task: Task, progress: Progress, log_since_snapshot: Iterable[Records], control: ControlLog
) -> None:
    """Do again, without output, all that was committed after the snapshot."""
    pending = _from_outside(task, progress, control)[::-1]
    for records in log_since_snapshot:
        while len(records):
            while pending and pending[-1][0] <= records.offsets[0]:
                pending.pop()[1]()
            stop = pending[-1][0] if pending else progress.offset
            rows = min(int(np.searchsorted(records.offsets, stop)), ROWS_AT_ONCE)
            task.feed(records.take(slice(rows)), stop)
            task.outbox = Outbox()
            records = records.take(slice(rows, None))
    for _, repeat in reversed(pending):
        repeat()
        task.outbox = Outbox()
    lost = progress.records - task.progress.records
    task.progress, task.changed = progress, False
    if lost:
        log.warning(
            "%s: %d records since the snapshot are gone, through retention or compaction. Their "
            "alerts were sent, but the models go on without them, so an incident that was open "
            "may be reported again or stay unresolved",
            *(task.label, lost),
        )
        progress.snapshot = b""


def _from_outside(
    task: Task, progress: Progress, control: ControlLog
) -> list[tuple[int, Callable[[], object]]]:
    """What the wall clock and people did, by offset."""
    steps: list[tuple[int, Callable[[], object]]] = []
    for at, step in progress.advances:
        if isinstance(step, int):
            steps.append((at, partial(task.advance, step)))
        elif command := control.command_at(step):
            steps.append((at, partial(task.obey, step, command)))
        elif step.precedes(progress.commands):
            log.warning(
                "%s: command %d cannot be read again, and is undone", task.label, step.offset
            )
            progress.commands, progress.snapshot = step, b""
    if isinstance(task, SourceTask):
        steps += [(at, partial(task.tell_wall_clock, time)) for at, time in progress.walls]
    return sorted(steps, key=lambda each: each[0])


def update(tasks: Tasks, old: Task, reset: str | None) -> Task:
    """The task under the current settings, with all that it has learned that still holds."""
    spec = tasks.specs[old.partition.topic].in_order_of(old.spec)
    dropped = dropped_monitors(old.spec, spec, reset)
    if spec == old.spec and not dropped:
        return old
    task = tasks.make(old.partition, spec)
    task.outbox = old.outbox
    for name, why in dropped.items():
        log.warning("%s: monitor %s %s", old.label, name, why)
        if name in old.states and (output := old.engine.forget(name, None)):
            task.emit(output)
    old.flush()
    kept = task.keeps(old)
    for name in old.states.keys() & kept - dropped.keys():
        snapshot.carry(task.states[name], old.states[name].tables)
    task.restored()
    task.progress = old.progress if kept else Progress(old.progress.offset)
    task.stored = old.stored
    task.progress.snapshot = b""
    return task
