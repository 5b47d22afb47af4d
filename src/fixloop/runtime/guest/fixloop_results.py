"""Traces one run of a test: the lines, calls and exceptions that differential testing compares."""

from __future__ import annotations

import dis
import inspect
import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_observed import described
else:
    from fixloop_observed import described

_MOST_RESULTS = 12
"""The most calls that are recorded for one statement of a test."""
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Tracer:
    def __init__(self, request: Mapping[str, Any]) -> None:
        self.added = {os.path.abspath(p): {*lines} for p, lines in request.get("added", {}).items()}
        self.watched = {os.path.abspath(p): names for p, names in request["watched"].items()}
        self.files = {*self.added, *self.watched, *map(os.path.abspath, request["patched"])}
        self.calls = 0
        self.reached: set[tuple[str, int]] = set()
        """The lines that ran, of those that the reference fix adds."""
        self.caught: set[str] = set()
        self.results: dict[str, dict[str, object]] = {}
        self.recorded = 0

    def take(self) -> dict[str, object]:
        """The exceptions and results since the last call."""
        taken: dict[str, object] = {"caught": sorted(self.caught), "results": self.results}
        self.caught, self.results, self.recorded = set(), {}, 0
        return taken

    def on_call(self, frame: Any, *_: object) -> Any:
        self.calls += 1
        path = frame.f_code.co_filename
        if path not in self.files:
            return None
        call, lines = self.name_of(frame), self.added.get(path, ())
        frame.f_trace_lines = bool(lines)

        def on_event(frame: Any, event: str, value: Any) -> Any:
            if event == "line" and frame.f_lineno in lines:
                self.reached.add((path, frame.f_lineno))
            elif event == "exception":
                self.caught.add(value[0].__name__)
            elif event == "return" and call:
                # A function that an exception unwinds also has a return event.
                returned = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")
                with suppress(Exception):
                    result = {"raised": not returned, "value": described(value)}
                    self.results.setdefault(call, result)
            return on_event

        return on_event

    def name_of(self, frame: Any) -> str | None:
        """The function's name and a checksum of its arguments, if the call is to be recorded."""
        code = frame.f_code
        watched = code.co_name in self.watched.get(code.co_filename, ())
        if watched and not code.co_flags & _SUSPENDS and self.recorded < _MOST_RESULTS:
            self.recorded += 1
            with suppress(Exception):  # An object that is being built may have no `repr` yet.
                arguments = ascii(described([*frame.f_locals.values()]))
                return f"{code.co_name} {zlib.crc32(arguments.encode())}"
        return None
