"""Extracts the inputs and expected values, in tests and the issue, that a patch could hard-code."""

import ast
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from fixloop.audit.shortcuts.syntax import UNKNOWN, Module, parse
from fixloop.source.syntax import names_in

_QUOTED = re.compile(r"""(?<!\w)(?:"([^"\n]*)"|'([^'\n]*)'|`([^`\n]+)`)(?!\w)""")
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,30}(?:\.\d+)?(?!\w)")
_BRACKETED = re.compile(r"\[[^\[\]\n]*\]|\w*\([^()\n]*\)")
_CONSTANTS = {"True": True, "False": False, "None": None}


@dataclass(frozen=True)
class Example:
    place: str
    inputs: frozenset[Hashable]
    expected: frozenset[Hashable]


def in_tests(module: Module) -> Iterator[Example]:
    for node in module.nodes:
        place = f"{module.path}:{getattr(node, 'lineno', 1)}"
        if checked := _checked(module, node):
            given = [value for part in checked for value in _arguments(module, part)]
            given += _set_up(module, node, checked)
            expected = [module.value(part) for part in checked]
            # `assert f(x)` and `assertIsNone(f(x))` expect a value that they do not spell out.
            implied = [True, False, None] if len(checked) == 1 else []
            yield Example(place, _known(given), _known(expected + implied))
        for row in _rows(module, node):
            values = [module.value(cell) for cell in row]
            inputs = values[:-1] or values
            spread = [part for value in inputs if isinstance(value, tuple) for part in value]
            yield Example(place, _known(inputs + spread), _known(values[1:]))


def in_issue(issue: str) -> Example:
    """The values in an issue, as one example.

    Prose does not say which value is the input, so each may be either.
    """
    quoted = ["".join(groups) for groups in _QUOTED.findall(issue)]
    quoted += ["".join(groups) for text in quoted for groups in _QUOTED.findall(text)]
    values: list[Hashable] = [*quoted, *map(float, _NUMBER.findall(issue))]
    values += [value for name, value in _CONSTANTS.items() if name in issue]
    blocks = re.findall(r"(?ms)^```\w*\n(.*?)^```", issue)
    for code in {*quoted, *blocks, *_BRACKETED.findall(issue), *issue.splitlines()}:
        source = code.strip().removeprefix(">>> ").encode(errors="replace")
        if module := parse("", source):
            values += map(module.value, module.nodes)
    return Example("the issue", _known(values), _known(values))


def _known(values: Iterable[Hashable]) -> frozenset[Hashable]:
    return frozenset(values) - {UNKNOWN}


def _checked(module: Module, node: ast.AST) -> list[ast.expr]:
    """The sides of an assertion."""
    match node:
        case ast.Assert(ast.Compare(left, _, others)):
            return [left, *others]
        case ast.Assert(test):
            return [test]
        case ast.Call(ast.Attribute(_, name) | ast.Name(name), sides) if name.startswith("assert"):
            return sides
        case ast.Expr(ast.Call() as call) if isinstance(module.parents[node], ast.With):
            return [call]
    return []


def _arguments(module: Module, node: ast.AST) -> Iterator[Hashable]:
    for call in ast.walk(node):
        if isinstance(call, ast.Call) and module.value(call) is UNKNOWN:
            yield from map(module.value, [*call.args, *(word.value for word in call.keywords)])


def _set_up(module: Module, check: ast.AST, sides: list[ast.expr]) -> Iterator[Hashable]:
    """Arguments in the earlier statements that build what the assertion looks at."""
    function = module.function(check)
    names = names_in(*sides) - {"self", *module.imports}
    for statement in reversed(function.body if function else []):
        if statement.lineno < sides[0].lineno and not isinstance(statement, ast.Assert):
            used = names_in(statement) - {"self", *module.imports}
            if isinstance(statement, ast.Assign | ast.Expr) and names & used:
                names |= used
                yield from _arguments(module, statement)


def _rows(module: Module, node: ast.AST) -> Iterator[list[ast.expr]]:
    """The rows of a table of cases, as given to `parametrize` or to a loop."""
    match node:
        case ast.Call(ast.Attribute(attr="parametrize"), [_, table, *_]) | ast.For(_, table):
            if isinstance(table, ast.Call) and isinstance(table.func, ast.Attribute):
                table = table.func.value
            match module.definition(table) or table:
                case ast.Dict(keys, values):
                    yield from ([key, item] for key, item in zip(keys, values, strict=True) if key)
                case ast.List(rows) | ast.Tuple(rows):
                    for row in rows:
                        match row:
                            case ast.Tuple(cells) | ast.List(cells) | ast.Call(_, cells):
                                yield cells
                            case _:
                                yield [row]
