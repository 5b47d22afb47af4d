"""A task and its answer key. A policy under evaluation is only ever given the task."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from fixloop.source.tree import Tree
from fixloop.storage.store import Record


class EnvironmentLock(Record):
    """All that is needed to rebuild a project's environment on another machine."""

    python: str
    requirements: tuple[str, ...]
    """Pinned dependencies. The project itself is never among them."""
    name: str
    version: str
    """With `name`, what `importlib.metadata` reports for the project."""
    import_paths: tuple[str, ...] = (".",)
    pytest_args: tuple[str, ...] = ()
    generated: tuple[tuple[str, str], ...] = ()
    """The path and text of each file that the build would write. A run adds them to its tree."""
    entry_points: tuple[tuple[str, str, str], ...] = ()
    """The project's entry points, each as group, name and target."""
    # These are left out when empty, so that the digest of a lock without them stays the same.
    env: tuple[tuple[str, str], ...] = Field(default=(), exclude_if=lambda pairs: not pairs)
    """The name and value of each variable that the project's code runs with."""
    setup: str | None = Field(default=None, exclude_if=lambda command: not command)
    """A shell command that runs before the project's code, in each job."""
    services: tuple[tuple[str, str], ...] = Field(default=(), exclude_if=lambda pairs: not pairs)
    """The name and major version of each server that starts in each job."""


@dataclass(frozen=True)
class History:
    """A commit's git history. The store holds other tasks' too, so the agent is shown a copy."""

    store: Path
    head: str


@dataclass(frozen=True)
class Task:
    """What the agent may see."""

    id: str
    issue: str
    tree: Tree
    environment: EnvironmentLock
    unreliable_tests: frozenset[str] = frozenset()
    """Visible tests that do not pass even under the reference fix. Verification ignores them."""
    history: History | None = None
    surveyed: bool = True
    """Whether the whole suite was run. If not, `unreliable_tests` may lack some."""
    test_files: frozenset[str] | None = None
    """The visible test files that have a test which passes without the bug, if that is known."""
    failing_tests: frozenset[str] = frozenset()
    """Visible tests that fail on the bug and that a fix must make pass."""


@dataclass(frozen=True)
class AnswerKey:
    """What only the judge and the teacher may see."""

    fix: str
    hidden: Tree
    fail_to_pass: tuple[str, ...]
    pass_to_pass: tuple[str, ...]
    reproducer: str | None = None
