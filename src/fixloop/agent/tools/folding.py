"""Shortens the view of a definition: in real projects, most of its lines are docstring."""

import ast
from collections.abc import Mapping
from typing import NamedTuple

from fixloop.source.syntax import Definition, parse
from fixloop.storage.memo import remembered

DOCSTRING_LINES = 2
_SHORTEST_FOLD = 3


class Shape(NamedTuple):
    """The extent of a function or a class, and the parts that a view may fold."""

    last: int
    folds: Mapping[int, int]
    """The docstring lines to hide, as first line to last, including nested definitions'."""
    outline: tuple[int, ...]
    """For a class, its first line and those of its methods. Empty for a function."""


@remembered
def shapes(source: bytes) -> Mapping[int, Shape]:
    """Each definition, by its first line."""
    if not (module := parse(source)):
        return {}
    nodes = [node for node in ast.walk(module) if isinstance(node, Definition)]
    folds = dict(fold for node in nodes if (fold := _fold(node)))
    found = {}
    for node in nodes:
        last = node.end_lineno or node.lineno
        inside = {start: end for start, end in folds.items() if node.lineno < start <= last}
        methods = [member.lineno for member in node.body if isinstance(member, Definition)]
        outline = (node.lineno, *methods) if methods and isinstance(node, ast.ClassDef) else ()
        found[node.lineno] = Shape(last, inside, outline)
    return found


def _fold(node: Definition) -> tuple[int, int] | None:
    if ast.get_docstring(node, clean=False) is None:
        return None
    first, last = node.body[0].lineno + DOCSTRING_LINES, node.body[0].end_lineno or 0
    shares_line = any(after.lineno == last for after in node.body[1:2])
    return (first, last) if last - first + 1 >= _SHORTEST_FOLD and not shares_line else None


def rows(shape: Shape, start: int, most: int) -> list[int | str]:
    """The numbers of the lines to show, and notes on those left out."""
    kept: list[int | str] = []
    line = start
    while line <= shape.last and len(kept) < most:
        end = shape.folds.get(line)
        kept.append(f"[docstring to line {end}]" if end else line)
        line = (end or line) + 1
    if line > shape.last:
        return kept
    if not shape.outline:
        return [*kept, f"[continues to line {shape.last}]"]
    # One line a method is so much shorter than code that twice as many cost about the same.
    listed, rest = shape.outline[: 2 * most], shape.outline[2 * most :]
    more = f"; {len(rest)} more" if rest else ""
    return [*listed, f"[outline of lines {start}-{shape.last}{more}]"]


def rows_up_to(found: Mapping[int, Shape], end: int, most: int) -> list[int | str]:
    """The last `most` rows that end at a line, under the first line of the function they are in."""
    around = (at for at, shape in found.items() if at < end <= shape.last and not shape.outline)
    if not (start := max(around, default=0)):
        return [*range(max(end - most, 0) + 1, end + 1)]
    folds = {first: last for first, last in found[start].folds.items() if last < end}
    whole = rows(Shape(end, folds, ()), start, end)
    if len(whole) <= most + 2:
        return whole
    first = next(row for row in whole[-most:] if isinstance(row, int))
    return [start, f"[left out to line {first - 1}]", *whole[whole.index(first) :]]
