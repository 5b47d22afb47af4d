"""What a failing reproducer executes, and what the visible passing tests do."""

import json
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from threading import Condition

from cachetools import LRUCache, cached
from pydantic import TypeAdapter, ValidationError

from fixloop.runtime.script import run_script
from fixloop.runtime.testrun import events_in, is_test_file, is_test_module, pytest_arguments
from fixloop.runtime.workspace import Workspace
from fixloop.storage.store import Record

FILES = 40
"""The most test files that are collected."""
SECONDS = 60


class Executed(Record):
    """An outermost function that the reproducer ran."""

    path: str
    name: str
    line: int
    branches: tuple[tuple[int, int, int], ...]
    """Pairs of successive lines, each with the time when it was last taken.

    The line 0 is the entry or the exit. Time counts lines, and is 0 for an import.
    """
    raised: bool
    """Whether the failure's traceback ends in it."""


Spectrum = Mapping[tuple[str, int, int], int]
"""How many visible passing tests take each branch: a path and two successive lines."""


class _Report(Record):
    event: str
    branches: list[tuple[str, int, int, int]]


_TRACE = TypeAdapter(list[Executed])


def trace(workspace: Workspace, script: str) -> list[Executed]:
    """Runs the reproducer on the unedited tree. Empty if it passes, or ends its process."""
    tree = workspace.task.tree
    run = run_script(workspace.environment, tree, script, pristine=tree, observer="fixloop_trace")
    with suppress(ValidationError):  # The script can write to the channel too.
        found = _TRACE.validate_python(run.observed) if run.failed else []
        return [each for each in found if each.path in tree and not is_test_file(each.path)]
    return []


def spectrum(workspace: Workspace, words: Collection[str]) -> Spectrum:
    """Measures the visible tests: of a large suite, the files that mention most of `words`."""
    task = workspace.task
    known = filter(is_test_module, task.tree) if task.test_files is None else task.test_files
    suite = task.tree.keys() & known  # The leak audit's second rollout lacks the files that leak.
    needles = [word.encode() for word in words]
    files = sorted(suite, key=lambda p: (-sum(n in task.tree[p].data for n in needles), p))
    return _measure(workspace, frozenset(files[:FILES])) if files else {}


def _content(workspace: Workspace, files: frozenset[str]) -> Hashable:
    """Tasks share a result only if their trees are equal: a sibling's tree holds the fix."""
    # A key that held the owner would keep the episode's copy of the project on disk.
    environment = replace(workspace.environment, owner=None)
    return environment, hash(frozenset(workspace.task.tree.items())), files


@cached(LRUCache(32), key=_content, condition=Condition())
def _measure(workspace: Workspace, files: frozenset[str]) -> Spectrum:
    environment = workspace.environment
    # Rewriting assertions is most of the time that pytest takes to start.
    request = {"arguments": [*pytest_arguments(environment, files), "--assert=plain"], "seed": 0}
    beside = {"request.json": json.dumps(request)}
    result = environment.run("fixloop_spectrum", workspace.task.tree, beside, SECONDS)
    for event in reversed([*events_in(result)]):
        with suppress(ValidationError):
            report = _Report.model_validate(event)
            return {(path, start, end): tests for path, start, end, tests in report.branches}
    return {}
