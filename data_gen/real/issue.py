"""Writes the issue for a real bug that has none, and finds its reproducer."""

import ast
import random
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fixloop.data_gen.issues.issue import forms_of, write_issue
from fixloop.data_gen.project.baseline import Baseline
from fixloop.data_gen.real.bug import Bug
from fixloop.data_gen.reproducers.beyond import goes_beyond
from fixloop.data_gen.reproducers.examples import WRONG_RESULT, Failure, exposing
from fixloop.data_gen.templating import TEMPLATES
from fixloop.runtime.script import reproduces
from fixloop.source.patch.diff import added_lines
from fixloop.source.syntax import parse
from fixloop.tasks.overlap import outer_functions

_TRIED = 3
_LINE = 12
"""Shorter lines of a fix, such as `return None`, are too common to count as solution leakage."""


@dataclass(frozen=True)
class WrittenIssue:
    issue: str
    reproducer: str | None
    symptom: str
    beyond_issue: bool | None = None


def issue_for(bug: Bug, baseline: Baseline, failing: Mapping[str, str], seed: str) -> WrittenIssue:
    """Writes an issue from a script or a pytest module that shows the bug, or quotes a test.

    `failing` gives each failing test's reason.
    """
    found = exposing(baseline, bug.buggy, [*failing])
    if failure := _proven(bug, baseline, found):
        form, script = random.Random(seed).choice(forms_of(failure)), failure.example.script
        issue = write_issue([(failure, form)], bug.buggy, baseline.project.name)
        beyond = goes_beyond(baseline, bug.buggy, [failure], found)
        return WrittenIssue(issue, script, failure.symptom, beyond)
    test, reason = min(failing.items(), key=lambda pair: len(_source(bug, pair[0])) or 10**9)
    values = baseline.parameters.get(test, {})
    given = [f"{name} = {value}" for name, value in values.items() if value]
    issue = TEMPLATES.get_template("failing_test.md.jinja").render(
        source=_source(bug, test), given=given, test=test.partition("::")[2], reason=reason
    )
    return WrittenIssue(issue, None, _symptom(reason.partition(":")[0]))


def reproducer_for(issue: str, bug: Bug, baseline: Baseline, failing: Sequence[str]) -> str | None:
    """Finds a reproducer: the issue's own code if usable, else the closest failing check."""
    for code in re.findall(r"(?ms)^```\w*\n(.*?)^```", issue):
        if reproduces(baseline.environment, code.strip(), bug.buggy, bug.fixed):
            return str(code.strip())

    def untold(failure: Failure) -> int:
        return len({*re.findall(r"\w+", failure.example.script)} - {*re.findall(r"\w+", issue)})

    failure = _proven(bug, baseline, sorted(exposing(baseline, bug.buggy, failing), key=untold))
    return failure.example.script if failure else None


def _proven(bug: Bug, baseline: Baseline, failures: Sequence[Failure]) -> Failure | None:
    """The first failure that reproduces without the hidden files, which the agent will not have."""
    built = baseline.environment
    valid = (
        f for f in failures[:_TRIED] if reproduces(built, f.example.script, bug.buggy, bug.fixed)
    )
    return next(valid, None)


def gives_the_fix(text: str, bug: Bug) -> bool:
    """Detects solution leakage: whether the text has a line that the fix adds and no test has."""
    flat, tests = _flat(text), _flat("".join(file.text for file in bug.hidden.values()))
    lines = map(_flat, added_lines(bug.buggy, bug.fixed))
    return any(len(line) >= _LINE and line in flat and line not in tests for line in lines)


def _flat(text: str) -> str:
    return "".join(text.split())


def _symptom(error: str) -> str:
    is_raised = error.isidentifier() and error not in ("AssertionError", "Failed")
    return error if is_raised else WRONG_RESULT


def _source(bug: Bug, test: str) -> str:
    """A test's source without its comments and docstring, which often explain the fix."""
    path, *scope = test.partition("[")[0].split("::")
    module = parse(bug.after[path].data) if path in bug.after else None
    for name, node in outer_functions(module) if module else []:
        if name == ".".join(scope):
            body = node.body[1:] if ast.get_docstring(node) else node.body
            return textwrap.dedent("\n".join(map(ast.unparse, body)))
    return ""
