"""One partition's work: records in, output held until a transaction takes it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np
from kafka import TopicPartition

from stream_detect.arrays import Ints
from stream_detect.config.commands import Command
from stream_detect.config.kafka import Kafka
from stream_detect.config.units import HOUR
from stream_detect.engine import Engine, Output
from stream_detect.engine.keys.names import key_hashes, sender_fields
from stream_detect.engine.notes import Note, Raised
from stream_detect.engine.output import Alert
from stream_detect.engine.time.clock import EARLY, NEVER, SKEW, Clock
from stream_detect.events.decoder import Decoder
from stream_detect.events.records import Records
from stream_detect.kafka.group import Committed
from stream_detect.kafka.rejects import Letter, RejectWatch, dead_letters
from stream_detect.kafka.shuffle import blocks, dispatches
from stream_detect.kafka.shuffle.merge import Merge, Watermarks
from stream_detect.kafka.state.task_specs import TaskSpec
from stream_detect.metrics import Tally
from stream_detect.state import State

SHUFFLE_STATE = "@shuffle"
GRACE_US = 5_000_000  # a pause up to this long is the producers' jitter, and moves no clock
WALL_STEP_US = 10_000_000  # how often the worker's clock is read and recorded
LATENCY_SAMPLING = 64


class ControlPosition(msgspec.Struct, frozen=True):
    """In the control topic."""

    topic_id: str | None = None
    offset: int = 0

    def precedes(self, end: "ControlPosition") -> bool:
        """It does not if the topic has been created anew."""
        return self.topic_id == end.topic_id and self.offset <= end.offset


class Progress(msgspec.Struct):
    """What has happened since the snapshot. With the records, it is enough to replay that."""

    offset: int  # of the next record
    snapshot: bytes = b""  # the manifest's digest; empty while a new one must be written first
    records: int = 0
    # At this offset, the wall clock moved time to this, or this command was obeyed.
    advances: list[tuple[int, int | ControlPosition]] = []
    newest: int = EARLY  # the time of the latest events
    quiet: int = 0  # for how many microseconds no more have been seen to come
    inherits_until: float = 0  # by the wall clock; see predecessors.py
    walls: list[tuple[int, int]] = []  # from this offset on, the worker's clock said this
    commands: ControlPosition = ControlPosition()  # of the next one


@dataclass
class Outbox:
    alerts: list[Alert] = field(default_factory=list)
    dead_letters: list[Letter] = field(default_factory=list)
    shuffled: list[blocks.Timed] = field(default_factory=list)
    mark: blocks.Mark | None = None  # for the shuffles
    notes: list[Note] = field(default_factory=list)
    reached: blocks.Mark | None = None  # for the pager
    paged: set[str] = field(default_factory=set)  # the ids of the alerts that it answers for
    pages: list[Alert] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    records: int = 0
    rejects: Counter[str] = field(default_factory=Counter)
    rejected_commands: int = 0
    lost: int = 0  # offsets that were deleted before they were read
    timestamps: list[Ints] = field(default_factory=list)


class Task:
    def __init__(
        self,
        partition: TopicPartition,
        spec: TaskSpec,
        kafka: Kafka,
        without: Collection[str] = (),
    ) -> None:
        self.partition, self.spec, self.kafka = partition, spec, kafka
        self.monitors = [each for name, each in spec.placed().items() if name not in without]
        self.engine = Engine(
            spec.config.capped(self.monitors, spec.partitions),
            spec.config.lateness_us,
            kafka.topic,
            timed=True,
            secret=kafka.signing_key(),
            share=1 / spec.partitions,
            paged=spec.config.has_labels,
        )
        self.states: dict[str, State] = dict(self.engine.states)
        self.progress = Progress(0)
        self.outbox = Outbox()
        self.changed = False  # since the last commit
        self.committed = Committed(0)
        self.stored: set[bytes] = set()  # the digests of its blocks in the state topic
        self.tally: Callable[[Output], Tally] | None = None  # None while replaying
        self._is_live = False  # whether it has caught up with the input

    @property
    def label(self) -> str:
        return f"{self.partition.topic}/{self.partition.partition}"

    @property
    def now(self) -> int | None:
        return self.engine.now

    @property
    def unsaved(self) -> bool:
        return bool(self.progress.records or self.progress.advances)

    def news(self) -> dict[str, int]:
        """Committed beside its offset, where those who give commands can read it cheaply."""
        progress = self.progress
        is_recent = progress.newest > 0 and progress.quiet < HOUR
        time = {"time": progress.newest} if is_recent else {}
        return {"commands": progress.commands.offset, **time}

    def feed(self, records: Records, next_offset: int) -> None:
        if len(records):
            self._process(records)
        self.progress.records += len(records)
        self.progress.offset = next_offset
        self.changed = True

    def flush(self) -> None:
        """Bring `states` up to date, before they are saved."""
        self.engine.flush()

    def restored(self) -> None:
        """Take up `states` once they have been loaded."""
        self.emit(self.engine.restored())

    def keeps(self, old: "Task") -> set[str]:
        """Which of its states still hold, from the same partition's task under other settings."""
        return set(self.states) if old.spec.reads_times_as(self.spec) else set()

    def emit(self, output: Output) -> None:
        outbox = self.outbox
        outbox.alerts += output.alerts
        if output.notes and self.spec.config.has_labels:  # they may stem from earlier settings
            outbox.notes += output.notes
            outbox.paged.update(n.alert["id"] for n in output.notes if isinstance(n, Raised))
        if self.tally:
            outbox.tallies.append(self.tally(output))

    def announce(self, alerts: list[Alert]) -> None:
        """Send these straight to the topic that its output goes to."""
        self.emit(Output(alerts))
        self.changed = True

    def dispatches(self, room: int) -> Iterator[bytes]:
        """What the outbox holds for the pager."""
        mark, notes = self.outbox.reached, self.outbox.notes
        if mark or notes:
            sender = *self.partition, self.spec.partitions, self._is_live
            dispatch = dispatches.Dispatch(dispatches.VERSION, *sender, mark, notes)
            yield from dispatches.encode(dispatch, room)

    def advance(self, time: int) -> None:
        self.emit(self.engine.advance(time))

    def obey(self, place: ControlPosition, command: Command) -> None:
        self.progress.advances.append((self.progress.offset, place))
        self.emit(self.engine.command(command))

    def idle(self, seconds: float) -> None:
        """The caller has just seen that no record is waiting."""

    def lagging(self) -> None:
        """The caller has seen that records are waiting."""
        self._is_live = False

    def ended(self) -> None:
        """It has read all that it is going to, for now."""

    def _pass_time(self, time: int) -> None:
        """Advance for a reason that lies outside the log, and record that for a replay."""
        self.progress.advances.append((self.progress.offset, time))
        self.advance(time)
        self.changed = True

    def _tell_pager(self, mark: blocks.Mark) -> None:
        if self.monitors and self.spec.config.has_labels:
            self.outbox.reached, self.changed = mark, True

    def _process(self, records: Records) -> None:
        raise NotImplementedError

    def _is_due(self, time: int) -> bool:
        deadline = self.engine.next_deadline()
        return deadline is not None and deadline <= time


class SourceTask(Task):
    """A partition of the input."""

    def __init__(
        self,
        partition: TopicPartition,
        spec: TaskSpec,
        kafka: Kafka,
        decoder: Decoder,
        without: Collection[str] = (),
    ) -> None:
        super().__init__(partition, spec, kafka, without)
        self.clock = Clock(spec.config.lateness_us)  # moved by events alone
        self._sender = sender_fields(spec.config.monitors)
        self.states[SHUFFLE_STATE] = self.clock.state
        self.watch: RejectWatch | None = None
        self._decoder = decoder
        self._heard = False  # of events that tell the time, since the last look
        self._misdated = False  # whether others have come since then
        self._caught_up_for = 0

    def _process(self, records: Records) -> None:
        decoded = self._decoder.decode(records)
        batch, rejects, outbox = decoded.batch, decoded.rejects, self.outbox
        outbox.records += len(records)
        outbox.timestamps.append(records.timestamps[::LATENCY_SAMPLING].copy())
        if len(rejects):
            outbox.rejects.update(rejects.reasons)
            outbox.dead_letters += dead_letters(self.kafka, records, rejects)
        if self.watch:
            self.watch.note(records, decoded)
        if not len(batch):
            return
        stamps = _in_microseconds(records.timestamps)[decoded.rows]
        output = self.engine.process(batch, stamps=stamps)
        dated = replace(batch, times=batch.times.copy())
        moments = self.clock.read(dated.times, key_hashes(batch, self._sender), stamps)
        self._note_time(batch.times, int(moments.heard[-1]))
        self._mark(self._standing())
        if self.spec.feeds_shuffle:
            outbox.shuffled.append(blocks.Timed(dated, moments.clock, moments.heard))
            for monitor in self.spec.config.monitors:
                output.counts.setdefault(monitor.name, Counter(stray=self.clock.strays))
        self.emit(output)

    def _note_time(self, times: Ints, heard: int) -> None:
        """Quiet time counts from the events, not from a clock that it may have moved past them.

        Events that are all misdated must not stop time, so they count as quiet.
        """
        progress, believed = self.progress, max(heard, self.engine.now or EARLY)
        plausible = times[times <= believed + SKEW]
        newest = max(self.clock.time, min(believed, int(plausible.max(initial=EARLY))))
        moved = newest > progress.newest or self.clock.rewinds or self.clock.now is None
        if moved or plausible.max(initial=EARLY) >= progress.newest - SKEW:
            if progress.quiet >= GRACE_US:
                self._caught_up_for = 0
            progress.newest, progress.quiet, self._heard = newest, 0, True
        else:
            self._misdated = True

    def take_up(self, now: int) -> None:
        """Tell the others at once how this clock stands. They may have trusted it wrongly."""
        self.read_wall_clock(now)
        if self.clock.now is not None:
            self._mark(blocks.ACTIVE)

    def read_wall_clock(self, now: int) -> None:
        """Before records are fed. The reading is committed with them, for a replay."""
        if abs(now - self.clock.wall) >= WALL_STEP_US:
            self.progress.walls.append((self.progress.offset, now))
            self.tell_wall_clock(now)

    def tell_wall_clock(self, time: int) -> None:
        self.clock.wall = time
        self.engine.tell_wall_clock(time)

    def lagging(self) -> None:
        super().lagging()
        self._caught_up_for = 0

    def idle(self, seconds: float) -> None:
        """Let time pass."""
        progress, heard, self._heard = self.progress, self._heard, False
        self._caught_up_for += round(seconds * 1e6)
        self._is_live |= self._caught_up_for > GRACE_US
        if heard:
            return
        progress.quiet += round(seconds * 1e6)
        if (quiet := progress.quiet - GRACE_US) < 0:
            return
        self._mark(quiet)
        misdated, self._misdated = self._misdated, False
        if self._is_due(time := progress.newest + quiet) or misdated:
            self._pass_time(time)

    def ended(self) -> None:
        """Stop holding back the other sources, but move no clock."""
        self._mark(0)

    def _standing(self) -> int:
        if self._caught_up_for <= GRACE_US:
            return blocks.ACTIVE
        quiet = self.progress.quiet - GRACE_US
        return quiet if quiet > 0 else blocks.CAUGHT_UP

    def _mark(self, quiet: int) -> None:
        clock = self.clock
        rank = blocks.SURE * clock.is_sure
        rank += blocks.NOT_IN_FUTURE * (clock.now is not None and not clock.is_in_future)
        mark = blocks.Mark(self.partition.partition, clock.time, quiet, rank)
        self._tell_pager(mark)
        if self.spec.feeds_shuffle:
            self.outbox.mark, self.changed = mark, True


def _in_microseconds(stamps: Ints) -> Ints:
    return np.where((stamps > 0) & (stamps < NEVER // 2000), stamps * 1000, NEVER)


class ShuffleTask(Task):
    """A partition of a shuffle topic. Time comes with its records, so it needs no wall clock."""

    def __init__(
        self, partition: TopicPartition, spec: TaskSpec, kafka: Kafka, without: Collection[str] = ()
    ) -> None:
        super().__init__(partition, spec, kafka, without)
        state = self.states[SHUFFLE_STATE] = State()
        self._placed = list(spec.placed().values())
        self._watermarks, self._merge = (
            Watermarks(state),
            Merge(state, self._placed, spec.partitions),
        )

    def flush(self) -> None:
        super().flush()
        self._merge.flush()

    def restored(self) -> None:
        super().restored()
        self._merge.restored()

    def keeps(self, old: Task) -> set[str]:
        """One that stands empty drops its clock too, and the events that were waiting in it."""
        return super().keeps(old) if old.spec.monitors and self.spec.monitors else set()

    def _process(self, records: Records) -> None:
        for row in range(len(records)):
            block, arrived = blocks.decode(records.value(row), self._placed)
            before = self._watermarks.reached(block.sources)
            reached = self._watermarks.hear(block.sources, block.marks)
            if self._watermarks.went_back:
                self.engine.rewind(self._watermarks.newest)
                before = EARLY
            self._merge.add(arrived)
            if self._watermarks.ceiling < NEVER and reached > EARLY:
                self._merge.lower(self._watermarks.ceiling, reached)
            if events := self._merge.release(reached):
                if events.clock[-1] < before - SKEW:  # their own source's clock is behind
                    self.advance(before)
                watermarks = np.minimum(events.clock, reached)
                self.emit(self.engine.process(events.batch, watermarks, events.heard))
            if reached > EARLY and (self.engine.now is None or self._is_due(reached)):
                self.advance(reached)
            self._is_live |= self._watermarks.have_caught_up(block.sources)
            self._tell_pager(blocks.Mark(self.partition.partition, reached, blocks.ACTIVE))
