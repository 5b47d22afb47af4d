"""Remembers what was made from recent sources, up to a size in all.

Each task brings its own version of a file, and a syntax tree takes some forty times its text. So a
cache that counted entries would grow for hundreds of tasks.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import wraps
from typing import TypeVar, TypeVarTuple

Sources = TypeVarTuple("Sources")
Value = TypeVar("Value")

MOST_BYTES = 2**20
_FEWEST = 8
"""Kept whatever their size: the two sides of a change, for each of a few threads."""


def remembered(make: Callable[[*Sources], Value]) -> Callable[[*Sources], Value]:
    """For a function of texts or bytes."""
    kept: OrderedDict[tuple[*Sources], tuple[Value, int]] = OrderedDict()
    lock, total = threading.Lock(), 0

    @wraps(make)
    def recall(*sources: *Sources) -> Value:
        nonlocal total
        with lock:
            if sources in kept:
                kept.move_to_end(sources)
                return kept[sources][0]
        value = make(*sources)
        size = sum(len(source) for source in sources if isinstance(source, str | bytes))
        with lock:
            if sources not in kept:
                kept[sources], total = (value, size), total + size
            while total > MOST_BYTES and len(kept) > _FEWEST:
                total -= kept.popitem(last=False)[1][1]
        return value

    return recall
