"""Runs the graded tests so that neither load nor a changing test id decides the outcome."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from fixloop.errors import MachineFault
from fixloop.runtime.environment import Environment
from fixloop.runtime.testrun import NOT_RUN, SuiteRun, file_of, function_of, run_tests
from fixloop.sandbox.sharing import sharing
from fixloop.source.tree import Tree

SECONDS = 300
"""The minimum time limit. A slow suite gets more: see `run_tests`."""
ROUNDS = 8
"""Reruns to detect an unstable test id. Each misses one with a chance of at most one in four."""
_TIMED_OUT = re.compile(r"time.?out|timed out|deadline|too.slow", re.IGNORECASE)


class ReferenceFails(MachineFault):
    """The reference fix fails here as the patch does, so the patch cannot be scored."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"With the reference fix too, {self.cause}. Lower --workers, or stop other work on "
            "this machine. `fixloop tasks check` tests the set."
        )


def run_graded(
    environment: Environment, tree: Tree, graded: Sequence[str], reference: Tree
) -> SuiteRun:
    """Runs `graded` on `tree`. `reference` has the reference fix, and is run only when in doubt."""
    run_on = partial(run_tests, environment, seconds=SECONDS, pristine=reference)
    run = run_on(tree, {*map(file_of, graded)}, graded)
    if run.pristine_hangs:
        raise ReferenceFails("the tests do not finish")
    return _despite_renaming(run_on, run, tree, graded, reference)


def run_despite_load(
    environment: Environment,
    tree: Tree,
    fail_to_pass: Sequence[str],
    pass_to_pass: Sequence[str],
    reference: Tree,
) -> SuiteRun:
    """Runs the graded tests, and reruns them if a busy machine may have caused the failures.

    A test may have a time limit of its own, which it misses under load.
    """
    graded = [*fail_to_pass, *pass_to_pass]

    def doubtful(run: SuiteRun) -> set[str]:
        """The failures of a CPU-starved run, if the patch may otherwise be a fix."""
        failing = (run.failed.get(test, "") for test in fail_to_pass if test not in run.passed)
        has_all = all(file_of(test) in tree for test in graded)
        may_be_a_fix = run.complete and has_all and all(map(_TIMED_OUT.search, failing))
        return {*graded} - run.passed if run.starved and may_be_a_fix else set()

    run = run_graded(environment, tree, graded, reference)
    if not doubtful(run):
        return run
    with sharing(None):
        run = run_graded(environment, tree, graded, reference)
    if missed := doubtful(run):
        control = run_graded(environment, reference, graded, reference)
        if control.starved and missed.isdisjoint(control.passed):
            raise ReferenceFails(f"{min(missed)} does not pass while the machine is busy")
    return run


def with_every_case(environment: Environment, run: SuiteRun, reference: Tree) -> SuiteRun:
    """Fails a function that is graded as one test if it has fewer cases than with the reference.

    A function whose number of cases varies with the reference fix itself is not held to one.
    """
    counts = {function: len(ids) for function, ids in run.cases.items() if function in run.passed}
    expected: dict[str, int] = {}
    for _ in range(ROUNDS):
        if not counts:
            return run
        with sharing(None):
            listed = run_tests(environment, reference, {*map(file_of, counts)}, ()).cases
        for function, count in [*counts.items()]:
            full = len(listed.get(function, ()))
            if count >= full or full != expected.setdefault(function, full):
                del counts[function]
    short = {name: f"{count} of its {expected[name]} cases ran" for name, count in counts.items()}
    return replace(run, passed=run.passed.difference(short), failed={**run.failed, **short})


def _despite_renaming(
    run_on: Callable[..., SuiteRun],
    run: SuiteRun,
    tree: Tree,
    graded: Sequence[str],
    reference: Tree,
) -> SuiteRun:
    """Grades a function by its number of passing cases, if the reference fix misses its ids too.

    Ids that only the patch changes stay failures: it may have changed a table that tests draw on.
    """
    missed = {*graded} - run.passed
    wanted = {function_of(test): set[str]() for test in missed}
    for test in graded:
        wanted.get(function_of(test), set()).add(test)
    # Most runs end here: a function has too few cases left, whatever they are called.
    if not run.complete or any(
        len(run.cases.get(function, {}).keys() - run.failed.keys()) < len(ids) or function in ids
        for function, ids in wanted.items()
    ):
        return run
    for _ in range(ROUNDS):
        if not wanted:
            break
        files = {*map(file_of, wanted)}
        only = {*wanted, *(test for test in graded if file_of(test) in files)}
        with sharing(None):
            patched, control = (run_on(t, files, only, merge=False) for t in (tree, reference))
        if not (patched.complete and control.complete) or patched.tampered:
            return replace(run, tampered=run.tampered or patched.tampered)
        for function, ids in [*wanted.items()]:
            passed, failed = _counts(patched, function)
            expected, allowed = _counts(control, function)
            if passed < max(expected, len(ids)) or failed > allowed:
                return run
            if ids <= patched.passed or not ids <= control.passed:
                left = {test: why for test, why in run.failed.items() if test not in ids}
                run = replace(run, passed=run.passed | ids, failed=left)
                del wanted[function]
    return run


def _counts(run: SuiteRun, function: str) -> tuple[int, int]:
    """How many of a function's cases pass, and how many fail."""
    cases = run.cases.get(function, {})
    failed = sum(run.failed.get(test, "skipped") not in NOT_RUN for test in cases)
    return len(run.passed.intersection(cases)), failed
