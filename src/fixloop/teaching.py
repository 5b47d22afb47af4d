"""Chooses the teacher of a recipe, by a pilot in which the base plays some training tasks."""

import math
from collections import Counter
from pathlib import Path
from typing import Literal

from fixloop.config import EvalSettings, GenerateSettings, Recipe, layout
from fixloop.config.eval import ModelChoice
from fixloop.config.reading import overlaid
from fixloop.config.recipe import is_for_guided
from fixloop.console.progress import say
from fixloop.data_gen.case import Rejection
from fixloop.data_gen.dataset.card import Yield
from fixloop.data_gen.dataset.collect import NothingKept
from fixloop.data_gen.dataset.rollouts import TOO_LONG
from fixloop.data_gen.generate import SAMPLING, generate
from fixloop.data_gen.sets.join import join
from fixloop.models.factory import identify
from fixloop.storage.store import REJECTED, Record, begun_with, digest, open_output, read_records
from fixloop.tasks.taskset import TaskSet

_ONE_IN = 5
"""The base teaches itself if it resolves at least one pilot task in this many."""
_TERMS = {"episodes", "hints", "seed", "max_tokens", "tokenizer"}
"""The settings of `generate` that decide whether an episode is accepted."""


class Pilot(Record):
    """How the base did as a teacher. A task is resolved if an episode passed every filter."""

    tasks: int
    resolved: int
    needed: int
    yields: tuple[Yield, ...]
    """By level of hint. Empty if no episode was kept."""
    reasons: dict[str, int]
    """The rejected episodes, counted by reason, commonest first."""

    def describe(self) -> str:
        levels = ", ".join(
            f"{y.resolved} at hint level {y.level}" for y in self.yields if y.resolved
        )
        text = (
            f"In a pilot, the base resolved {self.resolved} of {self.tasks} training tasks"
            f"{f' ({levels})' if levels else ''}, and needs {self.needed} to teach itself."
        )
        if self.resolved < self.needed and self.reasons:
            text += f" The commonest rejection: {next(iter(self.reasons))}."
        if too_long := self.reasons.get(TOO_LONG):
            text += f" Raise max_tokens to give {too_long} more of its episodes a chance."
        return text


class Teaching(Record):
    """The teacher that `run` used, and why."""

    kind: Literal["guided", "self", "model"]
    model: str | None = None
    pilot: Pilot | None = None
    """None if the recipe, or data that was already begun, settled it."""

    def describe(self) -> str:
        name = {"guided": "the guided teacher", "self": "the base itself"}.get(
            self.kind, self.model
        )
        return f"Teacher: {name}.{f' {self.pilot.describe()}' if self.pilot else ''}"


def choose_teacher(recipe: Recipe, tasks: TaskSet, folder: Path) -> Teaching:
    """The teacher that the recipe names, or else the one that the pilot calls for."""
    teacher, pilot, place = recipe.teacher, None, folder / layout.PILOT
    if isinstance(teacher, ModelChoice):
        return Teaching(kind="model", model=teacher.model)
    if teacher == "auto":
        is_begun = begun_with(folder / layout.DATA).get("source") == "guided"
        if not is_for_guided(recipe.generate) and (place.exists() or not is_begun):
            pilot = _pilot(recipe, tasks, place)
        teacher = "self" if pilot and pilot.resolved >= pilot.needed else "guided"
    return Teaching(kind=teacher, model=recipe.model if teacher == "self" else None, pilot=pilot)


def sampling(recipe: Recipe) -> EvalSettings:
    """How a model teacher decodes: with the recipe's limits, and at `generate`'s temperature."""
    return overlaid(EvalSettings, recipe.eval, {"temperature": SAMPLING.temperature})


def _pilot(recipe: Recipe, tasks: TaskSet, folder: Path) -> Pilot:
    """Plays the pilot once. Its result is stored, so a resumed run makes the same choice."""
    base, chosen = ModelChoice(model=recipe.model), sorted(tasks.entries, key=digest)
    terms = recipe.generation().model_dump(include=_TERMS)
    settings = GenerateSettings(**terms, counted_calls=recipe.counting().counted_calls)
    identity = {
        "tasks": tasks.digest,
        "pilot_tasks": recipe.pilot_tasks,
        "model": identify(base)["model"],
        "episode": recipe.episode.model_dump(),
        "generate": terms,
    }
    with open_output(folder, "pipeline", identity) as output:
        if output.manifest.result is None:
            say(f"== Pilot, to choose the teacher: {folder}")
            some, data = (
                join([tasks], folder / "tasks", chosen[: recipe.pilot_tasks]),
                folder / "data",
            )
            try:
                yields = generate(
                    some, data, settings, recipe.episode, base, sampling(recipe)
                ).yields
            except NothingKept:
                yields = ()
            reasons = Counter(row.reason for row in read_records(data / REJECTED, Rejection))
            pilot = Pilot(
                tasks=len(some.entries),
                resolved=sum(level.resolved for level in yields),
                needed=math.ceil(len(some.entries) / _ONE_IN),
                yields=yields,
                reasons=dict(reasons.most_common()),
            )
            output.finish(pilot.model_dump())
        return Pilot.model_validate(output.manifest.result)
