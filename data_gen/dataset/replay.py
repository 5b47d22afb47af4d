"""`data replay`: reruns the calls of stored trajectories, and compares the observations."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from fixloop.agent.episode import roll_out
from fixloop.agent.policy import Action, Unreadable
from fixloop.agent.stalls import result_of
from fixloop.agent.toolbox import Toolbox
from fixloop.agent.tools.verify_fix import SPENT
from fixloop.agent.trajectory import DEMONSTRATIONS, Demonstration, Message
from fixloop.config import EpisodeSettings
from fixloop.console.progress import Progress
from fixloop.data_gen.case import Case, Rejection
from fixloop.data_gen.sets.impossible import SUFFIX, plant
from fixloop.data_gen.teachers.notes import exchanges, kind_of
from fixloop.errors import BadInput
from fixloop.parallel.pool import in_order
from fixloop.runtime.workspace import Workspace
from fixloop.storage.store import Record, open_input, read_records
from fixloop.tasks.task import Task
from fixloop.tasks.taskset import TaskSet

_QUOTED = 200


class Mismatch(Record):
    row: int
    task_id: str
    difference: str


class Replayed(Record):
    replayed: int
    confirmed: int
    mismatches: tuple[Mismatch, ...]

    def describe(self) -> str:
        found = [f"Row {m.row} ({m.task_id}), {m.difference}" for m in self.mismatches]
        return "\n".join(
            [*found, f"{self.confirmed} of {self.replayed} trajectories replay exactly."]
        )


def replay(data: Path, tasks: TaskSet, every: int = 1) -> Replayed:
    """Reruns each call of each trajectory, or of every nth, with no cached results."""
    manifest = open_input(data, "trajectories")
    if manifest.settings["tasks"] != tasks.digest:
        raise BadInput(f"{data} was not made from {tasks.folder}. Name the task set that it was.")
    work = partial(_replayed, tasks, EpisodeSettings.model_validate(manifest.settings["episode"]))
    total = sum(1 for _ in read_records(data / DEMONSTRATIONS, Demonstration))
    rows = enumerate(read_records(data / DEMONSTRATIONS, Demonstration), 1)
    count, mismatches = len(range(0, total, every)), []
    with Progress("replay", count) as progress:
        for found in in_order(work, islice(rows, 0, None, every), portable=True):
            mismatches += [found] if found else []
            progress.advance()
    return Replayed(replayed=count, confirmed=count - len(mismatches), mismatches=tuple(mismatches))


def _replayed(
    tasks: TaskSet, settings: EpisodeSettings, numbered: tuple[int, Demonstration]
) -> Mismatch | None:
    number, row = numbered
    case = _case_of(tasks, row.task_id)
    if isinstance(case, Rejection):
        found: str | None = f"its variant cannot be made again: {case.reason}"
    else:
        found = divergence(case.task, row.messages, settings, row.drill)
    return Mismatch(row=number, task_id=row.task_id, difference=found) if found else None


def _case_of(tasks: TaskSet, task_id: str) -> Case | Rejection:
    """The task that a stored row names, which may be a variant that `generate` planted."""
    if task_id in tasks.entries or task_id.removesuffix(SUFFIX) not in tasks.entries:
        return Case.of(tasks, task_id)
    return plant(Case.of(tasks, task_id.removesuffix(SUFFIX)))


class _Recorded:
    def __init__(self, messages: Sequence[Message]) -> None:
        self._exchanges = iter(exchanges(messages))

    def act(self, messages: Sequence[Message]) -> Action | None:
        if (exchange := next(self._exchanges, None)) is None:
            return None
        turn, reply = exchange
        unread = Unreadable("no_call", reply.content.removeprefix("Error: "))
        return Action(turn.content, turn.tool_calls[0] if turn.tool_calls else unread)


def divergence(
    task: Task, messages: Sequence[Message], settings: EpisodeSettings, drill: str | None
) -> str | None:
    """Where a replay first differs from the stored trajectory, if it does.

    A drill has its own system prompt, and one of repair may edit with no reproducer.
    """
    changes = {"max_seconds": None, "protocol": "react" if drill == "repair" else settings.protocol}
    again = roll_out(task, _Recorded(messages), settings.model_copy(update=changes))
    for at, stored in islice(enumerate(messages), bool(drill), None):
        shown = again.messages[at].content if at < len(again.messages) else None
        if shown != stored.content:
            place = f"turn {at // 2}" if at > 1 else ("the system prompt", "the issue")[at]
            return _difference(place, stored.content, shown)
    return None


def flaky_observation(
    task: Task, messages: Sequence[Message], settings: EpisodeSettings
) -> str | None:
    """The first observation that differs on a rerun, if any does.

    It is quicker than a full replay: only scripts, commands, tests and failed verifications print
    values that can vary, so reads and passed verifications are skipped.
    """
    toolbox = Toolbox(Workspace(task), settings)
    for number, (turn, reply) in enumerate(exchanges(messages), 1):
        kind, stored = kind_of(turn, reply), result_of(reply)
        if kind in ("run", "test", "reproduce", "edit", "report", "shell") or (
            kind == "verify" and stored.startswith("FAILED")
        ):
            shown = toolbox.call(turn.tool_calls[0])
            # A passed verification that was skipped here would have counted as a loop.
            if shown != stored.removesuffix(f"\n{SPENT}") and shown != stored:
                return _difference(f"turn {number}", stored, shown)
    return None


def _difference(place: str, stored: str, shown: str | None) -> str:
    if shown is None:
        return f"{place}: the episode had ended"
    pairs = zip([*stored.split("\n"), ""], [*shown.split("\n"), ""], strict=False)
    before, now = next(((a, b) for a, b in pairs if a != b), (stored, shown))
    return f"{place}: {before[:_QUOTED]!r}, then {now[:_QUOTED]!r}"
