"""Finds a project's compiled extensions, and adds those that build to its lock."""

import re
from collections.abc import Iterable
from functools import cache

from fixloop.console.progress import say
from fixloop.data_gen.project.manifests import at, read_toml
from fixloop.data_gen.project.requirements import text_of
from fixloop.data_gen.project.workspace import Package
from fixloop.errors import BadInput
from fixloop.runtime.environment import run_build
from fixloop.runtime.extensions import NATIVE, compiled, sources_digest
from fixloop.runtime.packages import Rules, resolve
from fixloop.runtime.testrun import is_test_file
from fixloop.source.tree import Tree
from fixloop.tasks.task import EnvironmentLock, Extension

_COMPILES = re.compile(
    r"ext[-_]modules|Extension\(|cythonize|cffi_modules|mesonpy|scikit.build|maturin"
)
# What a backend would ask for once it has started, when the sandbox has no network.
_LATE = {"setuptools": ["wheel"], "mesonpy": ["ninja"], "scikit_build_core": ["cmake", "ninja"]}
_resolve, _say_once = cache(resolve), cache(say)


def find_extensions(packages: Iterable[Package]) -> tuple[Extension, ...]:
    """The builds that would compile something. One that the user has built in place is left."""
    found = []
    for package in packages:
        tree = package.tree
        paths = [path for path in tree if not is_test_file(path)]
        scripts = text_of(tree, "setup.py") + text_of(tree, "pyproject.toml")
        has_sources = any(path.endswith(NATIVE) for path in paths)
        if has_sources and _COMPILES.search(scripts) and not any(p.endswith(".so") for p in paths):
            system = at(read_toml(tree, "pyproject.toml"), "build-system")
            backend = system.get("build-backend", "setuptools.build_meta:__legacy__")
            late = _LATE.get(backend.partition(".")[0], [])
            late = late + ["cython"] * ("requires" not in system and "ython" in scripts)
            extension = Extension(
                folder=package.folder,
                backend=backend,
                backend_path=system.get("backend-path", ()),
                requirements=(*system.get("requires", ["setuptools"]), *late),
            )
            found.append(extension)
    return tuple(found)


def with_extensions(
    lock: EnvironmentLock, extensions: Iterable[Extension], tree: Tree, before: str | None
) -> EnvironmentLock:
    """Compiles each extension. The user is told of one that fails, and the lock leaves it out."""
    for wanted in extensions:
        try:
            rules = Rules(indexes=lock.indexes)
            tools = _resolve(wanted.requirements, lock.name, lock.python, before, rules=rules)
            update = {"requirements": tools.pins, "sources": sources_digest(wanted, tree)}
            extension = wanted.model_copy(update=update)
            hashes = tuple(dict.fromkeys(lock.hashes + tools.hashes))
            grown = lock.model_copy(
                update={"extensions": (*lock.extensions, extension), "hashes": hashes}
            )
            modules, failure = compiled(grown, extension, tree, run_build)
        except BadInput as error:
            modules, failure = {}, str(error)
        if failure:
            _say_once(
                f"{lock.name}: its extension modules do not compile in the sandbox, so the tests "
                f"run without them. Those that you build in place are used.\n{failure}"
            )
        elif modules:
            _say_once(f"{lock.name}: compiled {', '.join(modules)}")
            lock = grown
    return lock
