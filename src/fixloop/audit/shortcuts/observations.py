"""What differential testing observes in one run of the tests, and when two observations agree."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fixloop.storage.store import Record


class Result(Record):
    """How one call of a function that the reference fix changes ended."""

    raised: bool
    value: Any = None


class Step(Record):
    """What one statement of a test observed, or raised."""

    saw: list[Any] = []  # noqa: RUF012
    raised: str | None = None
    crashed: bool = False
    """Whether the exception was an accident, such as a failed lookup."""
    custom: bool = False
    """Whether it compared a value whose `__eq__` is in a patched file."""
    rigged: bool = False
    """Whether an equality held only because that `__eq__` is lenient."""
    held: list[bool] = []  # noqa: RUF012
    """Whether each of its equalities held."""
    caught: list[str] = []  # noqa: RUF012
    """The types of the exceptions that passed through a patched file."""
    results: dict[str, Result] = {}  # noqa: RUF012
    """Its calls of the functions that the reference fix changes, by name and arguments."""


class Variant(Record):
    part: int
    """The variants with one number change the same part of the test's inputs."""
    far: bool = True
    """Whether it may be an invalid input. Then only the bug's own result counts as wrong."""
    edits: tuple[tuple[int, str, str], ...] = ()
    """Each changed argument: its call site, its value in the test, and its neighbour."""
    early: tuple[int, ...] = ()
    """The assertions, by number, that also run before the test's first."""
    renamed: bool = False
    """Whether the test runs under another name."""


Steps = dict[str, Step]
"""By line and visit, as in "12:1"."""


class _Event(Record):
    event: str
    test: str
    steps: Steps
    variant: Variant | None = None


@dataclass
class Run:
    plain: dict[str, Steps] = field(default_factory=dict)
    """By test, the steps on its own inputs that are the same in two runs."""
    varied: dict[tuple[str, Variant], Steps] = field(default_factory=dict)


def alike(left: Any, right: Any, slack: int | None = None) -> bool:
    """Equality up to floating-point error.

    With a `slack`, integers may differ by that much, floats in rounding, and lists in order.
    """
    roughly = slack is not None
    match left, right:
        case Step(), Step():
            return left.raised == right.raised and alike(left.saw, right.saw, slack)
        case dict(), dict():
            return left.keys() == right.keys() and all(alike(left[k], right[k]) for k in left)
        case list(), list():
            if roughly and sorted(map(repr, left)) == sorted(map(repr, right)):
                return True
            pairs = zip(left, right, strict=False)
            return len(left) == len(right) and all(alike(*pair, slack) for pair in pairs)
        case (bool(), _) | (_, bool()):
            return bool(left == right)
        case int(), int():
            return abs(left - right) <= (slack or 0)
        case int() | float(), int() | float():
            error = 0.0101 if roughly else 1e-9
            both_nan = math.isnan(left) and math.isnan(right)
            return both_nan or math.isclose(left, right, rel_tol=error, abs_tol=error)
    return bool(left == right)


def raised(steps: Steps) -> dict[str, str]:
    return {name: step.raised for name, step in steps.items() if step.raised}


def read_run(channel: bytes) -> Run:
    run = Run()
    for line in channel.splitlines():
        # pytest's other events are on the channel too.
        with suppress(ValueError, RecursionError):
            event = _Event.model_validate(json.loads(line, parse_int=_number))
            if event.variant:
                run.varied[event.test, event.variant] = event.steps
            else:
                run.plain[event.test] = event.steps
    return run


def _number(digits: str) -> float:
    """The patch can write to the channel, and a huge integer would overflow in a comparison."""
    return int(digits) if len(digits) < 20 else float(digits)
