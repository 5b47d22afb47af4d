"""Runs a reproducer against a tree: a standalone script, or a pytest module."""

import json
from dataclasses import dataclass, field
from typing import Any

from fixloop.runtime.environment import Environment
from fixloop.runtime.pytest_modules import is_pytest_module, run_modules
from fixloop.runtime.testrun import SLOWDOWN, events_in, run_tests
from fixloop.runtime.workspace import stable
from fixloop.sandbox import Result
from fixloop.sandbox.sharing import sharing
from fixloop.source.tree import Tree
from fixloop.tasks.task import EnvironmentLock

SECONDS = 20
NO_TEST, NOT_SET_UP = "runs no test", "fails outside its tests"
_slowest: dict[EnvironmentLock, float] = {}
"""The seconds that each project takes to start pytest and run its slowest test."""


@dataclass(frozen=True)
class ScriptRun:
    passed: bool
    status: str
    """How the run ended, as a phrase that completes "the script ..."; for messages."""
    output: str
    ran: bool = True
    """False if it does not compile, or if pytest could not collect or set up its tests."""
    observed: Any = field(default=None, compare=False)
    """What the observer's `stop` returned, if there was one and the run got that far."""

    @property
    def failed(self) -> bool:
        """Whether it ran and failed. One that did not run shows nothing of the code."""
        return self.ran and not self.passed


def run_script(
    environment: Environment,
    tree: Tree,
    source: str,
    seconds: float = SECONDS,
    pristine: Tree | None = None,
    observer: str | None = None,
) -> ScriptRun:
    """Runs a script or a pytest module against a tree, in the sandbox.

    A module sees the project's fixtures, plugins and settings. It stops at its first failing
    test, and then exits 1 with a script's short traceback.
    Given a `pristine` tree, the limit is at least `SLOWDOWN` times its slowest test's time.
    An `observer` is a module of `fixloop.runtime.guest`. Its `start(path)` and `stop()` are called
    around the script, or around each test; `path` is the reproducer's file.
    """
    is_module = is_pytest_module(source)

    def attempt(limit: float) -> Result:
        if is_module:
            return run_modules(environment, tree, [source], limit, observer=observer)
        files = {"reproducer.py": source, "request.json": json.dumps({"observer": observer})}
        return environment.run("fixloop_script", tree, files, limit)

    lock = environment.lock
    if pristine is not None:
        seconds = max(seconds, SLOWDOWN * _slowest.get(lock, 0))
    result = attempt(seconds)
    if result.exceeded == "time" and pristine is not None:
        if lock not in _slowest:
            _slowest[lock] = _time_slowest_test(environment, pristine)
        if SLOWDOWN * _slowest[lock] > seconds:
            result = attempt(SLOWDOWN * _slowest[lock])
    return (_read_module if is_module else _read_script)(result, environment)


def _read_script(result: Result, environment: Environment) -> ScriptRun:
    output = stable(result.output, environment).strip()
    last = [{}, *events_in(result)][-1]
    if last.get("event") == "uncompiled":
        return ScriptRun(False, "does not compile", output, ran=False)
    status = f"hits the {result.exceeded} limit" if result.exceeded else f"exits {result.exit_code}"
    passed = result.exit_code == 0 and not result.exceeded
    return ScriptRun(passed, status, output, observed=last.get("observed"))


def _read_module(result: Result, environment: Environment) -> ScriptRun:
    last = [{}, *events_in(result)][-1]
    output = stable(str(last.get("output", "")), environment).strip()
    match last.get("outcome"):
        case "passed" | "failed" as outcome:
            passed = outcome == "passed"
            status = "exits 0" if passed else "exits 1"
            return ScriptRun(passed, status, output, observed=last.get("observed"))
        case "error":
            return ScriptRun(False, NOT_SET_UP, output, ran=False)
        case "none":
            return ScriptRun(False, NO_TEST, output, ran=False)
    limit = result.exceeded and f"hits the {result.exceeded} limit"
    if last.get("event") != "calling":
        output = f"It {limit}." if limit else stable(result.output, environment).strip()
        return ScriptRun(False, NOT_SET_UP, output, ran=False)
    if limit:
        return ScriptRun(False, limit, "")
    return ScriptRun(False, f"exits {result.exit_code or 1}", "Python ended inside a test.")


def _time_slowest_test(environment: Environment, tree: Tree) -> float:
    with sharing(None):  # A shared result takes no time.
        run = run_tests(environment, tree, first=True)
        if not run.complete:  # A test hangs, so the time to import them is all that can be known.
            run = run_tests(environment, tree, only=())
    return run.slowest if run.complete else 0


def reproduces(environment: Environment, source: str, buggy: Tree, fixed: Tree) -> bool:
    """Whether the script fails on the bug and passes on the fix."""
    fails = run_script(environment, buggy, source, pristine=fixed).failed
    return fails and run_script(environment, fixed, source, pristine=fixed).passed
