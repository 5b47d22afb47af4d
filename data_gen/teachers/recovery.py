"""Labels any trajectory: which turns were mistakes, and which kinds of error it met."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from fixloop.agent.stalls import is_repeat
from fixloop.agent.tools.create_reproducer import shows_failure
from fixloop.agent.tools.give_up import GIVE_UP
from fixloop.agent.tools.report_defect import REPORT_DEFECT
from fixloop.agent.tools.submit import SUBMIT
from fixloop.agent.tools.tool import Kind, Tool
from fixloop.agent.trajectory import Message
from fixloop.config.generate import INJECTED_ERRORS, InjectedError
from fixloop.data_gen.teachers.edits import survives
from fixloop.data_gen.teachers.notes import Notes, exchanges, tool_of
from fixloop.source.patch import changed_paths
from fixloop.source.tree import File
from fixloop.tasks.task import Task

_BY_REPLY: dict[str, InjectedError] = {
    "No matches.": "empty_search",
    "No files.": "empty_search",
    "The script exits 0": "passing_reproducer",
    "The script does not compile": "broken_reproducer",
    "Error: old_str is not in": "edit_nowhere",
    "Error: old_str matches": "edit_twice",
    "Error: new_str is the same": "empty_edit",
}
_CHECKS = ("verify", "run", "test")
"""The kinds of call that are worth making again, since an edit may change their result."""
_NOT_RUN = ("Exit 126.", "Exit 127.", "Stopped ")
"""How the reply to a command starts, if the shell could not run it or had to stop it."""
_BY_TOOL: dict[Tool, InjectedError] = {GIVE_UP: "give_up", REPORT_DEFECT: "report_defect"}


def errors_met(task: Task, messages: Sequence[Message]) -> tuple[InjectedError, ...]:
    """The kinds of error that the trajectory met, whether injected or the model's own.

    An episode that gave up has not recovered from its wrong fixes, so they do not count.
    """
    met = {error for _, error in _mistakes(task, messages)}
    tools = {tool_of(turn, reply) for turn, reply in exchanges(messages)}
    met = met - {"wrong_fix", "broken_neighbour"} if GIVE_UP in tools else met
    met |= {error for tool, error in _BY_TOOL.items() if tool in tools}
    return tuple(name for name in INJECTED_ERRORS if name in met)


def without_mistakes(task: Task, messages: Sequence[Message]) -> tuple[Message, ...]:
    """The same messages, with no loss on a turn that its outcome shows to be a mistake."""
    wrong = {2 + 2 * turn for turn, _ in _mistakes(task, messages)}
    return tuple(
        message.model_copy(update={"loss": False}) if at in wrong else message
        for at, message in enumerate(messages)
    )


def _mistakes(
    task: Task, messages: Sequence[Message]
) -> Iterator[tuple[int, InjectedError | None]]:
    pairs = exchanges(messages)
    done = [None if r.content.startswith("Error: ") else tool_of(t, r) for t, r in pairs]
    kinds = [tool.kind if tool else None for tool in done]
    lost = _lost_edits(task, messages)
    failing = [n for n, (_, r) in enumerate(pairs) if done[n] and shows_failure(r.content)]
    for at, (turn, reply) in enumerate(pairs):
        known = next((s for start, s in _BY_REPLY.items() if reply.content.startswith(start)), None)
        if not tool_of(turn, reply):
            yield at, "malformed_call"
        elif known or not done[at]:
            yield at, known
        elif kinds[at] == "reproduce" and failing[-1:] != [at]:
            yield at, "broken_reproducer"
        elif kinds[at] == "edit":
            failure = _failure(pairs, kinds, at)
            # If nothing was submitted, a failed edit is a mistake even if it was never undone.
            if at in lost or not turn.loss or (failure and SUBMIT not in done):
                yield at, failure
        elif kinds[at] == "shell" and (at in lost or reply.content.startswith(_NOT_RUN)):
            yield at, "wrong_fix" if at in lost else None
        elif kinds[at] not in _CHECKS and is_repeat(messages[: 4 + 2 * at]):
            yield at, None


def _lost_edits(task: Task, messages: Sequence[Message]) -> set[int]:
    """The turns whose edits do not survive into the last patch."""
    notes, trees = Notes(task), [task.tree]
    for turn, reply in exchanges(messages):
        notes.add(turn, reply)
        trees.append(dict(notes.tree) if notes.kind in ("edit", "shell") else trees[-1])
    return {
        at
        for at, (before, after) in enumerate(pairwise(trees))
        if before is not after
        for path in changed_paths(before, after)
        if path in task.tree or path in notes.tree  # A shell may write a scratch file.
        if not survives(*(tree.get(path, File(b"")) for tree in (before, after, notes.tree)))
    }


def _failure(
    pairs: Sequence[tuple[Message, Message]], kinds: Sequence[Kind | None], edit: int
) -> InjectedError | None:
    """How the first verification after the edit failed, if it did."""
    if "verify" not in kinds[edit:]:
        return None
    at = kinds.index("verify", edit)
    said = pairs[at][1].content
    # A failure that is answered with a report was the test's fault, not the edit's.
    answers = (kind for kind in kinds[at:] if kind in ("edit", "report"))
    if not said.startswith("FAILED") or next(answers, None) == "report":
        return None
    return "broken_neighbour" if said.startswith("FAILED: the script exits 0") else "wrong_fix"
