"""All monitors of one partition, on one clock."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stream_detect.arrays import Bools, Ints
from stream_detect.config import units
from stream_detect.config.commands import Command, Feedback, Forget, Mute
from stream_detect.config.monitor import Monitor
from stream_detect.engine.control.commands import Commands
from stream_detect.engine.keys.names import key_hashes, sender_fields
from stream_detect.engine.notes import Raised
from stream_detect.engine.output import Alert, Output
from stream_detect.engine.pipeline import Pipeline
from stream_detect.engine.time.clock import EARLY, NEVER, Clock, Moments
from stream_detect.errors import UserError
from stream_detect.events.batch import Batch

CLOCK_STATE = "@clock"  # no monitor can have this name


class Engine:
    """Its output depends on the events and their order, never on how they are cut into batches.

    `lateness` is in microseconds if it is an int, and otherwise as a configuration writes it.
    Without one, windows learn how long to wait.
    `share` is this partition's part of a monitor's budget of false alarms.
    `paged` asks for notes even without labels here, as another engine's monitors have some.
    """

    def __init__(
        self,
        monitors: Sequence[Monitor],
        lateness: int | str | None = None,
        topic: str | None = None,
        timed: bool = True,
        secret: bytes | None = None,
        share: float = 1.0,
        paged: bool = False,
    ) -> None:
        for monitor in monitors:
            if monitor.needs_time and not timed:
                raise UserError(
                    f"monitor {monitor.name}: {monitor.needs_time} needs the events' times. "
                    "Name their field with `time`"
                )
        wait = units.lateness(lateness) if isinstance(lateness, str) else lateness
        self._timed, self._sender = timed, sender_fields(monitors)
        self._clock = Clock(wait)
        self._commands = Commands(self._clock.state.shared)
        self._has_pages = paged or any(monitor.label_fields for monitor in monitors)
        self._pipelines = {m.name: Pipeline(m, wait, topic, timed, secret, share) for m in monitors}
        self.states = {name: pipeline.state for name, pipeline in self._pipelines.items()}
        self.states[CLOCK_STATE] = self._clock.state

    @property
    def now(self) -> int | None:
        """Stream time; None until events have set it."""
        return self._clock.now

    def process(
        self,
        batch: Batch,
        watermarks: Ints | None = None,
        heard: Ints | None = None,
        stamps: Ints | None = None,
    ) -> Output:
        """Score and learn these events.

        A caller that merges several sources gives `watermarks`, the stream time at each event,
        and `heard`, what the clock of the event's own source made of its time. One that reads
        Kafka gives `stamps`, the timestamps of the events' records.
        """
        if not len(batch):
            return self._collect()
        # A read-only column would make kernels compile a second time, and times may be set right.
        if stamps is not None or not batch.times.flags.writeable:
            batch = replace(batch, times=np.array(batch.times))
        self._clock.strays, self._clock.rewinds = 0, []
        if not self._timed:
            moments = Moments.at(EARLY, len(batch))
        elif watermarks is None:
            moments = self._clock.read(batch.times, key_hashes(batch, self._sender), stamps)
        else:
            moments = self._clock.follow(batch.times if heard is None else heard, watermarks)
        for pipeline in self._pipelines.values():
            pipeline.process(batch, moments, self._clock.rewinds)
        return self._collect(self._clock.strays)

    def advance(self, time: int) -> Output:
        """Let time pass without an event. The caller vouches that none is waiting."""
        if self._timed:
            moments = self._clock.advance(time)
            for pipeline in self._pipelines.values():
                pipeline.advance(moments)
        return self._collect()

    def rewind(self, time: int) -> None:
        """Take stream time back, for a caller that gives watermarks and has been misled."""
        if time < self._clock.time:
            self._clock.rewind(time)
            for pipeline in self._pipelines.values():
                pipeline.rewind(time)

    def tell_wall_clock(self, time: int) -> None:
        """What is later than this is the future. A replay must tell the same at the same events."""
        self._clock.wall = time

    def finish(self) -> Output:
        """The end of a file: close the windows that are still waiting. Incidents stay open."""
        moments = self._clock.finish()
        if self.now is not None:
            for pipeline in self._pipelines.values():
                pipeline.finish(moments)
        return self._collect()

    def next_deadline(self) -> int | None:
        """A time before which `advance` can do nothing; None if it never can."""
        deadline = min(
            (pipeline.next_deadline() for pipeline in self._pipelines.values()), default=NEVER
        )
        return None if deadline == NEVER or self.now is None else max(deadline, self.now + 1)

    def flush(self) -> None:
        """Bring `states` up to date, before a snapshot."""
        for pipeline in self._pipelines.values():
            pipeline.flush()

    def restored(self) -> Output:
        """Take up `states` once their tables have been filled from a snapshot.

        The output resolves the silences of monitors that no longer watch for any.
        """
        self._obey()
        for pipeline in self._pipelines.values():
            pipeline.restored(self._clock.time)
        return self._collect()

    def gauges(self) -> dict[str, dict[str, float]]:
        """By monitor: keys, warming, incidents, bytes, alpha and lateness. It walks every key."""
        return {name: pipeline.gauges() for name, pipeline in self._pipelines.items()}

    def describe(self, monitor: str, key: str) -> dict[str, Any] | None:
        """What is known of a key, by its name in alerts; None if nothing is."""
        return self._pipelines[monitor].describe(key)

    def forget(self, monitor: str, key: str | None) -> Output | None:
        """Drop a key, or all for None, and resolve their incidents. None if the key is unknown."""
        return self._collect() if self._pipelines[monitor].forget(key, self._clock.time) else None

    def command(self, command: Command) -> Output:
        """Giving the same again changes nothing."""
        now = self._clock.time
        match command:
            case Forget(monitor=name, key=key):
                return (name in self._pipelines and self.forget(name, key)) or self._collect()
            case Mute() | Feedback() if self._commands.has(command):
                return self._collect()
            case Feedback(verdict="false"):
                for pipeline in self._pipelines.values():
                    pipeline.dismiss(command, now)
        output = self._collect()
        # The alerts that resolve an incident say how far it went.
        self._commands.take(command, output.alerts, now)
        self._obey()
        return output

    def _obey(self) -> None:
        commands = self.commands
        for pipeline in self._pipelines.values():
            pipeline.obey(commands, self._clock.time)

    @property
    def commands(self) -> list[Mute | Feedback]:
        """Those in force."""
        return self._commands.in_force()

    def matching(self, monitor: str, match: Mapping[str, str], slots: Ints) -> Bools:
        """Which of these keys a mute with this `match` would pick now."""
        return self._pipelines[monitor].oversight.matching(match, slots)

    def open_incidents(self) -> list[Alert]:
        """Their firing alerts. Silences are left out."""
        return [
            alert for pipeline in self._pipelines.values() for alert in pipeline.open_incidents()
        ]

    def assume_incidents(self, firing: Sequence[Alert]) -> None:
        """Take just these as the open incidents, without an alert. Unknown keys are passed over."""
        for name, pipeline in self._pipelines.items():
            pipeline.assume_incidents([alert for alert in firing if alert["monitor"] == name])

    def _collect(self, strays: int = 0) -> Output:
        output, ordered = Output(), []
        for number, (name, pipeline) in enumerate(self._pipelines.items()):
            placed, output.scored[name], output.counts[name] = pipeline.collect()
            output.counts[name]["stray"] += strays
            ordered += [((p.position, number, p.time, p.key), p) for p in placed]
            output.notes += pipeline.notes()
        ordered.sort(key=lambda item: item[0])
        output.alerts = [placed.alert for _, placed in ordered]
        if self._has_pages:
            output.notes += [Raised(placed.time, placed.alert) for _, placed in ordered]
            output.notes.sort(key=lambda note: note.time)
        return output
