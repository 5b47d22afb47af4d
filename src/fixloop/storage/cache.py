"""The cache: what fixloop can build again, in sections that it has marked as its own."""

import fcntl
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fixloop.errors import MachineFault
from fixloop.storage.store import Record

_TAG = "CACHEDIR.TAG"
# The first line is the convention by which backup programs skip a cache.
_MARK = "Signature: 8a477f597d28d172789f06886806bc55\n# Made by fixloop.\n"
_held: dict[Path, int] = {}


class Cached(Record):
    section: str
    name: str
    bytes: int
    idle_days: float


def cache_folder() -> Path:
    if chosen := os.environ.get("FIXLOOP_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fixloop"


def unwritable(error: OSError) -> MachineFault:
    return MachineFault(
        f"Cannot write to the cache {cache_folder()}: {error.strerror}. "
        "Set FIXLOOP_CACHE to another folder."
    )


@contextmanager
def locked(entry: Path) -> Iterator[None]:
    """Holds an entry's lock, so that a second command waits for the first to build it."""
    with entry.with_suffix(".lock").open("w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        yield


def section(name: str) -> Path:
    """A folder of the cache. Nothing in it is pruned while this process lives.

    An entry is what shares a name up to the first dot, such as a folder and its lock.
    """
    folder = cache_folder() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if (present := os.listdir(folder)) and _TAG not in present:
            raise MachineFault(
                f"{folder} holds files that fixloop did not write. "
                "Set FIXLOOP_CACHE to another folder."
            )
        if not _is_ours(folder):
            with (folder / _TAG).open("a") as tag:
                tag.write(_MARK)
        if folder not in _held:
            _held[folder] = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        fcntl.flock(_held[folder], fcntl.LOCK_SH)
    except OSError as error:
        raise unwritable(error) from error
    return folder


def contents() -> list[Cached]:
    """The cache's entries, largest first."""
    found = [entry for folder in _sections() for entry, _ in _entries(folder)]
    return sorted(found, key=lambda entry: -entry.bytes)


def prune(idle_days: float) -> tuple[list[Cached], list[str]]:
    """Removes what has been idle that long. Also gives the sections that a command is using."""
    removed, busy = [], []
    for folder in _sections():
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for entry, paths in _entries(folder):
                if entry.idle_days >= idle_days:
                    _remove(paths)
                    removed.append(entry)
        except BlockingIOError:
            busy.append(folder.name)
        finally:
            os.close(lock)
    return removed, busy


def _is_ours(folder: Path) -> bool:
    with suppress(OSError):
        return _MARK.encode() in (folder / _TAG).read_bytes()
    return False


def _sections() -> list[Path]:
    return sorted(filter(_is_ours, cache_folder().glob("*")))


def _entries(folder: Path) -> Iterator[tuple[Cached, list[Path]]]:
    groups = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.name != _TAG:
            groups[path.name.lstrip(".").partition(".")[0]].append(path)
    for name, paths in groups.items():
        # Listing a folder counts as an access, so only files tell when an entry was last read.
        near = [*paths, *(inner for path in paths for inner in path.glob("*"))]
        times = [path.lstat().st_mtime for path in near]
        times += [path.stat().st_atime for path in near if path.is_file()]
        idle = max(time.time() - max(times), 0) / 86400
        size = sum(map(_size, paths))
        yield Cached(section=folder.name, name=name, bytes=size, idle_days=round(idle, 2)), paths


def _size(path: Path) -> int:
    files = [Path(where, name) for where, _, names in os.walk(path) for name in names]
    return sum(file.lstat().st_size for file in files or [path])


def _remove(paths: list[Path]) -> None:
    for path in paths:
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        elif path.suffix == ".pruned":
            shutil.rmtree(path)
        else:  # Renamed first: half a folder must never pass for a whole one.
            pruned = path.with_name(f"{path.name}.{time.time_ns()}.pruned")
            shutil.rmtree(path.rename(pruned))
