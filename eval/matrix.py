"""Plays each seat of a recipe on the same tasks: its models, adapters and protocols."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fixloop.backends.shelf import Shelf
from fixloop.chat import Style
from fixloop.config import EpisodeSettings, EvalSettings
from fixloop.config.eval import ModelChoice, Seat
from fixloop.errors import BadInput, MachineFault, Unavailable
from fixloop.eval.boundary import audit_tasks
from fixloop.eval.compare import Comparison, compare
from fixloop.eval.evaluate import evaluate
from fixloop.eval.run import Run
from fixloop.progress import say
from fixloop.store import open_input
from fixloop.taskset import TaskSet


@dataclass(frozen=True)
class Matrix:
    runs: list[Run]
    """In the order of their seats."""
    not_run: dict[str, str]
    """For each other seat, by name: why not."""

    def compare(self, contrasts: Sequence[tuple[str, str]] = ()) -> Comparison:
        """A contrast with a seat that was not run is left out."""
        possible = [pair for pair in contrasts if self.not_run.keys().isdisjoint(pair)]
        return compare(self.runs, contrasts=possible if contrasts else None, not_run=self.not_run)


def run_matrix(
    tasks: TaskSet,
    seats: Sequence[Seat],
    folder: Path,
    model: str,
    adapter: Path | None,
    settings: EvalSettings,
    episode: EpisodeSettings,
) -> Matrix:
    """Writes a run for each seat, at `folder`/name. `model` and `adapter` are the recipe's."""
    choices = {seat.name: _choice(seat, model, adapter) for seat in seats}
    leaks, shelf = audit_tasks(tasks, settings.allow_leaks), Shelf()
    runs, not_run, faults = {}, {}, []
    # Seats that share a base follow each other, so that it is loaded once.
    order = [choice.model for choice in choices.values()]
    for seat in sorted(seats, key=lambda seat: order.index(choices[seat.name].model)):
        choice, place = choices[seat.name], folder / seat.name
        ours = settings.model_copy(update=seat.model_dump(include={"example"}, exclude_none=True))
        rules = episode.model_copy(update={"protocol": seat.protocol or episode.protocol})
        tuned = " with an adapter" if choice.adapter else ""
        say(f"{seat.name}: {choice.model}{tuned}, under {rules.protocol}: {place}")
        try:
            if choice.key_env and not os.environ.get(choice.key_env) and not _is_finished(place):
                raise Unavailable(f"{choice.key_env} is not set.")
            runs[seat.name] = evaluate(tasks, choice, place, ours, rules, leaks=leaks, shelf=shelf)
        except Unavailable as error:
            not_run[seat.name] = f"{choice.model}: {error}"
            say(f"{seat.name}: not run. {error}")
        except MachineFault as fault:  # It should not cost the other seats their turn.
            faults.append(f"{seat.name}: {fault}")
    if faults:
        raise MachineFault("\n".join(faults))
    if not runs:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in not_run.items())
        raise MachineFault(f"None of the policies could be run:{reasons}")
    return Matrix([runs[name] for name in choices if name in runs], not_run)


def _choice(seat: Seat, model: str, adapter: Path | None) -> ModelChoice:
    if seat.tuned and adapter is None:
        raise BadInput(f"The seat {seat.name} is `tuned`, and there is no adapter for it.")
    # The untuned side is prompted in the same form, so that the adapter is all that differs.
    is_base = not (seat.model or seat.base_url or seat.adapter)
    trained = Style.load(adapter) if adapter and is_base else None
    return ModelChoice(
        model=seat.model or model,
        adapter=str(adapter) if seat.tuned else seat.adapter,
        base_url=seat.base_url,
        calls=seat.calls or (trained.calls if trained else None),
        style=seat.style,
        key_env=seat.key_env,
    )


def _is_finished(run: Path) -> bool:
    try:
        open_input(run, "run")
    except BadInput:
        return False
    return True
