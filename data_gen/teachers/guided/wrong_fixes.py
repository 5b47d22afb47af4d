"""Finds plausible wrong fixes, and runs each to learn how it fails."""

import keyword
import random
from collections.abc import Collection
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from fixloop.agent.tools.folding import shapes
from fixloop.agent.tools.verify import check_nearby_tests, nearby
from fixloop.data_gen.injection.mutation import mutations, unreadable
from fixloop.data_gen.teachers.edits import differences
from fixloop.runtime.script import run_script
from fixloop.runtime.workspace import Workspace
from fixloop.source.syntax import parse_anew, words
from fixloop.source.tree import File, Tree

SCRIPT_SECONDS, TEST_SECONDS = 5, 20
"""Time limits for trying a wrong fix. One that hangs is discarded."""
SPARE_TRIES = 4
NEIGHBOURS_TRIED = 2


class WrongFix(NamedTuple):
    file: File
    line: int
    function: int
    """The line on which the edited function starts."""


def failing(
    workspace: Workspace,
    path: str,
    fixed: File,
    seen: Collection[int],
    script: str,
    wanted: int,
    chance: random.Random,
) -> list[WrongFix]:
    """Up to `wanted` wrong fixes: edits of the faulty line, or another seen, that still fail."""
    buggy = workspace.tree[path]
    fault, *others = differences(buggy, fixed)
    function = _function_at(buggy, fault.targets(buggy)[0])
    candidates = [wrong for wrong in _candidates(buggy, function) if wrong.line in seen]
    if not others:
        fixed_lines = range(fault.start + 1, fault.start + len(fault.lines) + 1)
        candidates += [wrong for wrong in _candidates(fixed, function) if wrong.line in fixed_lines]
    distinct = {wrong.file: wrong for wrong in candidates}
    candidates = [wrong for file, wrong in distinct.items() if file not in (buggy, fixed)]
    candidates.sort(key=lambda wrong: chance.random() * (1 if wrong.line == fault.start + 1 else 4))
    single = (wrong for wrong in candidates if len(differences(buggy, wrong.file)) == 1)
    caught = (
        wrong
        for wrong in islice(single, wanted + SPARE_TRIES)
        if _status(workspace, {**workspace.tree, path: wrong.file}, script) == "exits 1"
    )
    return list(islice(caught, wanted))


def overreaching(workspace: Workspace, path: str, fixed: Tree, script: str) -> WrongFix | None:
    """An extra change beside the real fix, which passes the script but breaks a nearby test."""
    # Each try runs pytest. Seeded by the task alone, so that its episodes share those runs.
    chance = random.Random(workspace.task.id)
    buggy, file = workspace.tree[path], fixed[path]
    line = differences(buggy, file)[0].targets(buggy)[0]
    workspace.tree = dict(fixed)
    tested = {word for test in nearby(workspace) for word in words(fixed[test].text)}
    lines = file.lines
    candidates: list[WrongFix] = []
    for start in sorted(shapes(file.data), key=lambda start: abs(start - line)):
        kind, name, *_ = [*words(lines[start - 1]), "", ""]
        if kind == "def" and name in tested and not name.startswith("__") and len(candidates) < 40:
            candidates += chance.sample(found := _candidates(file, start), min(len(found), 4))
    candidates.sort(key=lambda wrong: wrong.function != _function_at(file, line))
    tried = candidates[: 3 * NEIGHBOURS_TRIED]
    trees = ((wrong, {**fixed, path: wrong.file}) for wrong in tried if wrong.file != buggy)
    passing = (pair for pair in trees if _status(workspace, pair[1], script) == "exits 0")
    for wrong, workspace.tree in islice(passing, NEIGHBOURS_TRIED):
        if check_nearby_tests(workspace, [], TEST_SECONDS)[1].startswith("nearby tests fail"):
            return wrong
    return None


def _status(workspace: Workspace, tree: Tree, script: str) -> str:
    return run_script(workspace.environment, tree, script, SCRIPT_SECONDS).status


def _function_at(file: File, line: int) -> int:
    found = shapes(file.data).items()
    return min((at for at, s in found if at <= line <= s.last and not s.outline), default=0)


@lru_cache(maxsize=8)
def _mutants(source: bytes) -> list[tuple[int, bytes]]:
    # A plausible fix uses only names that the code already has.
    known = {*words(source.decode(errors="replace")), *keyword.kwlist}
    found = (
        m for m in mutations(source, 0) if m.text.strip() and {*words(m.text.decode())} <= known
    )
    made = ((mutation.line, mutation.apply(source)) for mutation in found)
    lines = source.count(b"\n")
    return [(n, m) for n, m in made if m.count(b"\n") == lines and parse_anew(m)]


def _candidates(file: File, function: int) -> list[WrongFix]:
    """Mutants of one function. It is cut out first, since mutating a whole file takes seconds."""
    if unreadable(file.data) or not (shape := shapes(file.data).get(function)):
        return []
    lines = file.utf8.splitlines(keepends=True)
    parts = lines[: function - 1], lines[function - 1 : shape.last], lines[shape.last :]
    above, body, below = map(b"".join, parts)
    opening = b"if 1:\n" if body[:1].isspace() else b"\n"
    return [
        WrongFix(
            file.with_source((above + mutant[len(opening) :] + below).decode()),
            function + n - 2,
            function,
        )
        for n, mutant in _mutants(opening + body)
    ]
