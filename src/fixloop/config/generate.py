"""The settings of `generate`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt

from fixloop.config.eval import Calls
from fixloop.storage.store import Record, begun_with

Share = Annotated[float, Field(ge=0, le=1)]
InjectedError = Literal[
    "empty_search",
    "passing_reproducer",
    "broken_reproducer",
    "malformed_call",
    "edit_nowhere",
    "edit_twice",
    "empty_edit",
    "wrong_fix",
    "broken_neighbour",
    "give_up",
    "report_defect",
]
INJECTED_ERRORS: tuple[InjectedError, ...] = get_args(InjectedError)
Drill = Literal["locate", "repair", "reproduce", "recover"]


class Recovery(Record):
    """For each injected error, the share of the guided teacher's episodes that get it.

    One episode may get several.
    """

    empty_search: Share = 0.1
    passing_reproducer: Share = 0.06
    broken_reproducer: Share = 0.06
    malformed_call: Share = 0.08
    edit_nowhere: Share = 0.1
    edit_twice: Share = 0.08
    empty_edit: Share = 0.08
    wrong_fix: Share = 0.25
    broken_neighbour: Share = 0.03
    give_up: Share = 0.03
    report_defect: Share = 0.03


class GenerateSettings(Record):
    episodes: PositiveInt = 1
    """Rollouts for each task."""
    perfect: bool = False
    """Whether to inject no errors, whatever `recovery` says."""
    recovery: Recovery = Recovery()
    hints: Annotated[NonNegativeInt, Field(le=3)] = 3
    """The strongest hint that a model teacher may get: 1 the file, 2 the line, 3 the fix."""
    per_task: PositiveInt = 4
    """The most trajectories kept of one task."""
    max_tokens: PositiveInt | None = None
    """The most tokens in one trajectory."""
    token_budget: PositiveInt | None = None
    """The most tokens in all the kept trajectories together."""
    tokenizer: Annotated[str, Field(min_length=1)] | None = None
    """The model whose tokens are counted. Without one they are estimated."""
    counted_calls: Calls = "auto"
    """The format in which calls are counted. Native calls add the tools' schemas to the prompt."""
    thoughts: Literal["explained", "terse"] = "explained"
    """The guided teacher's thoughts. Terse ones save a small model's tokens."""
    drills: tuple[Drill, ...] = ()
    """The kinds of drill to cut from each trajectory."""
    seed: int = 0

    def as_begun(self, folder: Path) -> Self:
        """These settings with `folder`'s `counted_calls`, and its `thoughts` unless that is set."""
        if not (begun := begun_with(folder).get("generate")):
            return self
        kept = {"counted_calls": begun.get("counted_calls", "auto")}
        if "thoughts" not in self.model_fields_set:
            kept["thoughts"] = begun.get("thoughts", "terse")
        return self.model_copy(update=kept)

    def identity(self) -> dict[str, Any]:
        """What a data folder records. Values that version-1 folders imply are left out."""
        fields = self.model_dump(exclude={"thoughts", "drills", "counted_calls"})
        fields |= {"counted_calls": self.counted_calls} if self.counted_calls != "auto" else {}
        fields |= {"thoughts": self.thoughts} if self.thoughts != "terse" else {}
        return fields | ({"drills": sorted({*self.drills})} if self.drills else {})
