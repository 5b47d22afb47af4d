"""Reads what a `bash` call did: the files that it changed, the lines it showed, its checks."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from fixloop.agent.tools.bash import BASH
from fixloop.agent.tools.state import ToolState
from fixloop.runtime.workspace import Workspace
from fixloop.sandbox import WORK
from fixloop.source.syntax import words
from fixloop.source.tree import File, Tree
from fixloop.tasks.task import Task

_PYTHON_FILE = re.compile(r"[\w./-]+\.py\b")
_RUNS_PYTHON = re.compile(r"(?:^|[\s;&|(/])(?:python[\d.]*|pytest)(?:\s|$)")


def changes_files(reply: str) -> bool:
    return " Changed " in reply.partition("\n")[0]


def tree_after(task: Task, tree: Tree, command: str) -> dict[str, File]:
    """Runs the command again, since its reply names the changed files but not their text."""
    workspace = Workspace(task)
    workspace.tree = dict(tree)
    BASH.handler(ToolState(workspace, view_lines=2, enforces_order=False), command=command)
    return workspace.tree


def python_exit(command: str, reply: str) -> str | None:
    """The exit code of a command that runs Python, or None for any other."""
    found = re.match(r"Exit (-?\d+)\.", reply)
    return found[1] if found and _RUNS_PYTHON.search(command) else None


def files_in(text: str, tree: Tree) -> Iterator[str]:
    """The project's Python files that the text names, from the root or from a folder."""
    named = tuple({f"/{path.removeprefix('./')}" for path in _PYTHON_FILE.findall(text)})
    return (path for path in tree if f"{WORK}/{path}".endswith(named) and tree[path].is_text)


def guessed_files(command: str, tree: Tree, context: str) -> Iterator[str]:
    """The files in a command whose names the context lacks. `ls` shows no whole paths."""
    known = {"__init__", *words(context)}
    return (p for p in files_in(command, tree) if not {*words(PurePosixPath(p).stem)} <= known)


def lines_shown(file: File, context: str) -> set[int]:
    return {n for n, line in enumerate(file.lines, 1) if line.strip() and line.strip() in context}
