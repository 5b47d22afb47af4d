"""Parses other people's Python, from any thread."""

import ast
import threading
import warnings

from fixloop.source.newer_syntax import parse_newer
from fixloop.storage.memo import remembered

# Two threads in `ast.parse` at once can raise SystemError on Python 3.11 (cpython#106905).
_LOCK = threading.RLock()


def parse_python(source: bytes | str) -> ast.Module:
    """As `ast.parse`, without its warnings about the source, and with newer Pythons' syntax."""
    with _LOCK, warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except SyntaxError:
            if module := parse_newer(source):
                return module
            raise
        except MemoryError:  # How Python's parser reports that its stack is full.
            raise SyntaxError("too deeply nested") from None


@remembered
def parse_shared(source: bytes | str) -> ast.Module:
    """As `parse_python`, for callers that share the syntax tree and so must not change it."""
    return parse_python(source)


def parse_expression(source: str) -> ast.expr:
    (statement,) = parse_python(f"({source})").body
    assert isinstance(statement, ast.Expr)
    return statement.value
