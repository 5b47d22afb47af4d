"""Memoises functions of source text in an LRU cache that is bounded by size."""

from collections.abc import Callable
from functools import lru_cache, wraps
from operator import itemgetter
from threading import Lock
from typing import TypeVar, TypeVarTuple

from cachetools import LRUCache, cached

Sources = TypeVarTuple("Sources")
Value = TypeVar("Value")

MOST_BYTES = 2**19
_LARGEST_ENTRY = MOST_BYTES // 8
"""No entry counts as more, so eight files of any size fit: both sides of a change, per thread."""
SMALL, MOST_SMALL = 2**12, 128
"""Smaller sources are counted apart, so that a task's many scripts evict no large file."""


def remembered(make: Callable[[*Sources], Value]) -> Callable[[*Sources], Value]:
    """Caches a function's results, up to `MOST_BYTES` of its str and bytes arguments. Thread-safe.

    Each task brings its own version of a file, and a syntax tree takes some forty times its text.
    So a cache with room for many entries would grow for hundreds of tasks.
    """

    def size_of(sources: tuple[object, ...]) -> int:
        return sum(len(source) for source in sources if isinstance(source, str | bytes))

    @cached(LRUCache(MOST_BYTES, getsizeof=itemgetter(1)), lock=Lock())
    def large(*sources: *Sources) -> tuple[Value, int]:
        return make(*sources), min(size_of(sources), _LARGEST_ENTRY)

    small = lru_cache(MOST_SMALL)(make)

    @wraps(make)
    def recall(*sources: *Sources) -> Value:
        return small(*sources) if size_of(sources) < SMALL else large(*sources)[0]

    return recall
