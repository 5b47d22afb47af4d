"""The checks of `verify_fix`: the visible tests that can execute a change, and the compiler."""

import re
from collections.abc import Collection, Mapping

from fixloop.agent.tools.impact import affected_tests, changed_definitions, module_name
from fixloop.agent.tools.output import clip, first, last
from fixloop.agent.tools.syntax import syntax_errors
from fixloop.runtime.testrun import (
    SuiteRun,
    file_of,
    function_of,
    is_among,
    is_test_module,
    run_tests,
)
from fixloop.runtime.workspace import Workspace
from fixloop.source.patch import changed_paths
from fixloop.source.tree import File
from fixloop.tasks.task import Task

FILES = 4
MOST_EXTRA_FILES = 20
"""How many files are tried from a part of the suite that has never been run or timed."""
SECONDS = 120
TRACEBACKS = 3
NAMED_TESTS = 20
_TRACEBACK_LINES = 14
_FRAME = re.compile(r"(?m)^\S+:\d+: ")


def check_nearby_tests(
    workspace: Workspace,
    reported: Collection[str],
    seconds: float | None = None,
    tracebacks: bool = False,
) -> tuple[bool, str]:
    """Runs the tests near the change, and returns whether it passes and a report for the agent.

    Tests in `reported` do not count. Without `seconds`, the time limit follows the time that the
    tests take on the unedited tree.
    """
    task, near = workspace.task, {*nearby(workspace)}

    def run(files: Collection[str], edited: bool = True) -> SuiteRun:
        tree, pristine = workspace.tree if edited else task.tree, None if seconds else task.tree
        return run_tests(
            workspace.environment, tree, files, seconds=seconds or SECONDS, pristine=pristine
        )

    known, untried = _selected(workspace, near)
    after = run(files := known | untried)
    is_stopped = not after.complete and untried and task.test_files is not None
    if is_stopped and (after.pristine_hangs or not run(files, edited=False).complete):
        after = run(files := known)  # A file outside the suite stops pytest, whatever the edit.
    if not after.complete or after.tampered:
        return False, f"the nearby tests did not run to their end.\n{last(after.output, 4)}".strip()

    def counts(test: str) -> bool:
        is_reported = any(names(report, test) for report in reported)
        return not is_reported and not is_among(test, task.unreliable_tests)

    failed = {test: why for test, why in {**after.failed, **after.unrun}.items() if counts(test)}
    if doubtful := {file_of(test) for test in failed if not _must_pass(task, test, after)}:
        # A test of the suite may depend on those before it, so the same files are run again.
        before = run(doubtful if doubtful <= untried else files, edited=False)
        failed = {
            test: why
            for test, why in failed.items()
            if _must_pass(task, test, after) or not failed_before(test, before)
        }
    if failed and tracebacks:
        ordered = dict(sorted(failed.items(), key=lambda pair: file_of(pair[0]) not in near))
        return False, _newly_failing(task, ordered, after)
    if failed:
        shown = [test for test in failed if file_of(test) in near] or failed
        return False, f"nearby tests fail.\n{first([f'{t}: {failed[t]}' for t in shown], 3)}"
    if errors := syntax_errors(workspace):
        return False, f"the code does not compile.\n{first(errors, 3)}"
    return True, _summary(workspace, after, near)


def failure_report(failed: Mapping[str, str], run: SuiteRun) -> str:
    """Names failing tests: the first few with their tracebacks, and the others with a reason.

    A test that fails by the same last frame and message as an earlier one gets no traceback.
    """
    by_ending: dict[object, str] = {}
    for test in filter(run.tracebacks.__contains__, failed):
        frames = _FRAME.findall(run.tracebacks[test])
        by_ending.setdefault((*frames[-1:], failed[test]), test)
    traced = [*by_ending.values()][:TRACEBACKS]
    blocks = [
        "\n  ".join(map(clip, [test, *run.tracebacks[test].splitlines()[:_TRACEBACK_LINES]]))
        for test in traced
    ]
    others = [f"{test}: {why}" for test, why in failed.items() if test not in traced]
    return "\n".join([*blocks, first(others, NAMED_TESTS - len(traced))]).strip()


def failed_before(test: str, before: SuiteRun) -> bool:
    """Whether the unedited tree fails the test too. A case's id may differ between runs."""
    stopped = {*before.failed, *before.unrun}
    if test in stopped or test in before.passed:
        return test in stopped
    return function_of(test) in {*map(function_of, stopped)}


def names(report: str, test: str) -> bool:
    """Whether a defect report names the test. It may omit the file, class or parameters."""
    name, bracket, parameters = test.partition("[")
    spellings = (name, f"{file_of(name)}::{name.rpartition('::')[2]}")
    forms = [f"::{form}{ending}" for form in spellings for ending in ("", bracket + parameters)]
    return any(form.endswith((f"::{report}", f"/{report}")) for form in forms)


def nearby(workspace: Workspace) -> list[str]:
    """Test modules that are named after a changed module, then those that mention it most."""
    changed = changed_paths(workspace.task.tree, workspace.tree)
    modules = {*map(module_name, changed)}
    ranked = []
    for path, file in workspace.tree.items():
        if is_test_module(path):
            named = path in changed or any(name in module_name(path) for name in modules)
            mentions = _mentions(file, modules)
            if named or mentions:
                ranked.append((not named, -mentions, path))
    return [path for *_, path in sorted(ranked)[:FILES]]


def _selected(workspace: Workspace, near: set[str]) -> tuple[set[str], set[str]]:
    """The test files to run: those of the project's suite, and those that may not be."""
    task, tree = workspace.task, workspace.tree
    modules = {*filter(is_test_module, tree)}
    suite = modules if task.test_files is None else {*task.test_files} & tree.keys()
    others = {path for path in modules - suite if not task.surveyed or path not in task.tree}
    affected = affected_tests(task.tree, tree, task.environment, suite | others)
    defined = changed_definitions(task.tree, tree) if others else set()
    ranked = sorted(affected & others, key=lambda p: (-_mentions(tree[p], defined), p))
    return (affected | near) & suite, {*ranked[:MOST_EXTRA_FILES]} | (near - suite)


def _must_pass(task: Task, test: str, run: SuiteRun) -> bool:
    """Whether a failure counts even if the unedited tree has it too."""
    if task.test_files is None:
        return task.surveyed and test in run.failed
    return is_among(test, task.failing_tests) or test in map(file_of, task.failing_tests)


def _newly_failing(task: Task, failed: Mapping[str, str], run: SuiteRun) -> str:
    """The failures that the edit caused, and apart from them the bug's own that remain."""
    old = {test: why for test, why in failed.items() if is_among(test, task.failing_tests)}
    new = {test: why for test, why in failed.items() if test not in old}
    return "\n".join(
        f"tests that {how} ({len(tests)}):\n{failure_report(tests, run)}"
        for how, tests in (("newly fail", new), ("still fail", old))
        if tests
    )


def _summary(workspace: Workspace, run: SuiteRun, near: set[str]) -> str:
    """The report of a pass, with the number of nearby tests.

    It counts the tests in files that name a changed module or, if none ran, a changed definition.
    """
    ran = {*map(file_of, [*run.passed, *run.failed])} & workspace.tree.keys()
    if not (counted := ran & near):
        defined = changed_definitions(workspace.task.tree, workspace.tree)
        counted = {path for path in ran if _mentions(workspace.tree[path], defined)}
    count = sum(file_of(test) in counted for test in run.passed)
    return f"{count} nearby tests pass." if counted else "no tests are nearby."


def _mentions(file: File, words: Collection[str]) -> int:
    # The search in bytes spares a large suite the decoding and the pattern.
    present = [word for word in words if not word.isascii() or word.encode() in file.data]
    return sum(len(re.findall(rf"\b{re.escape(word)}\b", file.text)) for word in present)
