"""Examples: scripts and pytest modules cut from passing tests. One that fails is a reproducer."""

import ast
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product, zip_longest
from typing import Any, NamedTuple

from fixloop.data_gen.project.baseline import Baseline
from fixloop.data_gen.reproducers.reduction import EXTENTS, Extent, reductions
from fixloop.data_gen.reproducers.slicing import slices
from fixloop.runtime.environment import Environment
from fixloop.runtime.pytest_modules import is_pytest_module, run_modules
from fixloop.runtime.testrun import TEST_SECONDS, events_in, function_of, is_test_file
from fixloop.runtime.workspace import stable
from fixloop.source.syntax import parse
from fixloop.source.tree import Tree

WRONG_RESULT = "wrong_result"
SCRIPT = "<example>"
FIRST_TESTS, MOST_TESTS = 8, 40
SCRIPTS_TRIED, MODULES_TRIED = 160, 32
JOB_SECONDS = 600
FAILURES_WANTED = 10


@dataclass(frozen=True)
class Example:
    """A standalone script or a pytest module, and the test that it was cut from."""

    test: str
    script: str

    @cached_property
    def is_module(self) -> bool:
        return is_pytest_module(self.script)


class Frame(NamedTuple):
    path: str
    line: int
    function: str


@dataclass(frozen=True)
class Failure:
    """How an example failed on a bug."""

    example: Example
    error: str
    message: str
    frames: tuple[Frame, ...] = ()
    """The traceback, through the script and the project."""

    @property
    def symptom(self) -> str:
        """The exception's name, unless it is only the script's own check that failed."""
        if self.example.is_module and self.error in ("AssertionError", "Failed"):
            # Its checks may be in a helper of the suite, or in a function that the project calls.
            is_check = all(f.path == SCRIPT or is_test_file(f.path) for f in self.frames[-1:])
            return WRONG_RESULT if is_check else self.error
        is_check = all(frame.path == SCRIPT for frame in self.frames)
        return WRONG_RESULT if self.error == "AssertionError" and is_check else self.error


def cut(baseline: Baseline, tests: Iterable[str], whole: bool = False) -> list[Example]:
    """Slices tests into examples, the short ones first. None has been run yet."""
    found: dict[str, Example] = {}
    for test in tests:
        for script in slices(baseline.tree, test, baseline.parameters.get(test, {}), whole):
            found.setdefault(script, Example(test, script))
    # Sort only roughly by length: a test's first check is typical, and its shortest is trivial.
    scripts = [example for example in found.values() if not example.is_module]
    return sorted(scripts, key=lambda example: len(example.script) // 120)[:SCRIPTS_TRIED]


def exposing(
    baseline: Baseline, buggy: Tree, tests: Sequence[str], name: str = ""
) -> list[Failure]:
    """Finds examples that fail in `buggy` and pass in the unchanged project.

    They are slices of `tests` if any will do, and otherwise pytest modules.
    Tests that are named after the function `name` are tried first, and a few are usually enough.
    """
    rounds = product(_few_and_more(tests, name), (False, True))
    scripts = (cut(baseline, some, whole) for some, whole in rounds)
    return _first(baseline, buggy, scripts) or exposing_modules(baseline, buggy, tests, name)


def exposing_modules(
    baseline: Baseline,
    buggy: Tree,
    tests: Sequence[str],
    name: str = "",
    extents: Sequence[Extent] = EXTENTS,
) -> list[Failure]:
    """As `exposing`, but finds only pytest modules."""
    rounds = product(extents, _few_and_more(tests, name))
    return _first(baseline, buggy, (_reduced(baseline, some, extent) for extent, some in rounds))


def _reduced(baseline: Baseline, tests: Sequence[str], extent: Extent) -> list[Example]:
    """Reduces tests to pytest modules: each test's first, then each one's second, and so on."""
    each = [
        [
            Example(test, source)
            for source in reductions(baseline.tree, test, baseline.parameters.get(test, {}), extent)
        ]
        for test in tests
    ]
    found = {one.script: one for turn in zip_longest(*each) for one in turn if one}
    # The last of each is the whole test, which is sure to fail.
    tried = dict.fromkeys([*[*found.values()][:MODULES_TRIED], *(s[-1] for s in each if s)])
    return [example for example in tried if example.is_module]


def _few_and_more(tests: Sequence[str], name: str) -> tuple[list[str], list[str]]:
    chosen = _in_turn(sorted(tests, key=lambda test: name.strip("_").lower() not in test.lower()))
    return chosen[:FIRST_TESTS], chosen[FIRST_TESTS:MOST_TESTS]


def _first(baseline: Baseline, buggy: Tree, rounds: Iterable[list[Example]]) -> list[Failure]:
    """The failures of the first round that has any which pass without the bug."""
    tried: set[str] = set()
    run = partial(failures, baseline.environment, buggy, most=FAILURES_WANTED)
    all_failed = False
    for examples in rounds:
        untried = [each for each in examples if each.script not in tried]
        tried.update(example.script for example in untried)
        if not all_failed and (failed := run(untried)):
            if passing := passing_alone(baseline, [failure.example for failure in failed]):
                return [failure for failure in failed if failure.example in passing]
            all_failed, stopped = True, len(failed) == FAILURES_WANTED
            untried = untried[untried.index(failed[-1].example) + 1 :] if stopped else []
        # Perhaps none can pass, as no script can in a Django project. One run then shows that.
        if all_failed and (failed := run(passing_alone(baseline, untried))):
            return failed
    return []


def _in_turn(tests: Iterable[str]) -> list[str]:
    """Orders tests round-robin: one case of each test function before a second of any."""
    by_function: dict[str, list[str]] = {}
    for test in tests:
        by_function.setdefault(function_of(test), []).append(test)
    return [test for turn in zip_longest(*by_function.values()) for test in turn if test]


def first_failure(
    environment: Environment, tree: Tree, examples: Sequence[Example]
) -> Failure | None:
    """Runs examples until one fails. Returns None if they all pass, hang or crash."""
    return next(iter(failures(environment, tree, examples, 1)), None)


def failures(
    environment: Environment, tree: Tree, examples: Sequence[Example], most: int
) -> list[Failure]:
    return [
        Failure(
            examples[outcome["index"]],
            outcome["error"],
            stable(outcome["message"], environment),
            tuple(Frame(*frame) for frame in outcome["frames"]),
        )
        for outcome in _run(environment, tree, examples, most)
        if "error" in outcome
    ]


def passing_alone(baseline: Baseline, examples: Sequence[Example]) -> list[Example]:
    outcomes = _run(baseline.environment, baseline.tree, examples, most=None)
    return [examples[outcome["index"]] for outcome in outcomes if "error" not in outcome]


def errors(
    environment: Environment, tree: Tree, examples: Sequence[Example], most: int, learners: int
) -> dict[int, str]:
    """Maps each example's index to the name of its exception, or "" if it passes.

    One that hangs, crashes or is not reached is absent.
    `guest.fixloop_calls` records the calls of the first `learners` examples.
    """
    outcomes = _run(environment, tree, examples, most, learners)
    return {outcome["index"]: outcome.get("error", "") for outcome in outcomes}


def _run(
    environment: Environment,
    tree: Tree,
    examples: Sequence[Example],
    most: int | None,
    learners: int = 0,
) -> Iterator[dict[str, Any]]:
    """Runs examples of one kind and yields their results, stopping after `most` failures."""
    if not (scripts := [example.script for example in examples]):
        return
    options = {"most": most, "learners": learners}
    if examples[0].is_module:
        result = run_modules(
            environment, tree, scripts, JOB_SECONDS, test_seconds=TEST_SECONDS, **options
        )
        yield from (e for e in events_in(result) if e.get("outcome") in ("passed", "failed"))
        return
    preload = sorted({module for script in scripts for module in _imports(script)})
    files = {"request.json": json.dumps({"scripts": scripts, "preload": preload, **options})}
    yield from events_in(environment.run("fixloop_examples", tree, files, JOB_SECONDS))


def _imports(script: str) -> Iterator[str]:
    module = parse(script)
    for node in module.body if module else []:
        if isinstance(node, ast.ImportFrom):
            yield node.module or ""
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
