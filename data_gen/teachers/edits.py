"""Turns a difference between two files into an edit's `old_str` and `new_str`."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, product
from typing import NamedTuple

from fixloop.data_gen.context import is_shown
from fixloop.source.syntax import parse, parse_anew
from fixloop.source.tree import File

MARGIN = 6
_TOKEN = re.compile(r"\w+|\s+|[-+*/%<>=!]+|.")


@dataclass(frozen=True)
class Difference:
    """A hunk: `lines` replaces the lines from `start` to `end`, counted from zero."""

    start: int
    end: int
    lines: list[str]

    def targets(self, current: File) -> list[int]:
        """The line numbers that locate the fault. The agent must have seen one of them."""
        if self.end > self.start:
            return [self.start + 1]
        lines = current.lines
        above = next((n for n in range(self.start, 0, -1) if lines[n - 1].strip()), 1)
        below = next((n for n in range(self.start, len(lines)) if lines[n].strip()), None)
        added = next((line for line in self.lines if line.strip()), "")
        follows = below is not None and _indent(lines[below]) >= _indent(added)
        return [above, below + 1] if follows and below is not None else [above]


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def differences(current: File, wanted: File) -> list[Difference]:
    old, new = current.lines, wanted.lines
    # Without the shared ends first, matching a long file takes longer than running its tests.
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    codes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    found = []
    for kind, start, end, new_start, new_end in codes:
        lines = new[new_start:new_end]
        if kind == "replace" and end - start == len(lines) == 2:  # Usually two separate bugs.
            found += [
                Difference(head + start + n, head + start + n + 1, [lines[n]]) for n in (0, 1)
            ]
        elif kind != "equal":
            found.append(Difference(head + start, head + end, lines))
    return found


def compiling(current: File, hunks: list[Difference], at: int) -> Difference:
    """The hunk at that index, joined with its nearest neighbours until the file would parse."""
    lines, first, last, joined = current.lines, at, at, hunks[at]
    while last - first + 1 < len(hunks) and parse(current.text):
        if parse_anew("\n".join([*lines[: joined.start], *joined.lines, *lines[joined.end :]])):
            break
        above = joined.start - hunks[first - 1].end if first else len(lines) + 1
        if last + 1 < len(hunks) and hunks[last + 1].start - joined.end <= above:
            one, other, last = joined, hunks[last + 1], last + 1
        else:
            one, other, first = hunks[first - 1], joined, first - 1
        between = lines[one.end : other.start]
        joined = Difference(one.start, other.end, [*one.lines, *between, *other.lines])
    return joined


def replacement(current: File, difference: Difference, context: str) -> tuple[str, str] | None:
    """An `old_str` that matches once and uses only text in context, and its `new_str`."""
    for old, new in _wordings(current.lines, difference):
        is_unique = len(re.findall(f"(?={re.escape(old)})", current.text)) == 1
        if old.strip() and new and is_unique and is_shown(old, context):
            return old, new
    return None


def _wordings(lines: list[str], difference: Difference) -> Iterator[tuple[str, str]]:
    """Candidate `old_str` and `new_str` pairs, shortest first.

    They are whole lines, since a model cannot learn where a fragment would begin and end.
    """
    start, end = difference.start, difference.end
    for below, above in sorted(product(range(MARGIN), repeat=2), key=sum):
        before, after = lines[max(start - above, 0) : start], lines[end : end + below]
        old = "\n".join(before + lines[start:end] + after)
        new = "\n".join(before + difference.lines + after)
        indent = _shared([*old[: _indent(old)]], [*new[: _indent(new)]])  # A side may open blank.
        yield old[indent:], new[indent:]


def survives(before: File, after: File, final: File) -> bool:
    """Whether all that an edit wrote is still there at the end, and nothing fills what it cut."""
    later = list(_spans(after, final))
    return not any(
        first <= start <= last if start == end else max(start, first) < min(end, last)
        for start, end in _spans(after, before)
        for first, last in later
    )


def _spans(current: File, other: File) -> Iterator[tuple[int, int]]:
    """The offsets in `current` of each run of tokens that differs from `other`."""
    lines = current.lines
    for found in differences(current, other):
        sides = lines[found.start : found.end], found.lines
        old, new = (_TOKEN.findall("".join(f"{line}\n" for line in side)) for side in sides)
        above = sum(len(line) + 1 for line in lines[: found.start])
        offsets = list(accumulate(map(len, old), initial=above))
        codes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        yield from ((offsets[a], offsets[b]) for kind, a, b, _, _ in codes if kind != "equal")


class Change(NamedTuple):
    """A change within one line, with the text on either side."""

    before: str
    removed: str
    added: str
    after: str


def change(old: str, new: str) -> Change:
    one, other = (_TOKEN.findall(text) for text in (old, new))
    head = _shared(one, other)
    tail = _shared(one[head:][::-1], other[head:][::-1])
    removed, added = ("".join(tokens[head : len(tokens) - tail]) for tokens in (one, other))
    return Change("".join(one[:head]), removed, added, "".join(one[len(one) - tail :]))


def _shared(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
