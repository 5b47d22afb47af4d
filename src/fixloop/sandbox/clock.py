"""Measures a job's time, leaving out the time that it waits for a CPU core."""

import time
from contextlib import suppress
from pathlib import Path

from fixloop.sandbox.descendants import descendants, threads_of

_SECONDS_BETWEEN_SAMPLES = 0.5
_MOST_CARRIED = 2.0
"""The most seconds of waiting carried to the next sample. The kernel reports a wait at its end."""


class JobClock:
    """A job's elapsed time, less its waits for a core.

    A job that gets a whole core does not count as waiting, however many threads it starts.
    """

    def __init__(self, pid: int) -> None:
        self.waited = 0.0
        self._pid, self._carried = pid, 0.0
        self._started = self._sampled = time.monotonic()
        self._threads: dict[str, tuple[int, int]] = {}

    def passed(self, seconds: float) -> bool:
        """Whether the job has had that long. Call it often: it also takes the samples."""
        now = time.monotonic()
        is_late = now - self._started - self.waited >= seconds
        if is_late or now - self._sampled >= _SECONDS_BETWEEN_SAMPLES:
            self._sample(now)
        return now - self._started - self.waited >= seconds

    def _sample(self, now: float) -> None:
        threads = _scheduled(self._pid)
        ran, queued = (
            sum(times[n] - self._threads.get(t, (0, 0))[n] for t, times in threads.items()) / 1e9
            for n in (0, 1)
        )
        waited = max(min(self._carried + queued, now - self._sampled - ran), 0)
        self.waited += waited
        self._carried = min(self._carried + queued - waited, _MOST_CARRIED)
        self._threads, self._sampled = threads, now


def _scheduled(pid: int) -> dict[str, tuple[int, int]]:
    """For each thread under `pid`: its nanoseconds on a core, and in the queue for one."""
    found = {}
    for thread in (thread for child in descendants(pid) for thread in threads_of(child)):
        with suppress(OSError, ValueError):  # It has ended meanwhile.
            ran, queued, _ = map(int, Path(thread, "schedstat").read_bytes().split())
            found[thread] = ran, queued
    return found
