"""`explain` for a topic: a replay from one of the workers' own snapshots, or else a backtest."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import pairwise, zip_longest
from typing import Any

import msgspec
from kafka import TopicPartition
from kafka.errors import KafkaError

from stream_detect.api.question import answers
from stream_detect.api.witness import AFTER, BEFORE, Told, Witness
from stream_detect.config import Config
from stream_detect.config.units import HOUR, MINUTE
from stream_detect.engine import Output
from stream_detect.engine.time.clock import NEVER
from stream_detect.events.batch import Batch
from stream_detect.events.records import Records
from stream_detect.kafka.backtest import Backtest
from stream_detect.kafka.clients.log_reader import LogReader
from stream_detect.kafka.clients.sampling import refusal
from stream_detect.kafka.control.log import ControlLog
from stream_detect.kafka.state import replay, store
from stream_detect.kafka.state.epochs import Epoch, epochs
from stream_detect.kafka.state.restore import Restorer
from stream_detect.kafka.task import ControlPosition, Task
from stream_detect.kafka.topics import Cluster, Layout, state_topic
from stream_detect.state import snapshot

log = logging.getLogger(__name__)

RECORDS_FOR_CHART = 1_000_000  # replayed before the moment, at most, only for the chart's sake

Step = tuple[int, int | ControlPosition]  # of `Progress.advances`
Show = Callable[[float, int], None]


class _Settled(Exception):
    """Nothing that is still to come can change the answer."""


def ask_topic(config: Config, witnesses: list[Witness], show: Show) -> list[Told]:
    """`show` is given the progress of a backtest: the share that is read, and the rows."""
    left = witnesses
    try:
        with closing(Cluster(config)) as cluster:
            if cluster.describe(state_topic(config)):
                with closing(_Hindsight(cluster.layout(create=False), cluster)) as hindsight:
                    left = [each for each in witnesses if not hindsight.recall(each)]
    except KafkaError as error:
        raise refusal(error) from None
    again = [Witness(each.monitor, each.key, each.at) for each in left]
    if again:
        _backtest(config, again, show)
    return answers([each for each in witnesses if each not in left] + again)


def _backtest(config: Config, witnesses: Sequence[Witness], show: Show) -> None:
    log.info(
        "No snapshot reaches back that far, so the topic is read from its start. What has been "
        "deleted from it, and mutes and feedback given by command, are left out."
    )

    def listen(output: Output) -> None:
        for witness in witnesses:
            witness.add(output)

    backtest = Backtest(config, listen)
    for share in backtest.run():
        show(share, backtest.rows)
        if all(each.points_after >= AFTER for each in witnesses):
            return


class _Hindsight:
    def __init__(self, layout: Layout, cluster: Cluster) -> None:
        self._layout, self._cluster = layout, cluster
        self._logs, self._restorer = LogReader(layout.kafka), Restorer(layout, cluster)

    def close(self) -> None:
        self._logs.close()
        self._restorer.close()

    def recall(self, witness: Witness) -> bool:
        """Returns whether the snapshots have told all that there is to tell."""
        name = witness.monitor.name
        known: dict[TopicPartition, list[Epoch]] = {}
        others: dict[TopicPartition, list[Epoch]] = {}
        for stage in self._layout.stages.values():
            for partition in stage.topic.all() if name in [m.name for m in stage.monitors] else ():
                found, stored = epochs(self._state_log(partition), partition)
                found = [each for each in found if name in each.manifest.spec.monitors]
                knows = bool(found) and _knows(found[-1], stored, witness)
                (known if knows else others)[partition] = found
        reached = [self._replay(*each, witness) for each in (known or others).items() if each[1]]
        if not (reached and all(reached)):
            return False
        from_start = all(each[0].manifest.offset == 0 for each in known.values())
        return (
            witness.has_point or from_start or bool(witness.monitor.window_us and witness.knows_key)
        )

    def _state_log(self, partition: TopicPartition, end: int | None = None) -> Iterator[Records]:
        home = self._layout.state_partition(partition)
        end = end or self._cluster.stable_ends([home])[home]
        return self._logs.read(home, self._cluster.beginnings([home])[home], end)

    def _replay(self, partition: TopicPartition, found: list[Epoch], witness: Witness) -> bool:
        """Returns whether there is a snapshot from before the moment."""
        beginning = self._cluster.beginnings([partition])[partition]
        found = [each for each in found if each.manifest.offset >= beginning]
        if not (earlier := [each for each in found if each.time <= witness.at]):
            return False
        span = max(HOUR, BEFORE * (witness.monitor.window_us or 0))
        first, nearest = len(earlier) - 1, earlier[-1]
        while (
            first
            and found[first].time > min(witness.at, nearest.time) - span
            and nearest.manifest.offset - found[first - 1].manifest.offset <= RECORDS_FOR_CHART
        ):
            first -= 1
        breaks = [at for at in range(first + 1, len(found)) if not found[at].follows(found[at - 1])]
        try:
            for start, stop in pairwise([first, *breaks, len(found)]):
                self._run(partition, found[start:stop], found[stop : stop + 1], witness)
        except _Settled:
            pass
        return True

    def _run(
        self, partition: TopicPartition, run: list[Epoch], following: list[Epoch], witness: Witness
    ) -> None:
        """Replay epochs that follow each other, up to the next one's snapshot."""
        manifest = run[0].manifest
        stored = store.collect(self._state_log(partition, run[0].complete_at), [partition])
        task = replay.load(
            self._restorer.tasks, partition, manifest, stored[partition].blocks, None
        )
        _watch(task, witness)
        end = following[0].manifest.offset if following else run[-1].last.offset
        control = self._restorer.control
        control.refresh_if_allowed()
        advances: list[Step] = []
        for epoch, later in zip_longest(run, run[1:] + following):
            advances += epoch.last.advances + (_unrecorded(epoch, later, control) if later else [])
        progress = msgspec.structs.replace(
            run[-1].last,
            offset=end,
            records=0,
            advances=[step for step in advances if step[0] <= end],
            walls=[step for each in run for step in each.last.walls],
        )

        def records() -> Iterator[Records]:
            for each in self._logs.read(partition, manifest.offset, end):
                progress.records += len(each)
                yield each
                if _is_settled(task, witness):
                    raise _Settled

        replay.replay(task, progress, records(), control)


def _unrecorded(epoch: Epoch, later: Epoch, control: ControlLog) -> list[Step]:
    """What came from outside between the last commit and the next snapshot, which alone has it."""
    listed = [later.first.commands, *(step for _, step in later.first.advances)]
    steps: list[Step] = [
        (min(epoch.last.offset, later.manifest.offset), place)
        for place, (command, _) in control.since(epoch.last.commands)
        if command and place.precedes(later.first.commands) and place not in listed
    ]
    return [*steps, (later.manifest.offset, later.time)]


def _knows(epoch: Epoch, stored: store.Stored, witness: Witness) -> bool:
    keys = epoch.manifest.states[witness.monitor.name]["keys"]
    names = snapshot.SavedTable(0, {}, {"name": keys.objects["name"]})
    with suppress(snapshot.DamagedError):  # a newer snapshot was being written
        return witness.key in snapshot.read({"": names}, stored.blocks)[""].objects["name"].values()
    return True


def _watch(task: Task, witness: Witness) -> None:
    """Show the witness what goes into the task's engine, and what comes out."""
    process = task.engine.process

    def watched(batch: Batch, *given: Any, **named: Any) -> Output:
        witness.see(batch)
        return process(batch, *given, **named)

    witness.monitor = next(each for each in task.monitors if each.name == witness.monitor.name)
    witness.assume(task.engine.open_incidents())
    task.engine.process, task.emit = watched, witness.add  # type: ignore[method-assign]


def _is_settled(task: Task, witness: Witness) -> bool:
    if witness.at == NEVER:
        return False
    window = witness.monitor.window_us or 0
    return witness.points_after >= AFTER or (
        (task.engine.now or 0) > witness.at + AFTER * max(window, MINUTE) + HOUR
    )
