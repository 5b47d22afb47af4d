"""Measures per-test coverage: the statements that each test runs, in suite order and alone.

A test that finds a value in a cache runs less than it depends on. Alone, it has to compute it.
"""

from __future__ import annotations

import ast
import builtins
import mmap
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.machinery import SourceFileLoader
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_disk import WORK
    from fixloop.runtime.guest.fixloop_fixtures import Fixtures
    from fixloop.runtime.guest.fixloop_forks import Forking, in_fork
    from fixloop.runtime.guest.fixloop_pytest import read_request, run
else:
    from fixloop_disk import WORK
    from fixloop_fixtures import Fixtures
    from fixloop_forks import Forking, in_fork
    from fixloop_pytest import read_request, run

import pytest

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_clock = time.monotonic  # Bound now: a test may freeze the time.
_PROBES = "__fixloop_probes__"
_STARTS_PROCESS = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.fork"}
_STARTS_PROCESS |= {"os.forkpty", "_posixsubprocess.fork_exec"}


def _blocks(node: ast.AST) -> Iterator[list[Any]]:
    for part in [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]:
        for name in ("body", "orelse", "finalbody"):
            if block := getattr(part, name, None):
                yield block


def _functions(node: ast.AST, classes: list[str]) -> Iterator[tuple[Any, list[str]]]:
    """Yields the outermost functions, each with the classes that enclose it."""
    for block in _blocks(node):
        for child in block:
            if isinstance(child, _FUNCTIONS):
                yield child, classes
            else:
                named = [child.name] if isinstance(child, ast.ClassDef) else []
                yield from _functions(child, classes + named)


def _add_probes(node: ast.AST, file: int) -> None:
    """Puts `probes[file, line] = None` before each statement. That is far cheaper than tracing."""
    for block in _blocks(node):
        has_docstring = isinstance(node, (*_FUNCTIONS, ast.ClassDef)) and ast.get_docstring(node)
        statements, block[:] = block[:], []
        for place, statement in enumerate(statements):
            _add_probes(statement, file)
            at: Any = {"lineno": statement.lineno, "col_offset": 0}
            key: Any = ast.Constant(statement.lineno << 16 | file, **at)
            key = key if sys.version_info >= (3, 9) else ast.Index(key)
            target = ast.Subscript(ast.Name(_PROBES, ast.Load(), **at), key, ast.Store(), **at)
            probe = ast.Assign([target], ast.Constant(None, **at), **at)
            block += [statement, probe] if has_docstring and not place else [probe, statement]


class Coverage(Forking):
    def __init__(self, request: dict[str, Any]) -> None:
        super().__init__(request)
        self.files = {WORK + path: number for number, path in enumerate(request["sources"])}
        self.probes: dict[int, None] = {}
        self.modules: list[str] = []
        self.is_opaque = False
        """Whether the test uses the source in a way that no probe sees."""
        self.flags = mmap.mmap(-1, 2)
        """For the parent to read: whether the tests passed, and whether a file was used."""
        setattr(builtins, _PROBES, self.probes)
        plain = SourceFileLoader.source_to_code

        def source_to_code(loader: Any, data: Any, path: Any, *more: Any, **named: Any) -> Any:
            self.modules += [path[len(WORK) :]] if str(path).startswith(WORK) else []
            if path in self.files and isinstance(data, bytes):
                data = self._probed(data, path)
            return plain(loader, data, path, *more, **named)

        SourceFileLoader.source_to_code = source_to_code  # type: ignore[assignment,method-assign]

    def _probed(self, data: bytes, path: str) -> ast.Module:
        module, spans = ast.parse(data, path), []
        for function, classes in _functions(module, []):
            start = min(node.lineno for node in [function, *function.decorator_list])
            spans.append([start, function.end_lineno, classes])
            _add_probes(function, self.files[path])
        self.send(event="functions", file=self.files[path], spans=spans)
        return module

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _STARTS_PROCESS:
            self.is_opaque, self.flags[1] = True, 1
        elif event == "open" or event.startswith(("os.", "shutil.", "sqlite3.", "tempfile.")):
            if event == "open" and str(arguments[0]).endswith(".py"):
                by_import = "importlib._bootstrap" in sys._getframe(1).f_code.co_filename
                path = str(arguments[0])
                self.is_opaque |= not by_import and bool({path, WORK + path} & self.files.keys())
            self.flags[1] |= not event.endswith("env")

    def serve(self) -> None:
        self.send(event="imported", probes=[*self.probes], seconds=time.process_time())
        self.send(event="modules", paths=self.modules)
        if threading.active_count() > 1:  # A fork would lose the threads that an import started.
            self._record("in_order", self.items)
            self.send(event="surveyed", threaded=True)
            return
        fixtures = Fixtures(self.items, None)
        memory, disk = self.watch()
        seconds = self.request["seconds"]

        def in_order() -> None:
            self._record("in_order", self.items)
            names, facts = memory.changed()
            self.send(event="shared", names=sorted(names), facts=sorted(facts))

        if not in_fork(in_order, seconds):
            return
        disk.clean()
        self.send(event="constant", fixtures=fixtures.constant())
        # A group's tests always run together, so they need not be tried apart.
        leader = {number: number for number, _ in self.items}
        for members in fixtures.groups():
            self.send(event="group", tests=members)
            joined = {leader[number] for number in members}
            first = min(joined)
            leader = {n: first if own in joined else own for n, own in leader.items()}
        parts: dict[int, list[tuple[int, pytest.Item]]] = {}
        for pair in self.items:
            parts.setdefault(leader[pair[0]], []).append(pair)

        def passes(items: Sequence[tuple[int, pytest.Item]]) -> bool:
            self.flags[:] = b"\0\0"
            in_fork(partial(self._record, "alone", items), seconds)
            if self.flags[1] or disk.saved:
                disk.clean()
            return bool(self.flags[0])

        needy = {
            item.location[0] for part in parts.values() if not passes(part) for _, item in part
        }
        for file in sorted(needy):  # A test here needs others: those of its file, or else any.
            near = [pair for pair in self.items if pair[1].location[0] == file]
            needed = near if passes(near) else self.items
            self.send(event="group", tests=[number for number, _ in needed])
        self.send(event="surveyed", threaded=False)

    def _record(self, how: str, items: Sequence[tuple[int, pytest.Item]]) -> None:
        sys.addaudithook(self._audit)
        self.probes.clear()
        started, since, all_passed = time.process_time(), _clock(), True
        for number, passed in self.each(items):
            spent, all_passed = time.process_time() - started, all_passed and passed
            about = {"passed": passed, "opaque": self.is_opaque, "seconds": spent}
            about["elapsed"], since = _clock() - since, _clock()
            self.send(event=how, test=number, probes=[*self.probes], **about)
            self.probes.clear()
            self.is_opaque, started = False, time.process_time()
        self.flags[0] = all_passed


if __name__ == "__main__":
    sys.exit(run(Coverage(read_request())))
