"""The recipe, which holds the settings of every stage."""

import os
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    PositiveInt,
    Tag,
    field_validator,
    model_validator,
)

from fixloop.config.episode import EpisodeSettings
from fixloop.config.eval import EvalSettings, ModelChoice, PolicyConfig
from fixloop.config.generate import GenerateSettings, Recovery
from fixloop.config.layout import round_name
from fixloop.config.reading import find_recipe, read_toml, validated
from fixloop.config.tasks import MutateSettings
from fixloop.config.train import ADAPTER_SHAPE, TrainSettings
from fixloop.errors import BadInput
from fixloop.storage.store import Record

BENCHMARKS = ("bench50", "heldout70", "real30")
PACKAGED_TASKS = (*BENCHMARKS, "mined12")


def _shape(tasks: object) -> str:
    if isinstance(tasks, list | tuple):
        return "(several)"
    return "(one)" if isinstance(tasks, str) else "(new)"


def _shape_or_count(tasks: object) -> str:
    return "(count)" if isinstance(tasks, int) else _shape(tasks)


def _as_table(teacher: object) -> object:
    is_name = isinstance(teacher, str) and teacher not in ("auto", "guided", "self")
    return {"model": teacher} if is_name else teacher


_New = Annotated[MutateSettings, Tag("(new)")]
_Named = Annotated[str, Tag("(one)")]
_Parts = tuple[Annotated[_New | _Named, Discriminator(_shape)], ...]
_Several = Annotated[_Parts, Field(min_length=1), Tag("(several)")]
_Count = Annotated[int, Field(ge=0, strict=True), Tag("(count)")]
Tasks = Annotated[_New | _Named | _Several, Discriminator(_shape)]
"""Tasks to make, a set that exists (a folder, or a packaged set's name), or a list of either."""

Teacher = Annotated[
    Annotated[Literal["auto", "guided", "self"], Tag("(one)")]
    | Annotated[ModelChoice, Tag("(model)")],
    Discriminator(lambda teacher: "(one)" if isinstance(teacher, str) else "(model)"),
    BeforeValidator(_as_table),
]
"""With "auto", a pilot chooses between the next two. Any other string names a local model."""
Method = Literal["sft", "corrections", "dpo", "grpo"]


class Stage(Record):
    """One `[[stages]]` table of a recipe."""

    method: Method
    train: dict[str, Any] = Field(default_factory=dict)
    """The keys of [train] that this stage overrides."""

    @property
    def is_supervised(self) -> bool:
        return self.method in ("sft", "corrections")


def is_for_guided(settings: GenerateSettings) -> bool:
    """Whether the settings say which errors to inject, as only the guided teacher does."""
    return settings.perfect or settings.recovery != Recovery()


class Recipe(Record):
    model: str
    train_tasks: Tasks | None = None
    eval_tasks: Tasks | None = None
    """Only `run` needs `train_tasks` and `eval_tasks`. A recipe for a model alone has neither."""
    validation_tasks: Annotated[
        _New | _Named | _Several | _Count, Discriminator(_shape_or_count)
    ] = 50
    """The tasks on which the model is chosen, or the most to hold out of the training tasks."""
    teacher: Teacher = "auto"
    pilot_tasks: PositiveInt = 20
    rounds: PositiveInt = 1
    """Short for these `stages`: SFT, then corrections in each later round."""
    stages: tuple[Stage, ...] = ()
    episode: EpisodeSettings = EpisodeSettings()
    generate: GenerateSettings = GenerateSettings()
    train: TrainSettings = TrainSettings()
    eval: EvalSettings = EvalSettings()
    policies: tuple[PolicyConfig, ...] = (
        PolicyConfig(name="untuned"),
        PolicyConfig(name="tuned", tuned=True),
    )
    """The policies to evaluate."""
    contrasts: tuple[tuple[str, str], ...] = ()
    """The (baseline, policy) pairs to compare. By default, each policy against the first."""

    def plan(self) -> tuple[Stage, ...]:
        """The training stages, in order."""
        later = [Stage(method="corrections")] * (self.rounds - 1)
        return self.stages or (Stage(method=self.train.method), *later)

    def for_method(self, method: str) -> TrainSettings:
        """[train], less what suits another method. GRPO's turns default to those of [eval]."""
        settings = self.train.for_method(method)
        if method != "grpo" or settings.turn_tokens:
            return settings
        return settings.model_copy(update={"turn_tokens": self.eval.turn_tokens})

    def training(self, number: int) -> TrainSettings:
        """A round's settings: those for its method, with its stage's keys."""
        stage = self.plan()[number - 1]
        method = "sft" if stage.method == "corrections" else stage.method
        fields = self.for_method(method).model_dump(exclude_unset=True)
        if number > 1 and not stage.is_supervised:
            if fixed := stage.train.keys() & ADAPTER_SHAPE:
                raise BadInput(
                    f"Round {number} goes on from an adapter, and keeps its {min(fixed)}."
                )
            # They come from that adapter, which is an earlier round's if one is skipped.
            fields = {key: value for key, value in fields.items() if key not in ADAPTER_SHAPE}
        return validated(TrainSettings, fields | stage.train, f"Round {number}, train")

    def counting(self, number: int = 1) -> GenerateSettings:
        """[generate], which counts calls in the format that a round trains on."""
        if "counted_calls" in self.generate.model_fields_set:
            return self.generate
        return self.generate.model_copy(update={"counted_calls": self.training(number).calls})

    def generation(self, number: int = 1) -> GenerateSettings:
        """The settings with which `run` generates a round's data.

        Unless training splits long trajectories, they default to training's token limit and
        tokenizer, so that generation shortens what training would drop.
        """
        settings, train = self.counting(number), self.training(number)
        if train.too_long == "split":
            return settings
        max_tokens = settings.max_tokens or train.max_tokens
        tokenizer = settings.tokenizer or self.model
        return settings.model_copy(update={"max_tokens": max_tokens, "tokenizer": tokenizer})

    def named_teacher(self) -> ModelChoice | None:
        """The model that the recipe names as its teacher, if it names one."""
        if isinstance(self.teacher, ModelChoice):
            return self.teacher
        return ModelChoice(model=self.model) if self.teacher == "self" else None

    @field_validator("policies")
    @classmethod
    def _can_be_compared(cls, policies: tuple[PolicyConfig, ...]) -> tuple[PolicyConfig, ...]:
        if len({policy.name for policy in policies}) < max(len(policies), 2):
            raise ValueError("give at least two, each with a name of its own")
        return policies

    @model_validator(mode="after")
    def _stages_can_run(self) -> Self:
        if self.stages and self.rounds > 1:
            raise ValueError("give rounds or stages, not both. A round is a corrections stage")
        for before, stage in pairwise(self.plan()):
            if stage.method == "sft":
                raise ValueError("stages: only the first may be sft. Use corrections for more data")
            if stage.is_supervised and not before.is_supervised:
                raise ValueError(
                    "stages: corrections train from the base, which would discard "
                    f"{before.method}. Put them before it"
                )
        for number, stage in enumerate(self.plan(), 1):
            if "method" in stage.train:
                raise ValueError("stages: give method beside train, not in it")
            self.training(number)
        if self.named_teacher() and self.plan()[0].method != "sft":
            raise ValueError("teacher: only an sft stage has a teacher, and there is none")
        return self

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        sets = self.validation_tasks
        if any(name in BENCHMARKS for name in (sets if isinstance(sets, tuple) else [sets])):
            raise ValueError("validation_tasks: choose on other tasks, never on a benchmark")
        if self.named_teacher() and is_for_guided(self.generate):
            raise ValueError("generate.perfect and generate.recovery need the guided teacher")
        names = [policy.name for policy in self.policies]
        if taken := {*names} & {*map(round_name, range(2, len(self.plan()) + 1))}:
            raise ValueError(
                f"policies: {min(taken)} is the name of another stage's output. Choose another"
            )
        for pair in self.contrasts:
            if len({*pair} & {*names}) < 2:
                raise ValueError(f"contrasts: {list(pair)} must be two of {', '.join(names)}")
        return self


def load_recipe(name: str) -> Recipe:
    """Reads a TOML file or a packaged recipe. Folders in a file are relative to that file."""
    path = find_recipe(name)
    recipe = read_toml(path, Recipe)

    def locate(source: str) -> str:
        folder = os.path.join(path.parent, os.path.expanduser(source))
        return os.path.realpath(folder) if os.path.isdir(folder) else source

    def located(tasks: Tasks | int | None) -> object:
        if isinstance(tasks, MutateSettings):
            models = {"rewrite": tasks.rewrite, "bug_model": tasks.bug_model}
            moved = {key: located_model(choice) for key, choice in models.items() if choice}
            return tasks.model_copy(update={"sources": tuple(map(locate, tasks.sources)), **moved})
        if isinstance(tasks, str):
            return tasks if tasks in PACKAGED_TASKS else locate(tasks)
        return tuple(map(located, tasks)) if isinstance(tasks, tuple) else tasks

    def located_model(choice: ModelChoice) -> ModelChoice:
        names = (
            {"style": choice.style}
            if choice.base_url
            else {"model": choice.model, "adapter": choice.adapter}
        )
        return choice.model_copy(update={key: locate(name) for key, name in names.items() if name})

    teacher = recipe.teacher
    return recipe.model_copy(
        update={
            "model": locate(recipe.model),
            "policies": tuple(map(located_model, recipe.policies)),
            "teacher": teacher if isinstance(teacher, str) else located_model(teacher),
            "train_tasks": located(recipe.train_tasks),
            "validation_tasks": located(recipe.validation_tasks),
            "eval_tasks": located(recipe.eval_tasks),
        }
    )
