"""Checks what a turn claims against what the episode had shown by then.

It knows the guided teacher's statements, which a tuned student repeats, and plain statements by
any model that a check passes or fails. Other prose is not checked.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fixloop.agent.tools.create_reproducer import CREATE_REPRODUCER
from fixloop.agent.tools.files import open_file
from fixloop.agent.tools.output import Refusal
from fixloop.agent.tools.verify_fix import SPENT
from fixloop.agent.trajectory import Message
from fixloop.data_gen.case import Case
from fixloop.data_gen.context import is_named
from fixloop.data_gen.teachers.guided.causes import CAUSES, cause
from fixloop.data_gen.teachers.guided.definitions import definitions, names_read
from fixloop.data_gen.teachers.guided.probes import values_in
from fixloop.data_gen.teachers.notes import Notes, exchanges, tool_of
from fixloop.source.syntax import words


def false_claims(case: Case, messages: Sequence[Message]) -> dict[int, str]:
    """Maps each turn with loss, counted from one, to its first unsupported claim, if it has one."""
    notes, found = Notes(case.task), {}
    for number, (turn, reply) in enumerate(exchanges(messages), 1):
        given = turn.tool_calls[0].arguments if tool_of(turn, reply) else {}
        if turn.loss and (claim := _Turn(case, notes, given).false_claim(turn.content)):
            found[number] = claim
        notes.add(turn, reply)
    return found


@dataclass(frozen=True)
class _Turn:
    """What a turn's claims are checked against: its call's arguments, and the episode so far."""

    case: Case
    notes: Notes
    given: dict[str, Any]

    def false_claim(self, thought: str) -> str | None:
        said = "\n".join([thought, self.given.get("summary", ""), self.given.get("reason", "")])
        for pattern, holds in _CLAIMS.items():
            for found in re.finditer(rf"(?m)(?:^|(?<=[.!] )){pattern}", said):
                if not holds(self, *found.groups()):
                    return found[0]
        return None

    def replied(self, *starts: str) -> bool:
        return self.notes.reply.startswith(starts)

    def ran(self, pattern: str) -> bool:
        """Whether the latest script or verification, or a trial run since, matches `pattern`."""
        return any(re.search(pattern, output) for output in (self.notes.run, self.notes.trial))

    def is_verified(self) -> bool:
        return self.notes.run.startswith("PASSED") and not self.notes.unverified

    def printed(self, pattern: str) -> bool:
        """Whether a line of the latest failure, or else of the issue, starts with the pattern."""
        shown = f"{self.notes.failure or self.case.task.issue}\n{self.notes.trial}"
        return bool(re.search(rf"(?m)^(?:  )?{pattern}", shown))

    def got(self, value: str, wanted: str | None) -> bool:
        """Whether the latest failure, or else the issue, has the value, and a check the other."""
        issue, notes = self.case.task.issue, self.notes
        is_got = self.printed(rf"AssertionError: got {re.escape(value)}$") or (
            not notes.failure and is_named(value, issue)
        )
        return is_got and is_named(wanted or "", notes.reproducer or issue) if wanted else is_got

    def is_suspect(self, name: str, rank: str) -> bool:
        return [suspect.name for suspect in self.notes.suspects[int(rank) - 1 :][:1]] == [name]

    def probed(self, line: str, facts: str) -> bool:
        last = {name: value for at, name, value in values_in(self.notes.trial) if at == line}
        return all(last.get(name) == value for name, value in re.findall(_VALUE, facts))

    def line(self, number: str) -> str:
        """The text of that line, in the file that the call names."""
        return "".join(self.text().split("\n")[int(number) - 1 : int(number)])

    def text(self) -> str:
        try:
            return open_file(self.notes.tree, self.given.get("file_path", ""))[1].text
        except Refusal:
            return ""

    def is_at(self, name: str | None, number: str) -> bool:
        if not self.text():
            return f"{number}:" in self.notes.context
        if name:
            return name.rpartition(".")[2] in words(self.line(number))
        return bool(re.search(rf"\b{number}\b", self.notes.context))

    def uses(self, owner: str | None, name: str) -> bool:
        tree = self.notes.tree
        if owner and (alike := definitions(tree).get(owner)):
            return any(name in names_read(tree[d.path], range(d.first, d.last + 1)) for d in alike)
        return any(name in names_read(tree[path], seen) for path, seen in self.notes.seen.items())

    def has_cause(self, named: str) -> bool:
        if "old_str" not in self.given:
            return True
        before = self.text()
        after = before.replace(self.given["old_str"], self.given["new_str"], 1)
        return cause(before, after).lower() == named.lower()

    def changes(self, old: str = "", new: str = "") -> bool:
        """Whether the turn's edit has `old` before and `new` after. True if it makes no edit."""
        return old in self.given.get("old_str", old) and new in self.given.get("new_str", new)


_CODE = r"`([^`\n]+)`"
_VALUE = rf"{_CODE} is {_CODE}"
_CAUSE = "|".join(CAUSES)
_AFTER_QUOTE = rf"(?:(?<=`\. )|(?:{_CAUSE}|A case is not handled): )"
_SCRIPT_PASSES = r"\A(The|\w+: the) (script|code) exits 0"
_SCRIPT_FAILS = r"\A(The|FAILED: the) (script|code) (?!exits 0)"
_TESTS = r"(?:All (?:the )?|The )?(?:nearby )?(?:[Tt]ests|[Cc]hecks)"
_PASS = r"(?: now| all)? pass(?:e[sd])?(?: now)?[.,!]"
_CLAIMS: dict[str, Callable[..., object]] = {
    # The last reply.
    r"That call was malformed\.": lambda t: t.notes.turns and not t.notes.tool,
    r"That call was refused\.": lambda t: t.replied("Error: "),
    r"Nothing matches\.": lambda t: t.replied("No matches", "No files"),
    r"That text is not in the file\.": lambda t: t.replied("Error: old_str is not in"),
    r"That text matches more than once\.": lambda t: t.replied("Error: old_str matches"),
    r"That changes nothing\.": lambda t: t.replied("Error: new_str is the same"),
    r"A failing script must come first\.": lambda t: t.replied(
        f"Error: call {CREATE_REPRODUCER.name}"
    ),
    r"It is not verified yet\.": lambda t: t.notes.verdict != "PASSED",
    r"The edit is in\.": lambda t: t.notes.tree != t.case.task.tree or t.notes.kind == "edit",
    re.escape(SPENT): lambda t: t.notes.run.endswith(SPENT),
    # How the checks went.
    rf"(?:The|My) (?:script|reproducer){_PASS}": lambda t: t.ran(_SCRIPT_PASSES),
    r"The script passes, but a nearby test fails\.": lambda t: t.ran(
        r"\A.* tests (that \w+ )?fail"
    ),
    rf"{_TESTS}{_PASS}": lambda t: t.is_verified() or t.notes.trial.startswith("PASSED"),
    rf"(?:The v|V)erification{_PASS}": _Turn.is_verified,
    r"(?:It passed|Fixed and verified)\.": lambda t: t.notes.verdict == "PASSED",
    r"(?:It|The script|The reproducer) still fails\.": lambda t: t.ran(
        rf"\AFAILED|{_SCRIPT_FAILS}"
    ),
    r"The script fails\.": lambda t: t.ran(_SCRIPT_FAILS),
    r"The nearby tests pass, (\d+) in all\.": lambda t, count: f" {count} nearby" in t.notes.run,
    r"That run passes, with (\d+) passed\.": lambda t, n: t.ran(rf"\APASSED: {n} passed"),
    r"That run fails, and\b": lambda t: t.notes.trial.startswith("FAILED"),
    r"`(\S+\.py::\S+)` fails\.": lambda t, test: test in t.notes.failure + t.notes.trial,
    r"Verification fails\.": lambda t: t.notes.run.startswith("FAILED"),
    r"My edit did not (?:help|fix it)\.": lambda t: t.ran(r"\AFAILED|\AThe code (?!exits 0)"),
    r"(\d+) fixes failed\b": lambda t, count: int(count) == t.notes.failed_fixes,
    r"That failure comes from my script\b": lambda t: t.case.fails_by_itself(t.notes.reproducer),
    r"It contradicts the issue\.": lambda t: t.case.planted or "test" not in t.given,
    # What a failure printed.
    r"(?:It returns|The check gets) (None|True|False|[-\d'\"(\[{].{0,23}?)\.(?= |$)": (
        lambda t, value: (
            not t.ran("AssertionError: got ") or t.ran(rf"got {re.escape(value)}(\n|\. |\Z)")
        )
    ),
    rf"The check gets {_CODE}(?:, and expects {_CODE})?\.": _Turn.got,
    rf"The run ends in {_CODE}\.": lambda t, error: (
        error in f"{t.notes.failure or t.case.task.issue}\n{t.notes.trial}"
    ),
    r"When line (\d+) last runs, ((?:`[^`\n]+` is `[^`\n]+`(?: and )?)+)\.": _Turn.probed,
    r"That would explain the (?:error about )?`(\w+)`\.": lambda t, name: (
        name in (t.notes.failure or t.case.task.issue)
    ),
    r"It raises (\w+)\.": lambda t, error: (
        t.printed(rf"[\w.]*{error}\b") or f"raise {error}" in t.notes.context
    ),
    r"The result is wrong\.": lambda t: not t.notes.failure or t.printed(".*AssertionError"),
    r"No error is raised\.": lambda t: not t.printed(r"(?!AssertionError)\w+Error\b"),
    r"A value is None\.": lambda t: t.printed(".*None"),
    r"That object has no `(\w+)`\.": lambda t, name: t.printed(rf".*has no attribute '{name}'"),
    r"`(\w+)` does not exist\.": lambda t, name: name in t.notes.context,
    r"`(\w+)` may be `(\w+)`\.": lambda t, *names: all(name in t.notes.context for name in names),
    # Where code is, and what it uses.
    rf"The issue (?:mentions|expects) {_CODE}[,.]": lambda t, text: text in t.case.task.issue,
    r"`(\w+)` appears above\b": lambda t, name: name in words(t.notes.context),
    r"`(\S+)` is suspect (\d+)\b": _Turn.is_suspect,
    r"I see nothing in `(\w+)` that\b": lambda t, name: re.search(
        rf"(?m)^\d+:.*\b(?:def|class) {name}\b", t.notes.context
    ),
    r"The search puts `(\w+)` at line (\d+) of (\S+)\.(?= |$)": lambda t, name, line, path: (
        re.search(rf"(?m)^{re.escape(path)}:{line}:.*{name}", t.notes.context)
    ),
    r"The listing has (\S+)\.(?= |$)": lambda t, path: is_named(path, t.notes.context),
    r"The project has no code at (\S+),": lambda t, path: (
        not (path in t.notes.tree and t.notes.tree[path].data)
    ),
    r"(?:It|`([\w.]+)`) is at line (\d+)\.": _Turn.is_at,
    r"The traceback (?:also )?names line (\d+)\.": lambda t, line: (
        int(line) in t.notes.traced.get(t.given.get("file_path"), [int(line)])
    ),
    r"(?:It|Earlier code|`(\w+)`) uses `(\w+)`(?:\. Find it\.|, so the fault)": _Turn.uses,
    # What an edit does.
    rf"Line (\d+) is {_CODE}\.": lambda t, number, code: not t.text() or code in t.line(number),
    rf"The likely cause: ((?i:{_CAUSE}))\.": _Turn.has_cause,
    rf"Try {_CODE} in place of {_CODE}\.": lambda t, new, old: t.changes(old, new),
    rf"Try (?:adding|rewriting it around) {_CODE}": lambda t, code: t.changes(new=code),
    rf"Try it without {_CODE}\.": _Turn.changes,
    rf"Look at {_CODE}\.": lambda t, code: "old_str" not in t.given or code in t.text(),
    rf"({_CAUSE}): `": _Turn.has_cause,
    rf"{_AFTER_QUOTE}{_CODE} should be {_CODE}\.": _Turn.changes,
    rf"{_AFTER_QUOTE}?{_CODE} (?:is missing|belongs here)\.": lambda t, code: t.changes(new=code),
    r"A step is missing\.": lambda t: (
        len(t.given.get("new_str", "-")) > len(t.given.get("old_str", ""))
    ),
    rf"{_CODE} does not belong(?: here)?\.": _Turn.changes,
}
"""Each claim's pattern, matched at a sentence's start, and the check that supports it."""
