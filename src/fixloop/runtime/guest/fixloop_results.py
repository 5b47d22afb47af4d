"""Traces one run of a test: the lines, calls and exceptions that differential testing compares."""

from __future__ import annotations

import dis
import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_observed import described
else:
    from fixloop_observed import described

_MOST_RESULTS = 40
"""The most calls that are recorded in one run of a test."""
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Tracer:
    def __init__(self, request: Mapping[str, Any]) -> None:
        self.added = {os.path.abspath(p): {*lines} for p, lines in request["added"].items()}
        self.watched = {os.path.abspath(p): names for p, names in request["watched"].items()}
        self.files = {*self.added, *self.watched, *map(os.path.abspath, request["patched"])}
        self.tests = {*map(os.path.abspath, request["tests"])}
        self.root = os.getcwd() + "/"
        self.calls = self.recorded = 0
        self.reached: set[tuple[str, int]] = set()
        """The lines that ran, of those that the fix or patch adds."""
        self.caught: set[str] = set()
        self.results: list[tuple[str, bool, object]] = []

    def take(self) -> dict[str, object]:
        """The exceptions and results since the last call."""
        taken: dict[str, object] = {"caught": sorted(self.caught), "results": self.results}
        self.caught, self.results = set(), []
        return taken

    def on_call(self, frame: Any, *_: object) -> Any:
        self.calls += 1
        code = frame.f_code
        path = code.co_filename
        if not path.startswith(self.root) or path in self.tests:
            return None
        is_fixed = code.co_name in self.watched.get(path, ())
        is_watched = is_fixed or (frame.f_back and frame.f_back.f_code.co_filename in self.tests)
        if not (is_watched or path in self.files):
            return None
        lines = self.added.get(path, ())
        frame.f_trace_lines = bool(lines)

        def on_event(frame: Any, event: str, value: Any) -> Any:
            if event == "line" and frame.f_lineno in lines:
                self.reached.add((path, frame.f_lineno))
            elif event == "exception" and path in self.files:
                self.caught.add(value[0].__name__)
            elif event == "return" and is_watched and not code.co_flags & _SUSPENDS:
                self.record(frame, value, is_fixed)
            return on_event

        return on_event

    def record(self, frame: Any, value: object, with_state: bool) -> None:
        code = frame.f_code
        # A function that an exception unwinds also has a return event.
        raised = not dis.opname[code.co_code[frame.f_lasti]].startswith("RETURN")
        self.recorded += 1
        if self.recorded <= _MOST_RESULTS:
            with suppress(Exception):  # An object that is being built may have no `repr` yet.
                if not isinstance(value, Iterator):  # It looks the same whatever it holds.
                    self.results.append((code.co_name, raised, described(value)))
                if with_state and "self" in code.co_varnames:
                    self.results.append(
                        (f"{code.co_name}.self", raised, _state(frame.f_locals["self"]))
                    )


def _state(owner: object) -> object:
    """An object's public attributes and its private ones. A dictionary's order counts."""
    parts: tuple[list[object], list[object]] = [], []
    for name, value in sorted(vars(owner).items()):
        parts[name.startswith("_")].append([*value.items()] if isinstance(value, dict) else value)
    return described(parts, depth=1)
