"""What differential testing observes in one run of the tests, and when two observations agree."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fixloop.storage.store import Record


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
    results: list[tuple[str, bool, Any]] = []  # noqa: RUF012
    """Its own calls, and any of a fixed function: the name, whether it raised, and the value."""


class Variant(Record):
    part: int = -1
    """Which part of the test's inputs it changes, or -1."""
    far: bool = True
    """Whether it may be an invalid input, on which a new result is no evidence."""
    edits: tuple[tuple[int, str, str], ...] = ()
    """Each changed argument: its call site, its value in the test, and its neighbour."""
    early: tuple[int, ...] = ()
    """The assertions, by number, that also run before the test's first."""
    repeated: tuple[int, ...] = ()
    """A call statement that runs again, and the one that it follows. The edits apply only to it."""
    renamed: bool = False
    """Whether the test runs under another name."""


Steps = dict[str, Step]
"""By line and visit, as in "12:1"."""


class _Event(Record):
    event: str
    test: str
    steps: Steps
    variant: Variant | None = None
    untested: bool = False


@dataclass
class Run:
    plain: dict[str, Steps] = field(default_factory=dict)
    """By test, the steps on its own inputs that are the same in two runs."""
    varied: dict[tuple[str, Variant], Steps] = field(default_factory=dict)
    untested: set[tuple[str, Variant]] = field(default_factory=set)
    """The variants that ran a line of the change that the test's own inputs do not reach."""


def alike(left: Any, right: Any, roughly: bool = False) -> bool:
    """Equality up to floating-point error, or `roughly`: up to rounding."""
    match left, right:
        case Step(), Step():
            return left.raised == right.raised and alike(left.saw, right.saw, roughly)
        case dict(), dict():
            return left.keys() == right.keys() and all(alike(left[k], right[k]) for k in left)
        case list() | tuple(), list() | tuple():
            pairs = zip(left, right, strict=False)
            return len(left) == len(right) and all(alike(*pair, roughly) for pair in pairs)
        case (bool(), _) | (_, bool()):
            return bool(left == right)
        case int(), int():
            return abs(left - right) <= roughly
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
                run.untested |= {(event.test, event.variant)} if event.untested else set()
            else:
                run.plain[event.test] = event.steps
    return run


def _number(digits: str) -> float:
    """The patch can write to the channel, and a huge integer would overflow in a comparison."""
    return int(digits) if len(digits) < 20 else float(digits)
