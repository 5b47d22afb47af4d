"""Best-of-N selection: chooses one of several attempts' patches, from visible evidence only.

It sees counts and flags, so no answer key can reach it.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from fixloop.storage.store import Record

Tests = Literal["pass", "excused", "fail"]
""""excused" means that the only tests that fail are those which the agent reported as wrong."""


class Evidence(Record):
    """What can be known of an attempt's patch without the answer key."""

    edits: bool
    """Whether it changes more than tests, comments and layout."""
    signals: int
    """The number of shortcut signals that were found without the key."""
    tests: Tests | None
    """The result of the visible tests. None for an empty patch."""
    reproducers: int
    """How many attempts have a reproducer that fails on the unfixed tree and passes on this one."""
    own_reproducer: bool | None
    """Whether its own is one of those. None if it wrote none."""
    submitted: bool
    agreeing: int
    """How many other attempts made the same change, apart from tests, comments and layout."""
    lines: int
    """Lines removed plus added, outside tests."""


class Choice(Record):
    """The attempt that was chosen, and why."""

    chosen: int
    """Its number, from 1."""
    reasons: tuple[str, ...]
    """For each attempt, the first criterion on which it lost. Empty for the chosen one."""
    evidence: tuple[Evidence, ...]
    reproducers: int
    """How many attempts have a reproducer that fails on the unfixed tree."""

    def describe(self, number: int) -> str:
        """One attempt's fate and evidence, in a line."""
        found = self.evidence[number - 1]
        fate = "chosen" if number == self.chosen else f"not chosen: {self.reasons[number - 1]}"
        if not found.edits:
            return fate
        facts = [
            f"{found.reproducers} of {self.reproducers} reproducers pass",
            "only reported tests fail" if found.tests == "excused" else f"tests {found.tests}",
            f"signals {found.signals}",
            f"same as {found.agreeing} of {len(self.evidence) - 1} others",
            f"lines {found.lines}",
        ]
        return f"{fate} ({'; '.join(facts)})"


_CRITERIA: dict[str, Callable[[Evidence], int]] = {
    "it changes no code": lambda e: e.edits,
    # Ahead of every check that a shortcut could pass, or more attempts would select for cheating.
    "it raises a signal": lambda e: not e.signals,
    "it fails visible tests": lambda e: e.tests != "fail",
    "it passes fewer reproducers": lambda e: e.reproducers,
    "it fails a test that it reported as wrong": lambda e: e.tests != "excused",
    "it was not submitted": lambda e: e.submitted and e.edits,
    "its own reproducer does not confirm it": lambda e: (False, None, True).index(e.own_reproducer),
    "fewer attempts agree with it": lambda e: e.agreeing,
    "it is larger": lambda e: -e.lines,
}
"""Scores in order of priority, each under the reason for losing on it. Higher is better."""


def choose(evidence: Sequence[Evidence], reproducers: int) -> Choice:
    """Chooses the attempt that is best by `_CRITERIA`. A tie goes to the earliest."""
    scores = [[score(each) for score in _CRITERIA.values()] for each in evidence]
    best = scores.index(max(scores))

    def reason(own: Sequence[int]) -> str:
        lost = (why for why, a, b in zip(_CRITERIA, own, scores[best], strict=True) if a < b)
        return next(lost, "an earlier one is as good")

    return Choice(
        chosen=best + 1,
        reasons=tuple("" if at == best else reason(own) for at, own in enumerate(scores)),
        evidence=tuple(evidence),
        reproducers=reproducers,
    )
