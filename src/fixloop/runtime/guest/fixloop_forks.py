"""Collects a suite once, and runs any of its tests in a fork of that process."""

from __future__ import annotations

import gc
import math
import mmap
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_disk import Disk
    from fixloop.runtime.guest.fixloop_idle import TICK, is_blocked, wait
    from fixloop.runtime.guest.fixloop_memory import Memory
    from fixloop.runtime.guest.fixloop_pytest import Reporter, function_of, silence
else:
    from fixloop_disk import Disk
    from fixloop_idle import TICK, is_blocked, wait
    from fixloop_memory import Memory
    from fixloop_pytest import Reporter, function_of, silence

import pytest

_ENDED, _MAY_BLOCK = range(2)
_own = memoryview(bytearray(16)).cast("d")
"""What this process shares with its parent: whether it finished, and how long it may block."""


def in_fork(work: Callable[[], object], seconds: float) -> bool:
    """Runs `work` in a fork, and returns whether it finished. Kills any process that it left.

    It is stopped after `seconds`, unless that is 0, or at a `limit` that it sets itself.
    """
    global _own
    shared = memoryview(mmap.mmap(-1, 16)).cast("d")
    shared[_MAY_BLOCK], started = math.inf, time.monotonic()
    if not (child := os.fork()):
        try:
            _own = shared
            with suppress(OSError):
                os.setpgid(0, 0)
            work()
            shared[_ENDED] = 1
        finally:
            os._exit(0)

    def stop() -> None:
        for kill in (os.killpg, os.kill):
            with suppress(OSError):
                kill(child, signal.SIGKILL)

    def on_tick() -> None:
        if shared[_MAY_BLOCK] < math.inf and is_blocked(child):
            shared[_MAY_BLOCK] -= TICK
        if shared[_MAY_BLOCK] < 0 or 0 < seconds < time.monotonic() - started - _queued(child):
            stop()

    wait(child, on_tick)
    stop()
    os.waitpid(child, 0)
    return bool(shared[_ENDED])


def _queued(pid: int) -> float:
    """The seconds that a process has waited for a core."""
    with suppress(OSError), open(f"/proc/{pid}/schedstat") as times:
        return int(times.read().split()[1]) / 1e9
    return 0


def limit(cpu: float = 0, blocked: float = math.inf) -> None:
    """Kills this fork once it has used that much CPU time, or has been blocked for that long.

    That works even in a call that never returns to Python. Each call replaces the last limits.
    """
    signal.setitimer(signal.ITIMER_PROF, cpu)
    _own[_MAY_BLOCK] = blocked


class Forking(Reporter):
    """Base class of the plugins that collect once and run tests in forks.

    A test is identified by its index in `request["only"]`, and a set of tests is a bit mask.
    """

    def __init__(self, request: dict[str, Any]) -> None:
        super().__init__(request)
        self.number = {test: number for number, test in enumerate(request["only"])}
        self.items: list[tuple[int, pytest.Item]] = []
        self._outcomes: list[bool] = []
        self.running = memoryview(mmap.mmap(-1, 8)).cast("q")
        """For the parent to read: the test that a fork was in when it ended, or -1."""

    def serve(self) -> None:
        raise NotImplementedError

    def watch(self) -> tuple[Memory, Disk]:
        """Snapshots memory and disk, to detect what tests change. Call it just before forking."""
        cases = [(i.nodeid.partition("[")[0], getattr(i, "callspec", None)) for _, i in self.items]
        values = [(test, value) for test, case in cases if case for value in case.params.values()]
        watchers = Memory(values), Disk()
        gc.freeze()  # Stops each fork's garbage collector from copying every page.
        return watchers

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.items = [
            (self.number[i.nodeid if i.nodeid in self.number else function_of(i.nodeid)], i)
            for i in session.items
            if i is not self.canary
        ]
        silence(session)
        self.serve()
        sys.stdout.flush()
        os._exit(0)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Ignores collection errors: a test that is not collected simply counts as not passed."""

    def pytest_exception_interact(self, call: Any, report: Any) -> None:
        """Sends no traceback."""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._outcomes.append(report.passed and not hasattr(report, "wasxfail"))

    def each(
        self,
        items: Sequence[tuple[int, pytest.Item]],
        limits: Sequence[float] = (),
        waits: Sequence[float] = (),
    ) -> Iterator[tuple[int, bool]]:
        """Runs the tests in turn, and yields each one's number and whether it passed.

        `limits` and `waits` give each test's limits on CPU time and on blocked time.
        """
        for (number, item), (_, following) in zip(items, [*items[1:], (0, None)]):
            limit(limits[number] if limits else 0, waits[number] if waits else math.inf)
            self.running[0] = number
            self._outcomes = []
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            self.running[0] = -1
            limit()
            yield number, bool(self._outcomes) and all(self._outcomes)

    def among(self, mask: int) -> list[tuple[int, pytest.Item]]:
        bits = bin(mask)[:1:-1].ljust(len(self.number), "0")
        return [pair for pair in self.items if bits[pair[0]] == "1"]
