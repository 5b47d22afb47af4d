"""Parses source that is too new for this Python with the newest one installed, and runs none of it.

The tree keeps the source's positions, and `ast.unparse` gives code that the newer Python can run.
To that end, a type parameter becomes a `TypeVar` of the module, and any other syntax that this
Python lacks becomes a name whose text is that code.
"""

import ast
import marshal
import subprocess
from functools import lru_cache
from pathlib import Path
from typing import Any

from fixloop.source.pythons import PYTHON, installed, minor

_PROGRAM = """
import ast, marshal, sys
source, known = marshal.loads(sys.stdin.buffer.read())
def plain(node):
    if isinstance(node, list):
        return [*map(plain, node)]
    if not isinstance(node, ast.AST):
        return node
    name = type(node).__name__
    text = ast.unparse(node) if name == "JoinedStr" or name not in known else None
    fields = {field: plain(getattr(node, field, None)) for field in node._fields + node._attributes}
    return {**fields, "class": name, "text": text, "is_statement": isinstance(node, ast.stmt)}
sys.stdout.buffer.write(marshal.dumps(plain(ast.parse(source)), 4))
"""
_PLACE = ("lineno", "col_offset", "end_lineno", "end_col_offset")
_TYPING = "__import__('typing')"

_Plain = dict[str, Any]


def parse_newer(source: bytes | str) -> ast.Module | None:
    """None if no newer Python is installed, or it cannot parse the source either."""
    pythons = installed()
    newest = max(pythons, key=minor)
    if newest == PYTHON or not (dumped := _dumped(pythons[newest], source)):
        return None
    body: list[ast.stmt] = []
    for plain in marshal.loads(dumped)["body"]:
        variables: list[_Plain] = []
        statement = _built(plain, variables)
        lines = ("{name} = {}.{class}({name!r})".format(_TYPING, **each) for each in variables)
        body += [*_placed("\n".join(dict.fromkeys(lines)), statement), statement]
    return ast.Module(body, [])


@lru_cache(maxsize=64)
def _dumped(python: Path, source: bytes | str) -> bytes:
    request = marshal.dumps((source, dir(ast)), 4)
    command = [str(python), "-I", "-S", "-c", _PROGRAM]
    return subprocess.run(command, input=request, capture_output=True, check=False).stdout


def _built(plain: Any, variables: list[_Plain]) -> Any:
    """Builds a node, and adds to `variables` each type parameter that it cannot hold."""
    if isinstance(plain, list):
        return [_built(each, variables) for each in plain]
    if not isinstance(plain, dict):
        return plain
    if not (kind := getattr(ast, plain["class"], None)):
        return _verbatim(plain)
    node = kind(**{f: _built(plain[f], variables) for f in (*kind._fields, *kind._attributes)})
    if (own := plain.get("type_params")) and "type_params" not in kind._fields:
        variables += own
        if isinstance(node, ast.ClassDef):
            names = ", ".join("*" * (v["class"] == "TypeVarTuple") + v["name"] for v in own)
            node.bases.append(_placed(f"{_TYPING}.Generic[{names}]", node)[0].value)
    if isinstance(node, ast.JoinedStr):
        try:
            ast.unparse(node)
        except ValueError:  # Before Python 3.12, no backslash can be written between its braces.
            return _verbatim(plain)
    return node


def _verbatim(plain: _Plain) -> ast.AST:
    place = {field: plain[field] for field in _PLACE}
    name = ast.Name(plain["text"], ast.Load(), **place)
    return ast.Expr(name, **place) if plain["is_statement"] else name


def _placed(code: str, at: ast.stmt) -> list[Any]:
    """Statements that the source does not have. They take no room, at the start of another."""
    module = ast.parse(code)  # noqa: TID251  The caller holds the lock.
    for node in ast.walk(module):
        vars(node).update(zip(_PLACE, (at.lineno, at.col_offset) * 2, strict=True))
    return module.body
