"""Caches sandbox results, so that the episodes of one task run an identical job only once."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Lock

from cachetools import LRUCache

from fixloop.sandbox.job import Job, Result, Sandbox

_REMEMBERED = 96
_group: ContextVar[str | None] = ContextVar("group", default=None)
_results: LRUCache[Hashable, Result] = LRUCache(_REMEMBERED)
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
    parts = tuple(frozenset(part.items()) for part in (job.support, job.mounts, job.variables))
    paths = tuple(sorted(job.tree))  # A set of pairs would take ten times the memory.
    key = (group, tuple(job.command), paths, tuple(map(job.tree.get, paths)), parts)
    with _lock, suppress(KeyError):
        return _results[key]
    result = sandbox.run(job)
    if not result.exceeded:
        with _lock:
            _results.setdefault(key, result)
    return result
