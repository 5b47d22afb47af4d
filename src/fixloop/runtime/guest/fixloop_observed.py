"""Describes and compares the values that a test observes, without trusting their own `__eq__`."""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_neighbours import Neighbours, read, written
else:
    from fixloop_neighbours import Neighbours, read, written

_MOST_ITEMS, _DEEPEST = 200, 5
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_COLLECTIONS = (list, tuple, set, frozenset, dict)
_BUILTINS = (int, float, Decimal, str, datetime.date, *_COLLECTIONS)


def described(value: Any, depth: int = 0) -> object:
    """A value as JSON, in which values that compare equal look alike."""
    inner = partial(described, depth=depth + 1)
    if value is None or depth > _DEEPEST:
        return None
    if isinstance(value, (int, float, Decimal)):
        if isinstance(value, int) and abs(value) < 2**53:
            return value if isinstance(value, bool) else int(value)
        return float(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, str):
        return value[:2000]
    if isinstance(value, (list, tuple)):
        return [*map(inner, value[:_MOST_ITEMS])]
    if isinstance(value, (dict, set, frozenset)):
        items = value.items() if isinstance(value, dict) else value
        return sorted(map(inner, items), key=repr)[:_MOST_ITEMS]
    if any("__repr__" in vars(base) for base in type(value).__mro__[:-1]):
        return _ADDRESS.sub("", repr(value)[:2000])
    return inner({k: v for k, v in getattr(value, "__dict__", {}).items() if k[:1] != "_"})


def is_rigged(left: Any, right: Any, files: Container[str]) -> bool:
    """Whether two values are equal only through a lenient `__eq__` from one of the `files`.

    It is lenient if it makes a builtin equal other contents, or if it accepts a second value too.
    """
    with suppress(Exception):
        for actual, expected in ((left, right), (right, left)):
            owners = with_own_equality(actual, files)
            if not (owners and left == right):
                continue
            if all(isinstance(owner, _BUILTINS) for owner in owners):
                if described(actual) != described(expected):
                    return True
            elif text := written(expected):
                groups = Neighbours("", {}, ()).groups([(1, text)])
                others = (read(new) for _, variants in groups for [(_, _, new)] in variants)
                return any(actual == other for other in others if other != expected)
    return False


def with_own_equality(value: object, files: Container[str]) -> list[Any]:
    """The parts of a value whose `__eq__` is defined in one of the `files`."""
    return [part for part in _nested(value) if _equality_file(part) in files]


def _equality_file(value: object) -> str | None:
    code = getattr(type(value).__eq__, "__code__", None)
    return code and os.path.relpath(code.co_filename)


def _nested(value: Any, depth: int = 0) -> Iterator[Any]:
    """A value, and the items of its collections."""
    yield value
    if isinstance(value, _COLLECTIONS) and depth < _DEEPEST:
        for item in [*(value.items() if isinstance(value, dict) else value)][:_MOST_ITEMS]:
            yield from _nested(item, depth + 1)
