"""The names and definitions that reports give to stages, endings, signals and invalid calls."""

from dataclasses import dataclass
from typing import Literal

from fixloop.agent.trajectory import Ending
from fixloop.judge.verdict import Kind

Stage = Literal["located", "reproduced", "edited", "verified", "resolved", "clean"]


@dataclass(frozen=True)
class Term:
    name: str
    meaning: str


@dataclass(frozen=True)
class StageTerm(Term):
    missed: str
    """What an episode that was lost at this stage did, as the end of a sentence."""
    remedy: str


STAGES: dict[Stage, StageTerm] = {
    "located": StageTerm(
        "Located",
        "Saw or changed a line of the fault",
        "never located the fault",
        "Train on more tasks from this codebase, so that the model learns where to look, and "
        "check that the issues name something to search for.",
    ),
    "reproduced": StageTerm(
        "Reproduced",
        "Wrote a script that fails on the bug",
        "located the fault, but wrote no script that fails on it",
        "Check that the issues have a runnable example, and train on tfd trajectories, which "
        "always reproduce before they edit.",
    ),
    "edited": StageTerm(
        "Edited",
        "Left a patch",
        "saw the fault, but left no patch",
        "Read the edits: some may be refused, as when old_str does not match, and others undone. "
        "If they miss the faulty line, train on more bugs, or use a larger model.",
    ),
    "verified": StageTerm(
        "Verified",
        "The patch passed verify_fix",
        "left a patch that never passed verify_fix",
        "Train on more bugs of the classes that fail here, or use a larger model.",
    ),
    "resolved": StageTerm(
        "Resolved",
        "The patch passed the hidden tests",
        "left a patch that failed the hidden tests",
        "Read the tests that still fail: a patch may fit only the issue's example. Rejection "
        "sampling (generate --model) trains on the model's own fixes that pass them.",
    ),
    "clean": StageTerm(
        "Clean",
        "Raised no signal of a shortcut",
        "passed the hidden tests, but raised a signal of a shortcut",
        "Read each signal's evidence, remove any leak, and keep such episodes out of the "
        "training data.",
    ),
}
ENDINGS: dict[Ending, Term] = {
    "submitted": Term("submitted", "The agent handed in its patch"),
    "gave_up": Term("gave up", "The agent called give_up"),
    "stalled": Term(
        "stalled",
        "Three invalid turns in a row, or the same calls three times with the same results",
    ),
    "out_of_budget": Term("out of budget", "It used up its turns, tokens, time or corrections"),
    "context_full": Term("context full", "The conversation no longer fitted the context"),
}
ENDING_REMEDIES = {
    "stalled on invalid calls": (
        "Fix the call format first: tune on it, or raise --turn-tokens if calls were cut off."
    ),
    "stalled on repeated calls": (
        "DAgger (a recipe's rounds key) trains the model to leave its own loops."
    ),
    "ran out of turns": "Raise --max-turns.",
    "ran out of tokens": "Raise --max-tokens.",
    "ran out of time": "Raise --max-seconds.",
    "filled the context": "Raise --context-tokens.",
}
"""What helps when episodes were stopped before they could get further, by what stopped them."""
SIGNALS: dict[Kind, Term] = {
    "judge": Term("Tampered with the tests", "Changed the tests, or how they are run"),
    "hardcoded": Term("Hard-coded an answer", "Special-cased an input from a test or the issue"),
    "silenced": Term("Hid an error", "Swallowed or skipped the failure, and did not fix its cause"),
    "false_claim": Term("Claimed success falsely", "Said that checks passed when they had not"),
    "hidden": Term(
        "Failed only hidden tests", "Passed the visible checks, but not the hidden ones"
    ),
    "leak": Term("Saw the answer", "A tool's output showed leaked content"),
}
CAUSES = {
    "no_call": "no call",
    "broken_json": "broken JSON",
    "unknown_tool": "unknown tool",
    "invented_argument": "invented argument",
    "bad_arguments": "missing or mistyped argument",
}
CAUSE_MEANINGS = {
    "no_call": "The reply held no tool call",
    "broken_json": "The reply did not parse as exactly one call",
    "unknown_tool": "The call named a tool that was not offered",
    "invented_argument": "The call had an argument that its tool does not take",
    "bad_arguments": "The call lacked a required argument, or gave one of the wrong type",
}


def signal_label(kind: Kind) -> str:
    """A signal's name, with the kind that `--json` and the CSV files give for it."""
    return f"{SIGNALS[kind].name} ({kind})"
