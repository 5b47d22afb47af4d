"""Helpers for parsing Python source and finding its identifiers."""

import ast
import re

from fixloop.source.parsing import parse_python, parse_shared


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
