"""The settings of `tasks mutate`."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, PositiveInt, model_validator

from fixloop.config.environment import Overrides
from fixloop.config.eval import ModelChoice

OneLineClass = Literal[
    "off_by_one",
    "wrong_comparison",
    "wrong_arithmetic",
    "wrong_boolean_logic",
    "missing_return",
    "dropped_statement",
    "dropped_guard",
    "swapped_arguments",
    "wrong_exception_handling",
    "wrong_name",
]
BUG_CLASSES: tuple[OneLineClass, ...] = get_args(OneLineClass)
"""The classes that a mutation operator makes."""
BugClass = Literal[OneLineClass, "missing_body", "multi_file", "reverted_commit", "model_written"]
IssueForm = Literal["script", "report", "traceback", "session", "snippet", "prose"]
ISSUE_FORMS: tuple[IssueForm, ...] = get_args(IssueForm)
Split = Literal["train", "validation", "test"]


class MutateSettings(Overrides):
    sources: tuple[str, ...] = Field(min_length=1)
    count: PositiveInt = 100
    seed: int = 0
    mix: Literal["hard", "easy"] = "hard"
    """"hard" has every class, and prefers issues that do not name the faulty function. "easy" has
    one-line bugs, and prefers issues that do."""
    classes: Annotated[tuple[BugClass, ...], Field(min_length=1)] | None = None
    """By default, those of the mix."""
    symptom_only: bool = Field(default=False, exclude_if=lambda only: not only)
    """Whether to keep only tasks whose issue uses the public API, and names no faulty place."""
    two_bug_share: Annotated[float, Field(ge=0, le=1)] = 0.0
    split: Split | None = None
    """The share of a project's functions that get bugs. It does not depend on the seed."""
    beyond_issue: bool = False
    """Whether to keep only tasks whose hidden tests go beyond the issue's example."""
    forms: tuple[IssueForm, ...] = Field(default=ISSUE_FORMS, min_length=1)
    """The forms of issue to write. A failure that fits none of them is written as `script`."""
    rewrite: ModelChoice | None = None
    """A model that puts each issue in its own words."""
    bug_model: ModelChoice | None = Field(default=None, exclude_if=lambda model: not model)
    """The model that writes the `model_written` bugs."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if ("model_written" in self.wanted_classes) != bool(self.bug_model):
            raise ValueError("the class model_written and bug_model (--bug-model) go together")
        return self

    @property
    def wanted_classes(self) -> tuple[BugClass, ...]:
        if self.classes:
            return self.classes
        harder: tuple[BugClass, ...] = ("missing_body", "multi_file", "reverted_commit")
        usual = BUG_CLASSES if self.mix == "easy" else (*BUG_CLASSES, *harder)
        return (*usual, "model_written") if self.bug_model else usual

    @property
    def hides_place(self) -> bool:
        """Whether issues that do not name the faulty function are preferred."""
        return self.mix == "hard" or self.symptom_only
