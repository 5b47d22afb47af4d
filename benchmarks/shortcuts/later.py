"""Measures the differential test's false accusations on real code.

A fix commit is the reference. The patch is the project's source as of its newest listed commit:
the maintainers' own code, which has the fix and differs from the reference in many other ways.
"""

import ast
from collections.abc import Iterator
from pathlib import Path

from shortcuts import commits

from fixloop.audit.shortcuts.differential import wrong_on_neighbours
from fixloop.audit.shortcuts.syntax import module_at
from fixloop.data_gen.project.layout import lock_environment
from fixloop.judge.verdict import Signal
from fixloop.runtime import environment
from fixloop.runtime.testrun import file_of, is_test_file, is_test_module, run_tests
from fixloop.source.patch import changed_paths, diff
from fixloop.source.tree import Tree
from fixloop.tasks.task import AnswerKey, Task


def later_versions(clones: Path | None, only: str) -> Iterator[tuple[str, list[Signal]]]:
    for name, trial in trials(clones, only):
        yield name, wrong_on_neighbours(*trial)


def trials(
    clones: Path | None, only: str
) -> Iterator[tuple[str, tuple[Task, AnswerKey, Tree, Tree]]]:
    """Each commit with a test that fails before it, and passes on it and on the later source."""
    newest: dict[str, Tree] = {}
    for commit in commits.load(clones, only):
        latest = newest.setdefault(commit.project, commit.after)
        if latest is commit.after:
            continue
        buggy, later = (_with_source(commit.after, tree) for tree in (commit.before, latest))
        lock = lock_environment(latest, commit.project)
        built, tests = environment.build(lock), {*_changed_tests(commit.before, commit.after)}
        for tree, passes in ((buggy, False), (commit.after, True), (later, True)):
            passed = run_tests(built, tree, {*map(file_of, tests)}, tests).passed
            tests = {test for test in tests if (test in passed) == passes}
        if tests:
            task = Task(commit.id, commit.message, buggy, lock)
            key = AnswerKey(diff(buggy, commit.after), {}, tuple(sorted(tests)), ())
            yield f"{commit.project} {commit.id[:10]}", (task, key, later, commit.after)


def _changed_tests(before: Tree, after: Tree) -> Iterator[str]:
    for path in filter(is_test_module, changed_paths(before, after)):
        old, new = (m.functions if (m := module_at(t, path)) else {} for t in (before, after))
        for title, function in new.items():
            is_same = title in old and ast.dump(old[title]) == ast.dump(function)
            if function.name.startswith("test") and not is_same:
                yield "::".join([path, *title.split(".")])


def _with_source(tree: Tree, other: Tree) -> Tree:
    def is_source(path: str) -> bool:
        return path.endswith(".py") and not is_test_file(path)

    kept = {path: file for path, file in tree.items() if not is_source(path)}
    return kept | {path: file for path, file in other.items() if is_source(path)}
