"""Files of JSON Lines, or of one JSON array."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from stream_detect.errors import UserError
from stream_detect.events.cells import KIND, Cells, Spans
from stream_detect.events.files.text_file import TextFile
from stream_detect.events.json.json_format import JsonFormat
from stream_detect.events.objects import json_fields
from stream_detect.events.source import ROWS_AT_ONCE, SAMPLE_ROWS, Source

LARGEST_ARRAY = 256 << 20


class JsonFile(Source):
    def cells(self, paths: Sequence[str]) -> Iterator[Cells]:
        json_format = JsonFormat(paths)
        return (json_format.cells(*records) for records in self.records())


class JsonLinesFile(JsonFile):
    def __init__(self, text: TextFile) -> None:
        self.name, self._text = text.name, text

    def sample(self) -> list[dict[str, Any]]:
        return self._sample

    @cached_property
    def _sample(self) -> list[dict[str, Any]]:
        rows = self._text.sample_rows
        lines = self._text.head(rows).split(self._text.line_end, rows)[:rows]
        events = [event for event in map(json_fields, lines) if event is not None]
        if not events and lines[0].strip() == b"{":
            raise UserError(f"{self.name} needs one object on each line; `jq -c .` writes that")
        return events

    def lacking(self, paths: Sequence[str]) -> list[str]:
        """A field may first appear late. A pipe cannot be searched ahead, but a file can."""
        if not self._text.path:
            return []
        unseen = np.ones(len(paths), bool)
        with self._text.path.open("rb") as file:
            for cells in type(self)(TextFile(file, self.name, None)).cells(paths):
                unseen &= ~cells.table[:, :, KIND].any(axis=0)
                if not unseen.any():
                    return []
        lacking = [path for path, missing in zip(paths, unseen, strict=True) if missing]
        return lacking if self.sample() else []

    def records(self) -> Iterator[Spans]:
        return self._text.lines()

    def first_records(self) -> Spans:
        return self._text.first_lines()

    def share_read(self) -> float | None:
        return self._text.share_read()


class JsonArrayFile(JsonFile):
    """Unlike the other files, it is held in memory."""

    def __init__(self, text: TextFile) -> None:
        self.name = text.name
        content = bytearray()
        for piece in text.pieces():
            content += piece
            if len(content) > LARGEST_ARRAY:
                raise UserError(f"{self.name} is a JSON array over 256 MiB; use JSON Lines")
        try:
            self._items = msgspec.json.decode(content, type=list[msgspec.Raw])
        except (msgspec.DecodeError, RecursionError) as error:
            raise UserError(f"{self.name} is not a valid JSON array: {error}") from None

    def sample(self) -> list[dict[str, Any]]:
        events = (json_fields(bytes(item)) for item in self._items[:SAMPLE_ROWS])
        return [event for event in events if event is not None]

    def lacking(self, paths: Sequence[str]) -> list[str]:
        return []

    def records(self) -> Iterator[Spans]:
        for first in range(0, len(self._items), ROWS_AT_ONCE):
            items: list[Any] = self._items[first : first + ROWS_AT_ONCE]
            yield Spans.of(items)
