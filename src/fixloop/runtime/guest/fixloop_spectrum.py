"""Runs a sample of the tests, and reports how many of those that pass take each branch.

Every limit here counts tests, calls or lines, never seconds, so the result is the same each time.
"""

from __future__ import annotations

import os
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_pytest import (
        Session,
        function_of,
        read_request,
        run,
        silence,
    )
else:
    from fixloop_pytest import Session, function_of, read_request, run, silence

import pytest

TESTS = 600
FIRST_TESTS = 40
"""These show how heavy a test is. They are reported at once, in case the rest run out of time."""
ALL_CALLS = 10_000_000
"""The sample is halved until it will make about this many calls of any Python function."""
CALLS = 30
"""In one test, a function's later calls are not traced: they seldom take a new branch."""
LINES = 100_000
"""The most lines that are traced in one test."""

_WORK = os.getcwd() + "/"


def _spread(items: list[pytest.Item], most: int) -> set[pytest.Item]:
    """An even sample, which takes one case of each function before it takes a second."""
    rounds: dict[int, list[pytest.Item]] = defaultdict(list)
    cases: Counter[str] = Counter()
    for item in items:
        cases[function_of(item.nodeid)] += 1
        rounds[cases[function_of(item.nodeid)]].append(item)
    chosen: set[pytest.Item] = set()
    for some in rounds.values():
        count = min(len(some), most - len(chosen))
        chosen.update(some[n * len(some) // count] for n in range(count))
    return chosen


class Spectrum(Session):
    def __init__(self, request: dict[str, Any]) -> None:
        super().__init__(request)
        self.takers: Counter[tuple[str, int, int]] = Counter()
        """For each file and pair of successive lines, how many passing tests took it."""
        self.taken: set[tuple[str, int, int]] = set()
        self.calls: Counter[tuple[str, int]] = Counter()
        self.lines_left = self.all_calls = 0
        self.has_passed = True

    def on_call(self, frame: Any, event: str, value: object) -> Any:
        self.all_calls += 1
        path, previous = frame.f_code.co_filename, 0
        if not path.startswith(_WORK):
            return None
        function = (path, frame.f_code.co_firstlineno)
        self.calls[function] += 1
        if self.calls[function] > CALLS:
            return None

        def on_line(frame: Any, event: str, value: object) -> None:
            nonlocal previous
            if event != "exception":
                line = (frame.f_lineno or 0) if event == "line" else 0
                self.taken.add((path, previous, line))
                previous = line
                self.lines_left -= 1
                if self.lines_left < 0:
                    sys.settrace(None)

        return on_line

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.has_passed &= report.passed

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Iterator[None]:
        """Traces only inside the phases: pytest's own work between them is most of a quick test."""
        sys.settrace(self.on_call)
        yield
        sys.settrace(None)

    pytest_runtest_setup = pytest_runtest_call

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        silence(session)
        items: list[pytest.Item] = [
            item
            for item in session.items
            # Hypothesis draws other examples in each run.
            if isinstance(item, pytest.Function) and not item.get_closest_marker("hypothesis")
        ]
        threading.settrace(self.on_call)
        first = _spread(items, FIRST_TESTS)
        # The heaviest test is left out of the mean: it may have set up a database for them all.
        calls = sorted(self._run([item for item in items if item in first], session))[:-1]
        most = TESTS
        while most * sum(calls) > ALL_CALLS * len(calls):
            most //= 2
        rest = _spread(items, most) - first
        self._run([item for item in items if item in rest], session)
        os._exit(0)

    def _run(self, items: list[pytest.Item], session: pytest.Session) -> list[int]:
        """Runs the tests, reports all that is known so far, and gives each one's calls."""
        calls = []
        # With the session as the last next item, its fixtures are kept.
        for item, following in zip(items, [*items[1:], session]):
            self.begin(item.nodeid)
            self.taken, self.calls, self.all_calls = set(), Counter(), 0
            self.lines_left, self.has_passed = LINES, True
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            calls.append(self.all_calls)
            if self.has_passed:
                self.takers.update(self.taken.copy())  # A thread may still be running.
        branches = [[path[len(_WORK) :], a, b, n] for (path, a, b), n in self.takers.items()]
        self.send(event="spectrum", branches=branches)
        return calls


if __name__ == "__main__":
    sys.exit(run(Spectrum(read_request())))
