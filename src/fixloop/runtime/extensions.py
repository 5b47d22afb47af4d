"""Compiles a project's extension modules in the sandbox, once for each version of their sources."""

import json
import posixpath
import re
import threading
from collections.abc import Callable

from cachetools import LRUCache, cached

from fixloop.errors import BadInput, MachineFault
from fixloop.sandbox import Result
from fixloop.source.tree import Tree, pack, unpack
from fixloop.storage.cache import locked, section
from fixloop.storage.store import digest, write_whole
from fixloop.tasks.task import EnvironmentLock, Extension

NATIVE = (".c", ".cc", ".cpp", ".cxx", ".pyx", ".rs", ".f", ".f90")
_SCRIPTS = ("setup.py", "meson.build", "CMakeLists.txt", "Cargo.toml")
_INPUTS = (*NATIVE, *_SCRIPTS, ".h", ".hh", ".hpp", ".pxd", ".pxi", ".in", ".tp")

Builder = Callable[[EnvironmentLock, Tree, str], Result]
"""Runs the build program in a lock's environment, on a tree, with a request."""


def sources_digest(extension: Extension, tree: Tree) -> str:
    inside = f"{extension.folder}/".removeprefix("./")
    paths = sorted(path for path in tree if path.endswith(_INPUTS) and path.startswith(inside))
    return digest(*(part for path in paths for part in (path, tree[path].data)))


def extension_modules(lock: EnvironmentLock, tree: Tree, builder: Builder) -> Tree:
    """The modules compiled from this tree's own native sources, by their path in the tree.

    If a change broke those sources, there are none.
    """
    found: Tree = {}
    for extension in lock.extensions:
        modules, failure = compiled(lock, extension, tree, builder)
        if failure and sources_digest(extension, tree) == extension.sources:
            raise MachineFault(f"The extensions of {lock.name} do not compile here:\n{failure}")
        found = {**found, **modules}
    return found


def _key(lock: EnvironmentLock, extension: Extension, tree: Tree, builder: Builder) -> str:
    recipe = extension.model_dump_json(exclude={"sources"})
    return digest(
        lock.name, lock.python, *lock.import_paths, recipe, sources_digest(extension, tree)
    )


@cached(LRUCache(16), key=_key, lock=threading.Lock())
def compiled(
    lock: EnvironmentLock, extension: Extension, tree: Tree, builder: Builder
) -> tuple[Tree, str]:
    """One package's modules, or else the reason why there are none."""
    archive = section("extensions") / f"{_key(lock, extension, tree, builder)}.tar"
    with locked(archive):
        if not archive.exists():
            tools = EnvironmentLock(
                python=lock.python,
                requirements=extension.requirements,
                name=lock.name,
                version=lock.version,
                indexes=lock.indexes,
                hashes=lock.hashes,
            )
            request = json.dumps(extension.model_dump() | {"version": lock.version})
            result = builder(tools, tree, request)
            try:
                built = unpack(result.channel) if result.exit_code == 0 else {}
            except BadInput as error:
                return {}, str(error)
            if not built:  # A build may go on without an extension that fails to compile.
                return {}, _cause(result)
            write_whole(archive, pack(_placed(built, lock, extension, tree)))
    return unpack(archive.read_bytes()), ""


def _placed(built: Tree, lock: EnvironmentLock, extension: Extension, tree: Tree) -> Tree:
    """Puts each module in its package's folder, and drops any that was compiled from Python.

    Such a module would be imported instead of its source: it would hide a bug, and hold its fix.
    """
    inside = f"{extension.folder}/".removeprefix("./")
    roots = [r for r in lock.import_paths if f"{r}/".startswith(inside)] or [extension.folder]
    placed = {}
    for path, file in built.items():
        places = [posixpath.normpath(f"{root}/{path}") for root in roots]
        folders = {place: f"{posixpath.dirname(place)}/".lstrip("/") for place in places}
        sources = [folders[p] + posixpath.basename(p).partition(".")[0] + ".py" for p in places]
        if "__mypyc" not in path and not any(source in tree for source in sources):
            homes = (p for p in places if any(other.startswith(folders[p]) for other in tree))
            placed[next(homes, places[0])] = file
    return placed


def _cause(result: Result) -> str:
    if result.exceeded:
        return f"The build was stopped at the {result.exceeded} limit."
    lines = result.output.splitlines()
    errors = [line for line in lines if re.search(r"(?i)error:|not found|no such file", line)]
    return "\n".join((errors or lines)[-6:]) or "The build made no extension module."
