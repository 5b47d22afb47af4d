"""Truncates tool output, since every token of it costs context and training time."""

from collections.abc import Sequence
from typing import NamedTuple

LINE_LENGTH = 200


class Refusal(Exception):
    """A well-formed call that cannot be carried out. The message is the agent's reply."""


class Bounds(NamedTuple):
    """How much a toolset's replies hold."""

    paths: int
    width: int
    """Characters in a line of a file or of a program's output."""
    output_lines: int
    keeps_start: bool
    """Whether a long output keeps its start as well as its end."""

    def output(self, text: str) -> str:
        if self.keeps_start:
            return both_ends(text, self.output_lines, self.width)
        return last(text, self.output_lines)


COMPACT_BOUNDS = Bounds(paths=30, width=LINE_LENGTH, output_lines=12, keeps_start=False)
FULL_BOUNDS = Bounds(paths=150, width=500, output_lines=80, keeps_start=True)


def clip(line: str, width: int = LINE_LENGTH) -> str:
    return line if len(line) <= width else f"{line[:width]}[cut]"


def first(lines: Sequence[str], most: int) -> str:
    rest = [f"[{len(lines) - most} more]"] if len(lines) > most else []
    return "\n".join([*map(clip, lines[:most]), *rest])


def last(text: str, most: int) -> str:
    """The end of a program's output, which is where its error is."""
    lines = text.splitlines()
    rest = [f"[{len(lines) - most} lines cut]"] if len(lines) > most else []
    return "\n".join([*rest, *map(clip, lines[-most:])])


def both_ends(text: str, most: int, width: int = LINE_LENGTH) -> str:
    """The start and the end of a command's output, since either may matter."""
    return "\n".join(clip(line, width) for line in without_middle(text.splitlines(), most))


def without_middle(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most + 1:
        return lines
    return [*lines[: most // 2], f"[{len(lines) - most} lines cut]", *lines[most // 2 - most :]]
