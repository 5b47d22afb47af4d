"""Watches a running sandbox: reads its pipes into bounded buffers, and enforces the totals."""

import os
import selectors
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from fixloop.sandbox.clock import JobClock
from fixloop.sandbox.descendants import descendants
from fixloop.sandbox.job import Limit, Limits, Result

_SECONDS_BETWEEN_CHECKS = 0.1
_LEAST_KEPT = 16  # The start of the output says whether the job started.


class _Buffer:
    """Keeps the start and the end of a stream."""

    def __init__(self, size: int) -> None:
        self._half = max(size // 2, _LEAST_KEPT)
        self._data = bytearray()
        self.total = 0

    def add(self, chunk: bytes) -> None:
        self.total += len(chunk)
        self._data += chunk
        if len(self._data) > 2 * self._half:
            del self._data[self._half : -self._half]

    def value(self) -> bytes:
        if cut := self.total - len(self._data):
            note = b"\n[%d bytes cut]\n" % cut
            return bytes(self._data[: self._half] + note + self._data[self._half :])
        return bytes(self._data)


def supervise(
    process: "subprocess.Popen[bytes]",
    output: int,
    channel: int,
    limits: Limits,
    stop: Callable[[], None],
    watch: Callable[[], Limit | None] = lambda: None,
) -> Result:
    """Collects a job's output until it ends or exceeds a limit, then calls `stop` to end it.

    `watch` checks further limits.
    """
    buffers = {output: _Buffer(limits.kept_output), channel: _Buffer(limits.output)}
    clock = JobClock(process.pid)
    next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
    exceeded: Limit | None = None
    try:
        with selectors.DefaultSelector() as pipes:
            for fd in buffers:
                pipes.register(fd, selectors.EVENT_READ)
            # The pipes close with the job: its end takes every process that it started down.
            while pipes.get_map() and not exceeded:
                for key, _ in pipes.select(_SECONDS_BETWEEN_CHECKS):
                    if chunk := os.read(key.fd, 2**16):
                        buffers[key.fd].add(chunk)
                    else:
                        pipes.unregister(key.fd)
                now = time.monotonic()
                if any(buffer.total > limits.output for buffer in buffers.values()):
                    exceeded = "output"
                elif clock.passed(limits.seconds):
                    exceeded = "time"
                elif now > next_check:
                    exceeded = "memory" if _uses_more(process.pid, limits.memory) else watch()
                    next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
    finally:
        stop()
        process.wait()
    text = buffers[output].value().decode(errors="backslashreplace")
    return Result(process.returncode, text, buffers[channel].value(), exceeded, clock.waited)


def measure_descendants(
    pid: int, measure: Callable[[psutil.Process], int]
) -> dict[psutil.Process, int]:
    """Measures each descendant of a process, leaving out those that end meanwhile."""
    found = {}
    for descendant in descendants(pid):
        with suppress(psutil.Error):
            child = psutil.Process(descendant)
            found[child] = measure(child)
    return found


def _uses_more(pid: int, limit: int) -> bool:
    sizes = measure_descendants(pid, lambda child: child.memory_info().rss)
    if sum(sizes.values()) <= limit:
        return False
    # That quick sum counts a page once for each fork that shares it.
    for child in sizes:
        try:
            sizes[child] = child.memory_full_info().pss
        except psutil.NoSuchProcess:
            sizes[child] = 0
        except psutil.Error:
            continue
    return sum(sizes.values()) > limit
