"""Protobuf messages, each after its length, as the OpenTelemetry Collector writes them."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

from stream_detect.errors import UserError
from stream_detect.events.cells import Cells, Spans
from stream_detect.events.files.text_file import TextFile
from stream_detect.events.rejects import LARGEST_RECORD
from stream_detect.events.source import FIRST_RECORDS, Source

LENGTH = struct.Struct(">I")


class MessagesFile(Source):
    def __init__(self, text: TextFile) -> None:
        self.name, self._text = text.name, text

    @staticmethod
    def begins(head: bytes) -> bool:
        return head[:1] == b"\0" and head[LENGTH.size : LENGTH.size + 1] == b"\n"

    def sample(self) -> list[dict[str, Any]]:
        raise self._refusal()

    def cells(self, paths: Sequence[str]) -> Iterator[Cells]:
        raise self._refusal()

    def _refusal(self) -> UserError:
        return UserError(f"{self.name} looks like OTLP. `stream-detect init` drafts its `input`")

    def share_read(self) -> float | None:
        return self._text.share_read()

    def first_records(self) -> Spans:
        return self._split(self._text.head(FIRST_RECORDS))[0]

    def records(self) -> Iterator[Spans]:
        rest = b""
        for piece in self._text.pieces():
            records, rest = self._split(rest + piece)
            yield records
        if rest:
            raise UserError(f"{self.name} ends in the middle of a message")

    def _split(self, text: bytes) -> tuple[Spans, bytes]:
        messages, at = [], 0
        while at + LENGTH.size <= len(text):
            end = at + LENGTH.size + LENGTH.unpack_from(text, at)[0]
            if end - at > LARGEST_RECORD:
                raise UserError(f"{self.name} has a message larger than 16 MiB")
            if end > len(text):
                break
            messages.append(text[at + LENGTH.size : end])
            at = end
        return Spans.of(messages), text[at:]
