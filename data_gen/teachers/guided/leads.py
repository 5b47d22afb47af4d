"""Steps toward a fault that follow no call: the ranked suspects, imports and shared names."""

import builtins
import keyword
import re
from collections.abc import Collection, Iterator

from fixloop.agent.tools.folding import shapes
from fixloop.agent.tools.search_code import search_code, search_page
from fixloop.agent.tools.view_file import view_file
from fixloop.data_gen.teachers.edits import Difference
from fixloop.data_gen.teachers.guided.definitions import names_used
from fixloop.data_gen.teachers.guided.phrases import Phrases
from fixloop.data_gen.teachers.guided.route import Step, listed_suspects
from fixloop.data_gen.teachers.notes import Notes
from fixloop.source.syntax import words

_REACH = 10
"""How many lines a view shows on either side of a mention."""
_NAMES_TRIED = 12
_COMMON = {"self", "cls", *keyword.kwlist, *vars(builtins)}
_IMPORT = re.compile(r"\s*(?:import|from) ")


def priority(notes: Notes, path: str, lines: Collection[int]) -> int:
    """Orders faults: in a suspect, then in the traceback, then in a suspect's file, then others."""
    if not notes.suspects:
        return 0
    if (rank := _suspect_rank(notes, path, lines)) is not None:
        return rank
    is_beside = any(suspect.path == path for suspect in notes.suspects)
    return len(notes.suspects) + (0 if _is_traced(notes, path, lines) else 1 if is_beside else 2)


def _suspect_rank(notes: Notes, path: str, lines: Collection[int]) -> int | None:
    """The place in the list, from zero, of the suspect that holds one of the lines."""
    found = (definition for _, definition in listed_suspects(notes))
    holds = (d.path == path and any(d.first <= n <= d.last for n in lines) for d in found)
    return next((rank for rank, is_there in enumerate(holds) if is_there), None)


def suspects(notes: Notes, path: str, lines: Collection[int], say: Phrases) -> Iterator[Step]:
    """Views of the unread suspects in their order, down to the faulty one.

    If it is not listed, all are read, unless a traceback passes through it or an edit came first.
    """
    listed = listed_suspects(notes)
    if (last := _suspect_rank(notes, path, lines)) is not None:
        listed = listed[: last + 1]
    elif notes.tree != notes.task.tree:
        listed = []
    elif _is_traced(notes, path, lines):
        listed = listed[:1]
    for suspect, found in listed:
        if found.first not in notes.seen[found.path]:
            rank = notes.suspects.index(suspect) + 1
            turn = "first" if rank == 1 else "next"
            thought = say("suspect", name=suspect.name, rank=rank, path=found.path, turn=turn)
            yield Step(thought, found.path, found.first)


def _is_traced(notes: Notes, path: str, lines: Collection[int]) -> bool:
    frames = [line for file, line in notes.frames if file == path]
    found = shapes(notes.tree[path].data).items()
    spans = [{*range(first, shape.last + 1)} for first, shape in found if not shape.outline]
    return any(span & {*lines} and span & {*frames} for span in spans)


def imports(notes: Notes, path: str, hunk: Difference, most: int, say: Phrases) -> Step | None:
    """A view of an open file's imports, if the hunk changes them."""
    text = [*notes.tree[path].lines[hunk.start : hunk.end], *hunk.lines]
    if not notes.seen[path] or not any(_IMPORT.match(line) and line[0] != " " for line in text):
        return None
    end = min(hunk.end + 2, len(notes.tree[path].lines))
    return Step(say("imports", path=path), path, max(end - most + 1, 1), end)


def beside(notes: Notes, path: str, line: int, most: int, say: Phrases) -> Step | None:
    """A view of what adjoins the code that was read, if the line is there."""
    reach = min(_REACH, most - 1)
    near = min(notes.seen[path], key=lambda seen: abs(seen - line), default=None)
    if near is None or abs(near - line) > reach:
        return None
    start, end = (near, near + reach) if near < line else (max(near - reach, 1), near)
    return Step(say("beside", path=path), path, start, end)


def surroundings(notes: Notes, path: str, hunk: Difference, most: int, say: Phrases) -> Step | None:
    """A view of the class or the module's top, if it has a name that the new code needs."""
    file, line = notes.tree[path], hunk.start + 1
    needed = {*names_used("\n".join(hunk.lines))} - _COMMON - {*words(notes.context)}
    steps = []
    for first, shape in shapes(file.data).items():
        if shape.outline and first < line <= shape.last + 1:
            made = [at for at in shape.outline if "def __init__(" in file.lines[at - 1]]
            thought = say("surroundings", place="its class")
            steps += [Step(thought, path, start) for start in (first, *made)]
    steps.append(Step(say("surroundings", place="its module"), path, 1, most))
    for step in steps if needed else ():
        if needed & {*words(view_file(notes.tree, most, path, step.start, step.end))}:
            return step
    return None


def mention(notes: Notes, path: str, line: int, most: int, say: Phrases) -> Step | None:
    """A search for the rarest name that the context shares with the code near the line."""
    lines, reach = notes.tree[path].lines, min(_REACH, (most - 1) // 2)
    near = range(max(line - reach, 1), min(line + reach, len(lines)) + 1)
    known, places = {*words(notes.context)} - _COMMON, dict[str, int]()
    for number in sorted(near, key=lambda number: abs(number - line)):
        for name in names_used(lines[number - 1]):
            if name in known and len(name) > 2 and len(places) < _NAMES_TRIED:
                places.setdefault(name, number)
    found = []
    for name, number in places.items():
        if notes.is_full:
            search: dict[str, str | bool] = {"query": rf"\b{name}\b", "regex": True}
            hits = search_page(notes.tree, str(search["query"]), regex=True)
        else:
            search, hits = {"query": name}, search_code(notes.tree, name)
        if f"\n{path}:{number}:" in f"\n{hits}":
            thought, start = say("mentions", name=name), max(number - reach, 1)
            then = say("mention", name=name, line=number, path=path)
            step = Step(thought, path, start, number + reach, search=search, then=then)
            found.append((hits.count("\n"), step))
    return min(found, key=lambda pair: pair[0])[1] if found else None
