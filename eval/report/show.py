"""`show`: one trajectory of a run or a data folder, as lines for the terminal."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from fixloop.agent.trajectory import DEMONSTRATIONS, Demonstration
from fixloop.console.escaping import harmless, one_line
from fixloop.errors import BadInput
from fixloop.eval.results import diagnosis, transcript
from fixloop.eval.results.run import ATTEMPTS, EPISODES, Attempt, Episode, Run, episode_id, load_run
from fixloop.eval.results.transcript import OUTCOMES, Note, Step
from fixloop.storage.store import open_input, read_records

Line = tuple[str, str]
"""A style's name, and escaped text. Quoted text is indented, to tell it from fixloop's own."""

Item = TypeVar("Item")


def show(
    folder: Path, which: str | None, attempt: int | None = None
) -> tuple[dict[str, Any], Iterator[Line]]:
    """One trajectory of a run or a data folder: its JSON fields, and its terminal lines.

    With `attempt`, it is that attempt at the episode, whether or not it was chosen.
    """
    if attempt is not None and not (folder / ATTEMPTS).is_file():
        raise BadInput(f"{folder} keeps no attempts. --attempt is for a run of `eval --attempts`.")
    source = open_folder(folder)
    if isinstance(source, Run):
        id, episode = pick(source.episodes, which, folder)
        if attempt is not None:
            episode, source = _attempt(folder, episode, attempt), replace(source, opinions={})
        return {"id": id, **episode.model_dump()}, episode_lines(source, episode)
    id, row = pick(source, which, folder)
    return {"id": id, **row.model_dump()}, demonstration_lines(id, row)


def _attempt(folder: Path, episode: Episode, number: int) -> Episode:
    for attempt in read_records(folder / ATTEMPTS, Attempt):
        if attempt.key == (episode.task_id, episode.sample, number):
            return attempt.episode
    raise BadInput(f"{episode.id} has attempts 1 to {len(episode.attempts)}, not {number}.")


def open_folder(folder: Path) -> Run | dict[str, Demonstration]:
    """A run, or a data folder's rows. A task's later rows are numbered as samples are."""
    if not (folder / DEMONSTRATIONS).exists():
        if inner := sorted(path.parent.name for path in folder.glob(f"*/{EPISODES}")):
            raise BadInput(f"{folder} holds several folders. Name one, as in {folder / inner[0]}.")
        return load_run(folder)
    open_input(folder, "trajectories")
    rows, seen = {}, dict[str, int]()
    for row in read_records(folder / DEMONSTRATIONS, Demonstration):
        seen[row.task_id] = seen.get(row.task_id, -1) + 1
        rows[episode_id(row.task_id, seen[row.task_id])] = row
    if not rows:
        raise BadInput(f"{folder} has no trajectories. Its rejected.jsonl says why.")
    return rows


def pick(items: Mapping[str, Item], wanted: str | None, folder: Path) -> tuple[str, Item]:
    """Finds an item by id, by a unique part of an id, or by position from 1. Default: the first."""
    ids = [*items]
    if wanted is None or wanted in items:
        return (found := wanted or ids[0]), items[found]
    with suppress(ValueError):
        if 1 <= int(wanted) <= len(ids):
            return (found := ids[int(wanted) - 1]), items[found]
    matches = [id for id in ids if wanted in id]
    if len(matches) == 1:
        return matches[0], items[matches[0]]
    close = matches[:3] or difflib.get_close_matches(wanted, ids, 3)
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    raise BadInput(f"{folder} has no trajectory {wanted!r}.{hint} --list prints the ids.")


def listing(source: Run | Mapping[str, Demonstration]) -> list[dict[str, str | int]]:
    if not isinstance(source, Run):
        return [
            {"id": id, "bug_class": row.bug_class, "turns": len(transcript.steps(row.messages))}
            for id, row in source.items()
        ]
    return [
        {
            "id": id,
            "bug_class": episode.bug_class,
            "turns": len(episode.facts.play.turns) if episode.facts.play else 0,
            "ending": diagnosis.ending(episode),
            "outcome": OUTCOMES[transcript.outcome(episode.verdict)],
        }
        for id, episode in source.episodes.items()
    ]


def episode_lines(run: Run, episode: Episode) -> Iterator[Line]:
    result = f"{OUTCOMES[transcript.outcome(episode.verdict)]}; {diagnosis.ending(episode)}"
    yield "heading", one_line(f"{episode.id} ({episode.project}, {episode.bug_class}): {result}")
    if run.stripped:
        yield "dim", "This run was stripped of its issues, trajectories and patches."
    else:
        yield from _section("Issue", _quoted("plain", episode.issue))
        for step in transcript.episode_steps(episode):
            yield from turn_lines(step)
        yield from _section("Patch", patch_lines(episode.patch))
    notes = transcript.notes(run, episode)
    yield from _section("Verdict", (line for note in notes for line in _note_lines(note)))


def demonstration_lines(id: str, row: Demonstration) -> Iterator[Line]:
    yield "heading", one_line(f"{id} ({row.project}, {row.bug_class})")
    issue = next((message.content for message in row.messages if message.role == "user"), "")
    yield from _section("Issue", _quoted("plain", issue))
    for step in transcript.steps(row.messages):
        yield from turn_lines(step)


def turn_lines(step: Step) -> Iterator[Line]:
    remark = f" ({step.remark})" if step.remark else ""
    yield "plain", ""
    yield "warn" if remark else "heading", f"Turn {step.number}{remark}"
    yield from _quoted("plain", step.thought)
    if step.tool is not None:
        yield "call", f"  > {one_line(step.tool)}"
    for name, value in step.arguments:
        if "\n" in value:
            yield "call", f"  >   {one_line(name)}:"
            yield from _quoted("call", value, "  >     ")
        else:
            yield "call", f"  >   {one_line(name)}: {harmless(value)}"
    yield from _quoted("dim", step.reply, "  | ")


def patch_lines(patch: str) -> Iterator[Line]:
    for _, line in _quoted("plain", patch or "(empty)"):
        yield {"+": "good", "-": "bad", "@": "call"}.get(line[2:3], "plain"), line


def _note_lines(note: Note) -> Iterator[Line]:
    first, _, rest = note.text.partition("\n")
    yield note.tone, f"  {one_line(note.label)}: {harmless(first)}"
    yield from _quoted(note.tone, rest, "    ")
    yield from _quoted("dim", note.meaning, "    ")


def _section(title: str, lines: Iterable[Line]) -> list[Line]:
    return [("plain", ""), ("heading", title), *lines]


def _quoted(style: str, text: str, margin: str = "  ") -> list[Line]:
    return [(style, margin + line) for line in harmless(text).splitlines()]
