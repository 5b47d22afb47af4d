"""An observer for a reproducer: records the branches that it takes in each project function."""

from __future__ import annotations

import ast
import os
import random
import sys
import threading
import tokenize
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

LINES = 1_000_000
"""The reproducer is stopped after this many lines, as if by an error."""

_WORK = os.getcwd() + "/"


class _Tracer:
    def __init__(self, reproducer: str) -> None:
        self.reproducer = reproducer
        self.branches: dict[tuple[str, int, int], int] = {}
        """Each file and pair of successive lines, with the clock when it was last taken.

        The line 0 is a function's entry or exit. The clock is 0 if only an import took the branch.
        """
        self.raised: tuple[str, int] = ("", 0)
        """Where the last error that reached the reproducer began."""
        self.clock = self.imports = 0

    def on_call(self, frame: Any, event: str, value: object) -> Any:
        path, previous = frame.f_code.co_filename, 0
        if path == self.reproducer:
            return self._in_reproducer
        if not path.startswith(_WORK):
            return None
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
            self.imports += 1
            return self._in_module

        def on_line(frame: Any, event: str, value: object) -> None:
            nonlocal previous
            if event == "exception":
                return
            line = (frame.f_lineno or 0) if event == "line" else 0
            branch, previous = (path, previous, line), line
            if self.imports:
                self.branches.setdefault(branch, 0)
                return
            self.branches[branch] = self.clock = self.clock + 1
            if self.clock == LINES:
                raise SystemExit(1)

        return on_line

    def _in_module(self, frame: Any, event: str, value: object) -> None:
        self.imports -= event == "return"

    def _in_reproducer(self, frame: Any, event: str, value: Any) -> None:
        if event == "exception":
            self.raised = _origin(value[1], value[2])


def _origin(error: BaseException, trace: Any) -> tuple[str, int]:
    """The innermost frame of the error that this one was raised from or in handling, or its own."""
    earlier = getattr(error.__cause__ or error.__context__, "__traceback__", None)
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(earlier or trace)]
    return frames[-1] if frames else ("", 0)


def _functions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The outermost functions, each with its qualified name."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield prefix + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from _functions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from _functions(child, prefix)


def _describe(tracer: _Tracer, path: str) -> Iterator[dict[str, object]]:
    # Parsed here, since the project's Python may be newer than fixloop's.
    with tokenize.open(path) as file:
        module = ast.parse(file.read())
    taken = [(a, b, at) for (file, a, b), at in tracer.branches.copy().items() if file == path]
    for name, function in _functions(module):
        body = range(function.body[0].lineno, function.end_lineno + 1)
        branches = [branch for branch in taken if (branch[1] or branch[0]) in body]
        if branches:
            raised = tracer.raised[0] == path and tracer.raised[1] in body
            place = {"path": path[len(_WORK) :], "name": name, "line": function.lineno}
            yield {**place, "branches": branches, "raised": raised}


_tracer = _Tracer("")


def start(reproducer: str) -> None:
    global _tracer
    _tracer = _Tracer(reproducer)
    random.seed(0)
    threading.settrace(_tracer.on_call)
    sys.settrace(_tracer.on_call)


def stop() -> list[dict[str, object]]:
    sys.settrace(None)
    found: list[dict[str, object]] = []
    for path in sorted({path for path, _, _ in _tracer.branches.copy()}):
        with suppress(OSError, SyntaxError, ValueError):  # A template has code, but no Python.
            found += _describe(_tracer, path)
    return found
