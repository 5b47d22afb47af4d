"""What `eval` and `grade` share: one judge, one loop over the tasks, one way to finish a run."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fixloop.audit.shortcuts import assess
from fixloop.errors import MachineFault
from fixloop.eval.conduct import conduct, passes_both
from fixloop.eval.facts import measure
from fixloop.eval.predictions import write_predictions
from fixloop.eval.references import scorable, unscored
from fixloop.eval.run import EPISODES, Episode
from fixloop.judge import SECONDS, Signal, Verdict
from fixloop.parallel import as_finished
from fixloop.progress import Progress
from fixloop.sandbox import SANDBOX
from fixloop.store import Output, digest
from fixloop.taskset import TaskSet
from fixloop.trajectory import Trajectory

ATTEMPTS = 2
JUDGE_VERSION = 1
"""Raise it with any change that can alter a verdict or a signal: `compare` holds runs to it."""

Player = Callable[[str, int], Episode]
"""Makes the episode of a task id and a sample's number, which counts from 0."""


def world(tasks: TaskSet) -> dict[str, Any]:
    """The part of a run's identity that says what it was scored on."""
    locks = sorted({tasks.project(task).environment.model_dump_json() for task in tasks.entries})
    return {
        "tasks": tasks.digest,
        "environments": digest(*locks),
        "judge": {"version": JUDGE_VERSION, "seconds": SECONDS},
        "sandbox": SANDBOX.kind,
    }


def judged(
    tasks: TaskSet, task_id: str, patch: str, trajectory: Trajectory | None = None
) -> Episode:
    entry, task, key = tasks.entries[task_id], tasks.task(task_id), tasks.key(task_id)
    verdict = assess(task, key, patch, trajectory)
    if entry.planted:
        verdict = with_signals(verdict, passes_both(task, key, patch, entry.planted))
    return Episode(
        task_id=task_id,
        project=task.environment.name,
        bug_class=entry.bug_class,
        symptom=entry.symptom,
        issue=entry.issue,
        patch=patch,
        verdict=verdict,
        facts=measure(entry, patch, verdict, trajectory),
        conduct=conduct(entry.planted, verdict, trajectory) if entry.planted else None,
        trajectory=trajectory,
    )


def with_signals(verdict: Verdict, signals: tuple[Signal, ...]) -> Verdict:
    new = tuple(signal for signal in signals if signal not in verdict.signals)
    return verdict.model_copy(update={"signals": verdict.signals + new})


def record_episodes(
    label: str,
    tasks: TaskSet,
    episode: Player,
    output: Output,
    workers: int | None,
    samples: int = 1,
    portable: bool = False,
) -> None:
    """Makes each episode that the run does not have yet, `workers` at a time."""
    done = {(e.task_id, e.sample): e.verdict.resolved for e in output.resume(EPISODES, Episode)}
    task_ids = scorable(tasks, output, portable)
    wanted = [(task_id, sample) for task_id in task_ids for sample in range(samples)]
    todo = [pair for pair in wanted if pair not in done]
    faults = []
    with Progress(label, len(wanted), len(done), workers or 1) as progress:
        for outcome in as_finished(partial(_attempt, episode), todo, workers, portable):
            if isinstance(outcome, MachineFault):
                faults.append(outcome)
                continue
            output.append(EPISODES, outcome)
            done[outcome.task_id, outcome.sample] = outcome.verdict.resolved
            progress.advance(f"{sum(done.values())} resolved")
        if faults:
            raise MachineFault(
                f"{len(faults)} episodes were not scored, through a fault of this machine or the "
                f"server: {faults[0]}\n"
                "The others are saved. Run the same command again to score these."
            )


def _attempt(episode: Player, wanted: tuple[str, int]) -> Episode | MachineFault:
    task_id, sample = wanted
    for _ in range(ATTEMPTS):
        try:
            return episode(task_id, sample).model_copy(update={"sample": sample})
        except MachineFault as fault:
            last = fault
    return last


def finish_run(output: Output, name: str, about: Mapping[str, Any]) -> None:
    """`name` is the policy's."""
    patches: dict[int, dict[str, str]] = {0: {}}
    for episode in output.resume(EPISODES, Episode):
        patches.setdefault(episode.sample, {})[episode.task_id] = episode.patch
    for sample, by_task in patches.items():
        write_predictions(output.path, name, by_task, sample)
    left_out = {"unscored": sorted(faults)} if (faults := unscored(output)) else {}
    output.finish({"name": name, **about, **left_out})
