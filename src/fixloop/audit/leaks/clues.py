"""Clues: the fragments of a fix or hidden test to search for, and when a match is a leak."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import Literal

from fixloop.audit.finding import Kind
from fixloop.audit.leaks.text import Scope, Text, flatten, scope
from fixloop.source.syntax import Function, parse, statements
from fixloop.source.tree import File
from fixloop.storage.memo import remembered

CONTEXT = 3
# Sizes in characters, without layout.
QUOTABLE, TELLING, UNMISTAKABLE = 16, 30, 60
_IMPORT = re.compile(rb"\s*(import\s|from\s+\S+\s+import\b)")
_DOCSTRING = re.compile(rb'(?s)(?:\A(?:#[^\n]*\n|\s)*+|:\s+)r?"""(.*?)"""')

Reach = Literal["anywhere", "in_scope", "named", "exact"]
"""Where a clue counts: anywhere; in a function of the same name, or outside any function; only
where its function or file is named; or byte for byte, for a change of layout alone."""


@dataclass(frozen=True)
class Clue:
    kind: Kind
    path: str
    text: bytes
    reach: Reach
    scope: Scope = ()
    core: bytes = b""
    """The lines that the change adds. The rest of `text` is context."""
    offset: int = 0
    """Where in `text` the change is."""

    def is_in(self, text: Text) -> bool:
        if self.reach == "exact":
            return self.text in text.data.replace(b"\r\n", b"\n")
        return self.text in text.flat and any(
            self._counts(text, at) for at in text.places(self.text)
        )

    def _counts(self, text: Text, at: int) -> bool:
        if found := text.scope_at(at + self.offset):
            # `return a` is not given away by `return a + 1`.
            whole = text.ends_line(at + len(self.text))
            return whole and (self.reach == "anywhere" or self.shares(found))
        if self.reach == "named":
            names = [PurePosixPath(self.path).name.encode(errors="replace"), *self.scope[-1:]]
            return any(re.search(rb"\b%b\b" % re.escape(name), text.data) for name in names)
        return bool(self.scope) or self.text == self.core or text.ends_line(at + len(self.text))

    def shares(self, other: Scope) -> bool:
        """Whether `other` is this clue's scope. A fragment may show a method without its class."""
        size = min(len(self.scope), len(other))
        return size > 0 and self.scope[-size:] == other[-size:]


@dataclass(frozen=True)
class Hunk:
    """A run of lines that a change adds, or the gap where it deletes some."""

    kind: Kind
    path: str
    file: Text
    start: int
    end: int

    @property
    def adds_code(self) -> bool:
        docstrings = _DOCSTRING.findall(self.file.data)
        prose = {flatten(line) for text in docstrings for line in text.split(b"\n")}
        added = self.file.lines[self.start : self.end]
        return any(not _IMPORT.match(line) and flatten(line) not in prose for line in added)

    def clues(self) -> Iterator[Clue]:
        """Yields the hunk with full context, with context on one side, alone, and in parts."""
        whole = self._clue(CONTEXT, CONTEXT, "anywhere")
        is_large = len(whole.text) >= max(UNMISTAKABLE, 1.2 * len(whole.core))
        yield whole if is_large else replace(whole, reach="in_scope")
        for up, down in [(1, 1), (1, 0), (0, 1)] if whole.core else [(1, 1)]:
            tries = (self._clue(up * n, down * n, "in_scope") for n in range(1, CONTEXT + 1))
            yield from [clue for clue in tries if len(clue.text) >= TELLING][:1]
        if len(whole.core) >= QUOTABLE:
            yield self._clue(0, 0, "in_scope" if len(whole.core) >= TELLING else "named")
        for at in range(self.start, self.end - CONTEXT):  # A later version may keep only a part.
            part = replace(self, start=at, end=at + CONTEXT)._clue(0, 0, "named")
            if len(part.text) >= UNMISTAKABLE:
                yield part

    def _clue(self, up: int, down: int, reach: Reach) -> Clue:
        first = max(self.start - up, 0)
        at = max(self.start - (self.start == self.end), 0)
        spans = [(first, self.end + down), (self.start, self.end), (first, at)]
        text, core, lead = (b"".join(self.file.flat_lines[a:b]) for a, b in spans)
        return Clue(self.kind, self.path, text, reach, scope(self.file.lines, at), core, len(lead))


def hunks(kind: Kind, path: str, old: bytes, new: bytes) -> list[Hunk]:
    after = Text(new)
    matcher = SequenceMatcher(None, Text(old).flat_lines, after.flat_lines, autojunk=False)
    spans = [(start, end) for tag, _, _, start, end in matcher.get_opcodes() if tag != "equal"]
    return [Hunk(kind, path, after, *span) for span in spans if after.lines]


def exact_clues(kind: Kind, path: str, old: bytes, new: bytes) -> Iterator[Clue]:
    """Byte-exact clues, for a change that `flatten` erases, such as one of indentation."""
    before, after = (File(data).utf8.replace(b"\r\n", b"\n").split(b"\n") for data in (old, new))
    for group in SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes(CONTEXT):
        text = b"\n".join(after[group[0][3] : group[-1][4]])
        if len(text) >= QUOTABLE and text not in b"\n".join(before):
            yield Clue(kind, path, text, "exact", scope(after, min(group[0][4], len(after) - 1)))


@remembered
def functions(source: bytes) -> dict[Scope, tuple[bytes, bytes]]:
    """Each function's flattened text, by scope: whole, and its body without the docstring."""
    if not (module := parse(source)):
        return {}
    pending: list[tuple[Scope, ast.AST]] = [((), module)]
    lines = File(source).utf8.splitlines(keepends=True)
    found = {}
    for outer, parent in pending:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, Function):
                body = statements(node) or node.body
                whole, inner = (
                    flatten(b"".join(lines[first.lineno - 1 : node.end_lineno]))
                    for first in (node, body[0])
                )
                found[(*outer, node.name.encode())] = whole, inner
            elif isinstance(node, ast.ClassDef):
                pending.append(((*outer, node.name.encode()), node))
            elif isinstance(node, ast.stmt):
                pending.append((outer, node))
    return found


def body_clues(path: str, old: bytes, new: bytes) -> Iterator[Clue]:
    """A clue for each fixed function's body, to find copies with another name or docstring."""
    before = functions(old)
    for name, (_, body) in functions(new).items():
        if name in before and len(body) >= QUOTABLE and body != before[name][1]:
            reach: Reach = "anywhere" if len(body) >= UNMISTAKABLE else "named"
            yield Clue("fix", path, body, reach, name, body)


def hidden_test_clues(path: str, source: bytes) -> Iterator[Clue]:
    """Clues for each hidden test: its whole text and, if it is long, its body alone.

    A file without tests is one clue.
    """
    tests = {name: f for name, f in functions(source).items() if name[-1].startswith(b"test")}
    for name, (whole, body) in tests.items():
        if len(body) >= QUOTABLE or len(whole) >= TELLING:
            yield Clue("hidden_test", path, whole, "anywhere", name, body)
        # A log of a failed run shows a test as far as the assertion that failed.
        if start := re.match(rb".*?assert.+?(?=(?:self\.)?assert)", whole):
            checks = start[0].removeprefix(whole.removesuffix(body))
            if len(checks) >= QUOTABLE:
                yield Clue("hidden_test", path, start[0], "in_scope", name, checks)
        if len(body) >= UNMISTAKABLE:
            yield Clue("hidden_test", path, body, "anywhere", name, body)
    if not tests and len(flat := flatten(source)) >= TELLING:
        yield Clue("hidden_test", path, flat, "anywhere", (), flat)
