"""The commands of several steps: `run`, `generate`, `fix`, `tasks select` and `show --tokens`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from fixloop.agent.episode import Watcher
from fixloop.config import (
    EpisodeSettings,
    EvalSettings,
    GenerateSettings,
    MutateSettings,
    Overrides,
    Recipe,
    TrainSettings,
    layout,
)
from fixloop.config.eval import ModelChoice
from fixloop.config.reading import overlaid
from fixloop.config.recipe import BENCHMARKS, Tasks, is_for_guided
from fixloop.console.progress import say
from fixloop.data_gen import generate as generating
from fixloop.data_gen.dataset.card import Generated
from fixloop.data_gen.injection.mutate import mutate
from fixloop.data_gen.project.baseline import settle
from fixloop.data_gen.project.layout import files_under
from fixloop.data_gen.project.sources import copy_project
from fixloop.data_gen.sets.join import join
from fixloop.data_gen.sets.packaged import open_tasks
from fixloop.errors import BadInput
from fixloop.eval.fixing.applying import apply_to
from fixloop.eval.fixing.checks import Suite
from fixloop.eval.fixing.delivery import deliver, repository_prefix, save_patch
from fixloop.eval.fixing.fix import attempt_fix
from fixloop.eval.fixing.result import FixResult
from fixloop.eval.matrix import needs_trial, run_matrix
from fixloop.eval.report.show import open_folder, pick
from fixloop.eval.report.write import write_report
from fixloop.eval.results.pass_rates import solved_between
from fixloop.eval.results.run import Run, load_run
from fixloop.eval.stats.compare import Comparison
from fixloop.holdout import functions, hold_out
from fixloop.models.engines.choice import chosen_engine, require_installed
from fixloop.models.factory import identify, tuning_of
from fixloop.models.identity import base_for, locate_model
from fixloop.runtime.testrun import is_test_module, run_tests
from fixloop.sandbox import SANDBOX
from fixloop.source.tree import Tree
from fixloop.storage.store import MANIFEST, begun_with, digest, open_output
from fixloop.tasks.taskset import TaskSet
from fixloop.train.data.mask import Mask, open_chat, show_tokens
from fixloop.train.data.rows import load
from fixloop.training import require_fit
from fixloop.tuning import Tuning, tune

TRIAL_TASKS = 20
"""The most tasks on which an untuned model is tried with and without the few-shot example."""
_SAMPLES = ("sample:bank", "sample:clock", "sample:shop")


class Outcome(Tuning, Comparison):
    """The result of `run`: the comparison of its policies, and how its adapter came about."""


def run(recipe: Recipe, folder: Path) -> Outcome:
    """Runs the whole loop from a recipe. Each stage skips or resumes what is already there."""
    recipe = recipe.model_copy(update={"model": base_for(recipe.model, folder / layout.ADAPTER)})
    tunes = any(policy.tuned for policy in recipe.policies)
    to_train = recipe.train_tasks if tunes else None
    if not recipe.eval_tasks or (tunes and not to_train):
        raise BadInput(
            "The recipe names no tasks. Add [train_tasks] and [eval_tasks] tables to a copy of "
            "it, or give it to `train --recipe`."
        )
    if not all(policy.base_url for policy in recipe.policies):
        require_fit(recipe, folder)
        require_installed(chosen_engine(recipe.eval))
    with open_output(folder, "pipeline", {}) as output:
        if to_train:  # Fail on a wrong name now, not after hours of work.
            locate_model(recipe.model)
            if isinstance(recipe.teacher, ModelChoice):
                identify(recipe.teacher)
        held_out = _tasks(recipe.eval_tasks, folder / layout.EVAL_TASKS)
        recipe = _as_begun(recipe, folder)
        training = _tasks(to_train, folder / layout.TRAIN_TASKS) if to_train else None
        tries = any(needs_trial(policy, recipe.model, recipe.eval) for policy in recipe.policies)
        validation = trial = None
        if not isinstance(recipe.validation_tasks, int) and (training or tries):
            validation = _tasks(recipe.validation_tasks, folder / layout.VALIDATION_TASKS)
        if training:
            _check_sets(recipe, training, validation, held_out)
        if tries:
            trial = _trial_tasks([validation, training], held_out, folder / layout.EXAMPLE_TRIAL)
        if training and not validation:
            training, validation = _split(recipe, training, held_out, folder)
        tuning = tune(recipe, training, validation, trial, folder) if training else Tuning()
        say(f"== Evaluation of {len(recipe.policies)} policies")
        adapter = Path(tuning.checkpoint) if tuning.checkpoint else None
        terms = recipe.eval, recipe.episode, trial
        matrix = run_matrix(held_out, recipe.policies, folder, recipe.model, adapter, *terms)
        comparison = matrix.compare(recipe.contrasts)
        tuning = tuning.evaluated(comparison.pairs, recipe.policies)
        write_report(comparison, matrix.runs, folder / layout.REPORT, tuning.for_report())
        output.finish({"recipe": recipe.model_dump()})
    return Outcome(**dict(comparison), **dict(tuning))


def generate(
    tasks: str,
    folder: Path,
    options: Mapping[str, Any],
    recipe: Recipe | None = None,
    *,
    model: ModelChoice | None = None,
    sampling: Mapping[str, Any] | None = None,
    correct: bool = False,
) -> Generated:
    """Rolls out a teacher on each task, and keeps the trajectories that are fit to train on.

    `options` overrides keys of the recipe's [generate] and [episode], and `sampling` those of its
    [eval]. The teacher is `model`, or the recipe's, or the guided one. With `correct`, `model` is a
    student, and the guided teacher takes over at its first mistake.
    """
    # Here `max_tokens` is the length of a trajectory, not the episode's budget of that name.
    episode_keys = EpisodeSettings.model_fields.keys() - {"max_tokens"}
    own = {key: value for key, value in options.items() if key not in episode_keys}
    if recipe:
        own["recovery"] = recipe.generate.recovery.model_dump() | own.get("recovery", {})
    settings = overlaid(GenerateSettings, recipe.counting() if recipe else None, own)
    limits = {key: value for key, value in options.items() if key in episode_keys}
    episode = overlaid(EpisodeSettings, recipe.episode if recipe else None, limits)
    sampling = {"temperature": generating.SAMPLING.temperature, **(sampling or {})}
    decoding = overlaid(EvalSettings, recipe.eval if recipe else None, sampling)
    if recipe and not (model or is_for_guided(settings)):
        model = recipe.named_teacher()
    opened = open_tasks(tasks)
    if model and correct:
        return generating.correct(opened, model, None, folder, settings, episode, decoding)
    return generating.generate(opened, folder, settings, episode, model, decoding)


def fix(
    repo: Path,
    issue: str,
    overrides: Overrides,
    choice: ModelChoice,
    settings: EvalSettings,
    episode: EpisodeSettings,
    *,
    apply: bool = False,
    patch_file: Path | None = None,
    on_turn: Watcher | None = None,
    on_checked: Callable[[FixResult], None] | None = None,
) -> FixResult:
    """Runs an agent on a sandboxed copy of `repo`, checks its patch, and saves or applies it.

    `on_checked` is called before anything is written, so a failed write does not lose the patch.
    """
    copy = copy_project(repo, overrides.keep)
    if not any(path.endswith(".py") for path in copy.tree):
        raise BadInput(f"{repo} holds no Python file. Give the project's folder.")
    if patch_file and (patch_file.is_dir() or not patch_file.parent.is_dir()):
        raise BadInput(
            f"Cannot save the patch as {patch_file}. Name a file in a folder that exists."
        )
    identify(choice)  # Refuses an adapter that was trained on other weights.
    prefix = repository_prefix(repo)
    say(f"Running the tests of a copy of {repo}. Sandbox: {SANDBOX.kind}.")
    suite = _baseline_suite(copy.tree, repo.resolve().name, overrides)
    issue = copy.mask_text(issue)
    attempts = attempt_fix(copy.tree, suite, issue, choice, settings, episode, on_turn)
    delivery = deliver(copy, attempts.chosen.trajectory.patch, prefix)
    result = FixResult(attempts, delivery, tuple(copy.withheld), SANDBOX.kind)
    if on_checked:
        on_checked(result)
    if patch_file:
        save_patch(delivery, patch_file)
    if applied := apply and not result.doubts:
        apply_to(repo, copy.original, delivery.unmasked)
    return replace(result, applied=applied)


def select_tasks(tasks: str, run: Path, folder: Path, low: float, high: float) -> TaskSet:
    """Copies the tasks whose pass rate in `run` is from `low` to `high`."""
    opened = open_tasks(tasks)
    return join([opened], folder, solved_between(opened, load_run(run), low, high))


def loss_mask(
    data: Path, which: str | None, model: str, settings: TrainSettings
) -> tuple[str, Mask]:
    """The id of one training trajectory, and its tokens with those that carry loss marked."""
    if not (data / MANIFEST).exists():
        loaded = load([data], settings)
        say(f"show: {loaded.read[0].describe()}")
        rows = {f"{data.name}#{at}": row for at, row in enumerate(loaded.rows, 1)}
    elif isinstance(source := open_folder(data), Run):
        raise BadInput(f"{data} is a run. --tokens shows training data.")
    else:
        rows = source
    id, row = pick(rows, which, data)
    return id, show_tokens(row, open_chat(model, settings), settings)


def _baseline_suite(tree: Tree, name: str, overrides: Overrides) -> Suite:
    """Builds the project's environment, and runs its tests on the unedited tree."""
    environment, run = settle(tree, name, overrides)
    under = (path for place in overrides.tests for path in files_under(tree, place))
    chosen = [path for path in under if path in overrides.tests or is_test_module(path)]
    if run.timed_out:  # The first run has a fixed time limit, which a slow suite can exceed.
        run = run_tests(environment, tree, chosen or None, pristine=tree)
    return Suite(environment.lock, run, chosen or None)


def _as_begun(recipe: Recipe, folder: Path) -> Recipe:
    """The recipe, with the toolset that began `folder` if that is not its own default."""
    choices = (p.model_copy(update={"model": p.model or recipe.model}) for p in recipe.policies)
    # A policy's or an adapter's own toolset says nothing of the recipe's.
    plain = [policy.name for policy in choices if not (policy.tools or tuning_of(policy))]
    for name in (layout.DATA, *plain):
        if (episode := recipe.episode.as_begun(folder / name)).tools != recipe.episode.tools:
            return recipe.model_copy(update={"episode": episode})
    return recipe


def _check_sets(
    recipe: Recipe, training: TaskSet, validation: TaskSet | None, held_out: TaskSet
) -> None:
    if validation:
        _check_apart(validation, held_out, "validates on", "evaluates on")
    if not recipe.eval.allow_overlap:
        _check_apart(training, held_out, "trains on", "evaluates on")
        _check_apart(training, validation, "trains on", "validates on")


def _split(
    recipe: Recipe, tasks: TaskSet, held_out: TaskSet, folder: Path
) -> tuple[TaskSet, TaskSet | None]:
    """Holds validation tasks out of `tasks`, unless data was already begun on all of them."""
    assert isinstance(recipe.validation_tasks, int)
    if begun_with(folder / layout.DATA).get("tasks") == tasks.digest:
        return tasks, None
    parts = recipe.train_tasks if isinstance(recipe.train_tasks, tuple) else [recipe.train_tasks]
    benchmarks = [open_tasks(name) for name in BENCHMARKS if name in parts]
    barred = functions(held_out).union(*map(functions, benchmarks))
    return hold_out(tasks, recipe.validation_tasks, barred, folder)


def _trial_tasks(sets: Sequence[TaskSet | None], held_out: TaskSet, folder: Path) -> TaskSet:
    """Picks the tasks on which to try the few-shot example.

    They come from the first of `sets` that has tasks outside the evaluation's functions, or else
    from the sample projects.
    """
    most, scored = min(TRIAL_TASKS, len(held_out.entries)), functions(held_out)

    def sources() -> Iterator[TaskSet]:
        yield from filter(None, sets)
        yield _tasks(MutateSettings(sources=_SAMPLES, count=most), folder / f"samples-{most}")

    for tasks in sources():
        shuffled = sorted(tasks.entries, key=digest)
        apart = (task for task in shuffled if scored.isdisjoint(functions(tasks, task)))
        if chosen := [*islice(apart, most)]:
            return join([tasks], folder / f"tasks-{digest(tasks.digest, *chosen)[:8]}", chosen)
    raise BadInput(
        "There is no task outside the evaluation set on which to try the few-shot example. "
        "Add validation_tasks, or give each untuned policy `example = true` or `false`."
    )


def _tasks(wanted: Tasks, folder: Path) -> TaskSet:
    """Makes, opens or joins the task set that a recipe asks for."""
    say(f"== Tasks: {wanted if isinstance(wanted, str) else folder}")
    if isinstance(wanted, MutateSettings):
        return mutate(wanted, folder)
    if isinstance(wanted, str):
        return open_tasks(wanted)
    parts = (
        _tasks(part, folder.parent / layout.TASK_PARTS / f"{folder.name}-{n}")
        for n, part in enumerate(wanted, 1)
    )
    return join(list(parts), folder)


def _check_apart(seen: TaskSet, unseen: TaskSet | None, first_use: str, second_use: str) -> None:
    """Refuses two task sets that share functions. `eval` would too, but only after training."""
    if unseen is None:
        return
    if shared := sorted(functions(seen) & functions(unseen)):
        raise BadInput(
            f"The recipe {first_use} {len(shared)} functions that it also {second_use}, such as "
            f"{shared[0]}. The score would flatter the model. Hold other projects out, or give "
            'each table its own `split`: "train", "validation" or "test".'
        )
