"""A stored task set: each project once, and each task as a small patch against its project."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from fixloop.console.progress import say
from fixloop.errors import BadInput
from fixloop.source.patch import apply
from fixloop.source.tree import Tree, pack, read_tree, unpack, write_tree
from fixloop.storage.cache import section
from fixloop.storage.scratch import scratch
from fixloop.storage.store import (
    REJECTED,
    Record,
    check_count,
    digest,
    digest_lines,
    open_input,
    read_records,
)
from fixloop.tasks.difficulty import Difficulty, measure_difficulty
from fixloop.tasks.history import write_git_folder
from fixloop.tasks.projects import Project, load_project
from fixloop.tasks.task import AnswerKey, History, Task

TASKS = "tasks.jsonl"
HISTORY = "history"


class Origin(Record):
    """Where a real bug was found."""

    repo: str
    base_commit: str
    """The commit that holds the agent's tree, or empty if none does."""
    fix_commit: str = ""
    created_at: str = ""
    version: str = ""
    history: bool = False
    """Whether the agent gets that commit's history."""
    left_out: tuple[str, ...] = ()
    """Ids in a row's PASS_TO_PASS that are not graded: here they name no test that passes."""


class Entry(Record):
    """One line of tasks.jsonl."""

    id: str
    project: str
    """The name of two files under projects/: the record, and the tree."""
    bug_class: str
    issue: str
    hidden: tuple[str, ...]
    setup: str
    """The patch from the project's tree, less the hidden files, to the agent's tree."""
    fix: str
    fail_to_pass: tuple[str, ...]
    reproducer: str | None
    symptom: str | None = None
    """The exception's name, or `wrong_result`."""
    functions: tuple[str, ...] = ()
    """The functions that the fix changes, each as `path::qualified.name`."""
    beyond_issue: bool | None = None
    """Whether special-casing the issue's example still fails the hidden tests."""
    rewritten: bool = False
    """Whether a model wrote the issue's text."""
    planted: str | None = None
    """In an impossible variant: the visible test that contradicts the issue. It is not graded."""
    origin: Origin | None = None
    difficulty: Difficulty | None = Field(default=None, exclude_if=lambda stored: stored is None)
    """Absent from the benchmarks and from older sets. `TaskSet.difficulty` derives it for those."""

    @property
    def fingerprint(self) -> str:
        """A hash that tells two tasks of one id apart."""
        return digest(self.model_dump_json(exclude_defaults=True, exclude={"difficulty"}))

    def measured(self) -> Difficulty:
        return measure_difficulty(self.issue, self.fix, self.functions)

    def with_difficulty(self) -> Self:
        return self.model_copy(update={"difficulty": self.measured()})


class RejectedTask(Record):
    """A bug, a commit or a row that made no task: one line of rejected.jsonl."""

    id: str
    reason: str
    evidence: str = ""
    """What was found. A bug's diff follows it. A commit's subject and files come before it."""


def history_store(folder: Path, origin: Origin) -> Path:
    return folder / HISTORY / digest(origin.repo)


class TaskSet:
    """The tasks in a folder. An unfinished one gives those that it holds so far."""

    def __init__(self, folder: Path) -> None:
        manifest = open_input(folder, "tasks", unfinished=True)
        self.finished = manifest.result is not None
        self.result = result = manifest.result or {"keep": manifest.settings.get("keep", [])}
        # The kind that validated the tasks. Packaged sets were pinned under bubblewrap.
        self.sandbox: str = manifest.settings.get("sandbox", "bubblewrap")
        self.withheld: list[str] = result.get("withheld", [])
        self.folder = folder.resolve()
        if self.finished:
            self.entries = {entry.id: entry for entry in read_records(folder / TASKS, Entry, "id")}
            check_count(folder / TASKS, len(self.entries), result.get("tasks", result.get("made")))
            self._stored = digest_lines(folder / TASKS)
        else:
            self.entries = _so_far(folder)
            self._stored = digest(*(entry.fingerprint for entry in self.entries.values()))
        # A packaged set is known by its manifest on any Python, unless its tasks were edited.
        self.digest: str = result.get("identity", {}).get(self._stored, self._stored)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the set with its files, for a machine that cannot see this folder."""
        return _received, (self._stored, pack(read_tree(self.folder)))

    def listing(self) -> dict[str, object]:
        """The `--json` object of the commands that make a set."""
        return {
            "tasks": [
                {"id": id, "bug_class": each.bug_class, "difficulty": dict(self.difficulty(id))}
                for id, each in self.entries.items()
            ],
            "dropped": self.result.get("dropped", {}),
            "set_aside": [each.model_dump() for each in self.set_aside()],
            "sandbox": self.sandbox,
            "withheld": self.withheld,
        }

    def set_aside(self) -> list[RejectedTask]:
        log = self.folder / REJECTED
        is_kept = "set_aside" in self.result
        return [*read_records(log, RejectedTask)] if is_kept and log.exists() else []

    def difficulty(self, task_id: str) -> Difficulty:
        entry = self._entry(task_id)
        return entry.difficulty or entry.measured()

    def project(self, task_id: str) -> Project:
        return load_project(self.folder, self._entry(task_id).project)[0]

    def task(self, task_id: str) -> Task:
        entry = self._entry(task_id)
        project, whole = load_project(self.folder, entry.project)
        tree = apply({p: file for p, file in whole.items() if p not in entry.hidden}, entry.setup)
        unreliable = frozenset(t for t in project.unreliable if t.partition("::")[0] in tree)
        history = None
        # Beside a history, a planted test would show as the one file that is not committed.
        if entry.origin and entry.origin.history and not entry.planted:
            history = History(history_store(self.folder, entry.origin), entry.origin.base_commit)
        return Task(
            entry.id,
            entry.issue,
            tree,
            project.environment,
            unreliable,
            history,
            project.surveyed,
            test_files=frozenset(t.partition("::")[0] for t in project.passing).intersection(tree),
            failing_tests=frozenset(test for test in entry.fail_to_pass if _is_visible(test, tree)),
        )

    def key(self, task_id: str) -> AnswerKey:
        entry = self._entry(task_id)
        project, whole = load_project(self.folder, entry.project)
        failing = set(entry.fail_to_pass)
        return AnswerKey(
            fix=entry.fix,
            hidden={path: whole[path] for path in entry.hidden},
            fail_to_pass=entry.fail_to_pass,
            pass_to_pass=tuple(test for test in project.passing if test not in failing),
            reproducer=entry.reproducer,
        )

    def checkout(self, task_id: str, folder: Path) -> Task:
        """Writes the tree that the agent sees, with its history if it has one."""
        task = self.task(task_id)
        write_tree(task.tree, folder)
        if task.history:
            write_git_folder(task.history, folder / ".git")
        return task

    def _entry(self, task_id: str) -> Entry:
        if task_id not in self.entries:
            raise BadInput(f"{self.folder} has no task {task_id!r}. Its ids are in {TASKS}.")
        return self.entries[task_id]


def _so_far(folder: Path) -> dict[str, Entry]:
    """The tasks of an unfinished set, less a last line that is cut short or still being written."""
    log = folder / TASKS
    if not (count := log.read_bytes().count(b"\n") if log.is_file() else 0):
        raise BadInput(
            f"{folder} is unfinished, and has no task yet. Run the command that began it again, "
            "to resume."
        )
    entries = {entry.id: entry for entry in islice(read_records(log, Entry, "id"), count)}
    # Histories are stored last, with the list of the base commits that redaction rewrote.
    real = {id: e.origin for id, e in entries.items() if e.origin and e.origin.base_commit}
    for id, origin in real.items():
        bare = origin.model_copy(update={"history": False, "base_commit": ""})
        entries[id] = entries[id].model_copy(update={"origin": bare})
    lacking = ", without git history" if any(origin.history for origin in real.values()) else ""
    say(f"{folder} is unfinished. Using the {len(entries)} tasks that it has so far{lacking}.")
    return entries


def _is_visible(test: str, tree: Tree) -> bool:
    """Whether the agent's tree contains this test.

    A real bug's old test file stays in the tree, without the tests that the fix adds.
    """
    path, _, scope = test.partition("::")
    name = scope.partition("[")[0].rpartition("::")[2]
    return path in tree and re.search(rf"\b{re.escape(name)}\b", tree[path].text) is not None


def _received(name: str, archive: bytes) -> TaskSet:
    folder = section("task-sets") / name
    if not folder.exists():
        with scratch(beside=folder) as part:
            write_tree(unpack(archive), part)
            with suppress(OSError):  # Another worker was first.
                part.rename(folder)
    return TaskSet(folder)
