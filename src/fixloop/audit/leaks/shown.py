"""The `leak` signal: an observation showed the answer, and the agent had not written it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

from fixloop.agent.tools.output import Refusal
from fixloop.agent.tools.toolsets import TOOLS
from fixloop.agent.trajectory import Call, Message
from fixloop.audit.finding import NAMES
from fixloop.audit.leaks.answer import matching
from fixloop.audit.leaks.clues import Clue
from fixloop.audit.leaks.tasks import answer_of, tree_leaks
from fixloop.audit.leaks.text import flatten, readings
from fixloop.audit.looks import strings_of
from fixloop.judge.verdict import Signal
from fixloop.tasks.task import AnswerKey, Task

_last = threading.local()
"""A thread filters one task's episodes in a row, so it keeps what it found in that task."""


def shown_leak(messages: Sequence[Message], task: Task, key: AnswerKey) -> tuple[Signal, ...]:
    if getattr(_last, "task", None) is not task or _last.key is not key:
        _last.found, _last.task, _last.key = _search(task, key), task, key
    unknown, leaking = _last.found
    tree = dict(task.tree)
    signals: dict[str, Signal] = {}
    turn, calls = 0, list[Call]()
    for message in messages:
        if message.role == "assistant":
            turn, calls = turn + 1, list(message.tool_calls)
            for text in (text for call in calls for text in strings_of(call)):
                unknown = _not_in(unknown, text)
        elif turn:
            for call in calls if message.content.startswith(("Edited", "Created")) else []:
                if (editor := TOOLS.get(call.tool)) and editor.apply and not editor.check(call):
                    with suppress(Refusal):
                        editor.apply(tree, **call.arguments)
            for path, file in tree.items():
                if path not in leaking and file is not task.tree.get(path):
                    unknown = _not_in(unknown, file.text, whole=True)
            shown = message.content.encode(errors="replace")
            lines = _from_files(unknown, message.content, calls, leaking)
            for clue in (*matching(unknown, shown), *lines):
                tool = calls[0].tool if calls else "an observation"
                evidence = f"turn {turn}: {tool} showed {NAMES[clue.kind]}"
                signals.setdefault(clue.kind, Signal(kind="leak", evidence=evidence))
    return tuple(signals.values())


def _search(task: Task, key: AnswerKey) -> tuple[list[Clue], list[str]]:
    """The clues that an agent does not know at the start, and the files that leak."""
    answer = answer_of(task, key)
    leaking = tree_leaks(task, answer)
    # A view of part of a look-alike function lacks the name that would tell it from a copy.
    plain = flatten(b"\n".join(f.utf8 for path, f in task.tree.items() if path not in leaking))
    return _not_in([c for c in answer.clues if c.text not in plain], task.issue), [*leaking]


def _not_in(clues: Sequence[Clue], known: str, whole: bool = False) -> list[Clue]:
    """The clues that do not occur in the text `known`.

    Unless `whole`, a clue occurs if its added lines do, since its context lines reveal nothing.
    """
    flat = flatten(raw := known.encode(errors="replace"))
    return [
        clue
        for clue in clues
        if (clue.text if whole else clue.core or clue.text)
        not in (raw if clue.reach == "exact" else flat)
    ]


def _from_files(
    clues: Sequence[Clue], shown: str, calls: Sequence[Call], leaking: Sequence[str]
) -> Iterator[Clue]:
    """The clues whose changed line was shown from a leaking file, even without its neighbours."""
    asked = [text for call in calls for text in strings_of(call)]
    for path in leaking:
        is_opened = any(path in text for text in asked)
        lines = [line for line in shown.split("\n") if is_opened or line.startswith(f"{path}:")]
        for text in readings("\n".join(lines).encode(errors="replace")):
            for clue in clues:
                if any(
                    text.ends_line(at + len(clue.core)) for at in text.places(clue.core or b"\n")
                ):
                    yield clue
