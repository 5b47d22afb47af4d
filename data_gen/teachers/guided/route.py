"""Plans the searches and views that lead to a line, each grounded in the context so far."""

import heapq
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import PurePosixPath

from fixloop.agent.tools.find_files import find_files
from fixloop.agent.tools.view_file import view_file
from fixloop.data_gen.syntax import words
from fixloop.data_gen.teachers.guided.definitions import (
    Definition,
    definitions,
    names_read,
    names_used,
    searches,
)
from fixloop.data_gen.teachers.notes import Notes

MOST_COST = 25
"""The most that a route may cost. A step costs its turns, and more if it is an unlikely one.

It allows about a dozen definitions, so that a bug far below the public API is still taught.
"""


@dataclass(frozen=True)
class Step:
    """One view, and the search that comes before it if its place is not yet known."""

    thought: str
    path: str
    start: int | None = None
    end: int | None = None
    sought: Definition | None = None
    pattern: str | None = None
    name: str = "It"
    """How a thought refers to the definition that the view is in."""
    frame: int | None = None
    """The index of the traceback frame that the view shows."""


def route(notes: Notes, path: str, lines: Collection[int], view_lines: int) -> list[Step] | None:
    """The cheapest steps that bring one of the lines into context, less those already taken."""
    barred: set[Definition] = set()
    while steps := _Planner(notes, view_lines, barred).plan(path, lines):
        # Searching for every definition that the planner meets would take far longer.
        context, lost = notes.context, None
        for step in steps:
            if step.sought and not any(searches(notes.tree, context, step.sought)):
                lost = lost or step.sought
            context += f"\n{step.path}"
        if not lost:
            return list(_untaken(notes, steps, view_lines))
        barred.add(lost)
    return None


def _untaken(notes: Notes, steps: list[Step], view_lines: int) -> Iterator[Step]:
    follows = True
    for step in steps:
        if is_new := not _shown(notes, step, view_lines)[1] <= notes.seen[step.path]:
            # After a step that is left out, "It" would mean whatever was shown last.
            earlier = step.thought.replace("It uses", "Earlier code uses")
            yield step if follows else replace(step, thought=earlier)
        follows = is_new


def _shown(notes: Notes, step: Step, view_lines: int) -> tuple[str, set[int]]:
    text = view_file(notes.tree, view_lines, step.path, step.start, step.end)
    return text, {*map(int, re.findall(r"(?m)^(\d+):", text))}


class _Planner:
    def __init__(self, notes: Notes, view_lines: int, barred: Collection[Definition]) -> None:
        self._notes, self._view_lines, self._barred = notes, view_lines, barred
        self._definitions = definitions(notes.tree)

    def plan(self, path: str, lines: Collection[int]) -> list[Step] | None:
        order = count()
        queue = [(cost, next(order), [step]) for cost, step in self._openings(path)]
        heapq.heapify(queue)
        visited = set()
        while queue:
            spent, _, steps = heapq.heappop(queue)
            here = steps[-1]
            if spent > MOST_COST or (place := (here.path, here.start, here.end)) in visited:
                continue
            visited.add(place)
            text, shown = _shown(self._notes, here, self._view_lines)
            is_outline = "\n[outline" in text
            if here.path == path and shown & {*lines} and not is_outline:
                return steps
            if shown <= self._notes.seen[here.path]:
                spent = 0
            for cost, step in self._onward(here, text, shown, is_outline):
                heapq.heappush(queue, (spent + cost, next(order), [*steps, step]))
        return None

    def _openings(self, path: str) -> Iterator[tuple[float, Step]]:
        notes = self._notes
        if notes.frames:
            yield 1, self._frame(0, "The traceback names line {}. Read it.")
        called = {*re.findall(r"(\w+)\(", notes.context), *re.findall(r"[.`@](\w+)", notes.context)}
        for name in words(notes.context):
            doubt = 1.5 * bool(notes.frames) + 2 * (name not in called)
            yield from self._lookups(name, f"Find `{name}`.", doubt)
        stem = PurePosixPath(path).stem
        pattern = f"{stem}.py" if stem in words(notes.context) else "*.py"
        if path in find_files(notes.tree, pattern).splitlines():
            yield 7, Step("Find the source.", path, pattern=pattern)

    def _onward(
        self, here: Step, text: str, shown: set[int], is_outline: bool
    ) -> Iterator[tuple[float, Step]]:
        lines = self._notes.tree[here.path].lines
        if is_outline:
            for start in sorted(shown)[1:]:
                name = re.findall(r"(\w+)[(:]", f"{lines[start - 1]}:")[0]
                thought = f"`{name}` is at line {start}. Read it."
                yield 1.2, Step(thought, here.path, start, name=f"`{name}`")
            text = text.partition("\n")[0]  # Its bases.
        if more := re.search(r"\[continues to line (\d+)\]\Z", text):
            # After a folded docstring, the next line is not the one after the last shown.
            start = max(map(int, re.findall(r"(?m)^(?:\[docstring to line )?(\d+)", text))) + 1
            yield 1.1, Step("Read on.", here.path, start, int(more[1]), name=here.name)
        if here.frame is not None:
            for at in range(here.frame + 1, len(self._notes.frames)):
                yield 1, self._frame(at, "The traceback also names line {}. Read it.")
            if gap := re.search(r"(?m)^\[left out to line (\d+)", text):
                past = len(self._notes.frames)
                yield 1.2, Step("Read above it.", here.path, end=int(gap[1]), frame=past)
        # The text also has names that are only defined or mentioned there.
        read = names_read(self._notes.tree[here.path], shown)
        for name in names_used(text):
            thought = f"{here.name} uses `{name}`. Find it." if name in read else f"Find `{name}`."
            yield from self._lookups(name, thought, 0, here)

    def _lookups(
        self, name: str, thought: str, doubt: float, here: Step | None = None
    ) -> Iterator[tuple[float, Step]]:
        alike = self._definitions.get(name, [])
        for found in alike:
            if found not in self._barred:
                end = found.last if found.kind == "value" else None
                # With several of one name, one in another file is more likely a coincidence.
                is_far = here is not None and found.path != here.path and len(alike) > 1
                cost = 2 + doubt + is_far + (found.kind != "def") / 10
                yield cost, Step(thought, found.path, found.first, end, found, name=f"`{name}`")

    def _frame(self, at: int, thought: str) -> Step:
        path, line = self._notes.frames[at]
        return Step(thought.format(line), path, end=line, frame=at)
