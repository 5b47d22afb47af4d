"""Spectrum-based ranking of the functions that a failing run executed.

A branch is less likely to be wrong the more passing tests take it, and a function is as suspect as
the sum of its branches. Order of execution, names in the script, and returning the value that
failed were each tried as weights, and found no more faults.
"""

from collections.abc import Sequence

from fixloop.agent.suspects.evidence import Executed, Spectrum


def ranked(executed: Sequence[Executed], passing: Spectrum) -> list[Executed]:
    """The most suspect first. The function that raised the error, if one did, leads."""
    return sorted(executed, key=lambda f: (not f.raised, -_score(f, passing), f.path, f.line))


def _score(function: Executed, passing: Spectrum) -> float:
    return sum(
        1 / (1 + passing.get((function.path, start, end), 0))
        for start, end, time in function.branches
        if time  # Every test runs what an import does.
    )
