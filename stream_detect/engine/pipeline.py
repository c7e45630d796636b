"""One monitor on one partition: takes events through its stages, and retires keys."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from stream_detect.arrays import Ints
from stream_detect.config.commands import Feedback, Mute
from stream_detect.config.monitor import Monitor
from stream_detect.engine.alerter import Alerter, Surroundings
from stream_detect.engine.alerting.alerts import Alerts, Placed
from stream_detect.engine.alerting.silence import Silence
from stream_detect.engine.control.oversight import Oversight
from stream_detect.engine.features.event_features import EventFeatures
from stream_detect.engine.features.filters import passes
from stream_detect.engine.features.windows import Windows
from stream_detect.engine.keys.labels import Labels
from stream_detect.engine.keys.names import Keys
from stream_detect.engine.keys.retirement import Retirement
from stream_detect.engine.notes import Note
from stream_detect.engine.output import Alert, Scored
from stream_detect.engine.points import Events, Points, Stretch
from stream_detect.engine.time.clock import NEVER, USUAL_LATENESS, Moments
from stream_detect.engine.time.timeliness import Timeliness
from stream_detect.events.batch import Batch
from stream_detect.state import State


class Pipeline:
    def __init__(
        self,
        monitor: Monitor,
        lateness: int | None,
        topic: str | None,
        timed: bool,
        secret: bytes | None,
        share: float,
    ) -> None:
        self.state = state = State()
        self._monitor, self._timed = monitor, timed
        self._lateness = USUAL_LATENESS if lateness is None else lateness
        self._timeliness = Timeliness(state, self._lateness, learns=lateness is None)
        self._keys = Keys(state, monitor.key_fields)
        expiry = monitor.expiry_us if monitor.key_fields else None
        self._retirement = Retirement(state, monitor.memory_bytes, expiry)
        self._labels = Labels(state, monitor) if monitor.label_fields else None
        self._alerts = Alerts(monitor, topic, state.keys, self._labels)
        self.oversight = Oversight(monitor, state.keys, self._labels)
        self._silence = Silence(state, monitor.silence_us, self._alerts, self.oversight)
        self._windows = Windows(state, monitor) if monitor.window_us else None
        self._features = self._windows or EventFeatures(state, monitor)
        self._fields = set(monitor.numbers) & {feature.field for feature in monitor.terms}
        self._columns = monitor.numbers, monitor.texts
        self._alerter = None
        if monitor.measures or monitor.categories:
            around = Surroundings(self._alerts, self._labels, self.oversight, timed, secret, share)
            self._alerter = Alerter(state, monitor, around)
        self._scored: list[Scored] = []
        self._counts: Counter[str] = Counter()

    def process(self, batch: Batch, moments: Moments, rewinds: list[int]) -> None:
        for start, stop in pairwise([0, *rewinds, len(batch)]):
            self._process(batch, moments, start, stop)
            if stop < len(batch):
                self.rewind(int(moments.clock[stop]))

    def rewind(self, now: int) -> None:
        """Stream time had run ahead, and has gone back."""
        self._timeliness.rewind()
        self._retirement.rewind()
        self._silence.rewind(now)
        if self._windows:
            self._windows.rewind(now)
        if self._alerter:
            self._alerter.rewind(now)

    def _process(self, batch: Batch, moments: Moments, start: int, stop: int) -> None:
        while start < stop:
            clock = moments.clock[start:stop]
            if self._alerter:
                clock = clock[: np.searchsorted(clock, self._alerter.review_due)]
            ages = self._retirement.ages(clock, are_events=True)
            if len(ages):
                rows = slice(start, start + len(ages))
                part = batch if len(ages) == len(batch) else batch.take(rows)
                stretch = Stretch(start, moments.take(rows))
                self._take_in(stretch, self._events(stretch, part, ages))
                start += len(ages)
            else:
                stretch = Stretch(start, moments.take(slice(start, start + 1)))
                self._step(stretch, None)
                if self._alerter and not len(clock):
                    self._alerter.review(start, int(moments.clock[start]))
                else:
                    self._retire_due(stretch)

    def advance(self, moments: Moments) -> None:
        stretch = Stretch(0, moments)
        self._step(stretch, None)
        if not len(self._retirement.ages(moments.clock, are_events=False)):
            self._retire_due(stretch)

    def finish(self, moments: Moments) -> None:
        self.advance(moments)
        if self._windows:
            stretch = Stretch(0, moments)
            self._score_windows(stretch, self._windows.finish(stretch, self._lateness))

    def collect(self) -> tuple[list[Placed], list[Scored], Counter[str]]:
        """All that has happened since the last call."""
        result = self._alerts.placed, self._scored, self._counts
        self._alerts.placed, self._scored, self._counts = [], [], Counter()
        return result

    def notes(self) -> list[Note]:
        return self._labels.collect() if self._labels else []

    def _events(self, stretch: Stretch, batch: Batch, ages: Ints) -> Events | None:
        where, moments = self._monitor.filter, stretch.moments
        rows = np.flatnonzero(passes(where, batch)) if where else np.arange(len(batch))
        if where:
            self._counts["filtered"] += len(batch) - len(rows)
        if not len(rows):
            return None
        if len(rows) < len(batch):
            batch, moments = batch.only(*self._columns).take(rows), moments.take(rows)
        self._counts["events"] += len(rows)
        for path in self._fields:
            self._counts["missing"] += int(np.count_nonzero(np.isnan(batch.numbers[path])))
        slots = self._keys.slots(batch)
        self._retirement.touch(slots, rows, ages)
        return Events(batch, moments, rows + stretch.first, slots)

    def _take_in(self, stretch: Stretch, events: Events | None) -> None:
        """Leave out a backfill, and cut the stretch wherever the lateness changes."""
        if not (events and self._timed):
            return self._step(stretch, events)
        (times, lateness, backfill), is_steady = self._timeliness.classify(events, self._lateness)
        if self._windows:
            events = replace(events, batch=replace(events.batch, times=times))
        if is_steady:
            return self._step(stretch, events)
        changes = np.flatnonzero(np.diff(lateness, prepend=self._lateness))
        for name in ("late", "backfilled"):
            self._counts[name] += int(np.count_nonzero(backfill))
        edges = [stretch.first, *events.positions[changes], stretch.first + len(stretch)]
        waits = [self._lateness, *lateness[changes].tolist()]
        for (start, stop), self._lateness in zip(pairwise(edges), waits, strict=True):
            rows = np.flatnonzero(
                (start <= events.positions) & (events.positions < stop) & ~backfill
            )
            if start < stop:
                self._step(stretch.part(start, stop), events.take(rows) if len(rows) else None)

    def _step(self, stretch: Stretch, events: Events | None) -> None:
        if self._labels and events:
            self._labels.watch(events)
        self._silence.watch(stretch, events)
        if self._windows:
            if events:
                self._counts["late"] += self._windows.add(events, self._lateness)
            self._score_windows(stretch, self._windows.close(stretch, self._lateness))
        elif events:
            self._score_events(stretch, events)
        if self._alerter:
            self._alerter.time_out(stretch)
        if self._labels:
            self._labels.move_on()

    def _score_events(self, stretch: Stretch, events: Events) -> None:
        if self._timed:
            is_late = events.batch.times < events.moments.clock - self._lateness
            self._counts["late"] += int(np.count_nonzero(is_late))
        if not (self._alerter and isinstance(self._features, EventFeatures)):
            return
        events, values = self._features.measure(events)
        if not len(values):
            return
        batch, (clock, heard, _) = events.batch, events.moments
        source = batch.partitions, batch.offsets, events.positions
        points = Points(events.slots, values, batch.times, *source, clock, heard, batch)
        self._scored.append(self._alerter.judge(stretch, points, self._counts))

    def _score_windows(self, stretch: Stretch, closed: Iterable[Points]) -> None:
        assert self._alerter
        for points in closed:
            self._counts["windows"] += len(points)
            self._scored.append(self._alerter.judge(stretch, points, self._counts))

    def _retire_due(self, stretch: Stretch) -> None:
        now, index = int(stretch.moments.clock[0]), self._keys.index
        self._retire(self._retirement.idle(index.live()), stretch.first, now, "expired")
        if not self._retirement.check_is_due:
            return
        if self._alerter:
            self._alerter.tidy()
        live = index.live()
        sizes = self._bytes(live)
        if self._windows and self._retirement.is_full(int(sizes.sum())):
            self._windows.drop_strays(now + self._lateness)
            sizes = self._bytes(live)
        if self._alerter and self._retirement.is_full(used := int(sizes.sum())):
            self._alerter.model.scorer.give_back(self._retirement.excess(used))
            sizes = self._bytes(live)
        self._retire(self._retirement.surplus(live, sizes), stretch.first, now, "evicted")

    def _retire(self, slots: Ints, position: int, now: int, reason: str) -> None:
        if not len(slots):
            return
        self._counts[reason] += len(slots)
        for scored in self._scored:
            if scored.names is self._keys.names:
                scored.keep_names()
        self._silence.retire(slots, position, now, reason)
        self._features.forget(slots)
        if self._alerter:
            self._alerter.forget(slots, position, now, reason)
        if self._labels:
            self._labels.retire(slots, now)
        self._keys.index.release(slots)

    def _bytes(self, slots: Ints) -> Ints:
        stages = (self._labels, self._features, self._alerter)
        return sum((each.bytes(slots) for each in stages if each), self._keys.bytes(slots))

    def forget(self, key: str | None, now: int) -> bool:
        slots = self._keys.index.live() if key is None else self._keys.named(key)
        self._retire(slots, 0, now, "forgotten")
        if key is None:
            self._silence.forget_stream(now)
        return key is None or bool(len(slots))

    def obey(self, commands: Sequence[Mute | Feedback], now: int) -> None:
        """These are now all the commands in force."""
        self.oversight.take(commands)
        self._silence.reports.reconsider(now)

    def dismiss(self, feedback: Feedback, now: int) -> None:
        self._silence.dismiss(feedback, now)
        if self._alerter:
            self._alerter.dismiss(feedback, now)

    def describe(self, key: str) -> dict[str, Any] | None:
        for slot in self._keys.named(key).tolist():
            known = self._alerter.describe(slot) if self._alerter else {}
            return {"key": key, **known, "silent": self._silence.is_silent(slot)}
        return None

    def open_incidents(self) -> list[Alert]:
        return self._alerter.incidents.firing_alerts() if self._alerter else []

    def assume_incidents(self, firing: list[Alert]) -> None:
        if self._alerter:
            slots = {name: slot for slot, name in self._keys.names.items()}
            self._alerter.incidents.assume(
                {slots[a["key"]]: a for a in firing if a["key"] in slots}
            )

    def gauges(self) -> dict[str, float]:
        live, alerter = self._keys.index.live(), self._alerter
        return {
            "keys": len(live),
            "warming": int(np.count_nonzero(alerter.model.scorer.warming(live))) if alerter else 0,
            "incidents": self._silence.count() + (alerter.open_count if alerter else 0),
            "lateness": self._lateness / 1e6,
            "bytes": int(self._bytes(live).sum()),
            "alpha": alerter.alpha if alerter else 0.0,
        }

    def next_deadline(self) -> int:
        return min(
            self._silence.next_deadline(),
            self._retirement.next_deadline() if len(self._keys.index) else NEVER,
            self._windows.next_deadline(self._lateness) if self._windows else NEVER,
            self._alerter.next_deadline() if self._alerter else NEVER,
        )

    def flush(self) -> None:
        if self._alerter:
            self._alerter.model.scorer.flush()

    def restored(self, now: int) -> None:
        self._keys.index.rebuild()
        self._lateness = self._timeliness.lateness
        if self._labels:
            self._labels.restored()
        self._silence.restored(now)
        self._features.restored()
        if self._alerter:
            self._alerter.restored(now)
