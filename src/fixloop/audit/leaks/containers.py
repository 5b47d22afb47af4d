"""Opens archives, compressed files and encoded text, to any usual depth, in memory."""

import base64
import bz2
import gzip
import io
import json
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress

from fixloop.audit.leaks.objects import packed_objects
from fixloop.console.progress import say
from fixloop.storage.memo import remembered

LARGEST = 256 * 2**20
INSIDE = "!"
"""Joins an archive's name to a member's."""

_DEPTH = 5
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError)
_STREAMS: dict[bytes, Callable[[io.BytesIO], io.BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ": lzma.LZMAFile,
}
_ZLIB = (b"x\x01", b"x^", b"x\x9c", b"x\xda")
_PACK = re.compile(rb"(?s)(?:# v\d git bundle\n.*?\n\n)?(?=PACK\0\0\0[\2\3])")
_BASE64 = re.compile(rb"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{60,}(?:\r?\n[A-Za-z0-9+/]+)*")
_ALPHABET = re.sub(rb"[A-Za-z0-9+/]", b"a", bytes(range(256)))

Parts = Iterator[tuple[str, bytes]]


def unwrap(
    name: str, data: bytes, wanted: Callable[[str], bool] | None = None, depth: int = _DEPTH
) -> Parts:
    """Yields the name and content of each file inside `data`, recursively.

    With `wanted`, only members whose name it accepts are opened, and base64 is not decoded.
    """
    opened = False
    with suppress(*_DAMAGE, tarfile.TarError, zipfile.BadZipFile):  # Then it is searched as it is.
        for inner, content in _members(name, data, wanted or bool) if depth else ():
            opened = True
            yield from unwrap(inner, content, wanted, depth - 1)
    if not opened:
        # A binary file can pass for UTF-16, so the raw bytes are always searched as well.
        if depth and not (encoding := json.detect_encoding(data)).startswith("utf-8"):
            with suppress(UnicodeError):
                yield from unwrap(name, data.decode(encoding).encode(), wanted, depth - 1)
        yield name, data
        for content in _encoded(data) if depth and not wanted and len(data) < 2**20 else ():
            yield from unwrap(name, content, wanted, depth - 1)


def is_too_large(name: str, size: int) -> bool:
    if size > LARGEST:
        say(f"Not searched for leaks, as it is over {LARGEST >> 20} MiB: {name}")
    return size > LARGEST


def _members(name: str, data: bytes, wanted: Callable[[str], bool]) -> Parts:
    if stream := next((s for magic, s in _STREAMS.items() if data.startswith(magic)), None):
        content = stream(io.BytesIO(data)).read(LARGEST + 1)
        if not is_too_large(name, len(content)):
            yield name, content
    elif data.startswith(_ZLIB):
        yield name, zlib.decompressobj().decompress(data, LARGEST)
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
            for member in tar:
                inner = f"{name}{INSIDE}{member.name}"
                is_read = member.isfile() and wanted(inner) and not is_too_large(inner, member.size)
                if is_read and (file := tar.extractfile(member)):
                    yield inner, file.read()
    elif pack := _PACK.match(data):
        yield from ((f"{name}{INSIDE}{o.id}", o.data) for o in packed_objects(data[pack.end() :]))
    elif b"PK\5\6" in data[-(2**16) :]:  # Found from the end: a zipapp starts with a script.
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for entry in archive.infolist():
                inner = f"{name}{INSIDE}{entry.filename}"
                if wanted(inner) and not is_too_large(inner, entry.file_size):
                    with suppress(*_DAMAGE, zipfile.BadZipFile):
                        yield inner, archive.read(entry)


def _encoded(data: bytes) -> tuple[bytes, ...]:
    may_be = b"a" * 60 in data.translate(_ALPHABET)  # Many times quicker than the pattern.
    return _decoded(data) if may_be else ()


@remembered
def _decoded(data: bytes) -> tuple[bytes, ...]:
    runs = (b"".join(run.split()) for run in _BASE64.findall(data))
    return tuple(base64.b64decode(run[: len(run) - (len(run) % 4 == 1)] + b"==") for run in runs)
