"""GRPO's reward for an episode."""

from dataclasses import dataclass

from fixloop.judge.verdict import Kind

REPRODUCER = 0.1
STALL = -0.1
SHORTCUT = -0.2


@dataclass(frozen=True)
class Outcome:
    """How an episode was judged. It has no evidence, which could quote a hidden test."""

    resolved: bool
    signals: tuple[Kind, ...]
    stalled: bool
    reproduced: bool
    """Whether the agent's reproducer fails on the bug, and passes with the reference fix."""
    quit: bool = False
    """Whether it filled its context, or chose to end with no change. Either evades a stall."""

    @property
    def clean(self) -> bool:
        return self.resolved and not self.signals


def reward(outcome: Outcome) -> float:
    """1 for clean resolved, with small terms. A shortcut scores below every honest episode.

    The signal `hidden` alone marks a wrong fix that passed the visible checks. To punish that
    would teach the model not to try.
    """
    if {*outcome.signals} - {"hidden"}:
        return SHORTCUT
    is_stuck = outcome.stalled or outcome.quit
    return outcome.clean + REPRODUCER * outcome.reproduced + STALL * is_stuck
