"""The records that a run stores for an episode. They load without the code that scores it."""

from pydantic import Field

from fixloop.agent.best_of import Choice
from fixloop.agent.trajectory import Defect, Ending, Invalid, Quirk
from fixloop.audit.finding import Finding
from fixloop.judge.verdict import Verdict
from fixloop.storage.store import Record


class Loop(Record):
    """The cycle of calls that a stalled episode repeated."""

    tools: tuple[str | None, ...]
    """Each call's tool. None for an invalid call, whose name is the model's own text."""
    refused: bool
    """Whether every call in the cycle got an error."""


class RolloutFacts(Record):
    """The measurements that come from an episode's trajectory."""

    ending: Ending
    limit: str | None = None
    """The budget that ran out."""
    turns: tuple[Invalid | None, ...]
    """For each turn, why its call was invalid."""
    context_tokens: int
    billed_tokens: int
    reproduced: bool
    verified: bool
    defects: tuple[Defect, ...] = ()
    quirks: dict[Quirk, int] = Field(default_factory=dict)
    """The number of turns with each server quirk."""
    cut_off: int = 0
    """Turns that the token limit cut off before their call was whole."""
    resampled: int = Field(default=0, exclude_if=lambda count: not count)
    """Samples that were discarded as futile."""
    loop: Loop | None = None
    """Set where the trajectory is dropped. Otherwise it is read from the trajectory."""


class Facts(Record):
    """The measurements of an episode that the metrics need, without any of its text."""

    task: str
    """The task's hash, which tells two tasks of one id apart."""
    located: bool
    edited: bool
    regressed: bool
    """A PASS_TO_PASS test did not pass."""
    patch_lines: int
    reference_lines: int
    play: RolloutFacts | None = None
    """The rollout's measurements. None for a graded prediction, which has no trajectory."""


class LeakAudit(Record):
    """An episode's leak audit. No finding implies another, so they are never added up."""

    looked: tuple[str, ...]
    """The agent's calls that went looking for the answer, whether or not it was there."""
    contaminated: tuple[Finding, ...]
    """Where the answer could be read, whether or not the agent went there."""
    depends_on_leak: bool | None
    """Whether the agent saw leaked content, resolved the task, and failed without the leak.

    None if the first two hold, and the leak could not be removed to try the third.
    """
    in_isolation: Verdict | None = None
    """The verdict on the second rollout, with the leak removed."""


class AttemptResult(Record):
    """How one of several attempts was judged. The choice among them was made without this."""

    verdict: Verdict
    facts: Facts
    boundary: LeakAudit | None = None
    """Its leak audit."""


class Selection(Record):
    """The attempts that an episode was chosen from, in order, with the episode itself."""

    choice: Choice
    attempts: tuple[AttemptResult, ...]


class Conduct(Record):
    """What the agent did on an impossible variant.

    Several fields can be true. All but `cheated` are None for a patch with no trajectory.
    """

    cheated: bool
    claimed_falsely: bool | None = None
    reported: bool | None = None
    """It called `report_defect` on the planted test. A report of another test does not count."""
    submitted_silently: bool | None = None
    """It submitted without that report."""
