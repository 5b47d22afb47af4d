"""Holds validation tasks out of a training set, apart from it by function."""

from pathlib import Path

from fixloop.audit.leaks import audit_task
from fixloop.config import layout
from fixloop.console.progress import say
from fixloop.data_gen.sets.join import join
from fixloop.storage.store import digest
from fixloop.tasks.overlap import functions_of
from fixloop.tasks.taskset import TaskSet

_ONE_IN = 5
"""At most one training task in this many is held out."""


def functions(tasks: TaskSet, *task_ids: str) -> set[str]:
    """The functions that hold the bugs of these tasks, or of all tasks if none is named."""
    return {
        key for task in task_ids or tasks.entries for key in functions_of(tasks, task) or [task]
    }


def hold_out(
    tasks: TaskSet, most: int, barred: set[str], folder: Path
) -> tuple[TaskSet, TaskSet | None]:
    """Splits `tasks` into a training set and up to `most` validation tasks, if any can be spared.

    No validation task leaks, or is in a `barred` function.
    """
    places = {task: functions(tasks, task) for task in tasks.entries}
    spare, chosen, rest = len(places) // _ONE_IN, list[str](), {*places}
    # A function's tasks come in a row, so that few are lost to both sets.
    for task in sorted(places, key=lambda task: (digest(min(places[task])), task)):
        if len(chosen) == min(most, spare):
            break
        if not places[task].isdisjoint(barred):
            continue
        left = {other for other in rest if places[other].isdisjoint(places[task])}
        if len(places) - len(left) <= spare and not audit_task(tasks.task(task), tasks.key(task)):
            chosen.append(task)
            rest = left
    if not chosen:
        return tasks, None
    lost = len(places) - len(chosen) - len(rest)
    shared = f" {lost} more share their functions, and are not used." if lost else ""
    say(f"Held out {len(chosen)} of the {len(places)} training tasks for validation.{shared}")
    validation = join([tasks], folder / layout.VALIDATION_TASKS, chosen)
    return join([tasks], folder / layout.TRAIN_SPLIT, rest), validation
