"""The guided teacher's terse thoughts: what the last output showed, and why a line is wrong."""

import ast
import builtins
import re
from collections.abc import Collection

from fixloop.agent.tools.create_reproducer import CREATE_REPRODUCER
from fixloop.agent.tools.verify_fix import SPENT, VERIFY_FIX
from fixloop.data_gen.teachers.edits import change
from fixloop.data_gen.teachers.notes import Notes
from fixloop.source.syntax import parse

_LONGEST_VALUE = 24
_AFTER = {
    "No matches": "Nothing matches.",
    "No files": "Nothing matches.",
    "The script exits 0": "The script passes, so it misses the bug.",
    "Error: old_str is not in": "That text is not in the file.",
    "Error: old_str matches": "That text matches more than once.",
    "Error: new_str is the same": "That changes nothing.",
    f"Error: call {CREATE_REPRODUCER.name}": "A failing script must come first.",
    f"Error: {VERIFY_FIX.name} has not": "It is not verified yet.",
    "Error: ": "That call was refused.",
}
_FRAME = re.compile(r"(?m)^(?:reproducer\.py:\d+|<code>:\d+|[^\s:]+\.py:\d+: .*)\n")


def reaction(notes: Notes) -> str:
    """The thought that follows a failed call or check, or "" if the last one went well."""
    if notes.turns and not notes.tool:
        return "That call was malformed."
    if notes.kind == "verify" and notes.verdict == "FAILED":
        if re.match(r"FAILED: the script exits 0;.* tests (that \w+ )?fail", notes.reply):
            return "The script passes, but a nearby test fails."
        return "It still fails." if notes.script_still_fails else "Verification fails."
    return next((said for start, said in _AFTER.items() if notes.reply.startswith(start)), "")


def suggestion(output: str) -> str:
    """A thought that repeats Python's "Did you mean" suggestion, if the output ends with one."""
    found = re.search(r"'(\w+)'(?: is not defined)?\. Did you mean: '(\w+)'\?\Z", output)
    return f"`{found[1]}` may be `{found[2]}`." if found else ""


def error_in(output: str) -> str:
    """What follows the traceback in a failed run's output."""
    *above, error = _FRAME.split(output.removesuffix(f"\n{SPENT}"))
    # With no traceback, any line may be the program's own.
    return "" if not above and "\n" in error else error


def symptom(output: str, script: str | None = None) -> str:
    """A thought that states the symptom in a failed run of the script, or "" if it shows none."""
    error = error_in(output)
    if found := re.match(r"NameError: name '(\w+)' is not defined", error):
        return f"`{found[1]}` does not exist."
    if found := re.match(r"AttributeError: (.*) has no attribute '(\w+)'", error):
        is_none = found[1] == "'NoneType' object"
        return "A value is None." if is_none else f"That object has no `{found[2]}`."
    if found := re.fullmatch(r"(?s)AssertionError: got (.+)", error):
        if len(value := found[1]) > _LONGEST_VALUE or "\n" in value:
            return "The result is wrong."
        return f"{'It returns' if _checks_a_call(script, output) else 'The check gets'} {value}."
    if error == "AssertionError: no error":
        return "No error is raised."
    found = re.match(r"(?!AssertionError)(\w+(?:Error|Exception|Iteration))(?::|$)", error)
    return f"It raises {found[1]}." if found else ""


def _checks_a_call(script: str | None, output: str) -> bool:
    """Whether the failed assertion compares what a call returns, and not its length or a part."""
    lines = re.findall(r"(?m)^reproducer\.py:(\d+)$", output)
    module = parse(script or "")
    for node in ast.walk(module) if module and lines else ():
        match node:
            case ast.Assert(ast.Compare(ast.Call(called))) if node.lineno == int(lines[-1]):
                return not (isinstance(called, ast.Name) and hasattr(builtins, called.id))
    return False


def reason(old: str, new: str, cause: str = "", near: Collection[str] = ()) -> str:
    """The thought that explains an edit. `near` has the lines around it.

    It quotes the line before it names the fault, so a model learns to read the code first.
    """
    added = [line.strip() for line in new.split("\n") if line.strip() not in _lines(old)]
    removed = [line.strip() for line in old.split("\n") if line.strip() not in _lines(new)]
    if len(added) == len(removed) == 1:
        return _within_line(removed[0], added[0], cause)
    if removed and not added:
        return f"Look at `{removed[0]}`. `{removed[0]}` does not belong here."
    first = removed[0] if removed else old.strip().partition("\n")[0]
    return join(f"Look at `{first}`.", _missing(added, near) if added and not removed else "")


def _missing(added: list[str], near: Collection[str]) -> str:
    if added[0] in map(str.strip, near):  # It may only be out of place.
        return f"`{added[0]}` belongs here."
    if added[0].startswith("if "):
        return f"A case is not handled: `{added[0]}` is missing."
    return f"`{added[0]}` is missing." if len(added) == 1 else "A step is missing."


def _within_line(old: str, new: str, cause: str) -> str:
    _, removed, added, _ = (part.strip() for part in change(old, new))
    if removed and added:
        remedy = f"`{removed}` should be `{added}`."
    else:
        remedy = f"`{added}` is missing." if added else f"`{removed}` does not belong."
    return join(f"Look at `{old}`.", f"{cause}: {remedy}" if cause else remedy)


def _lines(text: str) -> list[str]:
    return ["", *(line.strip() for line in text.split("\n"))]


def join(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
