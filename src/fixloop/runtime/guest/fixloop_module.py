"""Runs reproducers that are pytest modules, in the order given, and reports how each one ends.

A module's outcome is "failed" at its first failing test. Otherwise it is "error" if it could not
be collected or a fixture failed, "passed" if a test passed, and "none" if no test ran.
The request may give an `observer`, `test_seconds`, the `most` failed modules to wait for, and how
many modules are `learners`, whose calls `fixloop_calls` records.
"""

from __future__ import annotations

import builtins
import faulthandler
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.machinery import SourceFileLoader
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixloop.runtime.guest import fixloop_script as script
    from fixloop.runtime.guest.fixloop_pytest import (
        Session,
        read_request,
        run,
        silence,
        skip_reason,
    )
else:
    import fixloop_script as script
    from fixloop_pytest import Session, read_request, run, silence, skip_reason

import pytest

_WORK = os.getcwd() + "/"
_RANKS = ("none", "passed", "error", "failed")


class Modules(Session):
    def __init__(self, request: dict[str, Any]) -> None:
        super().__init__(request)
        self.paths = [_WORK + path for path in request["paths"]]
        self.ends: dict[str, dict[str, Any]] = {
            path: {"outcome": "none", "output": "pytest selects none."} for path in self.paths
        }
        self.observer = import_module(request["observer"]) if request.get("observer") else None
        self.observed: object = None
        self.printed = dict.fromkeys(self.paths, "")
        vars(builtins).update(script.check_helpers())
        plain = SourceFileLoader.source_to_code

        def source_to_code(loader: Any, data: Any, path: Any, *more: Any, **named: Any) -> Any:
            if path in self.ends:
                return script.compile_checks(data, path)
            return plain(loader, data, path, *more, **named)

        SourceFileLoader.source_to_code = source_to_code  # type: ignore[assignment,method-assign]

    def begin(self, place: str) -> None:
        """Leaves the file out of the seed, since its name depends on the other modules."""
        super().begin(place.partition("::")[2])

    def _note(self, path: str, outcome: str, text: str, error: BaseException | None = None) -> None:
        if path in self.ends and _RANKS.index(outcome) > _RANKS.index(self.ends[path]["outcome"]):
            self.ends[path] = {"outcome": outcome, "output": text}
            if error is not None:
                self.ends[path].update(script.describe(error, path, _WORK))

    def _note_error(self, path: str, outcome: str, error: BaseException) -> None:
        while len(getattr(error, "exceptions", ())) == 1:  # A task group wraps what was raised.
            error = error.exceptions[0]  # type: ignore[attr-defined]
        if hasattr(error, "formatrepr"):  # A missing fixture.
            self._note(path, outcome, error.formatrepr().errorstring.splitlines()[0])
        elif "async def functions are not natively supported" in str(error):
            self._note(path, "error", "No plugin runs this async test. Use asyncio.run.")
        else:
            self._note(path, outcome, script.report(error, path, _WORK), error)

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        if call.when == "collect":
            error = call.excinfo.value
            if isinstance(error, pytest.Collector.CollectError):
                error = error.__cause__ or error.__context__ or error
            place = str(node.fspath)
            for path in self.paths:  # A folder fails to be collected if its conftest file does.
                if path == place or path.startswith(place + "/"):
                    self._note_error(path, "error", error)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        self.send(event="calling")
        yield
        if self.observer:
            self.observed = self.observer.stop()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Any:
        """Called for each subtest too."""
        report, path = (yield).get_result(), str(item.fspath)
        if report.when == "teardown":
            self.printed[path] += report.capstdout + report.capstderr
        if report.failed and call.excinfo:
            self._note_error(path, "failed" if call.when == "call" else "error", call.excinfo.value)
        elif report.skipped and self.ends[path]["outcome"] == "none":
            self.ends[path]["output"] = skip_reason(report)
        elif report.passed and call.when == "call":
            self._note(path, "passed", "")
        elif report.failed and self.ends[path]["outcome"] != "failed":
            self._note(path, "error", str(report.longrepr))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        silence(session)
        own = [item for item in session.items if isinstance(item, pytest.Function)]
        items = [item for path in self.paths for item in own if str(item.fspath) == path]
        failures = 0
        for index, path in enumerate(self.paths):
            if self.request.get("learners"):
                import_module("fixloop_calls").begin(index < self.request["learners"])
            for item, following in zip(items, [*items[1:], None]):
                is_over = self.ends[path]["outcome"] == "failed" and path == self.paths[-1]
                if str(item.fspath) == path and not is_over:
                    self._run(item, following)
            end = self.ends[path]
            end["output"] = self.printed[path] + end["output"]
            self.send(event="module", index=index, observed=self.observed, **end)
            failures += end["outcome"] == "failed"
            if failures == self.request.get("most"):
                break
        # A failed test may leave a thread that Python would wait for.
        os._exit(0)

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> None:
        if self.request.get("test_seconds"):
            faulthandler.dump_traceback_later(self.request["test_seconds"], exit=True, file=2)
        self.begin(item.nodeid)
        if self.observer:
            self.observer.start(str(item.fspath))
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        self.send(event="called")


if __name__ == "__main__":
    sys.exit(run(Modules(read_request())))
