"""Detects a task's answer (its fix and its hidden tests) in any bytes."""

import re
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from threading import Lock

from cachetools import LRUCache

from fixloop.audit.finding import Kind
from fixloop.audit.leaks import bytecode
from fixloop.audit.leaks.clues import Clue, body_clues, exact_clues, hidden_test_clues, hunks
from fixloop.audit.leaks.containers import unwrap
from fixloop.audit.leaks.text import Text, readings, without_layout
from fixloop.audit.leaks.unmarshal import is_bytecode
from fixloop.runtime.testrun import is_test_module
from fixloop.source.patch import changed_paths
from fixloop.source.tree import Tree
from fixloop.storage.memo import remembered

_PROSE = (".md", ".rst", ".txt")
_absent: LRUCache[int, None] = LRUCache(2**13)
"""Hashes of a file and a clue that it lacks. A project's tasks hide the same tests again."""
_lock = Lock()


class Answer:
    def __init__(
        self, buggy: Tree, fixed: Tree, hidden: Tree, deciding: Collection[str] | None = None
    ) -> None:
        """Derives the clues to search for. `deciding` names the FAIL_TO_PASS tests, if known."""
        changed = [path for path in changed_paths(buggy, fixed) if path in fixed]
        tests = {path: fixed[path] for path in changed if is_test_module(path)} | dict(hidden)
        source = [path for path in changed if path not in tests]
        # A changelog entry is no fix, unless there is nothing else.
        source = [path for path in source if not path.endswith(_PROSE)] or source
        self._buggy = buggy
        self._fixes = {path: (self._old(path), fixed[path].data) for path in source}
        self._tests = {path: (self._old(path), file.data) for path, file in tests.items()}
        self._deciding = deciding and {t.partition("[")[0].split("::")[-1] for t in deciding}
        self._known = [Text(self._old(path)) for path in {*changed_paths(buggy, fixed), *tests}]
        self.clues = tuple(dict.fromkeys([*self._fix_clues(), *self._test_clues()]))
        sources = {path: new for path, (_, new) in (self._fixes | self._tests).items()}
        self._words = {clue: _words_in(clue, sources[clue.path]) for clue in self.clues}

    @cached_property
    def _code(self) -> dict[str, Text]:
        return {path: Text(file.data) for path, file in self._buggy.items() if path.endswith(".py")}

    def _old(self, path: str) -> bytes:
        return self._buggy[path].data if path in self._buggy else b""

    def _is_revealing(self, clue: Clue) -> bool:
        """Whether a clue reveals anything that the buggy code does not.

        It does not if the changed files already contain it, or if other functions have the same
        line.
        """
        if any(clue.text in text.flat for text in self._known):
            return False
        if clue.reach == "anywhere" or clue.text != clue.core:
            return True
        scopes = (
            text.scope_at(at) for text in self._code.values() for at in text.places(clue.text)
        )
        return not any(scope and not clue.shares(scope) for scope in scopes)

    def _fix_clues(self) -> Iterator[Clue]:
        every = [hunk for path, sides in self._fixes.items() for hunk in hunks("fix", path, *sides)]
        # The imports, docstrings and deletions that go with a fix are often in the past too.
        main = [clue for hunk in every if hunk.adds_code for clue in hunk.clues()]
        fixed_scopes = {clue.scope[:size] for clue in main for size in range(len(clue.scope) + 1)}
        bodies = [clue for path, sides in self._fixes.items() for clue in body_clues(path, *sides)]
        clues = [
            *filter(
                self._is_revealing, main + [body for body in bodies if body.scope in fixed_scopes]
            )
        ]
        clues = clues or [
            *filter(self._is_revealing, [c for hunk in every for c in hunk.clues()] + bodies)
        ]
        yield from clues
        for path, (old, new) in () if clues else self._fixes.items():
            yield from exact_clues("fix", path, old, new)

    def _test_clues(self) -> Iterator[Clue]:
        suite = [text for path, text in self._code.items() if is_test_module(path)]
        for path, (old, new) in self._tests.items():
            changes = hunks("hidden_test", path, old, new) if old else []
            added = [clue for hunk in changes if hunk.adds_code for clue in hunk.clues()]
            for clue in filter(self._is_revealing, (*hidden_test_clues(path, new), *added)):
                name = b"".join(clue.scope[-1:]).decode()
                # A passing hidden test that repeats a visible one reveals nothing.
                decides = not self._deciding or name in self._deciding
                if decides or not any(clue.text in text.flat for text in suite):
                    yield clue

    def search(self, name: str, data: bytes) -> Iterator[tuple[Kind, str]]:
        """Yields each kind of leak in a file or its archive members, with that part's name."""
        found: set[Kind] = set()
        for inner, content in unwrap(name, data):
            for kind in sorted(self.held_in(inner, content) - found):
                found.add(kind)
                yield kind, inner

    def held_in(self, name: str, data: bytes, clues: Collection[Clue] | None = None) -> set[Kind]:
        if is_bytecode(data):
            return set(self._in_bytecode(data))
        has = cache(without_layout(data).__contains__)  # Most files lack a word of each clue.
        wanted = self.clues if clues is None else clues
        likely = [clue for clue in wanted if all(map(has, self._words[clue]))]
        kinds = {clue.kind for clue in _held(likely, data)}
        if ".pytest_cache/" in name and any(
            b"%b::%b" % (clue.path.encode(errors="replace"), b"::".join(clue.scope)) in data
            and b"def %b(" % clue.scope[-1] not in self._old(clue.path)
            for clue in self.clues
            if clue.kind == "hidden_test" and clue.scope
        ):
            kinds.add("hidden_test")
        return kinds

    def _in_bytecode(self, pyc: bytes) -> Iterator[Kind]:
        if any(bytecode.holds_fix(pyc, *self._fixes[p]) for p in self._fixes if p.endswith(".py")):
            yield "fix"
        for path, (old, new) in self._tests.items():
            tests = {clue.scope[-1] for clue in self.clues if clue.path == path and clue.scope}
            if bytecode.holds_test(pyc, old, new, tests):
                yield "hidden_test"


def matching(clues: Collection[Clue], data: bytes) -> Iterator[Clue]:
    if clues:
        for text in readings(data):
            yield from (clue for clue in clues if clue.is_in(text))
            # A clue that the plain text places in a scope is settled: later forms lose indentation.
            clues = [c for c in clues if not any(map(text.scope_at, text.places(c.text)))]


def _held(clues: Collection[Clue], data: bytes) -> set[Clue]:
    """As `matching`, without repeating a search that found nothing."""
    with _lock:
        unknown = {clue for clue in clues if hash((clue, data)) not in _absent}
    found = {*matching(unknown, data)}
    with _lock:
        _absent.update((hash((clue, data)), None) for clue in unknown - found)
    return found


def _words_in(clue: Clue, source: bytes) -> list[bytes]:
    """Words that any copy of a clue has, longest first. Its text runs other words together."""
    known = _words(source)
    whole = {word for word in re.findall(rb"\w+", clue.text) if word in known and word[3:]}
    longest = next((word for word in known if word in clue.text), b"")
    return [longest, *sorted(whole, key=len, reverse=True)]


@remembered
def _words(source: bytes) -> dict[bytes, None]:
    """The distinct words of a source file, longest first."""
    return dict.fromkeys(sorted(re.findall(rb"\w+", source), key=len, reverse=True))
