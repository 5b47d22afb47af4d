"""Copies what a project in a subfolder needs from the rest of its repository or workspace."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from fixloop.console.progress import say
from fixloop.data_gen.project.dependencies import find_dependencies
from fixloop.data_gen.project.ignores import tracked
from fixloop.data_gen.project.manifests import project_table
from fixloop.data_gen.project.requirements import name_of
from fixloop.data_gen.project.workspace import (
    MANIFESTS,
    OUTSIDE,
    is_aside,
    is_member,
    local_dependencies,
    member_globs,
)
from fixloop.errors import BadInput
from fixloop.runtime.testrun import is_test_file
from fixloop.source.tree import File, Tree

_SHARED = ("pyproject.toml", "uv.lock", "uv.toml", ".python-version")
_UNREADABLE = (BadInput, OSError, AttributeError, TypeError, ValueError)


def siblings(folder: Path, tree: Tree, read: Callable[[Path], Tree]) -> Tree:
    """The workspace's settings and lockfile, and the source of each local dependency, in OUTSIDE.

    `tree` has the files of `folder`, and `read` gives those of another.
    """
    folder, found = folder.resolve(), {}
    repository = next((top for top in (folder, *folder.parents) if (top / ".git").exists()), None)
    above = [top for top in folder.parents if not repository or top.is_relative_to(repository)]
    root = next((top for top in above if _has_member(top, folder)), None)
    if root:
        found = {f"{OUTSIDE}/{path}": file for path, file in _files(root, _SHARED).items()}
    by_name = cache(lambda: _packages(root, repository if above else None))
    queue, seen = [(folder, tree)], {folder}
    while queue:
        for place in _needed(*queue.pop(), by_name):
            if place in seen or place.is_relative_to(folder):
                continue
            seen.add(place)
            if not (name := _name(place)):
                say(f"{folder.name} depends on {place}, which is not a package's folder.")
                continue
            # A package above the project holds the project too, and so the fix of every bug.
            files = {p: f for p, f in read(place).items() if not (place / p).is_relative_to(folder)}
            found |= {f"{OUTSIDE}/{name}/{p}": f for p, f in files.items() if not is_test_file(p)}
            queue.append((place, files))
    return found


def _needed(folder: Path, tree: Tree, by_name: Callable[[], dict[str, Path]]) -> list[Path]:
    with suppress(*_UNREADABLE):  # Guessing the environment reports it.
        table = project_table(tree)
        declared = find_dependencies(tree, table, table.get("name", "project"), ())
        local = list(local_dependencies(tree, table))
        names = {*map(name_of, declared.running + declared.others)} - {n for n, p in local if p}
        paths = [(folder / path).resolve() for _, path in local if path]
        return paths + [by_name()[name] for name in sorted(names) if name in by_name()]
    return []


def _has_member(root: Path, folder: Path) -> bool:
    with suppress(*_UNREADABLE):
        return is_member(str(folder.relative_to(root)), _files(root, ["pyproject.toml"]))
    return False


def _packages(workspace: Path | None, repository: Path | None) -> dict[str, Path]:
    """The folders of a workspace's packages, or else of those that git tracks, by name."""
    folders = set[Path]()
    if workspace:
        globs = member_globs(_files(workspace, ["pyproject.toml"]))
        folders = {workspace, *(p for glob in globs if glob != "." for p in workspace.glob(glob))}
    elif repository:
        paths = map(Path, tracked(repository, [f"*{name}" for name in MANIFESTS]))
        folders = {repository / path.parent for path in paths if not is_aside(str(path.parent))}
    ordered = sorted(folders, key=lambda place: (-len(place.parts), place))
    return {name: place for place in ordered if (name := _name(place))}


def _name(folder: Path) -> str | None:
    with suppress(*_UNREADABLE):
        files = _files(folder, MANIFESTS)
        return name_of(project_table(files).get("name", folder.name)) if files else None
    return None


def _files(folder: Path, names: Sequence[str]) -> Tree:
    places = [folder / name for name in names]
    return {
        p.name: File(p.read_bytes()) for p in places if os.path.isfile(p) and not p.is_symlink()
    }
