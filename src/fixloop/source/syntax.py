"""Types and queries for Python syntax trees."""

import ast
import re

from fixloop.source.parsing import parse_python, parse_shared

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef


def parse(source: bytes | str) -> ast.Module | None:
    """The syntax tree, which callers share and must not change, or None if there is none."""
    try:
        return parse_shared(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def parse_anew(source: bytes | str) -> ast.Module | None:
    try:
        return parse_python(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def words(text: str) -> list[str]:
    """The identifiers in any text, in order, each once."""
    return list(dict.fromkeys(re.findall(r"[^\W\d]\w*", text)))


def statements(function: Function) -> list[ast.stmt]:
    """The body without its docstring."""
    return function.body[ast.get_docstring(function, clean=False) is not None :]


def names_in(*nodes: ast.AST) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}
