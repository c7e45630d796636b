"""What a scan could not use. It is logged, or refused if the result would mislead."""

import logging
from collections import Counter
from collections.abc import Mapping

import numpy as np

from stream_detect.config import Config
from stream_detect.errors import UserError
from stream_detect.events.batch import Batch
from stream_detect.events.columns import Columns, Decoded
from stream_detect.events.rejects import EXPLANATIONS
from stream_detect.events.source import SAMPLE_ROWS, Source
from stream_detect.events.values.lookalikes import refuse_lookalikes
from stream_detect.wording import listing

log = logging.getLogger(__name__)

TIME_ADVICE = "Give its form with --time-format, such as '%d/%m/%Y %H:%M:%S'"
# More late rows than both of these are no stragglers: the rows are in some other order.
MOST_LATE_ROWS, MOST_LATE_SHARE = 100, 0.25


class InputChecks:
    def __init__(self, source: Source, config: Config, columns: Columns) -> None:
        self._source, self._config, self._columns = source, config, columns
        self.rows = self.events = 0
        self.rejects: Counter[str] = Counter()
        self._first_rejects: dict[str, int] = {}
        self._valueless = set(columns.fields.numbers)
        self._keyless = set(columns.fields.keys)

    def add(self, decoded: Decoded) -> range:
        """Returns the rows that were decoded, rejects included."""
        batch, rejects = decoded.batch, decoded.rejects
        if not self.events and len(batch) and self._config.time:
            self._check_first_times(batch)
        rows = range(self.rows, self.rows + decoded.records)
        self.rows, self.events = rows.stop, self.events + len(batch)
        self.rejects.update(rejects.reasons)
        for reason in self.rejects.keys() - self._first_rejects.keys():
            self._first_rejects[reason] = rows[rejects.rows[rejects.reasons.index(reason)]]
        self._valueless = {each for each in self._valueless if np.isnan(batch.numbers[each]).all()}
        self._keyless = {each for each in self._keyless if not batch.texts[each].hashes.any()}
        if rows.start < SAMPLE_ROWS <= rows.stop and self._source.share_read() is None:
            self._warn_early()
        return rows

    def _check_first_times(self, batch: Batch) -> None:
        steps = np.diff(batch.times)
        if (steps < 0).sum() > max(9 * (steps > 0).sum(), 20):
            raise UserError(f"{self._source.name} has its newest rows first. {self._sort_advice}")
        refuse_lookalikes(self._columns, batch, "--time-format")

    def check_order(self, counts: Mapping[str, Counter[str]]) -> None:
        """Windows and silences cannot use late rows, which a file sorted by key is full of."""
        for monitor in self._config.monitors:
            late = counts[monitor.name]["late"]
            in_order = late <= max(MOST_LATE_ROWS, MOST_LATE_SHARE * self.events)
            if (monitor.window_us or monitor.silence_us) and not in_order:
                raise UserError(
                    f"{late:,} of the first {self.events:,} rows come too late for a window or "
                    f"silence. {self._sort_advice}, or raise --lateness"
                )

    def note_backfills(self, counts: Mapping[str, Counter[str]]) -> None:
        if rows := max(each["backfilled"] for each in counts.values()):
            log.warning(
                "Left out %s rows as a backfill, since their keys had been through those hours. To "
                "have them scored: %s, or give a --lateness that reaches back to them.",
                *(f"{rows:,}", self._sort_advice.replace("Sort", "sort", 1)),
            )

    @property
    def _sort_advice(self) -> str:
        return f"Sort the rows by {self._config.time} alone, oldest first"

    def _warn_early(self) -> None:
        """A pipe may never end, and its user should not wait for that to hear of a mistake."""
        for path in sorted(self._columns.unseen):
            log.warning("So far, %s", self._source.no_such_field(path))
        if not self.events and self.rejects:
            log.warning("So far, no row can be used: %s", self._why())

    def finish(self) -> None:
        if not self.rows:
            return
        source, columns = self._source, self._columns
        if columns.unseen and source.paths():
            raise UserError(source.no_such_field(min(columns.unseen)))
        if not self.events and self.rejects:
            found = f" Its fields are: {listing(source.paths())}" * bool(source.paths())
            raise UserError(f"no row of {source.name} can be used: {self._why()}.{found}")
        for path, (row, text) in columns.unread.items():
            if path in self._valueless:
                raise UserError(
                    f"{path} holds no numbers: row {row:,} has {text!r}. Text belongs in categories"
                )
            example = f"{text!r} in row {row:,}"
            log.warning("%s has text that counts as a missing value, such as %s.", path, example)
        for path in sorted(self._valueless | self._keyless):
            log.warning("%s has no value in any row.", path)
        for reason, count in self.rejects.most_common():
            why = self._why(reason)
            log.warning("Rejected %s of the rows (%s): %s.", f"{count:,}", reason, why)

    def _why(self, reason: str | None = None) -> str:
        """By default, of the commonest reason."""
        reason = reason or self.rejects.most_common()[0][0]
        if reason == "bad_time" and self._columns.bad_time:
            row, text = self._columns.bad_time
            return f"{text!r} in row {row:,} is not a time that can be read. {TIME_ADVICE}"
        return f"{EXPLANATIONS[reason]}, first in row {self._first_rejects[reason]:,}"
