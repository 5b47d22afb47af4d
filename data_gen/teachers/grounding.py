"""Finds ungrounded turns, which use what the context had not shown and so teach guessing."""

import re
from collections.abc import Iterator, Sequence

from fixloop.agent.tools.create_file import CREATE_FILE
from fixloop.agent.trajectory import Message
from fixloop.data_gen.context import is_named, is_shown, unseen_values
from fixloop.data_gen.teachers.edits import differences
from fixloop.data_gen.teachers.notes import Notes, exchanges, tool_of
from fixloop.data_gen.teachers.shell import guessed_files, lines_shown
from fixloop.runtime.testrun import file_of
from fixloop.source.patch import changed_paths
from fixloop.source.syntax import words
from fixloop.source.tree import Tree
from fixloop.tasks.task import Task

_LANGUAGE = {"def", "class", "async", "import", "from", "raise", "return", "py", "test"}
_REGEX_SYNTAX = re.compile(r"\\.|\(\?[a-zA-Z]+|\[[^]]*\]|\{[\d,]+\}")


def ungrounded_turns(task: Task, messages: Sequence[Message]) -> dict[int, str]:
    """Maps each ungrounded turn with loss, counted from one, to the first thing it guessed."""
    notes, found = Notes(task), {}
    for number, (turn, reply) in enumerate(exchanges(messages), 1):
        guesses, before, context = [*unseen(turn, notes)], notes.tree, notes.context
        notes.add(turn, reply)
        if notes.kind == "shell":
            guesses += _blind_edits(task, before, notes.tree, context)
        if turn.loss and guesses:
            found[number] = guesses[0]
    return found


def _blind_edits(task: Task, before: Tree, after: Tree, context: str) -> Iterator[str]:
    """The project's files that a command edited, if no line that it changed had been shown."""
    for path in changed_paths(before, after):
        if all(path in tree and tree[path].is_text for tree in (task.tree, before, after)):
            file = before[path]
            lines = {n for found in differences(file, after[path]) for n in found.targets(file)}
            if lines and file.lines and lines.isdisjoint(lines_shown(file, context)):
                yield f"line {min(lines)} of {path}"


def unseen(turn: Message, notes: Notes) -> Iterator[str]:
    """What the turn's call uses that the episode has not shown."""
    tool, context = tool_of(turn), notes.context
    given = turn.tool_calls[0].arguments if tool else {}
    for name, value in given.items():
        if name in ("query", "pattern", "file_pattern") and value and value not in context:
            terms = _REGEX_SYNTAX.sub(" ", value) if given.get("regex") else value
            new = [word for word in words(terms) if word not in {*words(context), *_LANGUAGE}]
            yield from (f"the search term {word}" for word in new)
        elif tool is CREATE_FILE:  # A new file's name is the agent's to choose.
            continue
        elif name == "file_path" and not is_named(value.removeprefix("./"), context):
            yield f"the path {value}"
        elif name == "old_str" and not is_shown(value, context):
            yield f"the old_str {value!r}"
        elif name == "script_code":
            yield from (f"the value {text}" for text in unseen_values(value, context))
        elif name == "command":
            yield from (f"the path {path}" for path in guessed_files(value, notes.tree, context))
        elif name == "test" and not is_named(value, context):
            yield f"the test {value}"
        elif name == "tests":
            # A folder needs no mention: any project may be asked for its `tests`.
            files = (file_of(test).removeprefix("./") for test in value)
            new = [path for path in files if path.endswith(".py") and not is_named(path, context)]
            yield from (f"the path {path}" for path in new)
