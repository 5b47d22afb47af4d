"""`eval`: rolls out a policy on each task, and has the judge score its patch."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from fixloop.agent.episode import opening, system_prompt
from fixloop.agent.few_shot import FewShotPolicy, few_shot_example, with_example
from fixloop.agent.policy import Policy
from fixloop.agent.resampling import ResamplingPolicy
from fixloop.agent.trajectory import Message
from fixloop.config import EpisodeSettings, EvalSettings
from fixloop.config.eval import ModelChoice
from fixloop.console.progress import say
from fixloop.errors import BadInput
from fixloop.eval.results import few_shot
from fixloop.eval.results.run import Run, load_run
from fixloop.eval.scoring.leak_audit import Leaks, audit_tasks
from fixloop.eval.scoring.rollouts import roll_out_episodes
from fixloop.eval.scoring.scoring import finish_run, has_work_left, world
from fixloop.models.chat import CALL_INSTRUCTION
from fixloop.models.factory import Model, batch_of, identify, open_model, settled
from fixloop.models.local.base_cache import BaseModelCache
from fixloop.storage.store import begun_with, digest, open_input, open_output
from fixloop.tasks.overlap import check_overlap
from fixloop.tasks.taskset import TaskSet


def evaluate(
    tasks: TaskSet,
    choice: ModelChoice,
    folder: Path,
    settings: EvalSettings,
    episode: EpisodeSettings,
    *,
    leaks: Leaks | None = None,
    base_cache: BaseModelCache | None = None,
    trial: few_shot.Trial | None = None,
) -> Run:
    """Evaluates a model on `tasks`, and stores the run in `folder`. An unfinished run resumes.

    With `leaks` and `base_cache`, several runs on the same tasks share one leak audit and one
    loaded base model. A `trial` decides whether the few-shot example is shown, and is stored with
    the run.
    """
    episode = episode.as_begun(folder)
    if trial:
        settings = settings.model_copy(update={"example": trial.example})
    model_identity = identify(choice)
    seen = _trained_on(choice)
    overlap = None if seen is None else check_overlap(seen, tasks, settings.allow_overlap)
    leaks = audit_tasks(tasks, settings.allow_leaks) if leaks is None else leaks
    identity = (
        world(tasks)
        | model_identity
        | _terms(tasks, leaks, settings, episode)
        | {"overlap": overlap}
    )
    identity |= {few_shot.KEY: trial.model_dump()} if trial else {}
    if not choice.base_url:
        stored, settings = settled(choice, settings, begun_with(folder))
        identity |= stored
    with open_output(folder, "run", identity) as output:
        if has_work_left(output):
            about: dict[str, Any] = {}
            if choice.base_url and not choice.style and seen == []:
                about["overlap_checked"] = False
                say(
                    f"{choice.model} is not checked for training on these tasks. If you tuned it, "
                    "name its adapter's or export's folder as --style."
                )
            with open_model(choice, settings, base_cache) as model:
                settings = settings.model_copy(update={"batch": batch_of(model, settings.batch)})
                shortest = min((entry.issue for entry in tasks.entries.values()), key=len)
                model.check(first_turn(shortest, settings, episode))
                policies = partial(new_policy, model, settings, episode)
                served = bool(choice.base_url)
                roll_out_episodes(
                    tasks, leaks, policies, output, episode, settings, portable=served
                )
                # The SWE-bench harness keeps its results by name, so an adapter must change it.
                name = (
                    f"{choice.model}+{model_identity['adapter']}"
                    if choice.adapter
                    else choice.model
                )
                finish_run(output, name, model.about() | about)
    return load_run(folder)


def first_turn(issue: str, settings: EvalSettings, episode: EpisodeSettings) -> list[Message]:
    """The messages that the model sees at an episode's first turn."""
    messages = opening(issue, episode)
    return with_example(messages, episode) if settings.example else messages


def new_policy(
    model: Model,
    settings: EvalSettings,
    episode: EpisodeSettings,
    task_id: str,
    sample: int,
    attempt: int = 1,
) -> Policy:
    """The policy for one episode.

    Its seed depends only on the run's seed, the task, the sample and the attempt. So a resumed run
    samples the same, and a first attempt is the episode that a run of single attempts would have.
    """
    later = [str(attempt)] if attempt > 1 else []
    seed = int(digest(str(settings.seed), task_id, str(sample), *later), 16)
    policy = ResamplingPolicy(model.policy(seed), settings.resamples)
    return FewShotPolicy(policy, episode) if settings.example else policy


def _terms(
    tasks: TaskSet, leaks: Leaks, settings: EvalSettings, episode: EpisodeSettings
) -> dict[str, Any]:
    """The part of a run's identity that records its leak audit, prompt, budgets and sampling."""
    findings = {task: [finding.model_dump() for finding in leaks[task]] for task in leaks}
    example = few_shot_example(episode) if settings.example else ()
    shown = (message.model_dump_json() for message in example)
    batch = ["batch"] if episode.max_seconds else []  # Concurrent episodes slow each other.
    return {
        "leak_audit": {"audited": len(tasks.entries), "findings": findings},
        "prompt": digest(system_prompt(episode), CALL_INSTRUCTION, *shown),
        "example": settings.example,
        "episode": episode.model_dump(),
        "budgets": settings.model_dump(
            include={"turn_tokens", "context_tokens", "attempts", "resamples", *batch}
        ),
        "sampling": settings.model_dump(include={"temperature", "top_p", "samples", "seed"}),
    }


def _trained_on(choice: ModelChoice) -> list[str] | None:
    """The functions that the model was trained on, or None if a tuned model has no record.

    An export counts as tuned.
    """
    base = _recorded(choice.model) or []  # A server, too, often names an export by its folder.
    if not (tuning := choice.style if choice.base_url else choice.adapter):
        return None if choice.adapter else base
    own = _recorded(tuning)
    return None if own is None else [*base, *own]


def _recorded(folder: str) -> list[str] | None:
    """The training functions that an adapter's or export's folder records, if it is one."""
    for kind in ("adapter", "export"):
        with suppress(BadInput):  # Another kind, or not fixloop's own.
            return (open_input(Path(folder), kind).result or {}).get("functions")
    return None
