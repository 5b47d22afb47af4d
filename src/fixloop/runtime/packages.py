"""Resolves and installs packages, with uv."""

import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from fixloop.console.escaping import URL_LOGIN, without_passwords
from fixloop.errors import BadInput
from fixloop.runtime.interpreters import interpreter
from fixloop.runtime.uv import Uv
from fixloop.source.indexes import PYPI
from fixloop.source.pythons import PYTHON
from fixloop.tasks.task import EnvironmentLock, Index

_OLDEST_PYTEST, _OLD_PYTEST_DAY = "pytest>=4.4", "2019-06-15"


@dataclass(frozen=True)
class Rules:
    """What a project says about where its packages come from, and at which versions."""

    indexes: tuple[Index, ...] = ()
    locked: tuple[str, ...] = ()
    """Pins to keep wherever the requirements allow them."""
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    own: tuple[str, ...] = ()
    """Packages whose source the project holds. No index is asked for them."""


class Resolved(NamedTuple):
    pins: tuple[str, ...]
    hashes: tuple[tuple[str, str], ...] = ()
    """Those of the packages that did not come from PyPI, where anyone may take their names."""


NO_RULES = Rules()


def resolve(
    requirements: Sequence[str],
    project: str,
    python: str = PYTHON,
    before: str | None = None,
    wheels_only: Sequence[str] = (),
    rules: Rules = NO_RULES,
) -> Resolved:
    """Pins a project's requirements and pytest.

    The project itself is left out, since an installed copy would leak every fix.
    """
    own = {canonicalize_name(name) for name in (project, *rules.own)}
    wanted = [
        line for line in ["pytest", *map(without_login, requirements)] if _name(line) not in own
    ]
    is_free = not (before or rules.locked or rules.constraints or rules.overrides)
    if python == PYTHON and is_free and all(map(_is_at_hand, wanted)):
        return Resolved(tuple(pin for pin in sorted(_at_hand("pytest")) if _name(pin) not in own))
    failure = f"The dependencies of {project} cannot be resolved"
    command = [
        "pip",
        "compile",
        "--no-header",
        "--no-annotate",
        "--python",
        str(interpreter(python)),
    ]
    files = {
        "--excludes": sorted(own),
        "--constraints": rules.constraints,
        "--overrides": [*map(without_login, rules.overrides)],
        "--output-file": rules.locked,  # uv keeps the versions that it finds there.
    }
    wanted += [_OLDEST_PYTEST] if before and "pytest" not in own else []
    names = {*map(_name, [*wanted, *wheels_only])}

    def attempt(uv: Uv) -> str:
        flags = ["--emit-index-annotation"]
        if wheels_only:  # Building a source release would run its code outside the sandbox.
            needed = uv.run([*command, "--only-binary=:all:"], wheels_only, files)
            flags += [f"--only-binary={_name(line)}" for line in needed.splitlines()]

        def run(*more: str) -> str:
            return uv.run([*command, *flags, *more], wanted, files)

        return _as_of(before, run) if before else run()

    uv = Uv(failure, rules.indexes).finding(names)
    origins = _origins(attempt(uv))
    while (wider := uv.finding(map(_name, origins))) != uv:
        uv, origins = wider, _origins(attempt(wider))
    private = [pin for pin, index in origins.items() if index and index.rstrip("/") != PYPI]
    hashed = uv.run([*command, "--no-deps", "--generate-hashes"], private) if private else ""
    lines = hashed.replace("\\\n", "").splitlines()
    hashes = [
        (_name(pin), h.strip()) for pin, *hs in (x.split("--hash=") for x in lines) for h in hs
    ]
    return Resolved(tuple(map(without_login, origins)), tuple(hashes))


def _origins(compiled: str) -> dict[str, str]:
    """Each pin in uv's output, with the index that it came from."""
    return dict(re.findall(r"(?m)^(\w.*)(?:\n +# from (.+))?", compiled))


def with_hashes(lock: EnvironmentLock) -> list[str]:
    """The lock's requirements that have hashes, as lines of a requirements file."""
    hashes: dict[str, str] = {}
    for name, value in lock.hashes:
        hashes[name] = f"{hashes.get(name, '')} --hash={value}"
    return [line + hashes[_name(line)] for line in lock.requirements if _name(line) in hashes]


def without_login(requirement: str) -> str:
    """Removes the login from a requirement's URL, since locks are stored and exported.

    uv finds the login in ~/.netrc, git's credential helper or a variable.
    """
    return URL_LOGIN.sub(lambda login: login[0] if "${" in login[0] else "", requirement)


def _as_of(day: str, run: Callable[..., str]) -> str:
    """Resolves with the releases up to `day`, and lifts that limit only where none fits.

    Old releases get deleted, and the oldest pytest that fixloop supports is from 2019.
    """
    days = [*(later for later in [_OLD_PYTEST_DAY] if later > day), "9000-01-01"]
    lifted: dict[str, int] = {}
    while True:
        limits = [f"--exclude-newer-package={name}={days[at]}" for name, at in lifted.items()]
        try:
            return run(f"--exclude-newer={day}", *limits)
        except BadInput as error:
            held = re.findall(r"`([\w.-]+)` was filtered by `exclude-newer", str(error))
            # A source release is built with that day's tools, which may not run on this Python.
            held += ["setuptools", "wheel"] if "Build failures" in str(error) else []
            steps = {name: lifted.get(name, -1) + 1 for name in held}
            if not (steps := {name: at for name, at in steps.items() if at < len(days)}):
                raise
            lifted |= steps


def is_project(requirement: str, project: str) -> bool:
    return _name(requirement) == canonicalize_name(project)


def _name(requirement: str) -> str:
    try:
        return canonicalize_name(Requirement(requirement).name)
    except InvalidRequirement as error:
        shown = without_passwords(requirement)
        raise BadInput(f"{shown!r} is not a requirement that fixloop can pin.") from error


def install(lock: EnvironmentLock, python: Path, folder: Path) -> None:
    uv = Uv(f"The environment of {lock.name} cannot be built", lock.indexes)
    uv.run(["venv", "--relocatable", "--no-project", "--python", str(python), str(folder)])
    packages = folder / "lib" / f"python{lock.python}" / "site-packages"
    if lock.python == PYTHON and set(lock.requirements) <= _at_hand("pytest"):
        for line in lock.requirements:
            for file in metadata.files(Requirement(line).name) or []:
                if ".." not in file.parts and file.suffix != ".pyc":
                    (packages / file).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file.locate(), packages / file)
    else:
        command = ["pip", "install", "--no-deps", "--link-mode", "copy", "--python", str(folder)]
        uv = uv.routing(map(_name, lock.requirements))
        uv.run(command, lock.requirements, {"--constraints": with_hashes(lock)})
    # The sandbox cannot write bytecode here, and compiling pytest takes longer than most suites.
    compile_all = [str(python), "-I", "-m", "compileall", "-qq", "-x", "/tests/", str(packages)]
    subprocess.run(compile_all, capture_output=True, check=False)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)


def _is_at_hand(line: str) -> bool:
    wanted = Requirement(line)
    if wanted.marker and not wanted.marker.evaluate({"extra": ""}):
        return True
    held = dict(pinned.split("==") for pinned in _at_hand("pytest"))
    version = held.get(canonicalize_name(wanted.name))
    return bool(version and version in wanted.specifier and not (wanted.extras or wanted.url))


@cache
def _at_hand(name: str) -> frozenset[str]:
    """Pins for a package and its dependencies as fixloop has them, which need no download."""
    pins = {f"{canonicalize_name(name)}=={metadata.version(name)}"}
    for needed in map(Requirement, metadata.requires(name) or []):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            pins |= _at_hand(needed.name)
    return frozenset(pins)
