"""Writes the issue for an injected bug: what was called, what was expected, and what happened."""

import ast
import builtins
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from fixloop.config.tasks import ISSUE_FORMS, IssueForm
from fixloop.data_gen.reproducers.examples import SCRIPT, WRONG_RESULT, Failure
from fixloop.data_gen.reproducers.slicing.checks import NO_ERROR, expected_error
from fixloop.data_gen.reproducers.slicing.names import binds, text_of
from fixloop.data_gen.templating import TEMPLATES
from fixloop.source.parsing import parse_python
from fixloop.source.tree import Tree
from fixloop.storage.store import digest

MESSAGE_LENGTH, MESSAGE_LINES = 240, 6
INLINE_LENGTH = 90
_ISSUES = TEMPLATES.overlay(trim_blocks=True, undefined=jinja2.StrictUndefined)


@dataclass(frozen=True)
class Report:
    """A failure as a user would report it: the fields of an issue template."""

    script: str
    steps: tuple[str, ...]
    """The script's statements before its check."""
    name: str
    """The name of the function or class that the script uses."""
    call: str | None
    """The checked expression, if the check is of a single expression and is what failed."""
    value: str | None
    """The value that the call should return."""
    raises: str | None
    """The exception that the call should raise."""
    got: str | None
    error: str | None
    """What was raised, with its message."""
    traceback: str


def forms_of(failure: Failure) -> list[IssueForm]:
    """The issue forms that can describe this failure in full."""
    if failure.example.is_module:
        is_crash = failure.symptom != WRONG_RESULT and any(f.path != SCRIPT for f in failure.frames)
        return [form for form in ISSUE_FORMS if form in ("script", is_crash and "traceback")]
    told = _report(failure, {})
    is_call = bool(told.call and (told.got or told.error or told.raises))
    imports_only = all(step.startswith(("import ", "from ")) for step in told.steps)
    is_brief = max(len(text or "") for text in (told.call, told.value, told.got)) <= INLINE_LENGTH
    fits = {
        "traceback": bool(told.error) and any(frame.path != SCRIPT for frame in failure.frames),
        "session": is_call and all("\n" not in step for step in told.steps),
        "snippet": is_call,
        "prose": is_call and imports_only and is_brief and "`" not in told.script,
    }
    return [form for form in ISSUE_FORMS if fits.get(form, True)]


def write_issue(shown: Sequence[tuple[Failure, IssueForm]], buggy: Tree, project: str) -> str:
    """Renders the issue, one part per failure.

    The script decides the wording, so no seed is used.
    """
    parts = [_part(failure, form, buggy, project) for failure, form in shown]
    return _ISSUES.get_template("issues/whole.md.jinja").render(parts=parts).strip()


def _part(failure: Failure, form: IssueForm, buggy: Tree, project: str) -> str:
    is_module = failure.example.is_module
    told = _module_report(failure, buggy) if is_module else _report(failure, buggy)

    def pick(*wordings: str) -> str:
        return wordings[int(digest(told.script, told.error or "", *wordings), 16) % len(wordings)]

    fenced = f"{told.script}\n{told.error}" if is_module else told.script
    fence = "`" * max(3, 1 + max(map(len, re.findall("`*", fenced))))
    fields = {**vars(told), "pick": pick, "fence": fence, "project": project, "form": form}
    template = _ISSUES.get_template(f"issues/{'module' if is_module else form}.md.jinja")
    return template.render(fields).strip()


def _module_report(failure: Failure, buggy: Tree) -> Report:
    """A pytest module's report. Its `call` is the line that failed, and it always has an error."""
    script = failure.example.script
    lines = [line for line in failure.message.split("\n") if line.strip()][:MESSAGE_LINES]
    error = ": ".join(filter(None, [failure.error, "\n".join(map(_shortened, lines))]))
    own = [script.split("\n")[f.line - 1].strip() for f in failure.frames[:1] if f.path == SCRIPT]
    trace = _traceback(failure, buggy, error)
    return Report(script, (), "", next(iter(own), None), None, None, None, error, trace)


def _report(failure: Failure, buggy: Tree) -> Report:
    script = failure.example.script
    *before, check = statements = parse_python(script).body
    call = value = raises = None
    match check:
        case ast.Assert(
            ast.Compare(left, [ast.Eq()], [right])
            | ast.Compare(left, [ast.Is()], [ast.Constant() as right])
        ):
            call, value = ast.unparse(left), ast.unparse(right)
        case ast.Try(body, [handler]) if kind := expected_error(check):
            raises = ast.unparse(kind)
            if len(body) == 1 and isinstance(body[0], ast.Expr) and not handler.name:
                call = ast.unparse(body[0].value)
    if failure.frames and failure.frames[0].line < check.lineno:
        call = None
        statements = [step for step in before if step.lineno <= failure.frames[0].line]
    message, got, error = _shortened(failure.message.partition("\n")[0]), None, None
    if failure.symptom != WRONG_RESULT:
        error = f"{failure.error}: {message}" if message else failure.error
    elif message.startswith("raised "):
        error = message.removeprefix("raised ")
    elif message.startswith("got "):
        got = message.removeprefix("got ")
    if failure.symptom == WRONG_RESULT and message != NO_ERROR:
        raises = None  # The right exception was raised, with the wrong message.
    steps = tuple(text_of([step]) for step in before)
    trace = _traceback(failure, buggy, error or "")
    return Report(script, steps, _name(statements), call, value, raises, got, error, trace)


def _shortened(text: str) -> str:
    return text if len(text) <= MESSAGE_LENGTH else f"{text[:MESSAGE_LENGTH]}..."


def _name(statements: Sequence[ast.stmt]) -> str:
    """The name of the last call to something that is neither Python's nor defined in the script."""
    imports = [s for s in statements if isinstance(s, ast.Import | ast.ImportFrom)]
    steps = [s for s in statements if s not in imports]
    own = set[str]().union(*map(binds, steps))
    imported = set[str]().union(*map(binds, imports)) - own - sys.stdlib_module_names
    foreign = {*vars(builtins), *own} - imported | {"isclose", "search"}
    for step in reversed(steps):
        match step:
            case ast.Assert(ast.Compare(subject, [ast.Eq() | ast.Is()])):
                calls = [node for node in ast.walk(subject) if isinstance(node, ast.Call)]
            case _:
                calls = [node for node in ast.walk(step) if isinstance(node, ast.Call)]
        for call in calls:
            match call.func:
                case ast.Attribute(ast.Name(module), name) if module in imported:
                    return name
                case ast.Name(name) | ast.Attribute(_, name) if name not in foreign:
                    return name
    return imports[-1].names[-1].name if imports else "this"


def _traceback(failure: Failure, buggy: Tree, error: str) -> str:
    lines = ["Traceback (most recent call last):"]
    # Collapse repeated frames, as Python's own tracebacks do.
    for path, line, function in dict.fromkeys(failure.frames):
        source = buggy[path].lines if path in buggy else []
        if path == SCRIPT:
            path, source = "example.py", failure.example.script.split("\n")
        lines.append(f'  File "{path}", line {line}, in {function}')
        lines += [f"    {text.strip()}" for text in source[line - 1 : line]]
    return "\n".join([*lines, error])
