"""Builds a project's Python environment, and runs Python in it, sandboxed."""

import os
import shutil
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from packaging.utils import canonicalize_name

from fixloop.errors import BadInput
from fixloop.runtime import services
from fixloop.runtime.bytecode import bytecode_files
from fixloop.runtime.extensions import extension_modules
from fixloop.runtime.interpreters import interpreter
from fixloop.runtime.launcher import WITHOUT_PROJECT_CODE, launch
from fixloop.runtime.packages import install, is_project, with_hashes
from fixloop.sandbox import SANDBOX, SUPPORT, WORK, Exposure, Job, Limits, Owner, Result
from fixloop.sandbox.copies import is_large
from fixloop.sandbox.sharing import sharing
from fixloop.sandbox.slots import discount, slot
from fixloop.source.tree import File, Tree, read_tree
from fixloop.storage.cache import locked, section, unwritable
from fixloop.storage.store import digest
from fixloop.tasks.task import EnvironmentLock, Member

_INSIDE = "/env"
_BUILD_SECONDS = 1800
_IMPORTING = {f"fixloop_{name}" for name in ("script", "examples", "module", "pytest", "mutants")}
"""The programs that import the project as it is written, and so can use its bytecode."""
_VARIABLES = {
    "PATH": f"{_INSIDE}/bin:{SUPPORT}/bin:/usr/bin:/bin",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    # Each BLAS thread reserves memory that counts against the limit.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Git distrusts a history that belongs to another user, as all of the host's files do.
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
}


@dataclass(frozen=True)
class Environment:
    lock: EnvironmentLock
    folder: Path
    base: Path
    """The prefix of the interpreter that the virtual environment was made from."""
    history: Path | None = None
    """A git folder that is mounted read-only as the tree's .git."""
    compiles: bool = False
    """Whether a program can read the system's and the interpreter's C headers."""
    owner: Owner | None = field(default=None, compare=False)
    """Set for an episode, whose jobs must learn nothing from other jobs' files."""

    def run(
        self,
        program: str,
        tree: Tree,
        files: Mapping[str, str],
        seconds: float = 60,
        tests: Collection[str] = (),
    ) -> Result:
        """Runs a module of `fixloop.runtime.guest` on a copy of `tree`, with `files` beside it.

        `tests` are the files whose assertions pytest may rewrite.
        """
        texts = {path: File(text.encode()) for path, text in files.items()}
        support = {**_programs(), **metadata_files(self.lock), **texts}
        paths = [os.path.normpath(f"{WORK}/{path}") for path in self.lock.import_paths]
        paths.append(SUPPORT)  # So that a process that a test starts finds the metadata too.
        if program not in WITHOUT_PROJECT_CODE:
            tree = {**built_files(self.lock, tree), **tree}
        if self.history:
            tree = {**tree, ".git": File(b"gitdir: %b\n" % os.fsencode(self.history))}
        job = Job(
            [f"{_INSIDE}/bin/python", f"{SUPPORT}/{program}.py"],
            tree,
            support,
            self._mounts(),
            {**_VARIABLES, "FIXLOOP_PATH": ":".join(paths)},
            Limits(seconds=seconds),
            owner=self.owner,
            caches=self._bytecode(program, tree, tests),
        )
        with slot():
            started = time.monotonic()
            result = launch(self.lock, program, job)
        discount(min(result.waited, time.monotonic() - started))  # A shared result took no time.
        return result

    def _bytecode(self, program: str, tree: Tree, tests: Collection[str]) -> Tree:
        if program not in _IMPORTING or is_large(tree):
            return {}
        # An episode gets no source's bytecode: the one file without any would be the faulty one.
        sources = () if self.owner else (p for p in tree if p.endswith(".py") and p not in tests)
        compiler = partial(replace(self, history=None, owner=None).run, "fixloop_bytecode")
        wanted = {"plain": sources, "rewritten": tests}
        with sharing(None):
            return bytecode_files(self.folder, tree, wanted, compiler)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles as its lock, so that another machine builds its own copy."""
        return _rebuilt, (self.lock, self.history)

    def exposed(self) -> tuple[Exposure, ...]:
        """The host's folders that a program can read."""
        mounts = self._mounts()
        for name, version in self.lock.services:
            mounts |= services.find(name, version).mounts()
        return SANDBOX.exposes(mounts)

    def _mounts(self) -> dict[str, Path]:
        # Only bin and lib: a conda prefix also holds other environments and a package cache.
        folders = [
            self.base / part for part in ("bin", "lib", "lib64") if self.base != Path("/usr")
        ]
        folders += [self.base / "include", Path("/usr/include")] if self.compiles else []
        base = {str(path): path for path in folders if path.is_dir()}
        past = {str(self.history): self.history} if self.history else {}
        return {**base, **past, _INSIDE: self.folder}


def _rebuilt(lock: EnvironmentLock, history: Path | None) -> Environment:
    return replace(build(lock), history=history)


@cache
def _programs() -> Tree:
    return read_tree(Path(__file__).parent / "guest", skip=lambda path: path == "__init__.py")


def built_files(lock: EnvironmentLock, tree: Tree) -> Tree:
    """What a build would add to the tree: generated files and extension modules."""
    generated = {path: File(text.encode()) for path, text in lock.generated}
    return {**generated, **extension_modules(lock, tree, run_build)}


def run_build(tools: EnvironmentLock, tree: Tree, request: str) -> Result:
    builder = replace(build(tools), compiles=True)
    return builder.run("fixloop_build", tree, {"request.json": request}, _BUILD_SECONDS)


def metadata_files(lock: EnvironmentLock) -> Tree:
    """What an installer would have written: each package's version, entry points and commands."""
    packages: list[EnvironmentLock | Member] = [*lock.members, lock]
    return {path: file for package in packages for path, file in _metadata(package).items()}


def _metadata(package: EnvironmentLock | Member) -> Tree:
    folder = f"{canonicalize_name(package.name).replace('-', '_')}-{package.version}.dist-info"
    about = f"Metadata-Version: 2.1\nName: {package.name}\nVersion: {package.version}\n"
    files = {f"{folder}/METADATA": File(about.encode())}
    groups: dict[str, str] = {}
    for group, name, target in package.entry_points:
        groups[group] = groups.get(group, f"[{group}]\n") + f"{name} = {target}\n"
        if group == "console_scripts" and ":" in target:
            module, function = target.split(":")
            code = f"import sys, {module}; sys.exit({module}.{function}())"
            files[f"bin/{name}"] = File(f"#!/usr/bin/env python\n{code}\n".encode(), "100755")
    return files | {f"{folder}/entry_points.txt": File("".join(groups.values()).encode())}


@cache
def build(lock: EnvironmentLock) -> Environment:
    """Builds the environment in the cache, unless it is there already."""
    for name in (lock.name, *(member.name for member in lock.members)):
        if any(is_project(line, name) for line in lock.requirements):
            raise BadInput(f"The environment of {lock.name} lists {name}, which would leak fixes.")
    python = interpreter(lock.python)
    folder = section("environments") / digest(str(python), *lock.requirements, *with_hashes(lock))
    try:
        with locked(folder):
            if not (folder / "complete").exists():
                shutil.rmtree(folder, ignore_errors=True)
                install(lock, python, folder)
                (folder / "complete").touch()
    except OSError as error:
        raise unwritable(error) from error
    return Environment(lock, folder, python.parent.parent)
