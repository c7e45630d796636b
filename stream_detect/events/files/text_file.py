"""A file's bytes, whose beginning can be looked at before they are read."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from stream_detect.events.files import streams
from stream_detect.events.rejects import LARGEST_RECORD
from stream_detect.events.source import SAMPLE_ROWS

PIPE_SAMPLE_ROWS = 30  # a slow pipe must not keep its first alerts waiting


class TextFile:
    def __init__(
        self, file: io.BufferedReader, name: str, path: Path | None, patient: bool = False
    ) -> None:
        self.name, self.path = name, path  # with a path, it can be opened again
        self.sample_rows = SAMPLE_ROWS if patient or file.seekable() else PIPE_SAMPLE_ROWS
        self._file = file
        self._size = path.stat().st_size if path else 0
        self._rest = streams.pieces(file, name)
        self._head = b""

    def head(self, lines: int) -> bytes:
        """At least so many lines, if there are that many within the limit on a record."""
        while _line_ends(self._head.lstrip()) < lines and len(self._head) <= LARGEST_RECORD:
            if (piece := next(self._rest, None)) is None:
                break
            self._head += piece
        return self._head.removeprefix(codecs.BOM_UTF8)

    def pieces(self) -> Iterator[bytes]:
        """From now on the head stays as it is."""
        head, rest, self._rest = self.head(lines=1), self._rest, iter(())
        return chain([head], rest)

    def share_read(self) -> float | None:
        return self._file.tell() / self._size if self._size else None


def _line_ends(text: bytes) -> int:
    return text.count(b"\n") or text.count(b"\r")
