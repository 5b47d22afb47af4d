"""Progress for a step that has nothing to count: its name and its time so far, now and then."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fixloop.console.progress import clock, say

FIRST_SECONDS, LATER_SECONDS = 3.0, 20.0


@contextmanager
def working(step: str, expected: float | None = None) -> Iterator[None]:
    """Reports on the block while it runs. A quick one prints nothing."""
    started, done = time.monotonic(), threading.Event()
    estimate = f" of about {clock(expected)}" if expected else ""

    def report() -> None:
        pause = FIRST_SECONDS
        while not done.wait(pause):
            say(f"{step}, {clock(time.monotonic() - started)}{estimate}")
            pause = LATER_SECONDS

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        done.set()
