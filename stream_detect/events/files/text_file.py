"""A file's bytes, whose beginning can be looked at before they are read."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from stream_detect.events.cells import Spans
from stream_detect.events.files import streams
from stream_detect.events.rejects import LARGEST_RECORD
from stream_detect.events.source import FIRST_RECORDS, ROWS_AT_ONCE, SAMPLE_ROWS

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

    @property
    def line_end(self) -> bytes:
        head = self.head(lines=1)
        return b"\r" if b"\n" not in head and b"\r" in head[:-1] else b"\n"

    def first_lines(self) -> Spans:
        rows = FIRST_RECORDS if self.sample_rows == SAMPLE_ROWS else self.sample_rows
        end = self.line_end
        return _finished_lines(self.head(rows) + end, end).take(slice(rows))

    def lines(self) -> Iterator[Spans]:
        """All that are not blank."""
        end, rest = self.line_end, b""
        for piece in chain(self.pieces(), [end]):
            text = rest + piece
            yield from _in_portions(_finished_lines(text, end))
            # Of an endless line, only enough is kept for it to be rejected as too large.
            rest = text[text.rfind(end) + 1 :][: LARGEST_RECORD + 1]

    def share_read(self) -> float | None:
        return self._file.tell() / self._size if self._size else None


def _finished_lines(text: bytes, end: bytes) -> Spans:
    data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(data == ord(end))
    starts = np.concatenate([[0], ends + 1])[:-1]
    filled = data[starts] > ord(" ")
    for row in np.flatnonzero(~filled).tolist():
        filled[row] = bool(text[starts[row] : ends[row]].strip())
    starts, ends = starts[filled], ends[filled]
    return Spans(data, starts, ends - (data[ends - 1] == ord("\r")))


def _in_portions(lines: Spans) -> Iterator[Spans]:
    for first in range(0, len(lines.starts), ROWS_AT_ONCE):
        yield lines.take(slice(first, first + ROWS_AT_ONCE))


def _line_ends(text: bytes) -> int:
    return text.count(b"\n") or text.count(b"\r")
