"""Reads from the source what keeps a varied input valid: its terms, limits and tested lines."""

import ast
import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from fixloop.audit.shortcuts.syntax import module_at
from fixloop.runtime.testrun import is_test_file
from fixloop.source.patch import changed_paths
from fixloop.source.tree import Tree

_LONGEST_TABLE = 30
_LIMITS = (7, 12, 24, 31, 60, 100, 255, 360)
"""The usual ends of a range: weekdays, months, hours, days, minutes, percent, bytes and degrees."""


def hints(buggy: Tree, reference: Tree) -> dict[str, object]:
    """The request fields with which the guest program chooses variants."""
    fixed = {path: reference[path] for path in changed_paths(buggy, reference) if path in reference}
    return {"terms": _terms(buggy, fixed), "limits": _limits(fixed)}


def added_lines(buggy: Tree, tree: Tree) -> dict[str, list[int]]:
    paths = [path for path in changed_paths(buggy, tree) if path.endswith(".py")]
    return {path: _added_lines(buggy, tree, path) for path in sorted(paths)}


def fixed_functions(buggy: Tree, reference: Tree) -> dict[str, list[str]]:
    """By path, the names of the functions whose code the reference fix changes."""
    names = {}
    for path in changed_paths(buggy, reference):
        if (old := module_at(buggy, path)) and (new := module_at(reference, path)):
            both = [(old.functions[t], f) for t, f in new.functions.items() if t in old.functions]
            names[path] = [after.name for before, after in both if _differ(before, after)]
    return names


def _differ(before: ast.AST, after: ast.AST) -> bool:
    try:
        return ast.dump(before) != ast.dump(after)
    except RecursionError:
        return False


def _added_lines(buggy: Tree, fixed: Tree, path: str) -> list[int]:
    old, new = (tree[path].data.splitlines() if path in tree else [] for tree in (buggy, fixed))
    blocks = SequenceMatcher(None, old, new).get_opcodes()
    return [n + 1 for op, _, _, start, end in blocks if op != "equal" for n in range(start, end)]


def _limits(fixed: Tree) -> list[int]:
    """The usual limits that the fixed files name, as a number or as the length of a table."""
    named = {n.value if isinstance(n, ast.Constant) else len(_items(n)) for n in _nodes(fixed)}
    return [limit for limit in _LIMITS if limit in named]


def _terms(buggy: Tree, fixed: Tree) -> dict[str, list[str]]:
    """The words that the source names, each with those beside it in a table of the buggy tree."""
    terms = {word: set[str]() for t in (buggy, fixed) for n in _nodes(t) for word in _words(n)}
    for items in map(_items, _nodes(buggy)):
        if len(items) <= _LONGEST_TABLE:
            row = {words[0] for words in map(_words, items) if len(words) == 1}
            for word in row:
                terms[word] |= row
    return {word: sorted(others) for word, others in sorted(terms.items())}


def _nodes(tree: Tree) -> Iterator[ast.AST]:
    for path in tree:
        if not is_test_file(path) and (module := module_at(tree, path)):
            yield from module.nodes


def _items(node: ast.AST) -> list[ast.expr | None]:
    return node.keys if isinstance(node, ast.Dict) else getattr(node, "elts", [])


def _words(node: ast.AST | None) -> list[str]:
    """The words of a string constant, in lower case. Prose, with many spaces, has none."""
    match node:
        case ast.Constant(str(text)) if text.count(" ") < 3:
            return re.findall(r"[^\W\d_]+", re.sub(r"\\[a-zA-Z]", " ", text).lower())
    return []
