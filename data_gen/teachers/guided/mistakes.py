"""The guided teacher's deliberate mistakes. Each is only a candidate until its call has run."""

import ast
import random
import re
from collections.abc import Iterator
from dataclasses import replace

from fixloop.agent.calls import read_turn, write_turn
from fixloop.agent.policy import Action
from fixloop.agent.tools.create_reproducer import CREATE_REPRODUCER
from fixloop.agent.tools.edit_file_replace import EDIT_FILE_REPLACE
from fixloop.agent.tools.find_files import FIND_FILES
from fixloop.agent.tools.search_code import SEARCH_CODE, search_code
from fixloop.agent.tools.verify_fix import VERIFY_FIX
from fixloop.agent.tools.view_file import VIEW_FILE
from fixloop.agent.trajectory import Call, Message
from fixloop.data_gen.teachers.edits import change
from fixloop.source.syntax import parse, words
from fixloop.source.tree import File, Tree

_WRONG_TOOL_NAMES = {
    SEARCH_CODE.name: ("search", "grep"),
    VIEW_FILE.name: ("read_file", "open_file"),
    FIND_FILES.name: ("list_files", "glob"),
    CREATE_REPRODUCER.name: ("run_script", "reproduce"),
    EDIT_FILE_REPLACE.name: ("edit_file", "str_replace"),
    VERIFY_FIX.name: ("run_checks", "verify"),
}
_WRONG_ARGUMENT_NAMES = {
    "query": "text",
    "file_path": "path",
    "start_line": "line",
    "script_code": "code",
    "old_str": "old",
    "new_str": "replacement",
}


def malformed(meant: Action, chance: random.Random) -> Action:
    """The same turn with a wrong name, a wrong or missing argument, broken JSON, or no call."""
    assert isinstance(meant.call, Call)
    tool, given = meant.call.tool, meant.call.arguments
    calls = [Call.of(chance.choice(_WRONG_TOOL_NAMES.get(tool, ("finish",))), given)]
    if names := [name for name in given if name in _WRONG_ARGUMENT_NAMES]:
        name = chance.choice(names)
        renamed = {_WRONG_ARGUMENT_NAMES[name] if k == name else k: v for k, v in given.items()}
        calls += [Call.of(tool, renamed), Call.of(tool, dict(list(given.items())[1:]))]
    text = write_turn(Message(role="assistant", content=meant.thought, tool_calls=(meant.call,)))
    unreadable = [Action(*read_turn(written)) for written in (text[:-1], meant.thought)]
    return chance.choice([*(replace(meant, call=call) for call in calls), *unreadable])


def empty_search(tree: Tree, name: str, chance: random.Random) -> str | None:
    """A likely query for the definition that finds nothing."""
    queries = [f"def {name}", f"class {name}", f"def get_{name}", f"def {name}s", f"def {name}()"]
    chance.shuffle(queries)
    return next((query for query in queries if search_code(tree, query) == "No matches."), None)


def unchecked_scripts(script: str) -> Iterator[str]:
    """The script with a print in place of its check, then without the check."""
    module = parse(script)
    if module and len(module.body) > 1:
        *steps, check = module.body
        start = "\n".join(script.split("\n")[: check.lineno - 1])
        if isinstance(check, ast.Assert):
            shown = check.test.left if isinstance(check.test, ast.Compare) else check.test
            yield f"{start}\nprint({ast.unparse(shown)})"
        yield start
        yield "\n".join(ast.unparse(s) for s in steps if isinstance(s, ast.Import | ast.ImportFrom))


def broken_scripts(script: str, chance: random.Random) -> list[str]:
    """The script without one of its imports, with one misspelt, or cut short."""
    lines = script.split("\n")
    found = [script[:-1]] if script.endswith((")", "]", "'")) else []
    for at, line in enumerate(lines):
        if line.startswith(("import ", "from ")):
            keyword, module, *rest = line.split(" ")
            for instead in ([], [" ".join([keyword, f"{module}s", *rest])]):
                found.append("\n".join([*lines[:at], *instead, *lines[at + 1 :]]))
    chance.shuffle(found)
    return found


def unmatched(file: File, line: int, old: str, new: str, chance: random.Random) -> tuple[str, str]:
    """The edit with its text miscopied, so that it matches nowhere."""
    miscopies = [(f"{line}:{old}", f"{line}:{new}"), (f"{old};", f"{new};")]
    for right, wrong in ((" ", ""), ("'", '"'), ('"', "'"), ("self.", ""), ("_", "")):
        miscopies.append((old.replace(right, wrong), new.replace(right, wrong)))
    return chance.choice(
        [(a, b) for a, b in miscopies if a not in file.text and a != b] or miscopies
    )


def ambiguous(file: File, old: str, new: str) -> tuple[str, str] | None:
    """The edit with too little text around it, so that it matches twice."""
    before, removed, added, after = change(old, new)
    starts = [found.start() for found in re.finditer(r"\b\w|\Z", before)]
    ends = [0, *(found.end() for found in re.finditer(r"\w\b", after)), len(after)]
    pieces = [(before[start:], after[:end]) for start in starts for end in ends]
    texts = [(left + removed + right, left + added + right) for left, right in pieces]
    texts.sort(key=lambda pair: -len(pair[0]))
    texts += [(word, new) for word in words(old)]
    return next(((a, b) for a, b in texts if a.strip() and a != b and file.text.count(a) > 1), None)
