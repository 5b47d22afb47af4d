"""A task and its answer key. A policy under evaluation is only ever given the task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from fixloop.source.tree import Tree
from fixloop.storage.store import Record

# A lock may come from someone else's rows, and exports write these values into scripts.
_Word = Annotated[str, Field(pattern=r"^\S+$")]
_Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
_Service = tuple[Literal["postgres", "redis"], Annotated[str, Field(pattern=r"^[0-9]+$")]]


class Index(Record):
    """A package index that a project names. Its URL has no login."""

    name: _Word
    url: _Word
    role: Literal["first", "default", "explicit", "flat"] = "first"
    """Searched before the default, or in its place, or only for `packages`; or a list of files."""
    packages: tuple[str, ...] = ()
    """The packages that come from this index alone."""


class Member(Record):
    """Another package whose source is in the project's tree, as in a workspace."""

    name: str
    version: str
    entry_points: tuple[tuple[str, str, str], ...] = ()


class Extension(Record):
    """How to compile the extension modules of the package in one folder of the tree."""

    folder: str
    backend: str
    backend_path: tuple[str, ...] = ()
    requirements: tuple[str, ...]
    """The build's own pinned packages."""
    sources: str = ""
    """The digest of the native sources that are known to compile."""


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
    env: tuple[tuple[_Variable, _Text], ...] = Field(default=(), exclude_if=lambda pairs: not pairs)
    """The name and value of each variable that the project's code runs with."""
    setup: str | None = Field(default=None, exclude_if=lambda command: not command)
    """A shell command that runs before the project's code, in each job."""
    services: tuple[_Service, ...] = Field(default=(), exclude_if=lambda pairs: not pairs)
    """The name and major version of each server that starts in each job."""
    indexes: tuple[Index, ...] = Field(default=(), exclude_if=lambda indexes: not indexes)
    hashes: tuple[tuple[str, _Word], ...] = Field(default=(), exclude_if=lambda pairs: not pairs)
    """The name and hash of each file of the packages that did not come from PyPI."""
    members: tuple[Member, ...] = Field(default=(), exclude_if=lambda members: not members)
    extensions: tuple[Extension, ...] = Field(default=(), exclude_if=lambda builds: not builds)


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
