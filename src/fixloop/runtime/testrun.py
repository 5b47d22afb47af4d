"""Runs a project's tests in the sandbox, and knows which files are tests."""

import json
import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fixloop.runtime.environment import Environment
from fixloop.runtime.workspace import stable
from fixloop.sandbox import WORK, Result
from fixloop.sandbox.sharing import sharing
from fixloop.sandbox.slots import clock
from fixloop.source.tree import Tree

SECONDS = 600
TEST_SECONDS = 120
"""The limit on one test in a project's first run. `SECONDS` limits that whole run."""
SLOWDOWN = 5
"""A time limit is this many times the measured time."""
LONGEST = SLOWDOWN * SECONDS
"""The limit of a run that measures the time."""
NOT_RUN = ("skipped", "xfailed")
"""Outcomes that `SuiteRun.failed` lists although they are not failures."""

_ARGUMENTS = ["-q", "--tb=line", "--maxfail=0", "--continue-on-collection-errors"]
_ARGUMENTS += [f"--rootdir={WORK}", "-o", "cache_dir=$HOME/pytest-cache"]
_CANARY_LINE = re.compile(r"(?m)^(FAILED ::test_[0-9a-f]{12}\b.*|.*: this test must fail)\n")
_TEST_ENDS = ("_test.py", "_tests.py")
_STARVED = 0.2
_measured: dict[Hashable, float] = {}
"""The seconds that a project's test files last took. Never stored: each machine has its own."""
_endless: set[Hashable] = set()


@dataclass(frozen=True)
class SuiteRun:
    passed: frozenset[str]
    failed: Mapping[str, str]
    """The reason for each test that did not pass, skips included, and each uncollectable file."""
    complete: bool
    """Whether pytest reached the canary: an added test that runs last and must fail."""
    tampered: bool
    """Whether the canary passed, or pytest's own functions were replaced."""
    output: str
    parameters: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict)
    """Each parametrised test's values as literals, if they were asked for."""
    unrun: Mapping[str, str] = field(default_factory=dict)
    """Modules that skipped themselves, and deselected tests. These are not in `failed`."""
    skips: Mapping[str, str] = field(default_factory=dict)
    """The reason that each skipped test or module gave."""
    missing: Mapping[str, set[str]] = field(default_factory=dict)
    """In a first run: each module that was not found, with the tests and files that asked."""
    ended_by: str | None = None
    """In a first run: the test that hung or crashed pytest."""
    cases: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """Each parametrised function's ids, run or not. With `only=()`, a hash of each one's values."""
    seconds: float = 0
    """The run's duration, without any wait for a slot or a core."""
    slowest: float = 0
    """The duration that the run would have had with only its slowest test."""
    waited: float = 0
    timed_out: bool = False
    pristine_hangs: bool = False
    """Whether it timed out, and the same tests do not finish on the pristine tree either."""
    errored: frozenset[str] = frozenset()
    """Tests whose fixtures failed, so that they never ran."""
    tracebacks: Mapping[str, str] = field(default_factory=dict)
    """Each failure's frames in the project, and its message."""

    @property
    def starved(self) -> bool:
        """Whether other work on the machine slowed it noticeably."""
        return self.waited > _STARVED * self.seconds

    def merging(self, functions: Collection[str]) -> "SuiteRun":
        """This run with each function's cases merged into one test, which passes if all do."""

        def name(test: str) -> str:
            return function_of(test) if function_of(test) in functions else test

        # Keep the first reason, and prefer a real failure to a skip.
        order = sorted(self.failed.items(), key=lambda pair: pair[1] in NOT_RUN)
        reasons = {name(test): reason for test, reason in reversed(order)}
        failed = {name(test): reasons[name(test)] for test in self.failed}
        passed = frozenset({*map(name, self.passed)} - {*failed})
        errored = frozenset(map(name, self.errored))
        return replace(self, passed=passed, failed=failed, errored=errored)


def file_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    file, mark, name = test.partition("::")
    return file + mark + name.partition("[")[0]


def is_among(test: str, tests: Collection[str]) -> bool:
    """Whether `test` is in `tests`, where a function's name stands for all its cases."""
    return test in tests or function_of(test) in tests


def is_test_module(path: str) -> bool:
    name = path.rstrip("/").rpartition("/")[2]
    return name.endswith(".py") and (name.startswith("test_") or f"_{name}".endswith(_TEST_ENDS))


def is_test_file(path: str) -> bool:
    """Whether a path is a test module, or a test's fixture, helper or data."""
    *folders, name = path.split("/")
    return is_test_module(path) or name == "conftest.py" or bool({"test", "tests"} & {*folders})


def pytest_arguments(environment: Environment, files: Collection[str]) -> list[str]:
    return [*_ARGUMENTS, *environment.lock.pytest_args, *(f"./{path}" for path in sorted(files))]


def run_tests(
    environment: Environment,
    tree: Tree,
    files: Collection[str] | None = None,
    only: Collection[str] | None = None,
    seconds: float = SECONDS,
    parameters: bool = False,
    first: bool = False,
    pristine: Tree | None = None,
    merge: bool = True,
) -> SuiteRun:
    """Runs the files or test ids in `files`, or what pytest finds; of these, `only` the ids given.

    A parametrised function in `only` runs all its cases, which `merge` reports as one test.
    Given a `pristine` tree, `seconds` is only the least limit. After a time-out the same tests are
    timed on that tree, and the run is repeated with `SLOWDOWN` times their time. The suite may be
    slow, or have a race that hangs now and then.
    A project's `first` run notes the imports that fail, limits the time of each test, and draws
    other random numbers.
    """
    # A missing file on the command line would make pytest run nothing.
    present = [path for path in files or [] if path in tree or file_of(path) in tree]
    if files is not None and not present:
        return SuiteRun(frozenset(), {}, complete=True, tampered=False, output="")
    request = {
        "arguments": pytest_arguments(environment, present),
        "only": None if only is None else sorted(only),
        "parameters": parameters,
        "seed": int(first),
        "missing": first,
    }
    attempt = partial(_run, environment, request)
    suite = (environment.lock, frozenset(present))
    if pristine is not None:
        seconds = max(seconds, SLOWDOWN * _measured.get(suite, 0))
    run = attempt(tree, seconds, TEST_SECONDS * first)
    if run.ended_by and run.starved:  # The limit on one test goes by the wall clock.
        run = attempt(tree, seconds, 2 * TEST_SECONDS * (1 + run.waited / run.seconds))
    if run.timed_out and pristine is not None:
        known = (suite, hash(frozenset(pristine.items())))
        with sharing(None):  # A shared result takes no time.
            is_known = known in _endless
            timed = run if is_known else attempt(pristine, LONGEST, SLOWDOWN * TEST_SECONDS)
        if not timed.complete:
            _endless.add(known)
            return replace(run, pristine_hangs=True)
        _measured[suite] = timed.seconds
        run = timed if tree == pristine else attempt(tree, SLOWDOWN * timed.seconds, 0)
    return run.merging({*only}) if only and merge else run


def _run(
    environment: Environment,
    request: Mapping[str, object],
    tree: Tree,
    seconds: float,
    test_seconds: float,
) -> SuiteRun:
    files = {"request.json": json.dumps({**request, "test_seconds": test_seconds})}
    tests = {*filter(is_test_module, tree)}
    started = clock()
    result = environment.run("fixloop_pytest", tree, files, seconds, tests)
    return _read(result, environment, clock() - started)


def _read(result: Result, environment: Environment, seconds: float) -> SuiteRun:
    passed, failed, values, unrun = set(), dict[str, str](), {}, {}
    skips, missing = {}, dict[str, set[str]]()
    tracebacks = dict[str, str]()
    complete = tampered = False
    last, cases, others, errored = None, {}, 0.0, set[str]()
    for event in events_in(result):
        match event:
            case {"event": "outcome", "test": str(test), "passed": True}:
                passed.add(test)
            case {"event": "outcome", "test": str(test), "reason": str(reason)}:
                failed.setdefault(test, stable(reason, environment))
            case {"event": "unrun", "test": str(test), "reason": str(reason)}:
                unrun[test] = reason
            case {"event": "traceback", "test": str(test), "text": str(text)}:
                tracebacks.setdefault(test, stable(text, environment))
            case {"event": "errored", "test": str(test)}:
                errored.add(test)
            case {"event": "begun", "test": str(test)}:
                last = test
            case {"event": "skip", "test": str(test), "reason": str(reason)}:
                skips[test] = reason
            case {"event": "missing", "module": str(module), "test": str(test)}:
                missing.setdefault(module, set()).add(test)
            case {"event": "parameters", "test": str(test), "values": dict(found)}:
                values[test] = found
            case {"event": "cases", "cases": dict(found)}:
                cases = {name: ids for name, ids in found.items() if isinstance(ids, dict)}
            case {"event": "other_tests", "seconds": float(spent)}:
                others = spent * seconds / (seconds + result.waited)  # They go by the wall clock.
            case {"event": "end", "tampered": bool(found_tampering)}:
                complete, tampered = True, tampered or found_tampering
    # The canary's failure is expected, and its name differs in each run.
    output = _CANARY_LINE.sub("", stable(result.output, environment)).strip()
    if result.exceeded:
        output += f"\nStopped at the {result.exceeded} limit."
    passed -= {*failed}
    ended_by = None if complete or result.exceeded == "time" else last
    return SuiteRun(
        frozenset(passed),
        failed,
        complete,
        tampered,
        output,
        values,
        unrun,
        skips,
        missing,
        ended_by,
        cases,
        seconds,
        slowest=seconds - others,
        waited=result.waited,
        timed_out=result.exceeded == "time",
        errored=frozenset(errored),
        tracebacks=tracebacks,
    )


def events_in(result: Result) -> Iterator[dict[str, Any]]:
    """The events that a guest program wrote to its channel."""
    for line in result.channel.splitlines():
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):  # A process was stopped in the middle of a line.
            continue
        if isinstance(event, dict):
            yield event
