"""Checks whether a text is grounded in the context: the issue and earlier tool outputs."""

import ast
import builtins
import re
import sys
from collections.abc import Iterable, Iterator

from fixloop.source.syntax import parse, words

_NUMBERING = re.compile(
    r"(?m)^\d+:|\.py:\d+|, line \d+|\[(?:continues|docstring|outline|\d+ more|\d+ lines)[^]\n]*\]"
    r"|^Edited line \d+|(?:script|code) exits \d+|\d+ nearby tests|<code>:\d+"
    r"|\d+ passed, \d+ failed(?:, \d+ skipped)?|tests that \w+ fail \(\d+\)"
)


def is_shown(text: str, context: str) -> bool:
    return all(line.strip() in context for line in text.split("\n"))


def is_named(name: str, context: str) -> bool:
    """Whether a path or a test's id is there whole, or as the last parts of a longer one."""
    return bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w/-]|\.\w)", context))


def is_given(script: str, context: str) -> bool:
    """Whether the context holds the script, or each value and each outside name that it uses."""
    if is_shown(script, context):
        return True
    module = parse(script)
    if module is None:
        return False
    names, own = set(), {*vars(builtins), *sys.stdlib_module_names, "pytest", "raises"}
    for node in ast.walk(module):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                own.add(name)
            case ast.Name(name) | ast.Attribute(_, name) | ast.alias(name):
                names.update(words(name))
            case ast.ImportFrom(str(name)) | ast.keyword(str(name)):
                names.update(words(name))
    return names - own <= {*words(context)} and not unseen_values(script, context)


def unseen_values(script: str, context: str) -> list[str]:
    """The script's inputs and expected values that the context lacks. A line number is no value."""
    module = parse(script)
    if module is None or is_shown(script, context):
        return []
    text = _NUMBERING.sub(" ", context)
    # A minus sign is a part of its number, so -5 does not show 5. In `n-5` and `-5**2` it is not.
    signed = re.sub(r"(?<![\w)\]])-(?=\d)(?![\d.]+ ?\*\*)", "_", text)

    def is_seen(value: object) -> bool:
        forms = {str(value), repr(value), *([repr(value)[1:-1]] if isinstance(value, str) else [])}
        if isinstance(value, str):
            return any(re.search(rf"(?<!\w){re.escape(form)}(?!\w)", text) for form in forms)
        where = text if str(value).startswith("-") else signed
        return any(re.search(rf"(?<![\w.]){re.escape(form)}(?!\w|\.\d)", where) for form in forms)

    return [repr(value) for value in _values(module) if value != "" and not is_seen(value)]


def _values(node: ast.AST) -> Iterator[object]:
    """The constants under a node, less those that only report how the script went."""
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    match node:
        case ast.Constant(value):
            yield value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            yield -number or f"-{number}"
            children = []
        case ast.Compare(left, [ast.IsNot() | ast.NotEq()], [ast.Constant(None)]):
            children = [left]
        case ast.If(ast.Compare(left, [ast.Is()], [ast.Constant(None)]), body, otherwise):
            children = [left, *body, *otherwise]
        case ast.Assign([ast.Name()], ast.Constant(bool())):
            children = []
        case ast.Assert(ast.Constant()) | ast.Expr(ast.Constant()) | ast.Raise():
            children = []
        case ast.Compare(ast.Name("__name__")):
            children = []
        case ast.Assert(test):
            children = [test]
        case ast.Call(ast.Name("print" | "exit") | ast.Attribute(_, "exit" | "fail"), arguments):
            children = [part for argument in arguments for part in _computed(argument)]
    for child in children:
        yield from _values(child)


def _computed(node: ast.AST) -> list[ast.AST]:
    """The computed parts of a message or an exit code, without its literal text."""
    match node:
        case ast.Constant() | ast.JoinedStr() | ast.UnaryOp(_, ast.Constant()):
            return []
        case ast.IfExp(test, body, otherwise):
            return [test, *_computed(body), *_computed(otherwise)]
        case ast.BinOp(left, ast.Add() | ast.Mod(), right):
            return [*_computed(left), *_computed(right)]
    return [node]
