"""Limits how many sandboxes run at once, and keeps a clock that leaves out the waiting."""

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from fixloop.errors import BadInput

WORKERS = "FIXLOOP_WORKERS"

_slots: dict[int, threading.Semaphore] = {}
_waited = ContextVar("waited", default=0.0)


def cores() -> int:
    """How many sandboxed jobs run at once on this machine."""
    if not (wanted := os.environ.get(WORKERS)):
        return min([len(os.sched_getaffinity(0)), *cpu_quotas()])
    if not wanted.isdecimal() or not int(wanted):
        raise BadInput(f"--workers and ${WORKERS} take a whole number from 1 up, not {wanted!r}.")
    return int(wanted)


@contextmanager
def slot() -> Iterator[None]:
    """Holds one of `cores()` slots, waiting for one if need be."""
    count, asked = cores(), time.monotonic()
    with _slots.setdefault(count, threading.Semaphore(count)):
        discount(time.monotonic() - asked)
        yield


def clock() -> float:
    """`time.monotonic()`, less the time that this thread's jobs waited for a slot or a core."""
    return time.monotonic() - _waited.get()


def discount(seconds: float) -> None:
    """Takes a wait off this thread's `clock()`."""
    _waited.set(_waited.get() + seconds)


def cpu_quotas(root: Path = Path("/")) -> Iterator[int]:
    """Yields the CPU quotas, in whole cores, of this process's cgroups and their parents."""
    try:
        groups = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in groups):
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 names no controller.
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(group.lstrip("/"))
        for folder in (mount / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # With no quota, version 2 says `max`.
                quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
                if quota > 0:
                    yield math.ceil(quota / period)
