"""Tests many mutants in one sandbox, each by the cheapest route that matches a fresh run."""

from __future__ import annotations

import linecache
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial, reduce
from importlib.machinery import SourceFileLoader
from operator import or_
from pathlib import Path
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_disk import WORK, Disk
    from fixloop.runtime.guest.fixloop_fixtures import Fixtures
    from fixloop.runtime.guest.fixloop_forks import Forking, in_fork, limit
    from fixloop.runtime.guest.fixloop_memory import Memory
    from fixloop.runtime.guest.fixloop_pytest import read_request, run
    from fixloop.runtime.guest.fixloop_swap import Edit, NeedsImport, live_code, moved
else:
    from fixloop_disk import WORK, Disk
    from fixloop_fixtures import Fixtures
    from fixloop_forks import Forking, in_fork, limit
    from fixloop_memory import Memory
    from fixloop_pytest import read_request, run
    from fixloop_swap import Edit, NeedsImport, live_code, moved

_WAITING, _DONE, _NEEDS_IMPORT, _LEFT_STATE = range(4)


class Mutants(Forking):
    def __init__(self, request: dict[str, Any]) -> None:
        super().__init__(request)
        self.mutants: list[dict[str, list[dict[str, Any]]]] = request["mutants"]
        self.sources = {path: Path(path).read_bytes() for path in request["files"]}
        self.everything = (1 << len(self.number)) - 1
        self.groups = [int(group, 16) for group in request["groups"]]
        self.unordered = int(request["always"], 16) & ~reduce(or_, self.groups, 0)
        """The tests that run for every mutant, and are tied to no other."""
        self.states = mmap.mmap(-1, len(self.mutants))
        self.spoilt = mmap.mmap(-1, 1)
        self.importing: int | None = None
        """The mutant that this process has imported."""

    def main(self) -> None:
        disk = Disk()
        if self.request["threaded"]:
            self.states[:] = bytes([_NEEDS_IMPORT]) * len(self.mutants)
        else:
            in_fork(partial(run, self), 0)
        if _WAITING in self.states[:] or self.spoilt[0]:
            return
        for path, source in self.sources.items():
            disk.write(path, source)
        disk.clean()
        todo = [index for index, state in enumerate(self.states[:]) if state == _NEEDS_IMPORT]
        if todo:
            _compile_ahead(self.request["modules"])
            for index in todo:
                if disk.spoilt:
                    return
                self.importing = index
                with self._written(index, disk):
                    in_fork(self._import, self.request["seconds"])
                    disk.clean()
                self._close(index)

    def _import(self) -> None:
        limit(self.request["import_limit"])
        run(self)

    def serve(self) -> None:
        if self.importing is not None:
            self._test(self.importing, "import", self.everything)
            return
        live = live_code({WORK + path for path in self.sources})
        self.fixtures = Fixtures(self.items, self.request["constant"])
        memory, disk = self.watch()
        for index in range(len(self.mutants)):
            try:
                swaps, tests = self._plan(index, live)
            except NeedsImport:
                self.states[index] = _NEEDS_IMPORT
                continue
            with self._written(index, disk):
                self._try(index, swaps, tests, memory, disk)
            self._close(index)
            if disk.spoilt:
                self.spoilt[0] = 1
                return

    def _try(self, index: int, swaps: list[Any], tests: int, memory: Memory, disk: Disk) -> None:
        """Runs `tests` on a mutant, then the whole suite if they left state that others may see."""
        seconds = self.request["seconds"]
        if tests != self.everything:
            in_fork(partial(self._swap, index, swaps, tests, memory), seconds)
            state, left_files = self.states[index], disk.clean()
            if not (state == _LEFT_STATE or (state == _DONE and left_files)):
                return
            self.send(event="begun", index=index)  # If no result follows, it gets a fresh run.
            self.states[index] = _DONE if disk.spoilt else _WAITING
        if not disk.spoilt:
            in_fork(partial(self._swap, index, swaps, self.everything, None), seconds)
            disk.clean()

    def _close(self, index: int) -> None:
        if self.states[index] != _DONE:
            self.send(event="mutant", index=index, route="hang", test=self.running[0])
            self.states[index] = _DONE

    def _plan(self, index: int, live: dict[str, Any]) -> tuple[list[Any], int]:
        """The new code for each function, and the tests that it can affect."""
        swaps: list[Any] = []
        tests = int(self.request["always"], 16)
        shared = {name.rpartition(" ")[2] for name in self.request["shared"]}
        for path, changes in self.mutants[index].items():
            known, file, shift = self.request["files"][path], WORK + path, 0
            edits = []
            for change in changes:
                if change["classes"] is None:
                    raise NeedsImport
                edits.append(edit := Edit(file, self.sources[path], change, shift))
                shift += edit.growth
                if edit.lines & {*known["imported"]}:
                    raise NeedsImport
                swaps += edit.swaps(live[file])
                for line in edit.lines:
                    tests |= int(known["tests"].get(str(line), "0"), 16)
                if edit.names & shared:
                    tests = self.everything
            for code, holder in live[file] if any(edit.growth for edit in edits) else []:
                line = code.co_firstlineno
                lines = sum(edit.growth for edit in edits if edit.end < line)
                is_edited = any(edit.start <= line <= edit.end for edit in edits)
                if lines and not is_edited and type(holder) is FunctionType:
                    swaps.append((holder, moved(code, lines)))
        before = -1
        while tests != before:
            before = tests
            for group in self.groups:
                tests |= group if tests & group else 0
        return swaps, tests

    def _swap(self, index: int, swaps: list[Any], tests: int, memory: Memory | None) -> None:
        for function, code in swaps:
            function.__code__ = code
        linecache.clearcache()
        self._test(index, "covering" if memory else "suite", tests, memory)

    def _test(self, index: int, route: str, tests: int, memory: Memory | None = None) -> None:
        most = self.request["most"]
        failed = {*self.number.values()} - {number for number, _ in self.items}
        # Tests that start a process are slow, and need not run if too many others fail.
        late = self.unordered if memory else 0
        items = self.among(tests & ~late) + self.among(tests & late)
        for number, passed in self.each(items, self.request["limits"], self.request["waits"]):
            if not passed:
                failed.add(number)
            if len(failed) > most:
                break
        if memory and len(failed) <= most and self._left_state(memory):
            self.states[index] = _LEFT_STATE
        else:
            self.send(event="mutant", index=index, route=route, failed=sorted(failed))
            self.states[index] = _DONE

    def _left_state(self, memory: Memory) -> bool:
        """Whether the tests left any state that they do not leave without the bug."""
        names, facts = memory.changed()
        is_new = names - {*self.request["shared"]} or facts - {*self.request["facts"]}
        return bool(is_new) or self.fixtures.any_changed

    @contextmanager
    def _written(self, index: int, disk: Disk) -> Iterator[None]:
        """Writes a mutant to disk for the block, so that late imports and subprocesses see it."""
        self.send(event="begun", index=index)
        self.running[0] = -1
        for path, changes in self.mutants[index].items():
            lines = self.sources[path].splitlines(keepends=True)
            for change in reversed(changes):
                lines[change["start"] - 1 : change["end"]] = [bytes.fromhex(change["text"])]
            disk.write(path, b"".join(lines))
        yield
        for path in self.mutants[index] if not disk.spoilt else []:
            disk.write(path, self.sources[path])


def _compile_ahead(paths: list[str]) -> None:
    """Precompiles modules into an in-memory cache that is keyed by content.

    Bytecode on disk would miss an edit that keeps the file's size.
    """
    plain: Any = SourceFileLoader.source_to_code
    compiled: dict[tuple[str, bytes], CodeType] = {}
    for path in paths:
        with suppress(SyntaxError, OSError):
            data = Path(path).read_bytes()
            compiled[WORK + path, data] = compile(data, WORK + path, "exec", dont_inherit=True)

    def source_to_code(loader: Any, data: Any, path: Any, *more: Any, **named: Any) -> Any:
        return compiled.get((path, data)) or plain(loader, data, path, *more, **named)

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[assignment,method-assign]


if __name__ == "__main__":
    Mutants(read_request()).main()
    os._exit(0)
