"""Separates a script's input values from its expected values."""

import ast
from collections.abc import Iterator

from fixloop.data_gen.reproducers.slicing.checks import expected_error, is_check
from fixloop.data_gen.reproducers.slicing.names import needed, needs
from fixloop.source.syntax import parse


def inputs_of(script: str) -> frozenset[str]:
    """The script's literals, except those that it compares with or looks up in a result."""
    module = parse(script)
    if module is None or not module.body:
        return frozenset()
    *before, last = module.body
    parts = [*_subjects(last)]
    steps = needed(before, set[str]().union(*map(needs, parts)))
    parts += [part for step in steps for part in _subjects(step)]
    nodes = [node for part in parts for node in ast.walk(part)]
    keys = {id(n) for s in nodes if isinstance(s, ast.Subscript) for n in ast.walk(s.slice)}
    values = (n.value for n in nodes if isinstance(n, ast.Constant) and id(n) not in keys)
    return frozenset(map(repr, values))


def _subjects(node: ast.AST) -> Iterator[ast.AST]:
    """Yields the parts of a check that run the code under test.

    Any other statement counts whole.
    """
    parts: list[ast.AST]
    match node:
        case ast.Try(body) if expected_error(node):
            parts = [*body]
        case ast.Assert(test) | ast.UnaryOp(ast.Not(), test):
            parts = [test]
        case ast.BoolOp(_, values):
            parts = [*values]
        case ast.Compare(_, [ast.In() | ast.NotIn()], [right]) if needs(right):
            parts = [right]
        case ast.Compare(left, _, [right, *_]):
            parts = [left if needs(left) else right]
        case ast.Call(ast.Attribute(ast.Name("math"), "isclose"), [value, *_]):
            parts = [value]
        case ast.Call(ast.Name("abs"), [ast.BinOp(left, ast.Sub(), right)]):
            parts = [left if needs(left) else right]
        case ast.Call(ast.Attribute(ast.Name("re")), [_, text]):
            parts = [text]
        case ast.Call(ast.Attribute(text, "startswith" | "endswith")):
            parts = [text]
        case ast.For(_, source, body) if is_check(node):
            parts = [source, *body]
        case ast.With() | ast.If() | ast.While() if is_check(node):
            parts = [*node.body]
        case _:
            yield node
            return
    for part in parts:
        yield from _subjects(part)
