"""Keeps copies of large trees on disk between jobs, so that a job costs only what has changed.

A copy is lent to one job at a time, and first made equal to that job's tree. So it never holds a
file that the job may not see.
"""

import atexit
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fixloop.errors import MachineFault
from fixloop.sandbox.job import WORK, Job, Owner
from fixloop.sandbox.launch import NOBODY, check_tree
from fixloop.sandbox.slots import cores
from fixloop.source.patch import changed_paths
from fixloop.source.tree import MTIME, File, Tree, folders_of, size_of
from fixloop.storage.scratch import scratch

LARGE_FILES, LARGE_BYTES = 1000, 32 * 2**20
"""Up to this size, unpacking the whole tree for each job is cheap."""
IDLE_BYTES = 4 * 2**30
"""The most disk space that copies take between jobs."""
_BLOCK = 4096


def is_large(tree: Tree) -> bool:
    return len(tree) > LARGE_FILES or size_of(tree) > LARGE_BYTES


class Copy:
    """A private folder, `root`, that holds a tree at WORK."""

    def __init__(self, kind: str, owner: Owner | None) -> None:
        self.kind = kind
        self.owner = weakref.ref(owner) if owner else lambda: None
        self.tree: Tree = {}
        self.bytes = 0
        self.is_intact = True
        """Whether the folder still holds `tree` and nothing else."""
        self._folders = set[str]()
        self._user = NOBODY if os.geteuid() == 0 else -1
        self._closing = ExitStack()
        self.root = os.path.realpath(self._closing.enter_context(scratch()) / "job")
        self._make_folder(self.root)
        self._make_folder(self.root + WORK)

    def update(self, tree: Tree) -> None:
        changed = changed_paths(self.tree, tree)
        folders = self._folders
        if tree.keys() != self.tree.keys():
            folders = folders_of(tree)
        check_tree({path: tree[path] for path in changed if path in tree})
        if not folders.isdisjoint(tree):
            check_tree(tree)
        work = f"{self.root}{WORK}/"
        for path in changed:
            if path in self.tree:
                os.unlink(work + path)
        for folder in sorted(self._folders - folders, reverse=True):
            os.rmdir(work + folder)
        for folder in sorted(folders - self._folders):
            self._make_folder(work + folder)
        for path in changed:
            if path in tree:
                self._write(work + path, tree[path])
        self.tree, self._folders = dict(tree), folders
        self.bytes = size_of(tree) + _BLOCK * len(tree)

    def stamps(self) -> list[object] | None:
        """What changes if a job writes here. No job can set a ctime back."""
        work = f"{self.root}{WORK}/"
        try:
            times = [os.lstat(work + path).st_ctime_ns for path in ("", *self._folders, *self.tree)]
            return [os.listdir(self.root), times]
        except OSError:
            return None

    def remove(self) -> None:
        self._closing.close()

    def _make_folder(self, path: str) -> None:
        os.mkdir(path)
        os.chmod(path, 0o755)
        os.chown(path, self._user, self._user)

    def _write(self, path: str, file: File) -> None:
        if file.mode == "120000":
            os.symlink(os.fsdecode(file.data), path)
            os.lchown(path, self._user, self._user)
            return
        with open(path, "xb") as stream:
            stream.write(file.data)
            stream.flush()
            os.fchmod(stream.fileno(), int(file.mode[-3:], 8))
            os.fchown(stream.fileno(), self._user, self._user)
            os.utime(stream.fileno(), (MTIME, MTIME))


_idle: list[Copy] = []
"""Least recently used first."""
_lock = threading.Lock()


@contextmanager
def lent(job: Job, kind: str) -> Iterator[Copy]:
    """A copy of the job's tree, for a sandbox of this kind. It is kept if it stays intact."""
    with ExitStack() as unless_kept:
        try:
            copy = _take(job, kind) or Copy(kind, job.owner)
            unless_kept.callback(copy.remove)
            copy.update(job.tree)
        except OSError as error:
            raise MachineFault(
                f"Cannot copy the project to the temporary folder: {error.strerror}. Free up space "
                "or set $TMPDIR, then run the same command again to resume."
            ) from error
        yield copy
        if copy.is_intact:
            unless_kept.pop_all()
            _keep(copy)


def _take(job: Job, kind: str) -> Copy | None:
    """The owner's copy or, for a job without one, the nearest copy that nobody owns any more."""
    with _lock:
        free = [copy for copy in _idle if copy.kind == kind and copy.owner() is job.owner]
        if len(free) > 1:
            free.sort(key=lambda copy: len(changed_paths(copy.tree, job.tree)))
        if free:
            _idle.remove(free[0])
        return free[0] if free else None


def _keep(copy: Copy) -> None:
    with _lock:
        _idle.append(copy)
        spare = [each for each in _idle if each.owner() is None][: -cores()]
        _idle[:] = [each for each in _idle if each not in spare]
        while sum(each.bytes for each in _idle) > IDLE_BYTES:
            spare.append(_idle.pop(0))
    for each in spare:
        each.remove()


@atexit.register
def remove_all() -> None:
    with _lock:
        while _idle:
            _idle.pop().remove()
