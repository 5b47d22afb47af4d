"""Runs a project's tests in the sandbox, and knows which files are tests."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from fixloop.environment import Environment
from fixloop.sandbox import WORK
from fixloop.tree import Tree
from fixloop.workspace import stable

SECONDS = 600
TEST_SECONDS = 120
NOT_RUN = ("skipped", "xfailed")
"""Reasons in `SuiteRun.failed` that are no failure."""

_ARGUMENTS = ["-q", "--tb=line", "--maxfail=0", "--continue-on-collection-errors"]
_ARGUMENTS += [f"--rootdir={WORK}", "-o", "cache_dir=$HOME/pytest-cache"]
_CANARY_LINE = re.compile(r"(?m)^(FAILED ::test_[0-9a-f]{12}\b.*|.*: this test must fail)\n")


@dataclass(frozen=True)
class SuiteRun:
    passed: frozenset[str]
    failed: Mapping[str, str]
    """Why each other test, or file that could not be collected, did not pass. Skips are here."""
    complete: bool
    """Whether pytest reached the canary, which runs last."""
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
    """In a first run: the test that hung, or took pytest down with it."""


def file_of(test: str) -> str:
    return test.partition("::")[0]


def is_test_module(path: str) -> bool:
    name = PurePosixPath(path).name
    return bool(re.fullmatch(r"(test_.*|.*_tests?|tests?)\.py", name, re.DOTALL))


def is_test_file(path: str) -> bool:
    """Test modules, and their fixtures, helpers and data."""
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
) -> SuiteRun:
    """Runs the tests in `files`, or those that pytest finds; of these, `only` the ids given.

    A project's `first` run notes the imports that fail, limits the time of each test, and draws
    other random numbers.
    """
    # A missing file on the command line would make pytest run nothing.
    present = [path for path in files or [] if path in tree]
    if files is not None and not present:
        return SuiteRun(frozenset(), {}, complete=True, tampered=False, output="")
    request = {
        "arguments": pytest_arguments(environment, present),
        "only": None if only is None else sorted(only),
        "parameters": parameters,
        "seed": int(first),
        "missing": first,
        "test_seconds": TEST_SECONDS * first,
    }
    result = environment.run("fixloop_pytest", tree, {"request.json": json.dumps(request)}, seconds)
    passed, failed, values, unrun = set(), dict[str, str](), {}, {}
    skips, missing = {}, dict[str, set[str]]()
    complete = tampered = False
    last = None
    for line in result.channel.splitlines():
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            event = None
        match event:
            case {"event": "outcome", "test": str(test), "passed": True}:
                passed.add(test)
            case {"event": "outcome", "test": str(test), "reason": str(reason)}:
                failed.setdefault(test, stable(reason, environment))
            case {"event": "unrun", "test": str(test), "reason": str(reason)}:
                unrun[test] = reason
            case {"event": "begun", "test": str(test)}:
                last = test
            case {"event": "skip", "test": str(test), "reason": str(reason)}:
                skips[test] = reason
            case {"event": "missing", "module": str(module), "test": str(test)}:
                missing.setdefault(module, set()).add(test)
            case {"event": "parameters", "test": str(test), "values": dict(found)}:
                values[test] = found
            case {"event": "end", "tampered": bool(found_tampering)}:
                complete, tampered = True, tampered or found_tampering
    # The canary's failure is no news, and its name differs in each run.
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
    )
