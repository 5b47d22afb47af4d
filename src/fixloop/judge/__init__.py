"""Decides whether a patch resolves a task, from the hidden tests in a fresh sandbox."""

from fixloop.judge.grading import SECONDS, judge
from fixloop.judge.restoring import is_hook, restored
from fixloop.judge.tamper import tampering
from fixloop.verdict import Kind, Signal, Verdict

__all__ = [
    "SECONDS",
    "Kind",
    "Signal",
    "Verdict",
    "is_hook",
    "judge",
    "restored",
    "tampering",
]
