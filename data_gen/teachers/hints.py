"""Graded hints for a model teacher. The model sees one, but the stored trajectory omits it."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from fixloop.agent.policy import Action, Policy
from fixloop.agent.tools.toolsets import TOOLS
from fixloop.agent.trajectory import Call, Message
from fixloop.audit.looks import strings_of
from fixloop.data_gen.case import Case
from fixloop.data_gen.teachers.edits import differences
from fixloop.data_gen.teachers.grounding import unseen
from fixloop.data_gen.teachers.notes import Notes
from fixloop.data_gen.templating import TEMPLATES
from fixloop.source.patch import changed_paths
from fixloop.source.syntax import words
from fixloop.tasks.overlap import changed_functions

TRIES = 3
_ADMISSION = re.compile(
    r"(?i)\b(?:hint(?:s|ed|ing)?|answer key|pretend\w*"
    r"|(?:reference|given|provided|supplied) (?:fix|patch|solution|answer)"
    r"|(?:I (?:was|am|have been)|I['\u2019](?:m|ve been)|we (?:were|are|have been))(?: already)?"
    r" (?:told|given|informed|tipped)"
    r"|(?:the|my|your|our|this|these|those|per|private|secret|hidden) notes?"
    r"|notes? (?:says?|said|tells?|told|points?|gives?|gave)"
    r"|(?:per|according to|from) (?:the|my|your) prompt"
    r"|(?:prompt|instructions?|user|you)(?: has| have)?(?: already)?"
    r" (?:give[sn]?|gave|reveal(?:s|ed)?|provide[sd]?|contains?|shows?|names?|says?|tells?)"
    r"(?: me| us)? (?:where|the (?:\w+ )?(?:fix|answer|solution|patch|location|line|bug))"
    r"|(?:not|never|\w+n['\u2019]t)(?: (?:supposed|allowed|meant) to)? (?:mention|disclose|let on)"
    r"|as (?:if|though) I|as (?:suggested|instructed)|(?:user|you) (?:said|told|suggested))\b"
)
_QUOTED_WORDS = 3
"""How many words around an admission must be in context too, for it to count as a quotation."""
_PROSE_TOOLS = {name for name, tool in TOOLS.items() if tool.kind in ("end", "report")}
_OWN_WORDS = re.compile(r"(?i)\btype[ -]hint(?:s|ed)?\b")


class HintLeaked(Exception):
    """Every sample of a turn leaked the hint. The message says how the last one did."""


class _Fault(NamedTuple):
    path: str
    lines: list[int]
    old: list[str]
    new: list[str]


class HintedPolicy:
    """Adds a hint to a policy's prompt, and resamples any turn that leaks it.

    Level 1 names the file and the function, 2 adds the faulty lines, and 3 the fix.
    """

    def __init__(self, new_policy: Callable[[int], Policy], seed: int, case: Case, level: int):
        self._new_policy, self._seed, self._policy = new_policy, seed, new_policy(seed)
        self._notes, self._level = Notes(case.task), level
        tree = case.task.tree
        changed = changed_paths(tree, case.fixed)
        self._paths = [path for path in changed if path in tree]
        created = {path: case.fixed[path] for path in changed if path not in tree}
        # The names of new files and functions are the model's to choose, so they betray nothing.
        places = (re.split(r"::(?:.*\.)?", name) for name in changed_functions(tree, case.fixed))
        self._functions = [n for path, n in places if path in tree and n in words(tree[path].text)]
        self._faults = [
            _Fault(
                path,
                found.targets(tree[path]),
                tree[path].lines[found.start : found.end],
                found.lines,
            )
            for path in self._paths
            if path in case.fixed
            for found in differences(tree[path], case.fixed[path])
        ]
        self._text = TEMPLATES.get_template("hint.md.jinja").render(
            level=level,
            paths=self._paths,
            functions=self._functions,
            faults=self._faults,
            created=created,
        )

    def act(self, messages: Sequence[Message]) -> Action | None:
        self._notes.follow(messages)
        system, issue, *rest = messages
        told = [system, Message(role="user", content=f"{issue.content}\n\n{self._text}"), *rest]
        for _ in range(TRIES):
            move = self._policy.act(told)
            if move is None or not (how := next(self._leaks(move), None)):
                return move
            self._seed += 1
            self._policy = self._new_policy(self._seed)
        raise HintLeaked(f"turn {self._notes.turns + 1}: {how}")

    def _leaks(self, move: Action) -> Iterator[str]:
        context = self._notes.context
        calls = (move.call,) if isinstance(move.call, Call) else ()
        said = "\n".join([move.thought, *(text for call in calls for text in strings_of(call))])
        prose = [move.thought]
        for call in calls:
            for text in strings_of(call):
                prose += [text] if call.tool in _PROSE_TOOLS else re.findall(r"#.*", text)
        admitted = [found for text in prose for found in _unquoted(text, context)]
        # In code, a project's own name `hint` does not leak the hint.
        in_code = _ADMISSION.findall(_OWN_WORDS.sub("", said))
        admitted += [found for found in in_code if found.lower() not in context.lower()]
        yield from (f"it says {found!r}" for found in admitted)
        for name in (*self._functions, *(PurePosixPath(path).stem for path in self._paths)):
            # A plain word, such as `get`, counts only where it is written as code.
            pattern = rf"\b{re.escape(name)}\b"
            as_code = pattern if "_" in name else rf"[`./]{pattern}|{pattern}[`(]|{pattern}\.py"
            if re.search(as_code, said) and not re.search(pattern, context):
                yield f"it names {name}"
        for fault in self._faults if self._level > 1 else []:
            if self._notes.seen[fault.path].isdisjoint(fault.lines):
                code = [text for line in (*fault.old, *fault.new) if len(text := line.strip()) > 8]
                yield from (f"it quotes {c!r}" for c in code if c in said and c not in context)
                given = calls[0].function.arguments if calls else ""
                for line in fault.lines:
                    pattern = rf"(?i)(?:\bline |_line\": ){line}\b"
                    is_named = re.search(pattern, f"{move.thought}\n{given}")
                    if is_named and line > 1 and not re.search(rf"\b{line}\b", context):
                        yield f"it names line {line}"
        turn = Message(role="assistant", content=move.thought, tool_calls=calls)
        yield from (f"it uses {what}" for what in unseen(turn, self._notes))


def _unquoted(text: str, context: str) -> Iterator[str]:
    """The mentions of a hint in the text, less those in a phrase or code quoted from context."""

    def spoken(part: str) -> list[str]:
        return re.findall(r"\w+", part.lower())

    if text.startswith("#") and text in context:
        return
    text = re.sub(r"`([^`]+)`", lambda code: "``" if code[1] in context else code[0], text)
    text, shown = _OWN_WORDS.sub(lambda own: re.sub("[ -]", "_", own[0]), text), spoken(context)
    for found in _ADMISSION.finditer(text):
        first, size = len(spoken(text[: found.start()])), len(spoken(found[0])) + _QUOTED_WORDS
        starts = range(max(first - _QUOTED_WORDS, 0), first + 1)
        phrases = (spoken(text)[start : start + size] for start in starts)
        if not any(
            len(p) == size and f" {' '.join(p)} " in f" {' '.join(shown)} " for p in phrases
        ):
            yield found[0]
