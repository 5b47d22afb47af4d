"""What `fix` runs on a final patch: the reproducer, the compiler and the whole suite."""

from collections.abc import Collection
from dataclasses import dataclass

from fixloop.agent.tools.impact import affected_tests, with_tripwires
from fixloop.agent.tools.output import first, last
from fixloop.agent.tools.syntax import syntax_errors
from fixloop.agent.tools.verify import failed_before
from fixloop.runtime.script import run_script
from fixloop.runtime.testrun import (
    NOT_RUN,
    SuiteRun,
    file_of,
    function_of,
    is_test_module,
    run_tests,
)
from fixloop.runtime.workspace import Workspace
from fixloop.source.tree import Tree
from fixloop.storage.store import Record
from fixloop.tasks.task import EnvironmentLock, Task


class Check(Record):
    passed: bool
    detail: str


@dataclass(frozen=True)
class Suite:
    """A project's tests, and how they ran on the unedited tree."""

    lock: EnvironmentLock
    run: SuiteRun
    files: Collection[str] | None = None
    """The test files that the user chose. None leaves the choice to pytest."""

    @property
    def test_files(self) -> frozenset[str]:
        return frozenset(map(file_of, [*self.run.passed, *self.run.failed, *self.run.unrun]))

    def task(self, issue: str, tree: Tree) -> Task:
        """The task for the agent.

        `verify_fix` excuses a test that already failed, but not one that cannot run.
        """
        return Task(
            self.lock.name,
            issue,
            tree,
            self.lock,
            surveyed=self.run.complete,
            test_files=self.test_files if self.run.complete else None,
            failing_tests=frozenset(_errors(self.run)),
        )


def check_reproducer(workspace: Workspace, tree: Tree, source: str | None) -> Check | None:
    """Runs the agent's reproducer on `tree`. None if the agent wrote none."""
    if source is None:
        return None
    run = run_script(workspace.environment, tree, source, pristine=workspace.task.tree)
    error = "" if run.passed else run.output.rpartition("\n")[2]
    return Check(passed=run.passed, detail=f"{run.status}. {error}".strip())


def check_suite(
    workspace: Workspace, suite: Suite, reproduced: bool = True
) -> tuple[Check | None, str | None]:
    """Runs the suite on the patched tree.

    Returns the check (None for a project without tests) and the doubt that it raises, if any.
    Without a reproducer, the suite is the only check, so a passing test must call the change.
    """
    if faults := syntax_errors(workspace):
        return _failed("the code does not compile", first(faults, 3))
    old, new, before = workspace.task.tree, workspace.tree, suite.run
    after = run_tests(workspace.environment, new, suite.files, pristine=old)
    if not after.complete or after.tampered:
        return _failed("the tests did not run to their end", last(after.output, 4))
    if broken := _regressions(before, after):
        return _failed("tests fail", first(broken, 3))
    if not (suite.test_files or after.passed):
        return None, None
    affected, errors = affected_tests(old, new, suite.lock, suite.test_files), _errors(after)
    stopped = {
        t: why for t, why in {**after.unrun, **after.failed}.items() if file_of(t) in affected
    }
    if affected & {*map(file_of, after.passed)}:  # If none passes, all of them count.
        stopped = {test: why for test, why in stopped.items() if test in errors}
    if stopped:
        reasons = [f"{test}: {after.skips.get(test, why)}" for test, why in stopped.items()]
        remedy = "Add a package with --with, or choose the tests with --tests."
        return _failed("tests of the changed code cannot run", f"{first(reasons, 3)}\n{remedy}")
    if unfixed := _fail_differently(workspace, before, after):
        return _failed("tests that the patch affects still fail", first(unfixed, 3))
    if not reproduced and not _is_called(workspace, suite, after):
        return _failed("no passing test or reproducer runs the changed functions", "")
    failing = sum(reason not in NOT_RUN for reason in after.failed.values())
    others = {"fail": failing, "do not run": len(after.failed) - failing + len(after.unrun)}
    rest = "".join(f" {n} {do}, as before the patch." for do, n in others.items() if n)
    return Check(passed=True, detail=f"{len(after.passed)} tests pass.{rest}"), None


def _fail_differently(workspace: Workspace, before: SuiteRun, after: SuiteRun) -> list[str]:
    """Tests that failed before, and now fail with another message: the patch got them wrong.

    A message that varies without the patch too, such as one with the time, shows nothing.
    """
    changed = {
        test: why
        for test, why in after.failed.items()
        if why not in NOT_RUN and before.failed.get(test, why) != why
    }
    if not changed:
        return []
    files, old = {*map(file_of, changed)}, workspace.task.tree
    again = run_tests(workspace.environment, old, files, changed, pristine=old).failed
    return [f"{t}: {why}" for t, why in changed.items() if again.get(t) == before.failed[t]]


def _is_called(workspace: Workspace, suite: Suite, after: SuiteRun) -> bool:
    """Whether a passing test calls a changed function. True if the change is outside functions."""
    old, new = workspace.task.tree, workspace.tree
    wired = {**with_tripwires(old, new), **{p: new[p] for p in new if is_test_module(p)}}
    if wired == new:
        return True
    run = run_tests(workspace.environment, wired, suite.files, pristine=old)
    return len(run.passed) < len(after.passed)


def _errors(run: SuiteRun) -> set[str]:
    """Files that could not be collected, and tests whose fixtures failed."""
    return {test for test in run.failed if "::" not in test or test in run.errored}


def _regressions(before: SuiteRun, after: SuiteRun) -> list[str]:
    """Tests that newly fail or are skipped, and test functions that passed and are gone."""
    stopped = {**after.failed, **after.unrun}
    broken = [f"{test}: {why}" for test, why in stopped.items() if not failed_before(test, before)]
    gone = {*map(function_of, before.passed)} - {*map(function_of, [*after.passed, *stopped])}
    return broken + [f"{t}: it no longer runs" for t in sorted(gone) if file_of(t) not in stopped]


def _failed(doubt: str, detail: str) -> tuple[Check, str]:
    return Check(passed=False, detail=f"{doubt}.\n{detail}".strip()), doubt
