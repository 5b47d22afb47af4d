"""Picks tasks by how often a run's model solves them."""

from collections import Counter
from statistics import fmean

from fixloop.console.progress import say
from fixloop.errors import BadInput
from fixloop.eval.results.run import Run
from fixloop.tasks.taskset import TaskSet


def solved_between(tasks: TaskSet, run: Run, low: float, high: float) -> set[str]:
    """The tasks whose share of clean resolved samples is from `low` to `high`."""
    if not 0 <= low <= high <= 1:
        raise BadInput(f"A pass rate runs from 0 to 1, the lower first. {low:g}:{high:g} does not.")
    # Every attempt counts: the one that `--attempts` chose is better than the model's average.
    rates = {
        id: fmean(each.verdict.clean for episode in run.tasks[id] for each in episode.attempts)
        for id in tasks.entries
        if id in run.tasks
    }
    if not rates:
        raise BadInput(f"The run {run.name} has none of the tasks in {tasks.folder}.")
    for id in rates:
        if run.tasks[id][0].facts.task != tasks.entries[id].fingerprint:
            raise BadInput(f"The run {run.name} was scored on another version of the task {id}.")
    if missing := len(tasks.entries) - len(rates):
        say(f"Left out {missing} tasks that {run.name} has no score for.")
    if not (kept := {id for id, rate in rates.items() if low <= rate <= high}):
        found = ", ".join(
            f"{n} at {rate:.2g}" for rate, n in sorted(Counter(rates.values()).items())
        )
        advice = " With one sample, a rate is 0 or 1: use `eval --samples`." * (run.samples == 1)
        raise BadInput(f"No task has a pass rate from {low:g} to {high:g}: {found}.{advice}")
    return kept
