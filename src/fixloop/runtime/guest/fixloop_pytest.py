"""Runs pytest, and reports each outcome on the channel: stdout belongs to the code under test."""

from __future__ import annotations

import ast
import faulthandler
import gc
import linecache
import os
import random
import re
import sys
import traceback
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from json import dumps, loads  # By name: a test may replace `json.dumps`.
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import TestCase

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_bytecode import serve_modules, serve_tests
else:
    from fixloop_bytecode import serve_modules, serve_tests

# pytest's own objects live until exit, and scanning them for cycles is much of a short run.
gc.disable()
try:
    import pytest
except ModuleNotFoundError:  # pytest depends on the project, which is never installed.
    sys.path += os.environ["FIXLOOP_PATH"].split(":")
    import pytest
from _pytest import config as configuration  # noqa: E402
from _pytest import doctest, nodes, runner, unittest  # noqa: E402

gc.freeze()
gc.enable()

_WORK, _seed = os.getcwd() + "/", random.seed
_all_packages = configuration._iter_rewritable_modules
_UNITTEST_CHECKS = {name for name in vars(TestCase) if name.startswith(("assert", "fail", "run"))}


def _machinery() -> list[object]:
    """The pytest and unittest functions that a patch could replace to make failing tests pass."""
    functions = [pytest.Function.runtest, unittest.TestCaseFunction.runtest]
    checks = [check for name, check in vars(TestCase).items() if name in _UNITTEST_CHECKS]
    checks += [pytest.raises, pytest.approx]
    return [*functions, *checks, runner.call_and_report, runner.runtestprotocol]


def _canary() -> None:
    raise AssertionError("this test must fail")


def _literal(value: object) -> str | None:
    try:
        text = repr(value)
        return text if len(text) < 400 and ast.literal_eval(text) == value else None
    except Exception:
        return None


def function_of(test: str) -> str:
    file, mark, name = test.partition("::")
    return file + mark + name.partition("[")[0]


def _contents(value: object) -> object:
    is_opaque = type(value).__repr__ is object.__repr__
    return (value, getattr(value, "__dict__", None)) if is_opaque else value


def _fingerprint(values: dict[str, object]) -> int:
    """A hash of a test case's values that ignores memory addresses and the order of sets."""
    try:
        text = repr([_contents(value) for value in values.values()])
    except Exception:
        return 0
    words = re.findall(r"\w+", re.sub(r"0x[0-9a-f]{6,}", "", text))
    return zlib.crc32(ascii(sorted(words) if "{" in text else words).encode())


class Session:
    """Base class of the plugins: the request, the channel, and seeds for `random`."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.channel = os.fdopen(int(os.environ.pop("FIXLOOP_CHANNEL")), "w", buffering=1)
        self.place = ""

    def send(self, **event: object) -> None:
        self.channel.write(dumps(event) + "\n")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        configuration._iter_rewritable_modules = _all_packages  # The project may be pytest.
        # --doctest-modules imports every module, and --stepwise stops at the first failure.
        config.option.doctestmodules = config.option.stepwise = False
        yield

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        with suppress(ValueError):  # Before pytest 5, which has no such setting.
            if not session.config.getini("enable_assertion_pass_hook"):
                serve_tests()

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self.begin(collector.nodeid)

    def begin(self, place: str) -> None:
        """Seeds `random` from the test's id, so that its draws do not depend on earlier tests."""
        self.place = place
        _seed(f"{self.request['seed']} {place.replace(_WORK, '')}")


class Reporter(Session):
    def __init__(self, request: dict[str, Any]) -> None:
        super().__init__(request)
        self.canary: pytest.Item | None = None
        self.machinery = _machinery()
        self.collected: list[pytest.Item] = []
        self.seconds: dict[str, float] = {}

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        cases: dict[str, dict[str, int]] = {}
        for item in items:
            if hasattr(item, "callspec"):
                mark = _fingerprint(item.callspec.params) if self.request["only"] == [] else 0
                cases.setdefault(function_of(item.nodeid), {})[item.nodeid] = mark
        self.send(event="cases", cases=cases)
        # Filtered here: one unknown id on the command line would make pytest run nothing.
        wanted = None if self.request["only"] is None else set(self.request["only"])
        items[:] = [
            item
            for item in items
            if not isinstance(item, doctest.DoctestItem)
            and (wanted is None or item.nodeid in wanted or function_of(item.nodeid) in wanted)
        ]
        for item in items if self.request["parameters"] else []:
            if hasattr(item, "callspec"):
                values = {name: _literal(value) for name, value in item.callspec.params.items()}
                self.send(event="parameters", test=item.nodeid, values=values)
        name = f"test_{os.urandom(6).hex()}"
        if hasattr(pytest.Function, "from_parent"):
            self.canary = pytest.Function.from_parent(session, name=name, callobj=_canary)
        else:  # Before pytest 5.4, which looks for `setup_function` in a test's parent.
            vars(session)["obj"] = None
            self.canary = pytest.Function(name, session, callobj=_canary)
        items.append(self.canary)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.begin(nodeid)
        if self.request.get("test_seconds"):
            self.send(event="begun", test=nodeid)
            faulthandler.dump_traceback_later(self.request["test_seconds"], exit=True, file=2)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Reports each import that fails. This is the last finder on `sys.meta_path`."""
        frame: Any = sys._getframe(1)
        while frame.f_back and ("importlib" in frame.f_code.co_filename or _is_skipper(frame)):
            frame = frame.f_back
        if frame.f_code.co_filename.startswith(_WORK):
            self.send(event="missing", module=name, test=self.place)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if self.request["only"] is None and not isinstance(item, doctest.DoctestItem):
            self.collected.append(item)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        # Not `pytest_deselected`: a conftest file can drop a test without calling that.
        kept = {item.nodeid for item in session.items}
        for item in self.collected:
            if item.nodeid not in kept:
                self.send(event="unrun", test=item.nodeid, reason="deselected")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.send(event="outcome", test=report.nodeid, passed=False, reason=_reason(report))
        elif report.skipped:
            self.send(event="unrun", test=report.nodeid, reason="skipped")
            self.send(event="skip", test=report.nodeid, reason=skip_reason(report))

    def pytest_exception_interact(self, call: Any, report: Any) -> None:
        """Sends a failure's innermost frames in the project, and the start of its message."""
        error = call.excinfo.value
        if report.when == "collect":
            error = error.__cause__ or error
        steps = traceback.walk_tb(error.__traceback__)
        frames = [
            f"{path[len(_WORK) :]}:{line}: {linecache.getline(path, line).strip()}"
            for path, line in ((frame.f_code.co_filename, line) for frame, line in steps)
            if path.startswith(_WORK) and line
        ]
        frames[1:-4] = ["..."] * (len(frames) > 5)
        message = "".join(traceback.format_exception_only(type(error), error)).splitlines()
        lines = [line[:400] for line in [*frames, *message[:8]]]
        self.send(event="traceback", test=report.nodeid, text="\n".join(lines))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        passed = report.passed and not hasattr(report, "wasxfail")
        self.seconds[report.nodeid] = self.seconds.get(report.nodeid, 0) + report.duration
        if self.canary and report.nodeid == self.canary.nodeid:
            if report.when == "call" or not passed:
                spent = self.seconds.values()
                self.send(event="other_tests", seconds=float(sum(spent) - max(spent)))
                self.send(event="end", tampered=passed or _machinery() != self.machinery)
        elif report.when == "call" or not passed:
            reason = "" if passed else _reason(report)
            self.send(event="outcome", test=report.nodeid, passed=passed, reason=reason)
            if report.when == "setup" and report.failed:
                self.send(event="errored", test=report.nodeid)
            if reason == "skipped":
                self.send(event="skip", test=report.nodeid, reason=skip_reason(report))


class _WithoutHooks:
    """A proxy for a pytest plugin that has its attributes but none of its hooks."""

    def __init__(self, plugin: object) -> None:
        self._plugin = plugin

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plugin, name)


def silence(session: pytest.Session) -> None:
    """Turns off pytest's own report: a failure's traceback costs more than most tests."""
    for kind in (nodes.Node, pytest.Function):
        kind._repr_failure_py = lambda *_, **__: ""  # type: ignore[assignment,method-assign]
    plugins = session.config.pluginmanager
    terminal = plugins.get_plugin("terminalreporter")
    if terminal:
        plugins.unregister(terminal)
        plugins.register(_WithoutHooks(terminal), "terminalreporter")


def _is_skipper(frame: Any) -> bool:
    return bool(frame.f_code.co_name == "importorskip")


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    return str(report.longrepr[-1] if isinstance(report.longrepr, tuple) else "skipped")[:400]


def _reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if hasattr(report, "wasxfail"):
        return "xfailed"
    if report.skipped:
        return "skipped"
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = crash.message.splitlines()[:1] if crash else report.longreprtext.splitlines()[-1:]
    return "".join(lines)[:400]


def read_request() -> dict[str, Any]:
    return dict(loads(Path(__file__).with_name("request.json").read_text()))


def _plugin_packages(package_files: Iterable[str]) -> Iterator[str]:
    """Spares a library that only has a plugin, such as anyio or Faker, from assertion rewriting.

    pytest would rewrite all of it in each job, since the result cannot be saved.
    """
    return (name for name in _all_packages(package_files) if "test" in name)


def run(reporter: Session) -> int:
    # Only now, with Python started and pytest imported, can the workspace supply modules.
    os.environ["PYTHONPATH"] = os.environ.pop("FIXLOOP_PATH")
    sys.path[:0] = os.environ["PYTHONPATH"].split(":")
    serve_modules(skipped=[_WORK + path for path in reporter.request.get("paths", ())])
    configuration._iter_rewritable_modules = _plugin_packages
    if isinstance(reporter, Reporter) and reporter.request.get("missing"):
        sys.meta_path.append(reporter)
    reporter.begin("")
    return int(pytest.main(reporter.request["arguments"], plugins=[reporter]))


if __name__ == "__main__":
    sys.exit(run(Reporter(read_request())))
