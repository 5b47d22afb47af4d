"""The record of an untuned model's trial with and without the few-shot example."""

from typing import Literal

from fixloop.eval.results.run import Run
from fixloop.storage.store import Record

KEY = "example_trial"
"""Where a run's identity holds its trial."""


class Score(Record):
    """The scores of one side of a trial, from the most to the least decisive."""

    clean_resolved: float
    reproducer_validity: float | None
    tool_call_validity: float | None

    @property
    def rank(self) -> tuple[float, ...]:
        return self.clean_resolved, self.reproducer_validity or 0, self.tool_call_validity or 0

    def describe(self) -> str:
        rates = {"reproducers": self.reproducer_validity, "calls": self.tool_call_validity}
        valid = [f"{rate:.0%} valid {what}" for what, rate in rates.items() if rate is not None]
        return ", ".join([f"{self.clean_resolved:g} clean resolved", *valid])


class Trial(Record):
    """An untuned model's scores with and without the few-shot example, and the choice made."""

    example: bool
    """Whether the example did better, and so was in the prompt of the run."""
    tasks: int
    without_example: Score
    with_example: Score | None
    """None if the example does not fit the context."""
    # Not `config.Calls`: reading a run should not load the settings.
    calls: Literal["auto", "native", "text", "xml"] | None = None
    """The better call style, if the adapter's and the model's own differ and both were tried."""

    @property
    def rank(self) -> tuple[float, ...]:
        return max(score.rank for score in (self.without_example, self.with_example) if score)

    def describe(self, name: str) -> str:
        shown = self.with_example.describe() if self.with_example else "no space in the context"
        style = f" It did best with {self.calls} calls, which it uses." if self.calls else ""
        return (
            f"{name} is scored {'with' if self.example else 'without'} the few-shot example. "
            f"On {self.tasks} task{'s' * (self.tasks > 1)} outside the evaluation set, with it: "
            f"{shown}; without it: {self.without_example.describe()}.{style}"
        )


def decide(tasks: int, without: Score, shown: Score | None = None) -> Trial:
    """Chooses the prompt that scored better. Ties go to the plain one, as the tuned model uses."""
    is_better = shown is not None and shown.rank > without.rank
    return Trial(example=is_better, tasks=tasks, without_example=without, with_example=shown)


def trial_of(run: Run) -> Trial | None:
    return Trial.model_validate(stored) if (stored := run.identity.get(KEY)) else None
