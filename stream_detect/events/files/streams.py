"""A file or a pipe as pieces of its bytes, decompressed."""

import bz2
import gzip
import io
import lzma
import select
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import lz4.frame
import zstandard

from stream_detect.errors import UserError

PIECE = 2 << 20
DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def pieces(file: io.BufferedReader, name: str) -> Iterator[bytes]:
    """A pipe's bytes are handed on as soon as they arrive."""
    try:
        magic = file.peek(4)
        opener = next((OPENERS[start] for start in OPENERS if magic.startswith(start)), None)
        if magic.startswith(b"\x28\xb5\x2f\xfd") or magic[1:4] == b"\x2a\x4d\x18":
            yield from _zstandard_pieces(file)
        elif opener:
            with opener(file) as plain:
                yield from iter(lambda: plain.read(PIECE), b"")
        else:
            yield from iter(lambda: _available(file), b"")
    except (*DAMAGE, zstandard.ZstdError) as error:
        raise UserError(f"cannot read {name} to its end: {error}") from None


def _available(file: io.BufferedReader) -> bytes:
    if file.seekable():
        return file.read(PIECE)
    parts = [file.read1(PIECE)]
    while parts[-1] and sum(map(len, parts)) < PIECE and select.select([file], [], [], 0)[0]:
        parts.append(file.read1(PIECE))
    return b"".join(parts)


def _zstandard_pieces(file: io.BufferedReader) -> Iterator[bytes]:
    """The library's own reader takes a cut-off file for a whole one."""
    frame, piece = zstandard.ZstdDecompressor().decompressobj(), bytearray()
    while packed := frame.unused_data or file.read(4096):
        if frame.eof:
            frame = zstandard.ZstdDecompressor().decompressobj()
        piece += frame.decompress(packed)
        if len(piece) >= PIECE:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)
    if not frame.eof:
        raise EOFError("the compressed data is cut off")


def _only_member(file: io.BufferedReader) -> Any:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise UserError("a zip file must hold one file; save a spreadsheet as CSV")
    return archive.open(names[0])


OPENERS: dict[bytes, Callable[[io.BufferedReader], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zX": lzma.open,
    b"\x04\x22\x4d\x18": lz4.frame.open,
    b"PK\x03\x04": _only_member,
}
