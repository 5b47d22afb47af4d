"""Plans the searches and views that lead to a line, each grounded in the context so far."""

import heapq
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import PurePosixPath

from fixloop.agent.tools.find_files import find_files
from fixloop.agent.tools.view_file import view_file
from fixloop.data_gen.teachers.guided.definitions import (
    Definition,
    definitions,
    names_read,
    names_used,
    searches,
)
from fixloop.data_gen.teachers.guided.phrases import Phrases
from fixloop.data_gen.teachers.notes import Notes, Suspect
from fixloop.source.syntax import words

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
    search: Mapping[str, str | bool] | None = None
    then: str = ""
    """The view's thought, if a search by `pattern` or `search` comes first."""
    reads_on: bool = False
    """Whether it shows more of the definition in the last view."""
    name: str = "It"
    """How a thought refers to the definition that the view is in."""
    frame: int | None = None
    """The index of the traceback frame that the view shows."""


def listed_suspects(notes: Notes) -> list[tuple[Suspect, Definition]]:
    """Each suspect with its definition, which an edit may have moved since it was listed."""
    known, found = definitions(notes.tree) if notes.suspects else {}, []
    for suspect in notes.suspects:
        if alike := [
            d for d in known.get(suspect.name.split(".")[-1], []) if d.path == suspect.path
        ]:
            found.append((suspect, min(alike, key=lambda d: abs(d.first - suspect.line))))
    return found


def route(
    notes: Notes, path: str, lines: Collection[int], view_lines: int, say: Phrases
) -> list[Step] | None:
    """The cheapest steps that bring one of the lines into context, less those already taken."""
    barred: set[Definition] = set()
    while steps := _Planner(notes, view_lines, barred, say).plan(path, lines):
        # Searching for every definition that the planner meets would take far longer.
        context, lost = notes.context, None
        for step in steps:
            if step.sought and not any(searches(notes.tree, context, step.sought, notes.is_full)):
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
    def __init__(
        self, notes: Notes, view_lines: int, barred: Collection[Definition], say: Phrases
    ) -> None:
        self._notes, self._view_lines, self._barred, self._say = notes, view_lines, barred, say
        self._in_issue = {*words(notes.task.issue)}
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
            yield 1, self._frame(0, "frame")
        for _, found in listed_suspects(notes):
            if found.first in notes.seen[found.path]:  # What it calls may be at fault.
                thought = self._say("read_on")
                yield 0, Step(thought, found.path, found.first, name=f"`{found.name}`")
        called = {*re.findall(r"(\w+)\(", notes.context), *re.findall(r"[.`@](\w+)", notes.context)}
        for name in words(notes.context):
            doubt = 1.5 * bool(notes.frames or notes.suspects) + 2 * (name not in called)
            yield from self._lookups(name, self._named(name), doubt)
        stem = PurePosixPath(path).stem
        pattern, thought = f"{stem}.py", self._say("module", name=stem)
        if stem in words(notes.context) and path in find_files(notes.tree, pattern).splitlines():
            yield 7, Step(thought, path, pattern=pattern, then=self._say("read_module", path=path))

    def _named(self, name: str) -> str:
        return self._say("in_issue" if name in self._in_issue else "in_context", name=name)

    def _onward(
        self, here: Step, text: str, shown: set[int], is_outline: bool
    ) -> Iterator[tuple[float, Step]]:
        lines = self._notes.tree[here.path].lines
        if is_outline:
            for start in sorted(shown)[1:]:
                name = re.findall(r"(\w+)[(:]", f"{lines[start - 1]}:")[0]
                thought = self._say("outline", name=name, line=start)
                yield 1.2, Step(thought, here.path, start, name=f"`{name}`", reads_on=True)
            text = text.partition("\n")[0]  # Its bases.
        if more := re.search(r"\[continues to line (\d+)\]\Z", text):
            # After a folded docstring, the next line is not the one after the last shown.
            start = max(map(int, re.findall(r"(?m)^(?:\[docstring to line )?(\d+)", text))) + 1
            thought = self._say("read_on")
            yield 1.1, Step(thought, here.path, start, int(more[1]), name=here.name, reads_on=True)
        if here.frame is not None:
            for at in range(here.frame + 1, len(self._notes.frames)):
                yield 1, self._frame(at, "outer_frame")
            if gap := re.search(r"(?m)^\[left out to line (\d+)", text):
                past, thought = len(self._notes.frames), self._say("read_above")
                yield 1.2, Step(thought, here.path, end=int(gap[1]), frame=past, reads_on=True)
        # The text also has names that are only defined or mentioned there.
        read = names_read(self._notes.tree[here.path], shown)
        for name in names_used(text):
            uses = self._say("uses", owner=here.name, name=name)
            thought = uses if name in read else self._named(name)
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

    def _frame(self, at: int, phrase: str) -> Step:
        path, line = self._notes.frames[at]
        return Step(self._say(phrase, line=line, path=path), path, end=line, frame=at)
