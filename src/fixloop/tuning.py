"""The middle of `run`: chooses the teacher, runs the stages, and chooses among their results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from fixloop.config import Recipe, layout
from fixloop.config.eval import ModelChoice, PolicyConfig
from fixloop.console.progress import say
from fixloop.eval.matrix import Setup, is_base, set_up
from fixloop.eval.report.training import Training
from fixloop.eval.scoring.leak_audit import audit_tasks
from fixloop.eval.stats.compare import Pair
from fixloop.models.local.base_cache import BaseModelCache
from fixloop.rounds import Round, run_rounds
from fixloop.storage.store import Record
from fixloop.sweep import SCORES, Choice, choose, plots
from fixloop.tasks.taskset import TaskSet
from fixloop.teaching import Teaching, choose_teacher


class Tuning(Record):
    """How `run` came by its adapter. It is empty if no policy is `tuned`."""

    teacher: Teaching | None = None
    rounds: tuple[Round, ...] = ()
    validation: Choice | None = None
    checkpoint: str | None = None
    """The best checkpoint. It is evaluated even if the base wins, so that the verdict is known."""
    adapter: str | None = None
    """The adapter to ship: that checkpoint, or None if it did worse than the base."""
    worse_than_base: bool = False
    """Whether the evaluation found the adapter worse than the base, and nowhere better."""

    def evaluated(self, pairs: Sequence[Pair], policies: Sequence[PolicyConfig]) -> Self:
        """This, with the adapter to ship, given the evaluation's pairs."""
        tuned = {policy.name: policy.tuned for policy in policies if is_base(policy)}
        losers = {
            tuned[pair.run if pair.finding == "worse" else pair.baseline]
            for pair in pairs
            if pair.finding != "cannot_tell"
            and {tuned.get(pair.baseline), tuned.get(pair.run)} == {False, True}
        }
        is_worse = losers == {True}
        is_beaten = is_worse or (self.validation and self.validation.base_is_ahead)
        adapter = None if is_beaten else self.checkpoint
        return self.model_copy(update={"worse_than_base": is_worse, "adapter": adapter})

    def describe(self) -> list[str]:
        """The choices that were made. The last says which model to use."""
        lines = [self.teacher.describe()] if self.teacher else []
        if self.validation:
            lines.append(self.validation.verdict)
        elif self.checkpoint:
            lines.append(
                f"With no validation tasks to choose on, the adapter is {self.checkpoint}."
            )
        if self.worse_than_base:
            lines.append(
                "On the evaluation tasks the adapter is worse than the base: use the base."
            )
        return lines

    def for_report(self) -> Training | None:
        if not self.rounds:
            return None
        *notes, choice = self.describe()
        stages = ", ".join(f"round {each.number} {each.method}" for each in self.rounds)
        notes.append(f"Stages: {stages}. The tuned policies were evaluated with {self.checkpoint}.")
        adapters = {each.number: Path(each.adapter) for each in self.rounds}
        base_wins = self.worse_than_base or bool(self.validation and self.validation.base_wins)
        return Training(choice, base_wins, plots(self.validation, adapters), notes)


def tune(
    recipe: Recipe,
    training: TaskSet,
    validation: TaskSet | None,
    trial: TaskSet | None,
    folder: Path,
) -> Tuning:
    """Trains by the recipe, and chooses on `validation`. `trial` is for the base's prompt."""
    if validation:  # Fail on a leak now, not after training.
        audit_tasks(validation, recipe.eval.allow_leaks)
    if any(stage.method == "grpo" for stage in recipe.plan()):
        audit_tasks(training, allow_leaks=False)
    teaching = None
    if recipe.plan()[0].method == "sft":
        teaching = choose_teacher(recipe, training, folder)
        say(teaching.describe())
        if teaching.kind == "self":
            recipe = recipe.model_copy(update={"teacher": "self"})
    rounds = run_rounds(recipe, training, folder)
    if not validation:
        return Tuning(teacher=teaching, rounds=tuple(rounds), checkpoint=rounds[-1].adapter)
    choice = _validate(recipe, rounds, validation, trial, folder)
    say(choice.verdict)
    scores = {each.adapter: each.model_dump(include=SCORES) for each in choice.candidates}
    scored = tuple(each.model_copy(update=scores.get(each.adapter)) for each in rounds)
    best = choice.best_checkpoint.adapter
    return Tuning(teacher=teaching, rounds=scored, validation=choice, checkpoint=best)


def _validate(
    recipe: Recipe, rounds: list[Round], tasks: TaskSet, trial: TaskSet | None, folder: Path
) -> Choice:
    """Scores every checkpoint, and the base in each way that the recipe evaluates it."""
    say(f"== Validation: {folder / layout.VALIDATION}")
    adapters, cache = {each.number: Path(each.adapter) for each in rounds}, BaseModelCache()
    terms = folder, recipe.model, adapters[1], recipe.eval, recipe.episode, trial, cache
    untuned = [policy for policy in recipe.policies if is_base(policy) and not policy.tuned]
    bases = {
        f"base-{policy.name}" if untuned[1:] else "base": set_up(policy, *terms)
        for policy in untuned or [PolicyConfig(name="base", example=recipe.eval.example)]
    }
    tuned = Setup(ModelChoice(model=recipe.model), recipe.eval, recipe.episode)
    return choose(tasks, bases, tuned, adapters, folder / layout.VALIDATION, cache)
