"""Which names a statement binds and needs, and how to put values in their place."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

from fixloop.source.parsing import parse_python
from fixloop.source.syntax import Function

Node = TypeVar("Node", bound=ast.AST)
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@lru_cache(maxsize=2048)
def binds(node: ast.AST) -> set[str]:
    """The names that a node binds in its own scope.

    Cached: do not mutate the node or the result.
    """
    return _binds(node)


@lru_cache(maxsize=2048)
def needs(node: ast.AST) -> set[str]:
    """The names that a node reads from the enclosing scope. Cached, like `binds`."""
    return _needs(node)


def _binds(node: ast.AST) -> set[str]:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return {name}
        case ast.alias(name, alias):
            return {(alias or name).partition(".")[0]}
        case ast.Name(name, ast.Store()):
            return {name}
    if isinstance(node, _COMPREHENSIONS | ast.Lambda):
        return set()
    return set().union(*map(_binds, ast.iter_child_nodes(node)))


def _needs(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    found: set[str] = set().union(*map(_needs, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign):
        return found | binds(node.target)
    if isinstance(node, _COMPREHENSIONS):
        own: set[str] = set().union(*(binds(loop.target) for loop in node.generators))
        return found - own | needs(node.generators[0].iter)
    if isinstance(node, Function | ast.Lambda):
        own = {child.arg for child in ast.walk(node.args) if isinstance(child, ast.arg)}
        if not isinstance(node, ast.Lambda):
            own = own.union(*map(binds, node.body))
            own -= {name for s in node.body if isinstance(s, ast.Global) for name in s.names}
        return found - own | needs(node.args)
    return found


def free(statements: Sequence[ast.stmt]) -> set[str]:
    """The names that a block reads before it binds them."""
    found: set[str] = set()
    for statement in reversed(statements):
        found = found - binds(statement) | needs(statement)
    return found


def needed(before: Sequence[ast.stmt], wanted: set[str]) -> list[ast.stmt]:
    """The backward slice: the statements that bind, or may change, a wanted variable."""
    assigned = (s for s in before if not isinstance(s, ast.Import | ast.ImportFrom))
    local: set[str] = set().union(*map(binds, assigned))
    kept: list[ast.stmt] = []
    for statement in reversed(before):
        bound, used = binds(statement), needs(statement)
        is_plain = isinstance(statement, ast.Assign | Function | ast.ClassDef) and bound
        if bound & wanted or (not is_plain and used & wanted & local):
            kept.insert(0, statement)
            wanted = (wanted - bound if is_plain else wanted) | used
    return kept


def clone(node: Node) -> Node:
    """Copies a syntax tree, several times faster than `copy.deepcopy`."""

    def copied(value: object) -> object:
        if isinstance(value, list):
            return [copied(item) for item in value]
        return clone(value) if isinstance(value, ast.AST) else value

    twin = type(node).__new__(type(node))
    vars(twin).update({name: copied(value) for name, value in vars(node).items()})
    return twin


class _Substitute(ast.NodeTransformer):
    def __init__(self, values: Mapping[str, ast.expr]) -> None:
        self._values = values

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            name = node.id if isinstance(node, ast.Name) else ast.unparse(node)
            if name in self._values:
                return self._values[name]
        return super().generic_visit(node)


def substitute(node: Node, values: Mapping[str, ast.expr]) -> Node:
    """Copies a node, replacing names (which may be dotted) with values."""
    changed: Node = _Substitute(values).visit(clone(node))
    return changed


def renamed(node: Node, old: str, new: str) -> Node:
    node = clone(node)
    for child in ast.walk(node):
        if isinstance(child, ast.Name) and child.id == old:
            child.id = new
    return node


def code(template: str, *parts: ast.AST) -> list[ast.stmt]:
    """Statements from text, with an expression for each `{}`."""
    return parse_python(template.format(*(f"({ast.unparse(part)})" for part in parts))).body


def assign(target: ast.expr | str, value: ast.expr) -> list[ast.stmt]:
    """Builds an assignment: one statement per name if both sides are sequences of equal length."""
    match target, value:
        case str(name), _:
            return assign(ast.Name(name, ast.Store()), value)
        case ast.Tuple(names) | ast.List(names), ast.Tuple(cells) | ast.List(cells):
            starred = any(isinstance(part, ast.Starred) for part in (*names, *cells))
            if len(names) == len(cells) and not starred:
                return [part for pair in zip(names, cells, strict=True) for part in assign(*pair)]
    assert isinstance(target, ast.expr)
    return [ast.Assign([target], value, lineno=1)]


def text_of(statements: Iterable[ast.stmt]) -> str:
    return ast.unparse(ast.Module(list(statements), [])).replace("\n\n", "\n").strip()
