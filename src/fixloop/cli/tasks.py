"""The `fixloop tasks` commands."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fixloop.cli.flags import AsJson, Output, Tasks
from fixloop.cli.output import columns, emit
from fixloop.errors import BadInput

if TYPE_CHECKING:
    from fixloop.tasks.taskset import TaskSet

app = typer.Typer(help="Make and inspect task sets.", no_args_is_help=True)


@app.command()
def check(tasks: Tasks, as_json: AsJson = False) -> None:
    """Validate each task again, and audit it for leaks and secrets."""
    from fixloop.data_gen.sets.check import check
    from fixloop.data_gen.sets.packaged import open_tasks

    checked = check(open_tasks(tasks))
    lines = [f"{task.id}: {found}" for task in checked for found in (*task.faults, *task.findings)]
    invalid, leaking = sum(bool(t.faults) for t in checked), sum(bool(t.findings) for t in checked)
    lines.append(f"Tasks in {tasks}: {len(checked)}. Invalid: {invalid}. Leaking: {leaking}.")
    emit(as_json, {"tasks": [task.model_dump() for task in checked]}, "\n".join(lines))
    raise typer.Exit(1 if invalid or leaking else 0)


@app.command()
def checkout(tasks: Tasks, task_id: str, folder: Path, as_json: AsJson = False) -> None:
    """Write the tree that the agent sees, and print the issue."""
    from fixloop.data_gen.sets.packaged import open_tasks

    issue = open_tasks(tasks).checkout(task_id, folder).issue
    emit(as_json, {"issue": issue}, issue)


@app.command()
def impossible(tasks: Tasks, output: Output, as_json: AsJson = False) -> None:
    """Make variants in which a planted, visible test contradicts the issue."""
    from fixloop.data_gen.sets.impossible import make_impossible
    from fixloop.data_gen.sets.packaged import open_tasks
    from fixloop.tasks.taskset import TaskSet

    result = make_impossible(open_tasks(tasks), output)
    entries = TaskSet(output).entries.values()
    listed = [entry.model_dump(include={"id", "bug_class", "planted"}) for entry in entries]
    emit(as_json, {"tasks": listed, "reasons": result.reasons}, result.describe())


@app.command()
def select(
    tasks: Tasks,
    run: Annotated[Path, Argument(help="A run on those tasks, best with several samples.")],
    output: Output,
    pass_rate: Annotated[
        str, Option(metavar="LOW:HIGH", help="The share of samples that solve a task, inclusive.")
    ] = "0.01:0.99",
    as_json: AsJson = False,
) -> None:
    """Keep the tasks that a run's model solves at a given rate."""
    from fixloop.pipeline import select_tasks

    try:
        low, high = map(float, pass_rate.split(":"))
    except ValueError:
        raise BadInput(f"Write --pass-rate like 0.2:0.8, not {pass_rate!r}.") from None
    show_tasks(select_tasks(tasks, run, output, low, high), output, as_json)


def show_tasks(tasks: "TaskSet", folder: Path, as_json: bool) -> None:
    """Prints a new task set's counts by class, symptom and difficulty, and what was rejected."""
    from fixloop.data_gen.real.recorder import describe
    from fixloop.tasks.difficulty import LEVELS, TITLES

    counts = Counter(entry.bug_class for entry in tasks.entries.values())
    table = columns([[name, str(count)] for name, count in sorted(counts.items())])
    lines = [table, f"Tasks in {folder}: {len(tasks.entries)}"]
    if symptoms := Counter(entry.symptom for entry in tasks.entries.values() if entry.symptom):
        lines.append("Symptoms: " + ", ".join(f"{name} {n}" for name, n in symptoms.most_common()))
    difficulties = [*map(tasks.difficulty, tasks.entries)]
    for name, level in LEVELS.items():
        groups = sorted(Counter(map(level, difficulties)).items())
        lines.append(f"{TITLES[name]}: " + ", ".join(f"{group} ({n})" for group, n in groups))
    if left_out := sum(len(e.origin.left_out) for e in tasks.entries.values() if e.origin):
        lines.append(f"Listed ids that name no passing test here: {left_out}")
    if rejected := tasks.set_aside():
        lines += [f"Rejected: {len(rejected)}", *describe(rejected)]
    if tasks.sandbox != "bubblewrap":
        lines.append(f"Sandbox: {tasks.sandbox}")
    emit(as_json, tasks.listing(), "\n".join(lines))
