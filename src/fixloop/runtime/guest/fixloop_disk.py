"""Detects and removes what tests leave on disk, and in the job's database servers."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_servers import Saved, servers
else:
    from fixloop_servers import Saved, servers

WORK = os.getcwd() + "/"
_HOME = os.environ["HOME"] + "/"
_TEMPORARY = re.compile(r"pytest-.*|tmp\w{8}.*|\.hypothesis")


class Disk:
    """A snapshot of the folders that a test can write to, and of the servers' data."""

    def __init__(self) -> None:
        self._before = {path: _stamp(entry) for path, entry in _entries(None)}
        self.spoilt = False
        """Whether an existing file has changed, which only a new sandbox can undo."""
        self.saved = [Saved(server) for server in servers()]

    def write(self, path: str, data: bytes) -> None:
        with open(WORK + path, "wb") as file:
            file.write(data)
        status = os.lstat(WORK + path)
        self._before[WORK + path] = (status.st_mode, status.st_size, status.st_mtime_ns)

    def clean(self) -> bool:
        """Removes new files. Returns whether anything changed that another test could see."""
        changed, left = set(), dict(self._before)
        try:
            changed |= {"database" for saved in self.saved if saved.restore()}
            for path, entry in list(_entries(self._before)):
                if path not in left:
                    (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(path)
                    changed.add(path)
                elif left[path] == _stamp(entry):
                    del left[path]
        except OSError:
            self.spoilt = True
        self.spoilt |= bool(left)
        return any(not _TEMPORARY.fullmatch(os.path.basename(path)) for path in [*changed, *left])


def _entries(known: dict[str, Any] | None) -> Iterator[tuple[str, os.DirEntry[str]]]:
    folders = [WORK, _HOME]
    for folder in folders:
        with os.scandir(folder) as entries:
            for entry in entries:
                yield entry.path, entry
                if entry.is_dir(follow_symlinks=False) and (known is None or entry.path in known):
                    folders.append(entry.path)


def _stamp(entry: os.DirEntry[str]) -> tuple[int, ...]:
    status = entry.stat(follow_symlinks=False)
    is_folder = entry.is_dir(follow_symlinks=False)
    return (status.st_mode,) if is_folder else (status.st_mode, status.st_size, status.st_mtime_ns)
