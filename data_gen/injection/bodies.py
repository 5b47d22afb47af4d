"""Mutations that replace a function's whole body, and keep its signature and docstring."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from fixloop.data_gen.injection.mutation import Mutation, line_starts, unreadable
from fixloop.source.syntax import Function, parse, statements
from fixloop.source.tree import File
from fixloop.tasks.overlap import outer_functions


def missing_bodies(source: bytes) -> Iterator[Mutation]:
    """Yields the `missing_body` mutation of each function that does something."""
    if unreadable(source) or not (module := parse(source)):
        return
    source = File(source).utf8
    lines, starts = source.splitlines(keepends=True), line_starts(source)
    for name, function in outer_functions(module):
        body = statements(function)
        if all(map(_is_stub, body)) or not (span := body_lines(function, lines)):
            continue
        first, last = span
        ending = lines[last - 1][len(lines[last - 1].rstrip(b"\r\n")) :]
        text = indentation(lines[body[0].lineno - 1]) + b"raise NotImplementedError" + ending
        start, end = starts[first - 1], starts[last]
        bug = Mutation("missing_body", name, first, start, end, text, statement=body[0].lineno)
        yield replace(bug, is_unspecified=not ast.get_docstring(function))


def body_lines(function: Function, lines: list[bytes]) -> tuple[int, int] | None:
    """The first and last line of the body with its comments, which would describe it.

    None if there is no body, or it shares a line with the signature or the docstring.
    """
    if not (body := statements(function)):
        return None
    opening, indent = body[0], indentation(lines[body[0].lineno - 1])
    if len(indent) != opening.col_offset:
        return None
    first = min(node.lineno for node in [opening, *getattr(opening, "decorator_list", [])])
    above = function.lineno if opening is function.body[0] else function.body[0].end_lineno or 0
    while first - 1 > above and lines[first - 2].strip()[:1] in (b"", b"#"):
        first -= 1
    last = function.end_lineno or first
    for number, line in enumerate(lines[last:], last + 1):
        if line.startswith(indent) and line.lstrip().startswith(b"#"):
            last = number
        elif line.strip():
            break
    return first, last


def indentation(line: bytes) -> bytes:
    return re.split(rb"[^ \t]", line, maxsplit=1)[0]


def _is_stub(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Raise() | ast.Expr(ast.Constant()) | ast.Return(None):
            return True
    return False
