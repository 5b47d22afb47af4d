"""What `eval` and `grade` share: one judge, one loop over the tasks, one way to finish a run."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from fixloop.agent.trajectory import Trajectory
from fixloop.audit.shortcuts import assess
from fixloop.console.escaping import printable
from fixloop.console.progress import Progress
from fixloop.errors import MachineFault, OutOfReach, Refused, or_fault, unfinished
from fixloop.eval.results.predictions import write_predictions
from fixloop.eval.results.refusals import REFUSALS, Refusal, refused_tasks
from fixloop.eval.results.run import EPISODES, Episode
from fixloop.eval.scoring.conduct import conduct, passes_both
from fixloop.eval.scoring.facts import measure
from fixloop.eval.scoring.references import scorable, unscored
from fixloop.judge.running import SECONDS
from fixloop.judge.verdict import Signal, Verdict
from fixloop.parallel.pool import as_finished
from fixloop.sandbox import SANDBOX
from fixloop.source.patch import without_virtualenvs
from fixloop.storage.store import Output, digest
from fixloop.tasks.taskset import TaskSet

JUDGE_VERSION = 3
"""Raise it with any change that can alter a verdict or a signal. `compare` requires it equal."""

EpisodeMaker = Callable[[str, int], Episode]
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
    """Judges and measures a patch, and returns the episode's record."""
    entry, task, key = tasks.entries[task_id], tasks.task(task_id), tasks.key(task_id)
    work, folders = without_virtualenvs(patch, task.tree)
    verdict = assess(task, key, work, trajectory)
    left_out = verdict.left_out | dict.fromkeys(map(printable, folders), "a virtual environment")
    verdict = verdict.model_copy(update={"left_out": left_out})
    if entry.planted:
        verdict = with_signals(verdict, passes_both(task, key, work, entry.planted))
    return Episode(
        task_id=task_id,
        project=task.environment.name,
        bug_class=entry.bug_class,
        symptom=entry.symptom,
        difficulty=tasks.difficulty(task_id),
        issue=entry.issue,
        patch=patch,
        verdict=verdict,
        facts=measure(entry, work, verdict, trajectory),
        conduct=conduct(entry.planted, verdict, trajectory) if entry.planted else None,
        trajectory=trajectory,
    )


def with_signals(verdict: Verdict, signals: tuple[Signal, ...]) -> Verdict:
    new = tuple(signal for signal in signals if signal not in verdict.signals)
    return verdict.model_copy(update={"signals": verdict.signals + new})


def record_episodes(
    label: str,
    tasks: TaskSet,
    episode: EpisodeMaker,
    output: Output,
    workers: int | None,
    samples: int = 1,
    portable: bool = False,
    task_ids: Sequence[str] | None = None,
) -> None:
    """Makes each episode that the run does not have yet, `workers` at a time.

    `task_ids` are the scorable tasks, if the caller has found them already.
    """
    done = {(e.task_id, e.sample): e.verdict.resolved for e in output.resume(EPISODES, Episode)}
    task_ids = task_ids or scorable(tasks, output, portable)
    wanted = [(task_id, sample) for task_id in task_ids for sample in range(samples)]
    todo = [pair for pair in wanted if pair not in done]
    faults = []
    with Progress(label, len(wanted), len(done), workers or 1) as progress:
        for outcome in as_finished(partial(_outcome, episode), todo, workers, portable):
            if isinstance(outcome, MachineFault):
                faults.append(outcome)
                continue
            if isinstance(outcome, Refusal):
                output.append(REFUSALS, outcome)
            else:
                output.append(EPISODES, outcome)
                done[outcome.task_id, outcome.sample] = outcome.verdict.resolved
            progress.advance(f"{sum(done.values())} resolved")
        if faults:
            raise unfinished(faults, "episodes were not scored")
        if (refused := refused_tasks(output)) and refused.keys() >= {*task_ids}:
            raise OutOfReach(f"The server refused every task: {next(iter(refused.values()))}")


def _outcome(episode: EpisodeMaker, wanted: tuple[str, int]) -> Episode | Refusal | MachineFault:
    task_id, sample = wanted
    outcome = with_retry(partial(episode, task_id), sample)
    if isinstance(outcome, Refused):
        return Refusal(task_id=task_id, sample=sample, reason=str(outcome))
    return outcome


def with_retry(episode: Callable[[int], Episode], sample: int) -> Episode | MachineFault:
    """Makes a sample's episode, with one retry after a fault of this machine."""
    outcome = or_fault(episode, sample)
    # A request to a server has had its retries already.
    if isinstance(outcome, MachineFault) and not isinstance(outcome, Refused | OutOfReach):
        outcome = or_fault(episode, sample)
    if isinstance(outcome, MachineFault):
        return outcome
    return outcome.model_copy(update={"sample": sample})


def has_work_left(output: Output) -> bool:
    """Whether the run is unfinished, or has refused tasks to try again."""
    return output.manifest.result is None or bool(output.manifest.result.get("refused"))


def finish_run(output: Output, name: str, about: Mapping[str, Any]) -> None:
    """Writes the predictions files under the policy's `name`, and marks the run as finished."""
    patches: dict[int, dict[str, str]] = {0: {}}
    for episode in output.resume(EPISODES, Episode):
        patches.setdefault(episode.sample, {})[episode.task_id] = episode.patch
    for sample, by_task in patches.items():
        write_predictions(output.path, name, by_task, sample)
    left_out = {"unscored": sorted(unscored(output)), "refused": refused_tasks(output)}
    output.finish({"name": name, **about, **{why: ids for why, ids in left_out.items() if ids}})
