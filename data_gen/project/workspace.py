"""Finds the other packages whose source a project holds: workspace members and path dependencies.

They are imported from the tree. A package of the same name on an index is a stranger's.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from packaging.utils import canonicalize_name

from fixloop.data_gen.project.dependencies import declared_lines
from fixloop.data_gen.project.indexes import find_sources
from fixloop.data_gen.project.manifests import Table, at, project_table, read_toml
from fixloop.errors import BadInput
from fixloop.runtime.testrun import is_test_module
from fixloop.source.tree import OUTSIDE as OUTSIDE
from fixloop.source.tree import File, Tree

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_ASIDE = re.compile(r"(^|/)(tests?|docs?|examples?|samples?|templates?|fixtures|benchmarks?)/")
_ROOT = r"(?:\$\{PROJECT_ROOT\}|\{root:uri\}|\{tox_?(?:ini_?dir|root)\})/"
_PATH = re.compile(
    rf"(?:-e\s*|--editable[ =])?(?:([\w.-]+)(?:\[.*\])?\s*@\s*)?"
    rf"(?:(?:file:/*)?{_ROOT}|file:(?://)?|(?=\.\.?/|/|[\w.-]+/))([^\s\[#;:]+)(?:[\s\[#;].*)?"
)


@dataclass(frozen=True)
class Package:
    """A package in a folder of the tree, or in a wheel there."""

    folder: str
    tree: Tree
    """Its files, by their paths from `folder`."""
    table: Table

    @property
    def name(self) -> str:
        return canonicalize_name(self.table.get("name") or posixpath.basename(self.folder))


def subtree(tree: Tree, folder: str) -> Tree:
    inside = f"{folder}/"
    return {path[len(inside) :]: file for path, file in tree.items() if path.startswith(inside)}


def is_aside(folder: str) -> bool:
    """Whether a package here is an example or a test's data, which nothing depends on by name."""
    return bool(_ASIDE.search(f"{folder}/"))


def member_globs(root: Tree, key: str = "members") -> list[str]:
    workspace = at(read_toml(root, "pyproject.toml"), "tool", "uv", "workspace")
    return [posixpath.normpath(glob) for glob in workspace.get(key, [])]


def is_member(folder: str, root: Tree) -> bool:
    """Whether the uv workspace at `root` has a member in this folder."""

    def matches(key: str) -> bool:
        return any(
            fnmatchcase(folder, glob) and ("**" in glob or glob.count("/") == folder.count("/"))
            for glob in member_globs(root, key)
        )

    return matches("members") and not matches("exclude")


def local_dependencies(tree: Tree, table: Table) -> Iterator[tuple[str | None, str | None]]:
    """The name and the path of each dependency that is on disk. One of the two may be unknown."""
    for name, source in find_sources([tree]).items():
        if "path" in source or source.get("workspace"):
            yield name, source.get("path")
    for line in declared_lines(tree, table):
        if (found := _PATH.fullmatch(line.strip())) and posixpath.normpath(found[2]) != ".":
            yield found[1] and canonicalize_name(found[1]), found[2]


class Workspace:
    """The packages in a tree, other than the project at its top."""

    def __init__(self, tree: Tree, table: Table) -> None:
        self._tree, self._top = tree, Package(".", tree, table)
        places = (path.rpartition("/") for path in tree)
        folders = {folder for folder, _, name in places if folder and name in MANIFESTS}
        self._packages: dict[str, Package] = {}
        for folder in sorted(folders - {OUTSIDE}, key=lambda path: (path.count("/"), path)):
            try:
                self._add(folder, subtree(tree, folder))
            except (BadInput, AttributeError, TypeError, ValueError) as error:
                if is_member(folder, tree):  # Any other may be a template, or a test's data.
                    raise BadInput(f"In {folder}: {error}") from error

    def members(self) -> list[Package]:
        """The packages whose tests are the project's too.

        A repository that is no package itself stands for those just below it that have tests.
        """
        found = [p for p in self._packages.values() if is_member(p.folder, self._tree)]
        if found or self._top.table:
            return found
        near = [p for p in self._packages.values() if re.fullmatch(r"\w[^/]*(/[^/]+)?", p.folder)]
        return [p for p in near if not is_aside(p.folder) and any(map(is_test_module, p.tree))]

    def by_path(self, package: Package) -> tuple[list[Package], dict[str, Package | None]]:
        """A package's local dependencies: those given only by path, and the named ones."""
        unnamed, named = [], {}
        for name, path in local_dependencies(package.tree, package.table):
            place = posixpath.normpath(f"{package.folder}/{path or ''}")
            if place.endswith("-none-any.whl") and place in self._tree:
                self._add(place, _wheel(place, self._tree[place]))
            found = self._packages.get(place) if path else None
            if name:
                named[name] = found or self.named(name)
            elif found:
                unnamed.append(found)
            else:  # It was outside the project's folder, and its copy goes by its name.
                unnamed += [p for p in self._packages.values() if p.folder.startswith(OUTSIDE)]
        return unnamed, named

    def named(self, name: str) -> Package | None:
        real = (p for p in self._packages.values() if not is_aside(p.folder))
        return next((p for p in real if "name" in p.table and p.name == name), None)

    def _add(self, folder: str, tree: Tree) -> None:
        self._packages[folder] = Package(folder, tree, project_table(tree))


def _wheel(path: str, file: File) -> Tree:
    """A wheel's metadata, under the name that it has in a source release."""
    try:
        with zipfile.ZipFile(io.BytesIO(file.data)) as wheel:
            name = next(n for n in wheel.namelist() if n.endswith(".dist-info/METADATA"))
            return {"PKG-INFO": File(wheel.read(name))}
    except (zipfile.BadZipFile, StopIteration):
        raise BadInput(f"{path} is not a wheel.") from None
