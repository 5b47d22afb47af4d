"""`generate`: a teacher rolls out each task, and rejection sampling decides what is kept."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fixloop.agent.episode import opening, system_prompt
from fixloop.agent.protocols import protocol_of
from fixloop.agent.trajectory import DEMONSTRATIONS, Demonstration
from fixloop.config import EpisodeSettings, EvalSettings, GenerateSettings
from fixloop.config.eval import ModelChoice
from fixloop.console.escaping import harmless
from fixloop.console.progress import Progress, say
from fixloop.data_gen.case import Rejection
from fixloop.data_gen.dataset.card import Generated
from fixloop.data_gen.dataset.collect import ROLLOUT_LOG, collect
from fixloop.data_gen.dataset.rollouts import REFUSED, RolloutWorker, TaskRollouts
from fixloop.data_gen.dataset.selection import Candidate, fingerprint, surplus, token_counter
from fixloop.data_gen.teachers.guided.episode_plans import Tally, assign_errors, waves
from fixloop.data_gen.teachers.guided.teacher import EpisodePlan
from fixloop.errors import BadInput, MachineFault, Refused, or_fault, unfinished
from fixloop.models.factory import as_trained, batch_of, identify, open_model, settled
from fixloop.parallel.pool import as_finished
from fixloop.sandbox import SANDBOX
from fixloop.storage.store import Output, begun_with, digest, open_output, read_records
from fixloop.tasks.taskset import TaskSet

SAMPLING = EvalSettings(temperature=0.7)


def generate(
    tasks: TaskSet,
    folder: Path,
    settings: GenerateSettings,
    episode: EpisodeSettings,
    teacher: ModelChoice | None = None,
    decoding: EvalSettings = SAMPLING,
) -> Generated:
    """Writes a data folder of trajectories by the guided teacher, or by the `teacher` model."""
    worker = RolloutWorker(tasks, settings, episode, "model" if teacher else "guided")
    return _generate(worker, folder, teacher, decoding)


def correct(
    tasks: TaskSet,
    model: str | ModelChoice,
    adapter: Path | None,
    folder: Path,
    settings: GenerateSettings,
    episode: EpisodeSettings,
    decoding: EvalSettings,
    earlier: Sequence[Path] = (),
) -> Generated:
    """Writes a data folder by DAgger-style takeover.

    It has the student's own successes, and its other episodes as the guided teacher finished them.
    Near-duplicates of what the `earlier` data folders hold are dropped.
    """
    student = ModelChoice(model=model) if isinstance(model, str) else model
    student = student.model_copy(update={"adapter": str(adapter)} if adapter else {})
    return _generate(
        RolloutWorker(tasks, settings, episode, "correction"), folder, student, decoding, earlier
    )


def _generate(
    worker: RolloutWorker,
    folder: Path,
    choice: ModelChoice | None,
    decoding: EvalSettings,
    earlier: Sequence[Path] = (),
) -> Generated:
    tasks, episode = worker.tasks, worker.episode.as_begun(folder)
    if choice:
        episode = as_trained(episode, choice, ["tools"])
    begun = worker.settings.as_begun(folder)
    if begun.counted_calls != worker.settings.counted_calls:
        say(f"{folder} goes on counting tokens with {begun.counted_calls} calls, as it began.")
    worker = replace(worker, episode=episode, settings=begun)
    if worker.settings.drills and not protocol_of(episode).offers("edit"):
        raise BadInput(f"Drills need the tools of tfd or react, which {episode.protocol} lacks.")
    if worker.source != "model" and not protocol_of(episode).offers("reproduce"):
        raise BadInput(
            f"The guided teacher cannot play the {episode.protocol} protocol, or correct a student "
            "in it. Use tfd or react, or let a model teach: --model, without --correct."
        )
    if choice and not decoding.temperature:  # Greedy episodes of one task would all be the same.
        worker = replace(worker, settings=worker.settings.model_copy(update={"episodes": 1}))
    identity: dict[str, Any] = {
        "tasks": tasks.digest,
        "source": worker.source,
        "generate": worker.settings.identity(),
        "episode": episode.model_dump(),
        "prompt": digest(system_prompt(episode)),
        "sandbox": SANDBOX.kind,
    }
    if choice:
        sampling = {"turn_tokens", "context_tokens", "temperature", "top_p"}
        identity |= {"teacher": identify(choice), "decoding": decoding.model_dump(include=sampling)}
    if choice and not choice.base_url:
        stored, decoding = settled(choice, decoding, begun_with(folder))
        identity |= stored
    known = {
        fingerprint(row)
        for data in earlier
        for row in read_records(data / DEMONSTRATIONS, Demonstration)
    }
    if known:
        identity["earlier"] = digest(*sorted(known))
    with open_output(folder, "trajectories", identity) as output:
        if output.manifest.result is None:
            # A wrong name fails before any rollout.
            token_counter(worker.settings.tokenizer, worker.settings.counted_calls)
            with ExitStack() as stack:
                batch = None
                if choice:
                    model = stack.enter_context(open_model(choice, decoding))
                    issue = min((entry.issue for entry in tasks.entries.values()), key=len)
                    model.check(opening(issue, episode))
                    worker = replace(worker, new_policy=model.policy)
                    batch = batch_of(model, decoding.batch)
                is_portable = not choice or bool(choice.base_url)
                _roll_out_tasks(worker, output, batch, is_portable)
            name = " + ".join(filter(None, [choice.model, choice.adapter])) if choice else None
            output.finish(collect(tasks, output, worker.settings, name, known).model_dump())
        (folder / ROLLOUT_LOG).unlink(missing_ok=True)
        return Generated.model_validate(output.manifest.result)


def _roll_out_tasks(
    worker: RolloutWorker, output: Output, workers: int | None, portable: bool
) -> None:
    """Rolls out each task that is not yet in the log, and appends its results."""
    settings, task_ids = worker.settings, list(worker.tasks.entries)
    answered = (row for row in output.resume(ROLLOUT_LOG, TaskRollouts) if not _was_refused(row))
    done = {row.task_id: list(_kept(row, settings)) for row in answered}
    tally, attempt = Tally(), partial(or_fault, partial(_roll_out_task, worker))
    # Only the guided teacher's plans depend on earlier results, and a wave's end idles workers.
    groups = waves(task_ids, settings.seed) if worker.source == "guided" else [task_ids]
    with Progress("generate", len(task_ids), len(done), workers or 1) as progress:
        for wave in groups:
            todo = [
                work for work in assign_errors(wave, settings, tally).items() if work[0] not in done
            ]
            faults = []
            for row in as_finished(attempt, todo, workers, portable) if todo else ():
                if isinstance(row, MachineFault):
                    faults.append(row)
                    continue
                output.append(ROLLOUT_LOG, row)
                done[row.task_id] = list(_kept(row, settings))
                progress.advance()
            if faults:
                raise unfinished(faults, "tasks were not rolled out")
            for kept in (candidate for task_id in wave for candidate in done.pop(task_id)):
                tally.kept += 1
                tally.met.update(kept.recovery)


def _roll_out_task(worker: RolloutWorker, work: tuple[str, Sequence[EpisodePlan]]) -> TaskRollouts:
    try:
        return worker(work)
    except Refused as refusal:
        say(harmless(f"Task {work[0]} is left out. {refusal}"))
        rejection = Rejection(task_id=work[0], reason=REFUSED, evidence=(str(refusal),))
        return TaskRollouts(task_id=work[0], sound=(), rejected=(rejection,))


def _was_refused(rollouts: TaskRollouts) -> bool:
    return any(rejection.reason == REFUSED for rejection in rollouts.rejected)


def _kept(rollouts: TaskRollouts, settings: GenerateSettings) -> Iterator[Candidate]:
    candidates = rollouts.candidates()
    dropped = surplus(candidates, settings.per_task)
    return (each for each in candidates if each not in dropped and not each.is_drill)
