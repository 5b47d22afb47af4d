"""`train` and `plan` by any method: SFT or DPO on trajectories, or GRPO on a task set."""

from collections.abc import Collection, Sequence
from pathlib import Path

from fixloop.agent.episode import system_prompt
from fixloop.config import EpisodeSettings, Recipe, TrainSettings
from fixloop.config.eval import ModelChoice
from fixloop.data_gen.sets.packaged import open_tasks
from fixloop.environment import Grader
from fixloop.errors import BadInput
from fixloop.models.factory import as_trained
from fixloop.storage.store import digest
from fixloop.tasks.overlap import functions_of
from fixloop.tasks.taskset import TaskSet
from fixloop.train import qlora
from fixloop.train.job import Job, Material
from fixloop.train.parent import Parent
from fixloop.train.planning.sizing import Plan
from fixloop.train.result import Trained
from fixloop.train.rl.curriculum import count_steps

Sources = Sequence[str | Path]
EPISODE_KEYS = ("protocol", "tools", "max_turns", "view_lines", "suspects")
"""The episode settings that `train` takes. Its own `max_tokens` bounds the context."""


def train(
    sources: Sources,
    model: str,
    folder: Path,
    settings: TrainSettings,
    start: Path | None = None,
    episode: EpisodeSettings | None = None,
) -> Trained:
    """Trains an adapter into `folder`, from the adapter `start` or else from the base.

    `episode` is for GRPO's rollouts. What it leaves unset is as `start` was trained.
    """
    if settings.method != "grpo":
        return qlora.train([*map(Path, sources)], model, folder, settings, start)
    tasks = _task_set(sources)
    student = ModelChoice(model=model, adapter=str(start) if start else None)
    rules = as_trained(episode or EpisodeSettings(), student)
    functions = {key for task_id in tasks.entries for key in functions_of(tasks, task_id)}
    shown = digest(tasks.digest, system_prompt(rules))

    def reinforce(job: Job) -> Trained:
        grader = Grader(tasks, rules)
        from fixloop.train.rl import grpo

        return grpo.train(grader, job)

    material = Material(shown, rules.model_dump(), rules.tools, functions)
    return Job(material, model, folder, settings, start).run(reinforce)


def plan(
    sources: Sources,
    model: str,
    settings: TrainSettings,
    start: Path | None = None,
    gpu_memory: float | None = None,
) -> Plan:
    """Estimates the run that `train` would make."""
    from fixloop.train.planning.plan import plan

    settings = Parent.open(start).inherited(settings) if start else settings
    if settings.method != "grpo" or not sources:
        return plan([*map(Path, sources)], model, settings, gpu_memory)
    steps = count_steps(len(_task_set(sources).entries), settings)
    size = {"steps": steps, "rollouts": steps * settings.accumulate}
    return plan((), model, settings, gpu_memory).model_copy(update=size)


def plan_recipe(recipe: Recipe, gpu_memory: float | None = None, trial: bool = False) -> Plan:
    """Sizes every stage of a recipe. If it fits, `trial` also times its model on this machine."""
    from fixloop.train.planning import hours, stages

    if trial and gpu_memory:
        raise BadInput("--trial times this machine. Leave out --gpu-memory.")
    sized = stages.plan_recipe(recipe, gpu_memory)
    timed = hours.estimate_hours(recipe) if trial and sized.fits else None
    return sized.model_copy(update={"hours": timed})


def require_fit(recipe: Recipe, folder: Path) -> None:
    """Refuses a recipe that does not fit this machine, or a GPU that torch cannot use."""
    from fixloop.train.planning import stages

    stages.require_fit(recipe, folder)


def check_episode(given: Collection[str], settings: TrainSettings) -> None:
    """Refuses the episode settings that a user gave, if the method plays no episodes."""
    if given and settings.method != "grpo":
        raise BadInput(f"{min(given)} is for the method grpo. Data brings its own.")


def _task_set(sources: Sources) -> TaskSet:
    if len(sources) != 1:
        raise BadInput("GRPO takes one task set.")
    return open_tasks(str(sources[0]))
