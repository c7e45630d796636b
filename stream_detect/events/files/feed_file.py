"""A file or a frame whose rows are the records of a feed."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from stream_detect.config.input import Input
from stream_detect.events import feeds
from stream_detect.events.cells import Cells, Spans
from stream_detect.events.source import Source


class FeedFile(Source):
    def __init__(self, source: Source, settings: Input) -> None:
        self.name, self.written = source.name, source.written
        self._source, self._settings = source, settings

    def sample(self) -> list[dict[str, Any]]:
        return self._sample

    @cached_property
    def _sample(self) -> list[dict[str, Any]]:
        return feeds.sample(self._settings, self.first_records())[0]

    def records(self) -> Iterator[Spans]:
        return self._source.records()

    def first_records(self) -> Spans:
        return self._source.first_records()

    def lacking(self, paths: Sequence[str]) -> list[str]:
        return []

    def share_read(self) -> float | None:
        return self._source.share_read()

    def cells(self, paths: Sequence[str]) -> Iterator[Cells]:
        feed = feeds.Feed(self._settings, paths)
        return (feed.cells(*records) for records in self.records())
