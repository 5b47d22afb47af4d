"""Pins injected tasks in a manifest of releases, hashes and sites, to rebuild on any machine.

A rebuild runs no mutation operator, template or test, so a later fixloop makes the same tasks.
"""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from fixloop.data_gen.injection.bug import visible
from fixloop.data_gen.project import sources
from fixloop.data_gen.project.listing import collected, graded, ungraded_among
from fixloop.data_gen.sets.quoting import Piece, quote, unquote
from fixloop.errors import BadInput, MachineFault
from fixloop.source.patch import changed_paths, diff
from fixloop.source.pythons import PYTHON, installed
from fixloop.source.tree import Tree, pack
from fixloop.storage.store import Record, digest
from fixloop.tasks.projects import Project, load_project, save_project
from fixloop.tasks.task import EnvironmentLock
from fixloop.tasks.taskset import Entry, TaskSet

_COPIED = {"id", "bug_class", "hidden", "symptom", "functions", "beyond_issue"}


class PinnedTask(Record):
    id: str
    bug_class: str
    symptom: str | None
    functions: tuple[str, ...]
    beyond_issue: bool | None
    path: str
    span: tuple[int, int]
    """The range of the file's characters that the bug replaces."""
    text: tuple[Piece, ...]
    hidden: tuple[str, ...]
    fail_to_pass: tuple[int, ...]
    """Indices into the sorted list of graded tests."""
    issue: tuple[Piece, ...]
    """The issue, quoting the release's Python files. The reproducer quotes those and the issue."""
    reproducer: tuple[Piece, ...]


class PinnedProject(Record):
    source: str
    licence: str | None
    tree: str
    """The digest of the release's files."""
    environment: EnvironmentLock
    ungraded: tuple[str, ...]
    """Test functions that do not pass on every Python. All the others are graded."""
    unreliable: tuple[str, ...]
    tests: str
    """The digest of the graded tests' names."""
    tasks: tuple[PinnedTask, ...]


class Pinned(Record):
    """The manifest of a packaged set of injected tasks."""

    pythons: tuple[str, ...]
    """The versions on which each task was found to break the same tests."""
    projects: tuple[PinnedProject, ...]

    @property
    def identity(self) -> str:
        return digest(self.model_dump_json(exclude_defaults=True))

    def python(self) -> str:
        """The version to build for: fixloop's own, or else one that is installed."""
        usable = (version for version in self.pythons if version in installed())
        return PYTHON if PYTHON in self.pythons else next(usable, self.pythons[0])


def pin(tasks: TaskSet, task_ids: Collection[str], pythons: Sequence[str]) -> Pinned:
    """Pins tasks for a manifest. They must be injected ones, in releases or samples."""
    entries = [entry for entry in tasks.entries.values() if entry.id in task_ids]
    projects = []
    for name in sorted({entry.project for entry in entries}):
        project, tree = load_project(tasks.folder, name)
        if not project.source.startswith(("pypi:", "sample:")):
            raise BadInput(f"{project.name} cannot be pinned: it is not a release from PyPI.")
        listed = collected(tree, project.environment)
        ungraded = ungraded_among(listed, project.passing)
        tests = graded(listed, ungraded)
        own = (entry for entry in entries if entry.project == name)
        projects.append(
            PinnedProject(
                **project.model_dump(include={"source", "licence", "environment", "unreliable"}),
                tree=digest(pack(tree)),
                ungraded=ungraded,
                tests=digest(*tests),
                tasks=tuple(_pin_task(e, tasks.task(e.id).tree, tree, tests) for e in own),
            )
        )
    return Pinned(pythons=tuple(pythons), projects=tuple(projects))


def _pin_task(entry: Entry, buggy: Tree, tree: Tree, tests: Sequence[str]) -> PinnedTask:
    (path,) = changed_paths(visible(tree, entry.hidden), buggy)
    old, new = tree[path].data.decode(), buggy[path].data.decode()
    start = _alike(old, new)
    kept = _alike(old[start:][::-1], new[start:][::-1])
    code = _code(tree)
    return PinnedTask(
        **entry.model_dump(include=_COPIED),
        path=path,
        span=(start, len(old) - kept),
        text=quote(new[start : len(new) - kept], code),
        fail_to_pass=tuple(at for at, test in enumerate(tests) if test in entry.fail_to_pass),
        issue=quote(entry.issue, code),
        reproducer=quote(entry.reproducer or "", entry.issue + code),
    )


def _alike(old: str, new: str) -> int:
    """The length of the common prefix."""
    unlike = (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    return next(unlike, min(len(old), len(new)))


def rebuild(pinned: PinnedProject, python: str, folder: Path) -> list[Entry]:
    """Stores the project in the task set `folder`, and returns its tasks."""
    _, tree = sources.fetch(pinned.source)
    if digest(pack(tree)) != pinned.tree:
        raise MachineFault(
            f"The files of {pinned.source} are not those that the tasks were made from. "
            "Run `fixloop cache prune --all`, check which package index is in use, and retry."
        )
    lock = pinned.environment.model_copy(update={"python": python})
    tests = graded(collected(tree, lock), pinned.ungraded)
    if digest(*tests) != pinned.tests:
        raise MachineFault(
            f"pytest finds other tests in {pinned.source} here ({len(tests)} of them), so scores "
            "would not compare. Check the sandbox with `fixloop doctor`."
        )
    about = pinned.model_dump(include={"source", "licence", "unreliable"})
    project = Project(name=lock.name, environment=lock, passing=tests, **about)
    return list(_entries(pinned.tasks, tree, tests, save_project(folder, project, tree)))


def _entries(
    tasks: Sequence[PinnedTask], tree: Tree, tests: Sequence[str], stored_as: str
) -> Iterator[Entry]:
    code = _code(tree)
    for task in tasks:
        fixed = {task.path: tree[task.path]}
        old, (start, end) = tree[task.path].data.decode(), task.span
        new = old[:start] + unquote(task.text, code) + old[end:]
        buggy = {task.path: tree[task.path]._replace(data=new.encode())}
        issue = unquote(task.issue, code)
        yield Entry(
            **task.model_dump(include=_COPIED),
            project=stored_as,
            issue=issue,
            setup=diff(fixed, buggy),
            fix=diff(buggy, fixed),
            fail_to_pass=tuple(tests[at] for at in task.fail_to_pass),
            reproducer=unquote(task.reproducer, issue + code) or None,
        )


def _code(tree: Tree) -> str:
    return "\n".join(tree[path].text for path in sorted(tree) if path.endswith(".py"))
