"""What a sandbox is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from fixloop.source.tree import Tree

WORK = "/work"
SUPPORT = "/fixloop"

Limit = Literal["time", "memory", "output", "processes", "disk"]


@dataclass(frozen=True)
class Limits:
    seconds: float = 60
    memory: int = 2 * 2**30
    """Bytes, for each process and for all of them together."""
    processes: int = 256
    disk: int = 2**30
    """Bytes, for each writable folder."""
    output: int = 64 * 2**20
    """Bytes that the job may print, or send on the channel, before it is stopped."""
    kept_output: int = 64 * 2**10
    """Bytes of output that are returned: half from the start and half from the end."""


class Owner:
    """Marks the jobs of one episode.

    The times of a reused copy's files show which of them differed in earlier jobs, and so where a
    bug is. An owner's jobs therefore get a copy that no other job has had.
    """


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    tree: Tree = field(default_factory=dict)
    """The project's files, copied to the working folder WORK. Changes vanish with the job."""
    support: Tree = field(default_factory=dict)
    """Helper files that are not part of the project, copied to SUPPORT."""
    mounts: Mapping[str, Path] = field(default_factory=dict)
    """Host folders to show read-only, by their path inside."""
    variables: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    owner: Owner | None = None
    caches: Tree = field(default_factory=dict)
    """More files for SUPPORT, which save time and never change the result."""


@dataclass(frozen=True)
class Result:
    exit_code: int
    output: str
    """Stdout and stderr together."""
    channel: bytes
    """What the job wrote to the file descriptor named in $FIXLOOP_CHANNEL."""
    exceeded: Limit | None
    waited: float = field(default=0, compare=False)
    """Seconds that the job spent waiting for a core, which do not count against its limit."""


@dataclass(frozen=True)
class Exposure:
    """A host folder that a job can read, less the folders in it that are masked."""

    folder: Path
    masked: tuple[Path, ...] = ()


class Sandbox(Protocol):
    @property
    def kind(self) -> str: ...

    def exposes(self, mounts: Mapping[str, Path]) -> tuple[Exposure, ...]:
        """All of the host that a job with these mounts can read."""
        ...

    def run(self, job: Job) -> Result:
        """Runs the job, and leaves no process behind. Raises MachineFault if it cannot start."""
        ...
