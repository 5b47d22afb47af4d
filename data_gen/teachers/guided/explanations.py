"""The explained thoughts that quote evidence: what a reply showed, and what an edit is for."""

import ast
import re

from fixloop.agent.tools.create_reproducer import shows_failure
from fixloop.data_gen.teachers.edits import Difference, change
from fixloop.data_gen.teachers.guided.causes import NOT_RETURNED
from fixloop.data_gen.teachers.guided.probes import values_in
from fixloop.data_gen.teachers.guided.thoughts import error_in, join, reaction
from fixloop.data_gen.teachers.notes import Notes
from fixloop.source.syntax import Function, names_in, parse
from fixloop.source.tree import File
from fixloop.tasks.overlap import changed_functions

_LONGEST_QUOTE = 120
_LISTED = 3
_REMEDIES = {
    "That call was malformed.": "Write it again, in the form that the tool takes.",
    "Nothing matches.": "My guess at the wording was wrong, so search for less.",
    "The script passes, so it misses the bug.": "It has to assert the expected result.",
    "That text is not in the file.": "I must have miscopied it.",
    "That text matches more than once.": "It needs more of the code around it.",
    "That changes nothing.": "The new text has to differ from the old.",
}


def observation(notes: Notes) -> str:
    """What the last reply showed, or "" if the next step's own thought says it."""
    reply, said = notes.reply, reaction(notes)
    if notes.kind == "verify" and said:
        if notes.script_still_fails:
            return join(said, finding(reply, notes.reproducer))
        return join(said, f"`{test}` fails." if (test := notes.failing_test()) else "")
    if said:
        return join(said, _REMEDIES.get(said, ""))
    if notes.kind == "reproduce" and shows_failure(reply):
        return join("The script fails.", finding(reply, notes.reproducer))
    if notes.kind == "run":
        return _trial(notes)
    if notes.kind == "test":
        counts = re.match(r"PASSED: (\d+) passed", reply)
        unclear = "That run fails, and verification will tell whether my change is the cause."
        return f"That run passes, with {counts[1]} passed." if counts else unclear
    if notes.kind == "verify":
        return join("Verification passed.", checked(notes))
    return "The edit is in." if notes.kind == "edit" else ""


def _trial(notes: Notes) -> str:
    if values := values_in(notes.reply):
        last = {name: value for _, name, value in values}
        facts = " and ".join(f"`{name}` is `{value}`" for name, value in last.items())
        return f"When line {values[-1][0]} last runs, {facts}."
    if notes.reply.startswith("The code exits 0"):
        return "The script passes now." if notes.unverified else ""
    still = join("The script still fails.", finding(notes.reply, notes.reproducer))
    return still if notes.unverified else ""


def checked(notes: Notes) -> str:
    """What a passed verification covered."""
    tests = re.search(r"(\d+) nearby tests pass", notes.run)
    count = f"The nearby tests pass, {tests[1]} in all." if tests and int(tests[1]) else ""
    return join("The reproducer passes.", count)


def finding(output: str, script: str | None) -> str:
    """What a failed run of the script showed, in its own words, or "" if that is unclear."""
    error = error_in(output).partition("\n")[0]
    if got := re.fullmatch(r"AssertionError: got (.+)", error):
        if not _is_quotable(got[1]):
            return "The result is wrong."
        lines = re.findall(r"(?m)^(?:reproducer\.py|<code>):(\d+)$", output)
        wanted = expected(script, int(lines[-1])) if lines else None
        return f"The check gets `{got[1]}`{f', and expects `{wanted}`' if wanted else ''}."
    if error == "AssertionError: no error":
        return "No error is raised."
    if not (kind := re.match(r"[A-Z]\w+(?=: |$)", error)):
        return ""
    return f"The run ends in `{error if _is_quotable(error) else kind[0]}`."


def expected(script: str | None, line: int | None = None) -> str | None:
    """The literal that the script's assertion compares with: the one on `line`, or the last."""
    found, module = None, parse(script or "")
    for node in ast.walk(module) if module and script else ():
        match node:
            case ast.Assert(ast.Compare(_, [ast.Eq() | ast.Is()], [value])):
                if line in (None, node.lineno) and not names_in(value):
                    found = ast.get_source_segment(script or "", value)
    return found if found and _is_quotable(found) else None


def diagnosis(file: File, difference: Difference, cause: str, link: str) -> str:
    """Quotes the doubtful code, and proposes the edit. Only a later run can make it certain."""
    old = [line.strip() for line in file.lines[difference.start : difference.end] if line.strip()]
    new = [line.strip() for line in difference.lines if line.strip()]
    code = [line for line in new if not line.startswith("#") and line not in old]
    first, line = next(filter(_is_quotable, code), None), difference.start + 1
    if old == ["raise NotImplementedError"]:
        return (
            f"Line {line} is `{old[0]}`. The body seems never to have been written, so write one "
            "from the signature and from how the example uses it."
        )
    if not old:
        kind = "case" if first and first.startswith("if ") else "step"
        place = f"after line {difference.start}" if difference.start else "at the top"
        remedy = f"Try adding `{first}` there" if first else "Try adding it there"
        rest = ", with the lines that go with it" * (len(code) > 1 and bool(first))
        return join(f"A {kind} seems to be missing {place}.", link, f"{remedy}{rest}.")
    if difference.end - difference.start > 1:
        quoted = f"The code from line {line} to line {difference.end} looks wrong."
    else:
        quoted = f"Line {line} is `{old[0]}`." if _is_quotable(old[0]) else f"I doubt line {line}."
    likely = f"The likely cause: {cause[0].lower()}{cause[1:]}. {link}".strip() if cause else ""
    if len(old) == len(new) == 1 and (remedy := _within_line(old[0], new[0])):
        return join(quoted, likely, remedy)
    if not new:
        return join(quoted, "It seems not to belong here, so try without it.")
    if sorted(old) == sorted(new):
        return join(quoted, "Its order or nesting seems to be the fault, so try rearranging it.")
    return join(quoted, likely, f"Try rewriting it around `{first}`." if first else "Rewrite it.")


def link(failure: str, old: str, new: str, cause: str) -> str:
    """How the fault that an edit mends would lead to the failure, if its message shows that."""
    error = error_in(failure)
    if cause == NOT_RETURNED and re.search(r"got None\Z|'NoneType'", error):
        return "That would explain the `None`."
    named = re.search(r"(?:variable|name|attribute) '(\w+)'|KeyError: '(\w+)'", error)
    if named and (name := named[1] or named[2]):
        count = [len(re.findall(rf"\b{name}\b", text)) for text in (old, new)]
        return f"That would explain the error about `{name}`." if count[0] != count[1] else ""
    return ""


def _within_line(old: str, new: str) -> str:
    _, removed, added, _ = (part.strip() for part in change(old, new))
    if not (removed or added) or not _is_quotable(removed + added):
        return ""
    if not (_is_whole(removed) and _is_whole(added)):
        return f"Try `{new}` instead." if _is_quotable(new) else ""
    if removed and added:
        return f"Try `{added}` in place of `{removed}`."
    return f"Try adding `{added}` to it." if added else f"Try it without `{removed}`."


def contents(file: File) -> str:
    """What a new file offers, as the object of "needs"."""
    module = parse(file.data)
    nodes = module.body if module else []
    names = [f"`{node.name}`" for node in nodes if isinstance(node, Function | ast.ClassDef)]
    return " and ".join(names[:_LISTED]) or "a file of that name"


def changed(notes: Notes, paths: list[str]) -> str:
    """The functions and files that the episode has changed, for a summary."""
    functions = changed_functions(notes.task.tree, notes.tree)
    places = []
    for path in paths:
        names = [f"`{f.partition('::')[2]}`" for f in functions if f.startswith(f"{path}::")]
        places.append(f"{' and '.join(names)} in {path}" if 0 < len(names) <= _LISTED else path)
    return "; ".join(places)


def _is_quotable(text: str) -> bool:
    return len(text) <= _LONGEST_QUOTE and not {"`", "\n"} & {*text} and "[cut]" not in text


def _is_whole(code: str) -> bool:
    """Whether the piece of a line closes each bracket that it opens."""
    return all(code.count(left) == code.count(right) for left, right in ("()", "[]", "{}"))
