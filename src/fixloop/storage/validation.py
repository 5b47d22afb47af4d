"""Puts pydantic's errors into words for the user who wrote the file or the flag."""

import difflib
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError


def explain(error: ValidationError, kind: type[BaseModel] | None = None) -> str:
    """Lists each error with its key. Given the record's type, suggests a fix for an unknown key."""
    faults = []
    for fault in error.errors():
        if fault["type"] == "default_factory_not_called":  # It only follows from another fault.
            continue
        # A name in brackets is a union's tag, which the user never wrote.
        keys = tuple(key for key in fault["loc"] if not str(key).startswith("("))
        place, cause = ".".join(map(str, keys)), fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            cause = f"unknown key{_suggestion(kind, keys or fault['loc']) if kind else ''}"
        faults.append(f"{place}: {cause}" if place else cause)
    return "; ".join(faults)


def _suggestion(kind: type[BaseModel], place: tuple[int | str, ...]) -> str:
    *table, key = (part for part in place if isinstance(part, str))
    known = list(_keys(kind))
    beside = [name for *above, name in known if above == table]
    if close := difflib.get_close_matches(key, beside, 1):
        return f". Did you mean {close[0]}?"
    if elsewhere := [".".join(path) for path in known if path[-1] == key]:
        return f". Did you mean {' or '.join(elsewhere)}?"
    return f". The keys here are {', '.join(beside)}"


def _keys(annotation: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield (name,)
            yield from ((name, *inner) for inner in _keys(field.annotation))
    for argument in get_args(annotation):
        yield from _keys(argument)
