"""Paraphrases issues with a model. It sees only the issue, and its text is checked for leakage."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from fixloop.console.escaping import harmless
from fixloop.console.progress import say
from fixloop.data_gen.issues.leakage import fault_of
from fixloop.data_gen.reproducers.examples import WRONG_RESULT, Failure
from fixloop.data_gen.templating import TEMPLATES
from fixloop.errors import Refused
from fixloop.models.factory import Model
from fixloop.source.tree import Tree
from fixloop.tasks.difficulty import names_function

TRIES = 2
AT_ONCE = 16


@dataclass(frozen=True)
class Original:
    """An issue to rewrite, and the facts about its bug that a rewrite is checked against."""

    task_id: str
    text: str
    failures: Sequence[Failure]
    buggy: Tree
    fixed: Tree
    places: Sequence[str]
    """The functions that hold the bug, each as `path::name`."""


def rewritten(model: Model, issues: Sequence[Original], seed: int) -> list[str]:
    """Returns each issue's new text, or its original text if no rewrite passes the checks."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(lambda issue: _rewrite(model, issue, seed), issues))


def _rewrite(model: Model, issue: Original, seed: int) -> str:
    instructions = TEMPLATES.get_template("rewrite.txt").render()
    for attempt in range(TRIES):
        try:
            text = (model.answer(instructions, issue.text, seed + attempt) or "").strip()
        except Refused as refusal:
            say(harmless(f"Task {issue.task_id} keeps its issue as it was. {refusal}"))
            break
        if text != issue.text and not rewrite_fault(text, issue):
            return text
    return issue.text


def rewrite_fault(text: str, issue: Original) -> str | None:
    """Why a rewrite is unusable, or None: solution leakage, or a mistake that only models make."""
    if fault := fault_of(text, issue.failures, issue.buggy, issue.fixed):
        return fault
    for failure in issue.failures:
        got = failure.message.removeprefix("got ") if failure.message.startswith("got ") else ""
        happened = got[:40] if failure.symptom == WRONG_RESULT else failure.error
        if happened not in text and happened in issue.text:
            return "it leaves out what happened"
    for place in issue.places:
        path = place.partition("::")[0]
        is_new = names_function(text, [place]) and not names_function(issue.text, [place])
        if is_new or (path in text and path not in issue.text):
            return "it names a place that the user could not know"
    return "it is cut short" if text.count("```") % 2 else None
