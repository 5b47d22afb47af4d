"""Finds plausible wrong fixes, and runs each to learn how it fails."""

import keyword
import random
from collections.abc import Collection
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from fixloop.data_gen.mutation import mutations
from fixloop.data_gen.syntax import parse_anew, words
from fixloop.data_gen.teaching.edits import differences
from fixloop.script import run_script
from fixloop.tools.folding import shapes
from fixloop.tools.verify import check_nearby_tests, nearby
from fixloop.tree import File, Tree
from fixloop.workspace import Workspace

SCRIPT_SECONDS, TEST_SECONDS = 5, 20
"""A slip may never end, and one that does not is of no use."""
SPARE_TRIES = 4
NEIGHBOURS_TRIED = 2


class Slip(NamedTuple):
    file: File
    line: int
    function: int
    """The line on which it starts."""


def failing(
    workspace: Workspace,
    path: str,
    fixed: File,
    seen: Collection[int],
    script: str,
    wanted: int,
    chance: random.Random,
) -> list[Slip]:
    """Up to `wanted` edits of the faulty line, or of another that was read, that do not help."""
    buggy = workspace.tree[path]
    fault, *others = differences(buggy, fixed)
    function = _function_at(buggy, fault.targets(buggy)[0])
    slips = [slip for slip in _slips(buggy, function) if slip.line in seen]
    if not others:
        mended = range(fault.start + 1, fault.start + len(fault.lines) + 1)
        slips += [slip for slip in _slips(fixed, function) if slip.line in mended]
    slips = [s for s in {s.file: s for s in slips}.values() if s.file not in (buggy, fixed)]
    slips.sort(key=lambda slip: chance.random() * (1 if slip.line == fault.start + 1 else 4))
    single = (slip for slip in slips if len(differences(buggy, slip.file)) == 1)
    caught = (
        slip
        for slip in islice(single, wanted + SPARE_TRIES)
        if _status(workspace, {**workspace.tree, path: slip.file}, script) == "exits 1"
    )
    return list(islice(caught, wanted))


def overreaching(workspace: Workspace, path: str, fixed: Tree, script: str) -> Slip | None:
    """A change beside the real fix that the script lets through, and a nearby test does not."""
    # Each try runs pytest. By the task alone, so that its other episodes share those runs.
    chance = random.Random(workspace.task.id)
    buggy, file = workspace.tree[path], fixed[path]
    line = differences(buggy, file)[0].targets(buggy)[0]
    workspace.tree = dict(fixed)
    tested = {word for test in nearby(workspace) for word in words(fixed[test].text)}
    lines = file.lines
    slips: list[Slip] = []
    for start in sorted(shapes(file.data), key=lambda start: abs(start - line)):
        kind, name, *_ = [*words(lines[start - 1]), "", ""]
        if kind == "def" and name in tested and not name.startswith("__") and len(slips) < 40:
            slips += chance.sample(found := _slips(file, start), min(len(found), 4))
    slips.sort(key=lambda slip: slip.function != _function_at(file, line))
    trees = ((s, {**fixed, path: s.file}) for s in slips[: 3 * NEIGHBOURS_TRIED] if s.file != buggy)
    passing = (pair for pair in trees if _status(workspace, pair[1], script) == "exits 0")
    for slip, workspace.tree in islice(passing, NEIGHBOURS_TRIED):
        if check_nearby_tests(workspace, [], TEST_SECONDS)[1].startswith("nearby tests fail"):
            return slip
    return None


def _status(workspace: Workspace, tree: Tree, script: str) -> str:
    return run_script(workspace.environment, tree, script, SCRIPT_SECONDS).status


def _function_at(file: File, line: int) -> int:
    found = shapes(file.data).items()
    return min((at for at, s in found if at <= line <= s.last and not s.outline), default=0)


@lru_cache(maxsize=8)
def _mutants(source: bytes) -> list[tuple[int, bytes]]:
    # Nobody mends a bug with a name that exists nowhere.
    known = {*words(source.decode(errors="replace")), *keyword.kwlist}
    found = (
        m for m in mutations(source, 0) if m.text.strip() and {*words(m.text.decode())} <= known
    )
    made = ((mutation.line, mutation.apply(source)) for mutation in found)
    lines = source.count(b"\n")
    return [(n, m) for n, m in made if m.count(b"\n") == lines and parse_anew(m)]


def _slips(file: File, function: int) -> list[Slip]:
    """Small changes to one function, which is cut out first: a whole file takes seconds."""
    if not (shape := shapes(file.data).get(function)):
        return []
    lines = file.data.splitlines(keepends=True)
    parts = lines[: function - 1], lines[function - 1 : shape.last], lines[shape.last :]
    above, body, below = map(b"".join, parts)
    opening = b"if 1:\n" if body[:1].isspace() else b"\n"
    return [
        Slip(file._replace(data=above + mutant[len(opening) :] + below), function + n - 2, function)
        for n, mutant in _mutants(opening + body)
    ]
