"""One pass of the engine over a source."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_detect.api.feedback import Schedule
from stream_detect.api.input_checks import InputChecks
from stream_detect.arrays import Bools, Floats
from stream_detect.config import Config
from stream_detect.engine import Engine, Output
from stream_detect.engine.output import Alert
from stream_detect.events.batch import Batch
from stream_detect.events.files import as_feed
from stream_detect.events.source import Source
from stream_detect.pages import Pager, has_pager


@dataclass(frozen=True)
class Step:
    """Some consecutive rows, and what the engine made of them."""

    rows: range  # rejects included
    batch: Batch | None  # None at the end, when the last windows close
    output: Output
    pages: list[Alert]

    def scores(self, monitor: str) -> Floats:
        """One for each row, of a monitor without a window: the highest of its events'."""
        scores = np.full(len(self.rows), np.nan)
        for scored in self.output.scored[monitor]:
            np.fmax.at(scores, scored.offsets - self.rows.start, scored.verdicts.scores)
        return scores

    def flagged(self, monitor: str) -> Bools:
        flagged = np.zeros(len(self.rows), bool)
        for scored in self.output.scored[monitor]:
            flagged[scored.offsets[scored.flagged] - self.rows.start] = True
        return flagged


class Scan:
    """Iterating reads the source."""

    def __init__(
        self,
        source: Source,
        config: Config,
        label: str | None = None,
        feedback: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        source = as_feed(source, config.input)
        self.source, self.config = source, config
        self.counts: dict[str, Counter[str]] = {each.name: Counter() for each in config.monitors}
        timed = config.time is not None
        self.engine = Engine(config.capped(config.monitors), config.lateness_us, timed=timed)
        # Without times, nothing can be said to begin together.
        self._pager = Pager(config.monitors) if timed and has_pager(config.monitors) else None
        self._feedback = Schedule(feedback, timed)
        fields = config.fields
        if label:
            fields = replace(fields, texts=tuple(dict.fromkeys((*fields.texts, label))))
        self._columns = source.columns(fields)
        self._checks = InputChecks(source, config, self._columns)
        self.rejects = self._checks.rejects

    @property
    def rows(self) -> int:
        return self._checks.rows

    def __iter__(self) -> Iterator[Step]:
        for decoded in self.source.read(self._columns):
            step = Step(self._checks.add(decoded), decoded.batch, Output(), [])
            self._process(step, decoded.batch)
            yield step
        self._checks.finish()
        self._checks.note_backfills(self.counts)
        step = Step(range(self.rows, self.rows), None, Output(), [])
        self._add(step, self.engine.finish(), ended=True)
        for command in self._feedback.commands(last_chance=True):
            self._add(step, self.engine.command(command), ended=True)
        yield step

    def _process(self, step: Step, batch: Batch) -> None:
        """The batch is cut wherever feedback is due."""
        while (due := self._feedback.due) is not None and (batch.times > due).any():
            cut = int((batch.times > due).argmax())
            self._add(step, self.engine.process(batch.take(slice(cut))))
            batch = batch.take(slice(cut, None))
            commands = self._feedback.commands()
            for command in commands:
                self._add(step, self.engine.command(command))
            if not commands:  # one event goes first, so that a stray time uses up only one try
                self._add(step, self.engine.process(batch.take(slice(1))))
                batch = batch.take(slice(1, None))
        self._add(step, self.engine.process(batch))

    def _add(self, step: Step, output: Output, ended: bool = False) -> None:
        pages = self._pages(output, ended)
        self._feedback.see(output.alerts, pages)
        step.pages.extend(pages)
        step.output.alerts += output.alerts
        step.output.notes += output.notes
        for name, parts in output.scored.items():
            if self._feedback.due is not None:  # the engine may be called again in this step
                for scored in parts:
                    scored.keep_names()
            step.output.scored.setdefault(name, []).extend(parts)
        for name, counts in output.counts.items():
            step.output.counts.setdefault(name, Counter()).update(counts)
            self.counts[name].update(counts)
        self._checks.check_order(self.counts)

    def _pages(self, output: Output, ended: bool) -> list[Alert]:
        if self._pager is None:
            return output.alerts
        self._pager.take("scan", output.notes)
        if ended:
            return self._pager.finish()
        # The next event may have the same time as the last.
        return [] if self.engine.now is None else self._pager.advance(self.engine.now - 1)
