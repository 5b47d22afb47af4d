"""Caches sandbox results, so that the episodes of one task run an identical job only once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Lock

from cachetools import LRUCache

from fixloop.sandbox.job import Job, Result, Sandbox

_MOST_BYTES, _LEAST_BYTES = 4 * 2**20, 2**14
_group: ContextVar[str | None] = ContextVar("group", default=None)
_results = defaultdict[Hashable, LRUCache[int, Result]](lambda: LRUCache(_MOST_BYTES, _size))
"""By command, so that a task's many scripts do not evict the test run that all tasks share."""
_lock = Lock()


@contextmanager
def sharing(group: str | None) -> Iterator[None]:
    """In this block and thread, reuses the results of `group`'s recent jobs.

    None turns that off.
    """
    token = _group.set(group)
    try:
        yield
    finally:
        _group.reset(token)


def run_shared(sandbox: Sandbox, job: Job) -> Result:
    if (group := _group.get()) is None:
        return sandbox.run(job)
    # The key omits the limits, because a run that hit one is never cached.
    parts = tuple(tuple(sorted(part.items())) for part in (job.support, job.mounts, job.variables))
    # A hash, since each task's own files would otherwise be kept alive.
    key, command = hash((group, tuple(sorted(job.tree.items())), parts)), tuple(job.command)
    with _lock, suppress(KeyError):
        return _results[command][key]
    result = sandbox.run(job)
    if not result.exceeded:
        with _lock:
            _results[command].setdefault(key, result)
    return result


def _size(result: Result) -> int:
    """No result counts as more than a sixteenth of the cache, so a long suite's fit too."""
    return min(max(len(result.output) + len(result.channel), _LEAST_BYTES), _MOST_BYTES // 16)
