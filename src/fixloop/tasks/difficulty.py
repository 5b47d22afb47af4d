"""How hard a task is: the size of its fix, and whether its issue says where the bug is."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from fixloop.source.patch.footprint import footprint
from fixloop.storage.store import Record

_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_EVERYDAY = {"call", "error", "example", "expected", "get", "result", "run", "script", "this"}
"""Words that any issue may use. They name a function only where they are written as code."""


class Difficulty(Record):
    lines: int
    """Lines that the reference fix removes, plus those that it adds."""
    files: int
    names_function: bool
    """Whether the issue names a function that the fix changes, or that function's file."""


def names_function(text: str, functions: Iterable[str]) -> bool:
    """Whether the text has the name or the file of any of `functions`, each as `path::name`.

    A class's name counts for its constructor.
    """
    for function in functions:
        path, _, qualified = function.partition("::")
        owner, _, name = qualified.rpartition(".")
        called = [name, owner.rpartition(".")[2]] if owner and name in _CONSTRUCTORS else [name]
        for word in map(re.escape, [*called, PurePosixPath(path).name]):
            as_code = rf"[.`']{word}\b|\b{word}\(|, in {word}\b"
            if re.search(as_code if word in _EVERYDAY else rf"\b{word}\b", text):
                return True
    return False


def measure_difficulty(issue: str, fix: str, functions: Iterable[str]) -> Difficulty:
    size = footprint(fix)
    return Difficulty(
        lines=size.lines, files=size.files, names_function=names_function(issue, functions)
    )


def lines_band(lines: int) -> str:
    """The group of a fix's size. The names sort in order."""
    return "1 to 2" if lines <= 2 else "3 to 10" if lines <= 10 else "over 10"


LEVELS: dict[str, Callable[[Difficulty], str]] = {
    "fix_lines": lambda difficulty: lines_band(difficulty.lines),
    "fix_files": lambda difficulty: "1" if difficulty.files <= 1 else "2 or more",
    "names_function": lambda difficulty: "yes" if difficulty.names_function else "no",
}
"""The ways to group tasks by difficulty, each giving a task's group."""
TITLES = {
    "fix_lines": "Lines in the fix",
    "fix_files": "Files in the fix",
    "names_function": "Issue names the function",
}
