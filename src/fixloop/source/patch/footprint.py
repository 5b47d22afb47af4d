"""Measures the size and the location of a patch's changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from fixloop.errors import BadInput
from fixloop.source.patch.parse import Hunk, parse


@dataclass(frozen=True)
class Footprint:
    """The size and the location of a patch's changes."""

    files: int
    lines: int
    """Lines removed plus lines added."""
    places: frozenset[tuple[str, str]]
    """The file and text of each line that is changed, or beside which lines are added."""


def footprint(patch: str) -> Footprint:
    try:
        changes = parse(patch.encode(errors="surrogateescape"))
    except BadInput:
        changes = []
    lines, places = 0, set()
    for change in changes:
        for size, touched in (edit for hunk in change.hunks for edit in _edits(hunk)):
            lines += size
            places |= {(change.old or "", text) for text in touched}
    return Footprint(len(changes), lines, frozenset(places))


def _edits(hunk: Hunk) -> Iterator[tuple[int, list[str]]]:
    old = [line.decode(errors="replace").strip() for line in hunk.old]
    for kind, start, end, first, last in SequenceMatcher(None, hunk.old, hunk.new).get_opcodes():
        if kind != "equal":
            before, changed, after = (
                [text for text in part if text] for part in (old[:start], old[start:end], old[end:])
            )
            yield end - start + last - first, changed or before[-1:] + after[:1]
