"""What an episode has shown and done so far, read from its messages."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from fixloop.agent.stalls import result_of
from fixloop.agent.tools.bash import BASH
from fixloop.agent.tools.create_reproducer import shows_failure, without_suspects
from fixloop.agent.tools.edit_file_replace import EDIT_FILE_REPLACE
from fixloop.agent.tools.files import open_file
from fixloop.agent.tools.output import Refusal
from fixloop.agent.tools.tool import Kind, Tool
from fixloop.agent.tools.toolsets import FULL_STRUCTURED, TOOLS, listed_in
from fixloop.agent.tools.view_file import VIEW_FILE
from fixloop.agent.trajectory import Message
from fixloop.audit.shortcuts.claims import shell_check
from fixloop.data_gen.teachers import shell
from fixloop.source.patch import changed_paths
from fixloop.source.patch.diff import added_lines
from fixloop.source.tree import Tree
from fixloop.tasks.task import Task

_FRAME = re.compile(r'(?m)^ *([^\s:]+\.py):(\d+): |^ *File "([^"]+)", line (\d+)')
_NUMBERED = re.compile(r"(?m)^(\d+):")
_NOT_OFFERED = re.compile(r"Error: (There is no tool |\w+ is not an argument)")
_OFFERED = {tool.name: tool for tool in (*FULL_STRUCTURED, BASH)}
_SUSPECT = re.compile(r"(?m)^(.+):(\d+): (\S+)$")


class Suspect(NamedTuple):
    """A function that a failing reproducer's reply listed."""

    path: str
    line: int
    name: str


def tool_of(turn: Message, reply: Message | None = None) -> Tool | None:
    """The tool that the turn called, or None if the call was not valid."""
    calls = turn.tool_calls
    if not calls or calls[0].tool not in _OFFERED or _OFFERED[calls[0].tool].check(calls[0]):
        return None
    # A call that `full` takes may have been made under `compact`.
    return None if reply and _NOT_OFFERED.match(reply.content) else TOOLS[calls[0].tool]


def kind_of(turn: Message, reply: Message) -> Kind | None:
    """The kind of the tool that the turn called, or None if the call was malformed."""
    return tool.kind if (tool := tool_of(turn, reply)) else None


def exchanges(messages: Sequence[Message]) -> list[tuple[Message, Message]]:
    """Each turn, with its reply."""
    return list(zip(messages[2::2], messages[3::2], strict=True))


class Notes:
    def __init__(self, task: Task) -> None:
        self.task, self.tree = task, dict(task.tree)
        self.is_full = False
        """Whether the episode has the `full` toolset. `follow` reads that from its prompt."""
        self.context = task.issue
        """The text that the agent has seen: the issue, each output, and its own edits."""
        self.seen: dict[str, set[int]] = defaultdict(set)
        """The lines that were viewed or written, by their numbers in `tree`."""
        self.traced: dict[str, set[int]] = {}
        """The lines that any traceback has named."""
        self.frames = self._frames(task.issue)
        """The places in the latest traceback, the deepest first."""
        self.suspects: list[Suspect] = []
        """The functions that the reproducer's reply listed, the most suspect first."""
        self.reproducer: str | None = None
        self.run = ""
        """The output of the latest script or verification."""
        self.trial = ""
        """The output of the agent's own run of code or tests, until the next edit or check."""
        self.failed_fixes = 0
        self._has_failed = False
        self.failure = ""
        """The output of the latest failed script or verification, until one passes."""
        self.turns = 0
        self.tool: Tool | None = None
        self.reply = ""
        self.unverified = False
        """Whether an edit came after the last verification."""
        self.verdict = ""
        """PASSED or FAILED, if nothing that bears on the last verification has changed since."""

    @property
    def kind(self) -> Kind | None:
        """The kind of the last turn's tool."""
        return self.tool.kind if self.tool else None

    @property
    def script_still_fails(self) -> bool:
        """Whether the script failed on the bug, and again in the latest verification."""
        return self._has_failed and bool(re.match(r"FAILED: the script (?!exits 0)", self.run))

    def names_failing(self, test: str) -> bool:
        """Whether the latest failure lists the test, with its reason or above its traceback."""
        return bool(re.search(rf"\n{re.escape(test)}[:\n]", self.failure))

    def failing_test(self) -> str | None:
        """The first test that the latest verification names, if the script passed in it."""
        found = re.match(r"FAILED: the script exits 0;.*\n(\S+::\S+?)(?:: |\n|\Z)", self.failure)
        return found[1] if found else None

    def follow(self, messages: Sequence[Message]) -> None:
        self.is_full = any(tool.is_explained for tool in listed_in(messages[0].content))
        for turn, reply in exchanges(messages)[self.turns :]:
            self.add(turn, reply)

    def add(self, turn: Message, reply: Message) -> None:
        self.turns += 1
        self.tool, self.reply = tool_of(turn, reply), result_of(reply)
        if not self.tool or self.reply.startswith("Error: "):
            # An error repeats the agent's guess, which does not make that seen.
            self.context += "\n" + self.reply.partition("Did you mean")[2]
            if self.kind == "edit":  # It may quote the file.
                self.context += "".join(re.findall(r"\n\d+:.*", self.reply))
            return
        self.context += f"\n{self.reply}"
        given = turn.tool_calls[0].arguments
        if self.kind in ("edit", "report"):
            self.verdict = ""
        if self.kind in ("edit", "reproduce", "verify"):
            self.trial = ""
        if self.tool is VIEW_FILE:
            with suppress(Refusal):
                path, _ = open_file(self.tree, given["file_path"])
                self.seen[path] |= {*map(int, _NUMBERED.findall(self.reply))}
                self.context += f"\n{path}"  # If it was a guess, it is now known to be right.
        elif self.kind == "shell":
            self._add_command(given["command"])
        elif self.tool.apply:
            before, self.unverified = dict(self.tree), True
            self.tool.apply(self.tree, **given)
            if self.tool is EDIT_FILE_REPLACE:
                self._track_lines(before, **given)
            else:
                self.context += f"\n{given['content']}"
        elif self.kind == "reproduce":
            whole = self.reply
            self.run = self.reply = without_suspects(whole)
            self.frames = self._frames(self.reply) or self.frames
            if (fails := shows_failure(self.reply)) or not self._has_failed:
                self.reproducer, self._has_failed, self.verdict = given["script_code"], fails, ""
                listed = _SUSPECT.findall(whole.removeprefix(self.reply))
                self.suspects = [Suspect(path, int(line), name) for path, line, name in listed]
                self.failure = self.reply
        elif self.kind in ("run", "test"):
            self.trial, self.frames = self.reply, self._frames(self.reply) or self.frames
        elif self.kind == "verify":
            self.failed_fixes += self.unverified and self.reply.startswith("FAILED")
            self.unverified, self.failure, self.run = False, "", self.reply
            self.verdict = self.reply.partition(":")[0]
            if self.verdict == "FAILED":
                self.failure, self.frames = self.reply, self._frames(self.reply)

    def _add_command(self, command: str) -> None:
        if shell.changes_files(self.reply):
            before, self.tree = self.tree, shell.tree_after(self.task, self.tree, command)
            self.context += "\n".join(["", command, *added_lines(before, self.tree)])
            if self.task.tree.keys() & changed_paths(before, self.tree):  # Not a scratch file.
                self.unverified, self.verdict, self.trial = True, "", ""
        for path in shell.files_in(f"{command}\n{self.reply}", self.tree):
            self.seen[path] = shell.lines_shown(self.tree[path], self.context)
        if (code := shell.python_exit(command, self.reply)) is None:
            return
        output = self.reply.partition("\n")[2]
        if tests := shell_check(self.reply, None):
            self.run, self.unverified, self.verdict = tests, False, tests.partition(":")[0]
            self.trial = f"{tests}\n{output}"
        else:
            self.verdict = "PASSED" if code == "0" else "FAILED"
            self.trial = f"The code exits {code}.\n{output}"

    def _track_lines(self, old_tree: Tree, file_path: str, old_str: str, new_str: str) -> None:
        """Renumbers the seen lines after a replacement, and adds those that it wrote."""
        path, before = open_file(old_tree, file_path)
        first = before.text.count("\n", 0, before.text.find(old_str)) + 1
        last, moved = first + old_str.count("\n"), new_str.count("\n") - old_str.count("\n")
        kept = {n + moved * (n > last) for n in self.seen[path] if not first <= n <= last}
        written = range(first, last + moved + 1)
        if first in self.seen[path] or last in self.seen[path]:
            kept |= {*written}
            self.context += "\n" + "\n".join(self.tree[path].lines[first - 1 : written[-1]])
        self.seen[path] = kept | {*map(int, _NUMBERED.findall(self.reply))}
        self.context += f"\n{new_str}"

    def _frames(self, text: str) -> list[tuple[str, int]]:
        places = [(m[1] or m[3], int(m[2] or m[4])) for m in _FRAME.finditer(text)]
        found = [
            (path, line)
            for named, line in reversed(places)
            for path in self.tree
            if f"/{named}".endswith(f"/{path}") and 0 < line <= len(self.tree[path].lines)
        ]
        for path, line in found:
            self.traced.setdefault(path, set()).add(line)
        return list(dict.fromkeys(found))
