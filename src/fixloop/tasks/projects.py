"""A task set's projects/ folder: each project's record and tree, named by their hash."""

import json
import zlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from fixloop.errors import BadInput
from fixloop.source.tree import File, Tree, pack_chunks, size_of, unpack
from fixloop.storage.store import Record, digest, write_whole
from fixloop.tasks.task import EnvironmentLock

_WHOLE, _CHANGES = ".tar.gz", ".changes.tar.gz"


class Project(Record):
    """What is known of a project with every bug fixed and every test in place."""

    name: str
    environment: EnvironmentLock
    passing: tuple[str, ...]
    unreliable: tuple[str, ...]
    """Tests that fail, skip or flake with no bug present. They are in neither test list."""
    source: str = ""
    """Where it came from: a PyPI release, a git URL, or a folder's name."""
    licence: str | None = None
    surveyed: bool = True
    """Whether the whole suite was run, not just the files that a real bug is graded on."""


class _Base(Record):
    """The stored tree that an archive of changes starts from."""

    archive: str
    removed: tuple[str, ...]


def save_project(folder: Path, project: Project, tree: Tree) -> str:
    """Stores a project in a task set, and returns the name that entries refer to it by.

    Each real bug has its own version of the project, so a tree is stored as changes to a similar
    one.
    """
    record = project.model_dump_json(indent=1).encode()
    name = f"{project.name}-{digest(record, pack_chunks(tree))}"
    projects = folder / "projects"
    projects.mkdir(exist_ok=True)
    if not (projects / f"{name}.json").exists():
        changes = _as_changes(projects, project.name, tree)
        archive = _compressed(changes or tree)
        write_whole(projects / f"{name}{_CHANGES if changes else _WHOLE}", archive)
        write_whole(projects / f"{name}.json", record)
    return name


def _as_changes(projects: Path, project: str, tree: Tree) -> Tree | None:
    """The files that differ from the last whole tree of this project, unless most do."""
    wholes = projects.glob(f"{project}-{'?' * len(digest())}{_WHOLE}")
    if not (last := max(wholes, key=lambda path: path.stat().st_mtime_ns, default=None)):
        return None
    base = _unpacked(last.resolve())
    changed = {path: file for path, file in tree.items() if base.get(path) != file}
    if 3 * size_of(changed) > 2 * size_of(tree):
        return None
    about = _Base(archive=last.name, removed=tuple(path for path in base if path not in tree))
    files = {f"files/{path}": file for path, file in changed.items()}
    return files | {"base.json": File(json.dumps(about.model_dump()).encode())}


def _compressed(tree: Tree) -> Iterator[bytes]:
    compressor = zlib.compressobj(6, wbits=16 + zlib.MAX_WBITS)  # With gzip's header.
    yield from map(compressor.compress, pack_chunks(tree))
    yield compressor.flush()


def _read(archive: Path) -> Tree:
    with archive.open("rb") as file:
        return unpack(file)


_unpacked = lru_cache(maxsize=2)(_read)


@lru_cache(maxsize=16)
def load_project(folder: Path, name: str) -> tuple[Project, Tree]:
    projects = folder.resolve() / "projects"
    try:
        record = (projects / f"{name}.json").read_bytes()
        if (projects / f"{name}{_CHANGES}").exists():
            changes = dict(_read(projects / f"{name}{_CHANGES}"))
            about = _Base.model_validate(json.loads(changes.pop("base.json").data))
            base, removed = _unpacked(projects / Path(about.archive).name), set(about.removed)
            files = {path: file for path, file in base.items() if path not in removed}
            files |= {path.removeprefix("files/"): file for path, file in changes.items()}
            tree: Tree = dict(sorted(files.items()))
        else:
            tree = _read(projects / f"{name}{_WHOLE}")
    except (OSError, KeyError, ValueError, BadInput) as error:
        raise BadInput(f"The project {name} in {folder} cannot be read: {error}") from error
    if not name.endswith(digest(record, pack_chunks(tree))):
        raise BadInput(f"The project {name} in {folder} was changed after it was stored.")
    return Project.model_validate_json(record), tree
