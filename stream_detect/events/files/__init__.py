"""Opens a file or standard input as the format that its first bytes show."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import cast

from stream_detect.config.input import Input
from stream_detect.errors import UserError
from stream_detect.events.files.csv_file import CsvFile
from stream_detect.events.files.json_file import JsonArrayFile, JsonLinesFile
from stream_detect.events.files.messages_file import MessagesFile
from stream_detect.events.files.text_file import TextFile
from stream_detect.events.source import Source

JSON_OBJECT = re.compile(rb'[ \t]*(\[\s*)?\{\s*["}]')  # or an array of them
JSON_ARRAY = re.compile(rb"\s*\[\s*(\{|\]\s*$)")
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}


@contextmanager
def open_file(
    path: str | os.PathLike[str], decimal: str | None = None, patient: bool = False
) -> Iterator[Source]:
    """`-` is standard input. `decimal` is a CSV file's decimal mark, if the user names it.

    If `patient`, a pipe is waited for until it has given as large a sample as a file would.
    """
    with ExitStack() as stack:
        if path == "-":
            stdin = cast(io.BufferedReader, sys.stdin.buffer)
            text = TextFile(stdin, "standard input", None, patient)
        else:
            try:
                file = stack.enter_context(Path(path).open("rb"))
            except OSError as error:
                raise UserError(f"cannot read {path}: {error.strerror}") from None
            text = TextFile(file, str(path), Path(path) if file.seekable() else None, patient)
        source = _source(text, decimal, stack)
        source.written = text.path.stat().st_mtime if text.path else None
        yield source


def as_feed(source: Source, settings: Input | None) -> Source:
    if not settings:
        return source
    from stream_detect.events.files.feed_file import FeedFile  # a plain scan needs no feed

    return FeedFile(source, settings)


def _source(text: TextFile, decimal: str | None, stack: ExitStack) -> Source:
    head = text.head(lines=1)
    if head.startswith(b"PAR1\x15"):
        return _parquet(text, stack)
    if MessagesFile.begins(head):
        return MessagesFile(text)
    if not head.strip():
        raise UserError(f"{text.name} is empty")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in head[:4096].split(b"\n")[0]:
        raise UserError(f"{text.name} is not Parquet, or CSV or JSON Lines saved as UTF-8")
    if _is_one_array(head):
        return JsonArrayFile(text)
    if JSON_OBJECT.match(head.lstrip()) or JSON_SUFFIXES & set(Path(text.name.lower()).suffixes):
        return JsonLinesFile(text)
    lines = text.head(lines=20).splitlines()[:20]
    if sum(bool(JSON_OBJECT.match(line)) for line in lines) > len(lines) / 2:
        return JsonLinesFile(text)
    return CsvFile(text, decimal)


def _is_one_array(head: bytes) -> bool:
    """As opposed to JSON Lines whose first line happens to be an array."""
    first, *rest = re.split(rb"[\r\n]", head.strip(), maxsplit=1)
    return bool(JSON_ARRAY.match(head)) and not (rest and first.strip().endswith(b"]"))


def _parquet(text: TextFile, stack: ExitStack) -> Source:
    from stream_detect.events.frames import ParquetFile  # polars is slow to import

    if text.path:
        with text.path.open("rb") as file:
            if file.read(4) == b"PAR1":
                return ParquetFile(text.path, text.name)
    # Parquet is read from its end, so a pipe or a compressed file has to be stored first.
    stored = stack.enter_context(NamedTemporaryFile(suffix=".parquet"))  # noqa: SIM115
    stored.writelines(text.pieces())
    stored.flush()
    return ParquetFile(Path(stored.name), text.name)
