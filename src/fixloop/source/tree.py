"""A source tree held in memory: relative paths to bytes."""

import io
import lzma
import os
import re
import stat
import tarfile
import tokenize
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from fixloop.errors import BadInput
from fixloop.storage.memo import MOST_BYTES, remembered

MAX_BYTES, MAX_FILES = 512 * 2**20, 100_000
MTIME = 946684800
"""The time of every file in a job. Not zero: zipfile refuses dates before 1980."""
OUTSIDE = ".workspace"
"""The folder of a tree that holds what the project needs from outside its own folder."""
_NAMES_CODEC = re.compile(rb"\xef\xbb\xbf|(?:.*\n)?[ \t\f]*#.*coding")
_OUTSIDE = re.compile(r"/(?:\.|\.\.|\.git|)/")
_LONGEST_NAME, _LONGEST_PATH = 255, 4000

Mode = Literal["100644", "100755", "120000"]
"""Git's modes: a plain file, an executable, and a link whose data is its target."""


def source_encoding(source: bytes) -> str:
    """The codec that Python reads a file with. Raises SyntaxError for a bad BOM or coding line."""
    return tokenize.detect_encoding(io.BytesIO(source).readline)[0]


class File(NamedTuple):
    data: bytes
    mode: Mode = "100644"

    @property
    def encoding(self) -> str:
        """The codec of its BOM or coding line, if that decodes it without loss. Otherwise UTF-8."""
        if not _NAMES_CODEC.match(self.data):
            return "utf-8"
        with suppress(SyntaxError, LookupError, UnicodeError):
            encoding = source_encoding(self.data)
            if encoding.startswith("utf-8"):
                return encoding
            # Through UTF-8, which refuses the lone surrogates that some codecs give.
            if self.data.decode(encoding).encode().decode().encode(encoding) == self.data:
                return encoding
        return "utf-8"

    @property
    def source(self) -> str:
        """The text for editing: `with_source` turns it back into the same bytes."""
        return self.data.decode(self.encoding, "surrogateescape")

    def with_source(self, source: str) -> "File":
        """This file with new text, in the same encoding and with any BOM.

        Raises UnicodeEncodeError if the encoding lacks a character.
        """
        return self._replace(data=source.encode(self.encoding, "surrogateescape"))

    @property
    def utf8(self) -> bytes:
        """The content as UTF-8 with no BOM. A syntax tree's columns count these bytes."""
        is_plain = self.encoding == "utf-8"
        return self.data if is_plain else self.source.encode(errors="surrogateescape")

    @property
    def text(self) -> str:
        """The text for display: a byte that does not decode is escaped, and CRLF is a newline."""
        text = self.data.decode(self.encoding, "backslashreplace")
        return text.removeprefix("\ufeff").replace("\r\n", "\n")

    @property
    def lines(self) -> list[str]:
        return [*_source_lines(self.data)] if len(self.data) < MOST_BYTES else _lines(self.data)

    @property
    def is_text(self) -> bool:
        return self.mode != "120000" and b"\0" not in self.data


def _lines(data: bytes) -> list[str]:
    # Not splitlines(): a form feed does not end a line of Python.
    return File(data).text.removesuffix("\n").split("\n") if data else []


_source_lines = remembered(_lines)
Tree = Mapping[str, File]

CLUTTER = {"__pycache__", ".git", ".hg", ".svn", ".tox", ".nox", ".hypothesis", ".coverage"}
CLUTTER |= {".pytest_cache", ".mypy_cache", ".ruff_cache"}


def is_clutter(name: str) -> bool:
    """Whether a name is of history, a cache or bytecode, which may hold another source version."""
    return name in CLUTTER or name.endswith((".pyc", ".pyo"))


def in_clutter(path: str) -> bool:
    return not CLUTTER.isdisjoint(path.split("/")) or ".pyc/" in f"{path}/" or ".pyo/" in f"{path}/"


def size_of(tree: Tree) -> int:
    return sum([len(file.data) for file in tree.values()])


def folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder that holds one of the paths, at any depth."""
    found, level = set[str](), paths
    while level := {path.rpartition("/")[0] for path in level} - found - {""}:
        found |= level
    return found


def check_size(name: object, files: int, size: int) -> None:
    """Refuses a project that is too large to hold in memory."""
    if files > MAX_FILES or size > MAX_BYTES:
        most = f"{MAX_FILES:,}" if files > MAX_FILES else f"{MAX_BYTES >> 20} MiB of"
        raise BadInput(f"{name} holds more than {most} files.")


def check_paths(tree: Tree) -> None:
    """Refuses a tree that could not be written wholly inside one folder."""
    for path, file in tree.items():
        if "\0" in path or _OUTSIDE.search(f"/{path}/"):
            raise BadInput(f"The path {path!r} does not stay inside the project.")
        if len(path) > _LONGEST_NAME or not path.isascii():
            name = os.fsencode(path)
            if len(name) > _LONGEST_PATH or max(map(len, name.split(b"/"))) > _LONGEST_NAME:
                raise BadInput(f"The path {path[:60]!r}... is too long.")
        if file.mode == "120000" and (b"\0" in file.data or not 0 < len(file.data) < _LONGEST_PATH):
            raise BadInput(f"The link {path!r} has no usable target.")
    if parent := min(folders_of(tree).intersection(tree), default=None):
        path = next(path for path in tree if path.startswith(f"{parent}/"))
        raise BadInput(f"The path {path!r} lies beneath {parent!r}, which is not a folder.")


def read_tree(root: Path, skip: Callable[[str], bool] = lambda path: False) -> Tree:
    """Reads files and links. No link is followed, and FIFOs, sockets and devices are left out.

    A folder that is too large is refused before any file is read.
    """
    if not root.is_dir():
        raise BadInput(f"{root} is not a folder.")
    skip, size = cache(skip), 0
    try:
        for count, (*_, status) in enumerate(_walk(root, skip), 1):
            check_size(root, count, size := size + status.st_size)
        tree = {found[0]: _read_file(*found) for found in _walk(root, skip)}
    except OSError as error:
        raise BadInput(f"Cannot read {error.filename} in {root}: {error.strerror}.") from error
    return dict(sorted(tree.items()))


def _walk(root: Path, skip: Callable[[str], bool]) -> Iterator[tuple[str, int, os.stat_result]]:
    """Yields each file's and link's path, its open folder, and its status."""

    def fail(error: OSError) -> None:
        raise error

    top = root.resolve()
    for where, folders, files, fd in os.fwalk(top, onerror=fail):
        base = "".join(f"{part}/" for part in Path(where).relative_to(top).parts)
        names = [n for n in folders + files if not is_clutter(n) and not skip(base + n)]
        # fwalk would open a link's target before it declines to enter, and that may fail.
        folders.clear()
        for name in names:
            status = os.stat(name, dir_fd=fd, follow_symlinks=False)
            if stat.S_ISDIR(status.st_mode):
                folders.append(name)
            elif stat.S_ISLNK(status.st_mode) or stat.S_ISREG(status.st_mode):
                yield base + name, fd, status


def _read_file(path: str, folder: int, status: os.stat_result) -> File:
    name = path.rpartition("/")[2]
    if stat.S_ISLNK(status.st_mode):
        return File(os.fsencode(os.readlink(name, dir_fd=folder)), "120000")
    fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    with open(fd, "rb") as file:
        data = file.read(status.st_size)
    return File(data, "100755" if status.st_mode & stat.S_IXUSR else "100644")


def write_tree(tree: Tree, root: Path) -> None:
    check_paths(tree)
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise BadInput(f"{root} is not an empty folder.")
    root.mkdir(parents=True, exist_ok=True)
    for path, file in tree.items():
        target = root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.mode == "120000":
            target.symlink_to(os.fsdecode(file.data))
        else:
            target.write_bytes(file.data)
            target.chmod(int(file.mode[-3:], 8))


def pack(tree: Tree) -> bytes:
    """A tar archive. Equal trees give equal bytes."""
    return b"".join(pack_chunks(tree))


def pack_chunks(tree: Tree) -> list[bytes]:
    """The pieces of `pack(tree)`, which share the files' memory."""
    chunks = []
    for path, file in sorted(tree.items()):
        data, target = (b"", file.data) if file.mode == "120000" else (file.data, b"")
        header = _header(path, file.mode, len(data), target)
        chunks += [header, data, bytes(-len(data) % tarfile.BLOCKSIZE)]
    end = 2 * tarfile.BLOCKSIZE
    return [*chunks, bytes(end + -(sum(map(len, chunks)) + end) % tarfile.RECORDSIZE)]


@lru_cache(maxsize=1024)
def _header(path: str, mode: Mode, size: int, target: bytes) -> bytes:
    member = tarfile.TarInfo(path)
    member.mtime, member.size = MTIME, size
    if mode == "120000":
        member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(target)
    else:
        member.mode = int(mode[-3:], 8)
    return member.tobuf(tarfile.GNU_FORMAT)


def unpack(data: bytes | BinaryIO) -> Tree:
    """Reads a tar archive, compressed or not, without touching the disk."""
    stream = io.BytesIO(data) if isinstance(data, bytes) else data
    tree: dict[str, File] = {}
    size = 0
    try:
        with tarfile.open(fileobj=stream) as archive:
            for member in archive:
                path = member.name.removeprefix("./")
                linked = tree.get(member.linkname.removeprefix("./")) if member.islnk() else None
                if (size := size + (len(linked.data) if linked else member.size)) > MAX_BYTES:
                    raise BadInput(f"The archive expands to more than {MAX_BYTES >> 20} MiB.")
                check_size("The archive", len(tree), size)
                if in_clutter(path):
                    continue
                if linked:
                    tree[path] = linked
                elif member.issym():
                    tree[path] = File(os.fsencode(member.linkname), "120000")
                elif member.isfile() and (file := archive.extractfile(member)):
                    tree[path] = File(file.read(), "100755" if member.mode & 0o100 else "100644")
    except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise BadInput(f"The archive is damaged: {error}") from error
    check_paths(tree)
    return tree
