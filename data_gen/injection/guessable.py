"""Finds text that a task's hidden tests demand, and that only its fix would have told."""

import ast
from collections.abc import Iterable

from fixloop.runtime.testrun import file_of, function_of
from fixloop.source.patch import changed_paths
from fixloop.source.syntax import parse
from fixloop.source.tree import Tree
from fixloop.tasks.overlap import outer_functions

_SHORTEST = 4


def unguessable(issue: str, shown: Tree, fixed: Tree, failing: Iterable[str]) -> str | None:
    """A string of both the fix and a failing test that is in neither the issue nor `shown`.

    An error's wording or a key's name is one: no correct solution could be sure to match it.
    """
    lost = set[str]()
    for path in changed_paths(shown, fixed):
        if path in shown:
            lost |= _strings(parse(fixed[path].data)) - _strings(parse(shown[path].data))
    tested = set[str]()
    for test in {*map(function_of, failing)} if lost else ():
        path, name = file_of(test), test.rpartition("::")[2]
        module = parse(fixed[path].data) if path in fixed else None
        for _, function in outer_functions(module) if module else ():
            tested |= _strings(function) if function.name == name else set()
    shared = {min(a, b, key=len) for a in lost for b in tested if a in b or b in a}
    for text in sorted(shared):
        data = text.encode(errors="replace")
        if text not in issue and not any(data in file.data for file in shown.values()):
            return text
    return None


def _strings(root: ast.AST | None) -> set[str]:
    constants = [node for node in ast.walk(root) if isinstance(node, ast.Constant)] if root else []
    texts = {node.value.strip() for node in constants if isinstance(node.value, str)}
    return {text for text in texts if len(text) >= _SHORTEST}
