"""Runs a recipe's training stages in order. Each is one round of collecting data and training."""

from pathlib import Path

from fixloop.config import Recipe, layout
from fixloop.config.recipe import Method
from fixloop.console.progress import say
from fixloop.data_gen.dataset.card import Generated
from fixloop.data_gen.dataset.collect import NothingKept
from fixloop.data_gen.generate import correct, generate
from fixloop.errors import NoPairs
from fixloop.storage.store import Record
from fixloop.tasks.taskset import TaskSet
from fixloop.teaching import sampling
from fixloop.training import train


class Round(Record):
    number: int
    method: Method
    adapter: str
    added: int
    """Trajectories that this round added. GRPO stores none."""
    clean_resolved: int | float | None = None
    reproducer_validity: float | None = None
    """Both are the last checkpoint's scores on the validation tasks. None if there are none."""


def run_rounds(recipe: Recipe, tasks: TaskSet, folder: Path) -> list[Round]:
    """Runs the stages. Round 1 is stored in `folder`, and each later round in a subfolder.

    SFT and corrections train from the base, on all their data so far. DPO and GRPO go on from the
    previous adapter.
    """
    from fixloop.models.local.loading import free_memory

    stages, rounds = recipe.plan(), list[Round]()
    supervised: list[Path] = []
    student: Path | None = None
    spent: set[Method] = set()
    for number, stage in enumerate(stages, 1):
        if stage.method in spent:
            continue
        place = folder / layout.round_name(number) if number > 1 else folder
        label = f"Round {number} of {len(stages)}: " if len(stages) > 1 else ""
        data, adapter, added = place / layout.DATA, place / layout.ADAPTER, 0
        if stage.method != "grpo":
            say(f"== {label}Trajectories: {data}")
            earlier = supervised if stage.is_supervised else []
            try:
                made = _collect(recipe, number, tasks, student, data, earlier)
            except NothingKept as error:
                if not rounds:
                    raise
                say(f"{error} Round {number} has nothing to add, so {stage.method} ends here.")
                spent.add(stage.method)
                continue
            say(made.describe())
            added = made.kept
        settings = recipe.training(number)
        say(f"== {label}{settings.method.upper()}: {adapter}")
        free_memory()  # Or the model of the last rollouts could still hold the GPU.
        last = Path(rounds[-1].adapter) if rounds else None
        if stage.is_supervised:
            supervised.append(data)
            trained = train(supervised, recipe.model, adapter, settings)
        elif stage.method == "dpo":
            try:
                trained = train([data], recipe.model, adapter, settings, last)
            except NoPairs as error:
                if not rounds:
                    raise
                say(f"{error} Round {number} is skipped.")
                continue
        else:
            trained = train([tasks.folder], recipe.model, adapter, settings, last, recipe.episode)
        say(trained.describe())
        rounds.append(Round(number=number, method=stage.method, adapter=str(adapter), added=added))
        if trained.no_signal != 1:  # Otherwise GRPO changed nothing, and it may equal the base.
            student = adapter
    return rounds


def _collect(
    recipe: Recipe,
    number: int,
    tasks: TaskSet,
    student: Path | None,
    folder: Path,
    earlier: list[Path],
) -> Generated:
    """The round's data: the teacher's for SFT, and otherwise the student's, with takeovers."""
    settings = recipe.generation(number)
    if recipe.plan()[number - 1].method == "sft":
        teacher = recipe.named_teacher()
        return generate(tasks, folder, settings, recipe.episode, teacher, sampling(recipe))
    settings = settings.model_copy(update={"seed": settings.seed + number})
    terms = settings, recipe.episode, recipe.eval
    return correct(tasks, recipe.model, student, folder, *terms, earlier)
