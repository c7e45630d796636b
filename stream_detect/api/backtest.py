"""One pass of the engine over a source."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stream_detect.arrays import Bools, Floats
from stream_detect.config import Config
from stream_detect.engine import Engine, Output
from stream_detect.engine.alerts import iso
from stream_detect.errors import UserError
from stream_detect.events.batch import Batch
from stream_detect.events.rejects import EXPLANATIONS
from stream_detect.events.source import SAMPLE_ROWS, Source
from stream_detect.wording import listing

log = logging.getLogger(__name__)

TIME_ADVICE = "Give its form with --time-format, such as '%d/%m/%Y %H:%M:%S'"
# Dates that pass for an epoch: the range of microseconds that they give, and their true format.
LOOKALIKES = {
    (25_569 * 10**6, 73_000 * 10**6): "excel",
    (19_700_101 * 10**6, 21_000_101 * 10**6): "%Y%m%d",
    (197_001_010_000 * 10**3, 210_001_010_000 * 10**3): "%Y%m%d%H%M",
    (19_700_101_000_000 * 10**3, 21_000_101_000_000 * 10**3): "%Y%m%d%H%M%S",
}


@dataclass(frozen=True)
class Step:
    """Some consecutive rows, and what the engine made of them."""

    rows: range  # rejects included
    batch: Batch | None  # None at the end, when the last windows close
    output: Output

    def scores(self, monitor: str) -> Floats:
        """One for each row, of a monitor without a window."""
        scores = np.full(len(self.rows), np.nan)
        for scored in self.output.scored[monitor]:
            scores[scored.offsets - self.rows.start] = scored.verdicts.scores
        return scores

    def flagged(self, monitor: str) -> Bools:
        flagged = np.zeros(len(self.rows), bool)
        for scored in self.output.scored[monitor]:
            flagged[scored.offsets - self.rows.start] = scored.flagged
        return flagged


class Scan:
    """Iterating reads the source. What could not be read is logged, or refused if it is all."""

    def __init__(self, source: Source, config: Config, label: str | None = None) -> None:
        self.source, self.config = source, config
        self.rows = 0
        self.rejects: Counter[str] = Counter()
        self.counts: dict[str, Counter[str]] = {each.name: Counter() for each in config.monitors}
        self.engine = Engine(config.monitors, config.lateness_us, timed=config.time is not None)
        fields = config.fields
        if label:
            fields = replace(fields, texts=tuple(dict.fromkeys((*fields.texts, label))))
        self._columns = source.columns(fields)
        self._valueless = set(fields.numbers)
        self._keyless = set(fields.keys)
        self._first_rejects: dict[str, int] = {}

    def __iter__(self) -> Iterator[Step]:
        for decoded in self.source.read(self._columns):
            batch, rejects = decoded.batch, decoded.rejects
            rows = range(self.rows, self.rows + len(batch) + len(rejects))
            self.rows = rows.stop
            self.rejects.update(rejects.reasons)
            for reason in self.rejects.keys() - self._first_rejects.keys():
                self._first_rejects[reason] = rows[rejects.rows[rejects.reasons.index(reason)]]
            self._valueless = {
                each for each in self._valueless if np.isnan(batch.numbers[each]).all()
            }
            self._keyless = {each for each in self._keyless if not batch.texts[each].hashes.any()}
            if rows.start == 0 and len(batch) and not self.config.time_format:
                _doubt_time(int(batch.times[0]))
            if rows.start < SAMPLE_ROWS <= rows.stop and self.source.share_read() is None:
                self._warn_early()
            yield self._step(rows, batch, self.engine.process(batch))
        self._review()
        yield self._step(range(self.rows, self.rows), None, self.engine.finish())

    def _step(self, rows: range, batch: Batch | None, output: Output) -> Step:
        for name, counts in output.counts.items():
            self.counts[name].update(counts)
        return Step(rows, batch, output)

    def _warn_early(self) -> None:
        """A pipe may never end, and its user should not wait for that to hear of a mistake."""
        for path in sorted(self._columns.unseen):
            log.warning("So far, %s", self.source.no_such_field(path))
        if self.rejects.total() == self.rows:
            log.warning(
                "So far, no row can be used: %s", self._why(self.rejects.most_common()[0][0])
            )

    def _review(self) -> None:
        name, columns = self.source.name, self._columns
        if columns.unseen and self.source.paths() and self.rows:
            raise UserError(self.source.no_such_field(min(columns.unseen)))
        if self.rows and self.rejects.total() == self.rows:
            found = f" Its fields are: {listing(self.source.paths())}" * bool(self.source.paths())
            why = self._why(self.rejects.most_common()[0][0])
            raise UserError(f"no row of {name} can be used: {why}.{found}")
        for path, (row, text) in columns.unread.items():
            if path in self._valueless:
                raise UserError(
                    f"{path} holds no numbers: row {row:,} has {text!r}. Text belongs in categories"
                )
            example = f"{text!r} in row {row:,}"
            log.warning("%s has text that counts as a missing value, such as %s.", path, example)
        empty = self._valueless - columns.unread.keys() | self._keyless
        for path in sorted(empty) if self.rows else ():
            log.warning("%s has no value in any row.", path)
        for reason, count in self.rejects.most_common():
            log.warning(
                "Rejected %s of the rows (%s): %s.", f"{count:,}", reason, self._why(reason)
            )

    def _why(self, reason: str) -> str:
        if reason == "bad_time" and self._columns.bad_time:
            row, text = self._columns.bad_time
            return f"{text!r} in row {row:,} is not a time that can be read. {TIME_ADVICE}"
        return f"{EXPLANATIONS[reason]}, first in row {self._first_rejects[reason]:,}"


def _doubt_time(time: int) -> None:
    for (low, high), form in LOOKALIKES.items():
        if low <= time < high:
            log.warning(
                "The first time reads as %s. If that is wrong, try --time-format %s",
                iso(time),
                form,
            )
