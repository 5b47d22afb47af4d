"""Searches installed software, which is too large to read for each task, through an index.

The index lists each file under the functions and classes that it defines, and under its name.
Only the files that share one of these with the answer are read.
"""

import json
import os
import re
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock

from fixloop.audit.finding import Kind
from fixloop.audit.leaks.answer import Answer
from fixloop.audit.leaks.clues import TELLING, Clue
from fixloop.audit.leaks.containers import INSIDE, is_too_large, unwrap
from fixloop.sandbox import Exposure
from fixloop.storage.cache import locked, section
from fixloop.storage.store import digest, write_whole

_VERSION = "2"
_COMMON = 40
"""A name that more files than this share is looked up only together with another name."""
_INDEXED = re.compile(
    r"\.(py[cioxzw]?|patch|diff|ipynb|whl|egg|zip|tar|tgz|bundle)([.~-][^/]*|~)?$|/site-packages/"
    r"[^!]*\.(txt|md|rst|json)$"
)
_FUNCTION, _CLASS = re.compile(rb"def (\w+)"), re.compile(rb"class (\w+)")
_BUILDING = Lock()


@dataclass(frozen=True)
class _Index:
    stamp: str
    """It changes with any indexed file, and any folder."""
    files: list[str]
    entries: "array[int]"
    """Sorted entries, each with a key's checksum in its high half and a file number in its low."""

    def having(self, key: bytes) -> set[int]:
        low = zlib.crc32(key) << 32
        span = slice(bisect_left(self.entries, low), bisect_left(self.entries, low + 2**32))
        return {entry - low for entry in self.entries[span]}

    def candidates(self, path: str, scope: tuple[bytes, ...]) -> set[int]:
        module, in_package = map(self.having, _name_keys(path))
        groups = [module, in_package, *map(self.having, scope)]
        found = [group for group in groups if len(group) <= _COMMON]
        if scope:
            found += [groups[-1] & other for other in groups[:-1]]
        return set[int]().union(*found)


def library_stamp(exposure: Exposure) -> str:
    """A digest that changes whenever a search of this folder could find something else."""
    return digest(repr(exposure), _indexed(exposure).stamp)


def _indexed(exposure: Exposure) -> _Index:
    with _BUILDING:
        return _index(exposure, section("leak-indexes"))


def search_library(answer: Answer, exposure: Exposure) -> Iterator[tuple[Kind, str]]:
    index = _indexed(exposure)
    candidates = cache(index.candidates)  # Many clues share a function.
    wanted: dict[str, list[Clue]] = {}
    for clue in answer.clues:
        # Skip short clues: they occur by chance in so much installed code.
        if clue.reach != "named" or len(clue.text) >= TELLING:
            for number in candidates(clue.path, clue.scope):
                wanted.setdefault(index.files[number], []).append(clue)
    for name, clues in sorted(wanted.items()):
        kinds = {kind for data in _contents(name) for kind in answer.held_in(name, data, clues)}
        for kind in sorted(kinds):
            yield kind, name


def _contents(name: str) -> tuple[bytes, ...]:
    """An indexed file's bytes. A UTF-16 or UTF-32 file is given both decoded and raw."""
    path = name if os.path.exists(name) else name.partition(INSIDE)[0]
    parts = unwrap(path, _read(path), name.startswith)
    return tuple(data for inner, data in parts if inner == name)


def _read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:  # A job cannot read it either.
        return b"" if is_too_large(path, os.fstat(file.fileno()).st_size) else file.read()
    return b""


def _name_keys(path: str) -> tuple[bytes, bytes]:
    *folders, name = f"//{path}".replace("__pycache__/", "").replace(INSIDE, "/").split("/")
    parts = [*folders, name.partition(".")[0]]
    *_, package, module = parts[:-1] if parts[-1] == "__init__" else parts
    return os.fsencode(f"/{module}"), os.fsencode(f"{package}/{module}/")


@cache
def _index(exposure: Exposure, home: Path) -> _Index:
    """The index of an exposed folder.

    It is cached on disk until a folder or indexed file changes.
    """
    stored = home / digest(_VERSION, repr(exposure))
    with locked(stored):
        with suppress(OSError, ValueError):  # Not stored yet, or a watched path has gone.
            header, _, entries = stored.read_bytes().partition(b"\n")
            stamp, watched, files = json.loads(header)
            if stamp == _stamp(watched):
                return _Index(stamp, files, array("Q", entries))
        folders, paths = _list(exposure)
        watched = folders + paths
        index = _build(_stamp(watched), paths)
        header = json.dumps([index.stamp, watched, index.files]).encode()
        write_whole(stored, header + b"\n" + index.entries.tobytes())
        return index


def _stamp(paths: list[str]) -> str:
    return digest(array("q", [os.lstat(path).st_ctime_ns for path in paths]).tobytes())


def _list(exposure: Exposure) -> tuple[list[str], list[str]]:
    """Lists the folders and the indexable files under an exposed folder.

    Links are not followed: in a sandbox they lead to another exposed folder, or nowhere.
    """
    masked = set(map(str, exposure.masked))
    folders, files = [str(exposure.folder)], []
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders += [] if entry.path in masked else [entry.path]
                elif _is_indexed(entry.path) and entry.is_file(follow_symlinks=False):
                    files.append(entry.path)
    return folders, sorted(files)


def _is_indexed(path: str) -> bool:
    return bool(_INDEXED.search(path))


def _build(stamp: str, paths: list[str]) -> _Index:
    files: list[str] = []
    entries: list[int] = []
    for path in paths:
        data = b"" if path.endswith(".pyc") else _read(path)  # Bytecode is listed by name alone.
        is_plain = path.endswith((".py", ".pyc"))
        for name, content in [(path, data)] if is_plain else unwrap(path, data, _is_indexed):
            keys = {*_name_keys(name), *_FUNCTION.findall(content), *_CLASS.findall(content)}
            number = len(files)
            entries += [checksum << 32 | number for checksum in map(zlib.crc32, keys)]
            files.append(name)
    return _Index(stamp, files, array("Q", sorted(entries)))
