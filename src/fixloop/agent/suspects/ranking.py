"""Ranks the functions that a failing run executed."""

from collections.abc import Sequence

from fixloop.agent.suspects.evidence import Executed, Spectrum


def ranked(executed: Sequence[Executed], passing: Spectrum) -> list[Executed]:
    """The most suspect first."""
    return sorted(executed, key=lambda f: (f.raised != 1, -_score(f, passing), f.path, f.line))


def _score(function: Executed, passing: Spectrum) -> float:
    return sum(
        1 / (1 + passing.takers.get((function.path, start, end), 0))
        for start, end, time in function.branches
        if time
    )
