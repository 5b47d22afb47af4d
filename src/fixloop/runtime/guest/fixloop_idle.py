"""Tells a process that is blocked, as in a deadlock, from one that is busy or waits for a core."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_servers import servers
else:
    from fixloop_servers import servers

TICK = 0.1


def wait(child: int, on_tick: Callable[[], None]) -> None:
    """Waits for a child to end, without reaping it, and calls `on_tick` every `TICK` seconds."""

    def handle(*_: object) -> None:
        on_tick()
        signal.setitimer(signal.ITIMER_REAL, TICK)

    previous = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, TICK)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def is_blocked(pid: int) -> bool:
    """Whether all threads of a process, its descendants and the job's servers are asleep.

    False if in doubt.
    """
    try:
        if not _is_asleep(pid):
            return False
        children: dict[int, list[int]] = {}
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError):
                children.setdefault(int(_status(Path("/proc", name))[1]), []).append(int(name))
        family = [pid, *(server.pid for server in servers())]
        for member in family:
            family += children.pop(member, [])
        return all(map(_is_asleep, family))
    except (OSError, IndexError):
        return False


def _is_asleep(pid: int) -> bool:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return all(_status(thread)[0] not in (b"R", b"D") for thread in threads)


def _status(folder: Path) -> list[bytes]:
    """A thread's state, its parent's id, and so on."""
    return (folder / "stat").read_bytes().rpartition(b")")[2].split()
