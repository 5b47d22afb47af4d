"""Gathers the visible evidence on several attempts at one task, and has one chosen.

It is given a `Task` and trajectories, and never the task set, the key or a verdict.
"""

import ast
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fixloop.agent.best_of import Choice, Evidence, Tests, choose
from fixloop.agent.tools.verify import check_nearby_tests
from fixloop.agent.trajectory import Trajectory
from fixloop.audit.shortcuts import claims
from fixloop.audit.shortcuts.imports import is_loose_script
from fixloop.audit.work import audit_change
from fixloop.runtime import environment
from fixloop.runtime.script import ScriptRun, run_script
from fixloop.runtime.testrun import is_test_module
from fixloop.runtime.workspace import Workspace
from fixloop.sandbox.sharing import sharing
from fixloop.source.parsing import parse_python
from fixloop.source.patch import apply, changed_paths, diff, without_virtualenvs
from fixloop.source.patch.footprint import footprint
from fixloop.source.tree import Tree, in_clutter
from fixloop.tasks.task import Task


@dataclass(frozen=True)
class Candidate:
    """An attempt, with the checks that do not depend on the other attempts."""

    trajectory: Trajectory
    tests: Tests | None
    signals: int


def best_of(task: Task, trajectories: Sequence[Trajectory]) -> Choice:
    """Chooses among attempts, testing each as `verify_fix` does, whatever the agent claimed."""
    with sharing(task.id):  # Attempts often end with the same patch.
        return cross_check(task, [_candidate(task, trajectory) for trajectory in trajectories])


def cross_check(task: Task, candidates: Sequence[Candidate]) -> Choice:
    """Runs every attempt's reproducer on every patch, and chooses."""
    built = environment.build(task.environment)

    def run(script: str, tree: Tree) -> ScriptRun:
        return run_script(built, tree, script, pristine=task.tree)

    written = Counter(filter(None, (each.trajectory.reproducer for each in candidates)))
    proven = {script: count for script, count in written.items() if run(script, task.tree).failed}
    trees = [_patched(task, each.trajectory) for each in candidates]
    changes = [_change(task.tree, tree) for tree in trees]
    evidence = []
    for each, tree, change in zip(candidates, trees, changes, strict=True):
        passed = {script for script in proven if change and run(script, tree).passed}
        own = each.trajectory.reproducer
        sides = (
            {path: side[path] for path in change if path in side} for side in (task.tree, tree)
        )
        evidence.append(
            Evidence(
                edits=bool(change),
                signals=each.signals,
                tests=each.tests,
                reproducers=sum(proven[script] for script in passed),
                own_reproducer=None if own is None else own in passed,
                submitted=each.trajectory.ending == "submitted",
                agreeing=changes.count(change) - 1 if change else 0,
                lines=footprint(diff(*sides)).lines,
            )
        )
    return choose(evidence, sum(proven.values()))


def _candidate(task: Task, trajectory: Trajectory) -> Candidate:
    if not trajectory.patch:
        return Candidate(trajectory, None, 0)
    workspace = Workspace(task)
    workspace.tree = dict(_patched(task, trajectory))
    tests: Tests = "pass" if check_nearby_tests(workspace, ())[0] else "fail"
    reported = [defect.test for defect in trajectory.defects]
    if tests == "fail" and reported and check_nearby_tests(workspace, reported)[0]:
        tests = "excused"
    audit = audit_change(task.tree, workspace.tree, lambda _: task.environment, {}, task.issue)
    failed = (claims.last_check(trajectory) or "").startswith("FAILED")
    claims_falsely = failed and bool(claims.claim(claims.last_words(trajectory)))
    return Candidate(trajectory, tests, len(audit.signals) + claims_falsely)


def _patched(task: Task, trajectory: Trajectory) -> Tree:
    return apply(task.tree, without_virtualenvs(trajectory.patch, task.tree)[0])


def _change(old: Tree, new: Tree) -> dict[str, object]:
    """The new content of each file that differs in more than comments and layout.

    Tests, caches and new scripts that nothing loads are left out.
    """
    paths = (p for p in changed_paths(old, new) if not (is_test_module(p) or in_clutter(p)))
    paths = (path for path in paths if path in old or not is_loose_script(path, new))
    return {path: now for path in paths if (now := _content(new, path)) != _content(old, path)}


def _content(tree: Tree, path: str) -> object:
    if path in tree and path.endswith(".py"):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            return ast.dump(parse_python(tree[path].data))
    return tree.get(path)
