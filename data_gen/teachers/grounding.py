"""Finds ungrounded turns, which use what the context had not shown and so teach guessing."""

import re
from collections.abc import Iterator, Sequence

from fixloop.agent.tools.create_file import CREATE_FILE
from fixloop.agent.trajectory import Message
from fixloop.data_gen.context import is_named, is_shown, unseen_values
from fixloop.data_gen.syntax import words
from fixloop.data_gen.teachers.notes import Notes, exchanges, tool_of
from fixloop.runtime.testrun import file_of
from fixloop.tasks.task import Task

_LANGUAGE = {"def", "class", "async", "import", "from", "raise", "return", "py"}
_REGEX_SYNTAX = re.compile(r"\\.|\(\?[a-zA-Z]+|\[[^]]*\]|\{[\d,]+\}")


def ungrounded_turns(task: Task, messages: Sequence[Message]) -> dict[int, str]:
    """Maps each ungrounded turn with loss, counted from one, to the first thing it guessed."""
    notes, found = Notes(task), {}
    for number, (turn, reply) in enumerate(exchanges(messages), 1):
        if turn.loss and (guess := next(unseen(turn, notes.context), None)):
            found[number] = guess
        notes.add(turn, reply)
    return found


def unseen(turn: Message, context: str) -> Iterator[str]:
    tool = tool_of(turn)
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
        elif name == "test" and not is_named(value, context):
            yield f"the test {value}"
        elif name == "tests":
            # A folder needs no mention: any project may be asked for its `tests`.
            files = (file_of(test).removeprefix("./") for test in value)
            new = [path for path in files if path.endswith(".py") and not is_named(path, context)]
            yield from (f"the path {path}" for path in new)
