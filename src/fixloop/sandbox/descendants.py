"""Lists the processes of a job."""

import os
from contextlib import suppress

import psutil

_KERNEL_LISTS = os.path.exists("/proc/thread-self/children")


def descendants(pid: int) -> list[int]:
    """The ids of the processes under `pid`. Any of them may have ended already."""
    found = [pid]
    if not _KERNEL_LISTS:  # psutil reads every process of the machine, which takes far longer.
        with suppress(psutil.Error):
            found += [child.pid for child in psutil.Process(pid).children(recursive=True)]
        return found[1:]
    for parent in found:
        found += [child for child in _children(parent) if child not in found]
    return found[1:]


def threads_of(pid: int) -> list[str]:
    """Each thread's folder in /proc."""
    with suppress(OSError):
        return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
    return []


def _children(pid: int) -> set[int]:
    found = set[int]()
    for thread in threads_of(pid):
        with suppress(OSError), open(f"{thread}/children", "rb") as listed:
            found.update(map(int, listed.read().split()))
    return found
