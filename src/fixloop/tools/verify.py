"""Runs the visible tests near a change."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from fixloop.patch import changed_paths
from fixloop.testrun import file_of, is_test_module, run_tests
from fixloop.tools.output import first, last
from fixloop.workspace import Workspace

FILES = 4
SECONDS = 120


def check_nearby_tests(
    workspace: Workspace, reported: Collection[str], seconds: float = SECONDS
) -> tuple[bool, str]:
    """Whether they pass, and the words to say so. Tests in `reported` do not count."""
    run = run_tests(workspace.environment, workspace.tree, nearby(workspace), seconds=seconds)
    if not run.complete or run.tampered:
        return False, f"the nearby tests did not run to their end.\n{last(run.output, 4)}".strip()
    ignored = set(workspace.task.unreliable_tests)
    if not workspace.task.surveyed and (unknown := {*run.failed} - ignored):
        files = {*map(file_of, unknown)}
        before = run_tests(workspace.environment, workspace.task.tree, files, unknown, SECONDS)
        ignored.update(before.failed)
    failures = [
        f"{test}: {reason}"
        for test, reason in run.failed.items()
        if test not in ignored and not any(names(report, test) for report in reported)
    ]
    if failures:
        return False, f"nearby tests fail.\n{first(failures, 3)}"
    ran = run.passed or run.failed
    return True, f"{len(run.passed)} nearby tests pass." if ran else "no tests are nearby."


def names(report: str, test: str) -> bool:
    """A report may leave out the test's file, its class or its parameters."""
    name, bracket, parameters = test.partition("[")
    spellings = (name, f"{file_of(name)}::{name.rpartition('::')[2]}")
    forms = [f"::{form}{ending}" for form in spellings for ending in ("", bracket + parameters)]
    return any(form.endswith((f"::{report}", f"/{report}")) for form in forms)


def nearby(workspace: Workspace) -> list[str]:
    """Test modules that are named after a changed module, then those that mention it most."""
    changed = changed_paths(workspace.task.tree, workspace.tree)
    modules = {
        path.parent.name if path.stem == "__init__" else path.stem
        for path in map(PurePosixPath, changed)
    }
    ranked = []
    for path, file in workspace.tree.items():
        if is_test_module(path):
            named = path in changed or any(name in PurePosixPath(path).stem for name in modules)
            mentions = sum(
                len(re.findall(rf"\b{re.escape(name)}\b", file.text)) for name in modules
            )
            if named or mentions:
                ranked.append((not named, -mentions, path))
    return [path for *_, path in sorted(ranked)[:FILES]]
