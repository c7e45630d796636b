"""The values, or the keys, of Kafka records to cells, each by the schema that it names."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stream_detect.arrays import Ints
from stream_detect.events.cells import Cells, Spans
from stream_detect.events.feeds import Writers
from stream_detect.events.json.json_format import JsonFormat, JsonStrings
from stream_detect.events.objects import flattened, json_fields, python_value
from stream_detect.events.records import Records
from stream_detect.events.rejects import LARGEST_RECORD, TOMBSTONE, TOO_LARGE, UNKNOWN_SCHEMA
from stream_detect.events.schemas.framing import SchemaGroup, Schemas


class Payloads:
    """`side` is `value` or `key`. Without a frame, a payload is JSON, or else it is rejected."""

    def __init__(
        self, side: str, paths: Sequence[str | None], schemas: Schemas | None, plain_json: bool
    ) -> None:
        self._side, self._paths, self._schemas = side, tuple(paths), schemas
        self._json, self._strings = JsonFormat(paths), JsonStrings(paths)
        self._json_types = ("JSON", "") if plain_json else ("JSON",)

    def spans(self, records: Records) -> tuple[Ints, Ints]:
        if self._side == "key":
            return records.key_starts, records.key_ends
        return records.starts, records.ends

    def cells(self, records: Records) -> Cells:
        starts, ends = self.spans(records)
        if self._schemas is None:
            return self._json.cells(records.data, starts, ends)
        groups = list(self._groups(records))
        if len(groups) == 1:
            cells = self._cells(records, groups[0], self._paths)
        else:
            cells = Cells.blank(records.data, len(records), len(self._paths))
            for group in groups:
                part = self._cells(records, group, self._paths)
                # Cells in the records' own buffer stay good, however much has been appended.
                own = np.may_share_memory(part.data, records.data)
                cells = cells.holding(group.rows, part.over(cells.data) if own else part)
                cells.reasons[group.rows] = part.reasons
        cells.reasons[ends - starts > LARGEST_RECORD] = TOO_LARGE
        return cells

    def unframed(self, records: Records) -> tuple[Spans, Writers | None]:
        """For a feed: the payloads, and what wrote each."""
        starts, ends = self.spans(records)
        if self._schemas is None:
            return Spans(records.data, starts, ends), None
        starts, writers = (
            starts.copy(),
            Writers([], np.full_like(starts, -1), np.zeros_like(starts)),
        )
        for group in self._groups(records):
            if group.type in self._json_types:
                continue
            if group.type and (reader := self._schemas.reader(*group.schema, ())):
                starts[group.rows], writers.which[group.rows] = group.starts, len(writers.layouts)
                writers.layouts.append(reader.layout)
            else:
                writers.reasons[group.rows] = UNKNOWN_SCHEMA
        is_json = not (writers.layouts or writers.reasons.any())
        return Spans(records.data, starts, ends), None if is_json else writers

    def _groups(self, records: Records) -> Iterator[SchemaGroup]:
        starts, ends = self.spans(records)
        if self._schemas is None:
            return iter([SchemaGroup(np.arange(len(records)), starts, "")])
        return self._schemas.groups(records, starts, ends, self._side)

    def _cells(self, records: Records, group: SchemaGroup, paths: tuple[str | None, ...]) -> Cells:
        ends = self.spans(records)[1][group.rows]
        if group.type in self._json_types:
            return self._json.cells(records.data, group.starts, ends)
        if group.type and self._schemas and (reader := self._schemas.reader(*group.schema, paths)):
            cells = reader.format.cells(records.data, group.starts, ends)
            if paths is self._paths and self._strings.may_fill(cells):
                return self._strings.opened(self._cells(records, group, self._strings.paths))
            return cells
        cells = Cells.blank(records.data, len(ends), len(paths))
        cells.reasons[:] = np.where(group.starts < 0, TOMBSTONE, UNKNOWN_SCHEMA)
        return cells

    def sample(self, records: Records) -> list[dict[str, Any] | None]:
        """Each record's values by path, slowly; None if it cannot be read."""
        events: list[dict[str, Any] | None] = [None] * len(records)
        for group in self._groups(records):
            for row, event in zip(group.rows, self._sample(records, group), strict=False):
                events[row] = event
        return events

    def _sample(self, records: Records, group: SchemaGroup) -> Iterator[dict[str, Any] | None]:
        if group.type in self._json_types:
            for start, end in zip(group.starts, self.spans(records)[1][group.rows], strict=True):
                yield json_fields(records.data[start:end].tobytes())
        elif group.type and self._schemas and (reader := self._schemas.reader(*group.schema, ())):
            cells = self._cells(records, group, tuple(reader.paths))
            for row, reason in enumerate(cells.reasons):
                values = (python_value(cells, row, column) for column in range(len(reader.paths)))
                yield (
                    None
                    if reason
                    else dict(flattened(dict(zip(reader.paths, values, strict=True))))
                )

    def types(self, records: Records) -> set[str]:
        return {group.type for group in self._groups(records) if group.type}
