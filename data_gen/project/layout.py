"""Guesses a project's environment from its files. None of its code runs."""

import posixpath
import re
from dataclasses import dataclass
from datetime import datetime

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from fixloop.config.environment import NO_OVERRIDES, Overrides
from fixloop.data_gen.project import metadata, plugins
from fixloop.data_gen.project.django import find_django
from fixloop.data_gen.project.manifests import Table, project_table
from fixloop.data_gen.project.native import find_extensions
from fixloop.data_gen.project.needs import Needs, find_needs
from fixloop.data_gen.project.requirements import name_of, requirements_in, text_of
from fixloop.data_gen.project.workspace import OUTSIDE, Package, subtree
from fixloop.errors import BadInput
from fixloop.runtime.packages import resolve
from fixloop.runtime.testrun import is_test_file, is_test_module
from fixloop.source.pythons import OLDEST, PYTHON, installed, minor
from fixloop.source.tree import Tree
from fixloop.tasks.task import EnvironmentLock, Extension, Member

_FOUND_BY_PYTEST = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_OF_A_FOLDER = ("addopts", "pythonpath", "testpaths", "norecursedirs")
_TEST_NAMES = "python_files=test_*.py *_test.py *_tests.py tests.py test.py"


@dataclass(frozen=True)
class Guess:
    """A candidate environment for a project, with alternatives for repair to try."""

    overrides: Overrides
    draft: EnvironmentLock
    """The lock before resolution. Its requirements are only the project's runtime ones."""
    testing: tuple[str, ...]
    others: tuple[str, ...]
    """Packages that the project declares, but not for running or testing it."""
    pythons: tuple[str, ...]
    """Other installed Python versions, to try if the suite does not run on the draft's."""
    needs: Needs
    extensions: tuple[Extension, ...]
    """The builds to try, with their requirements not yet pinned."""
    undeclared: tuple[str, ...] = ()
    """Packages that were guessed from an import. Only their wheels are used."""

    def lock(self) -> EnvironmentLock:
        given, draft = self.overrides, self.draft
        replaced = {*map(name_of, given.without + given.requirements)}
        found = draft.requirements + self.testing + self.undeclared
        wanted, rules = self.needs.for_python(given.pins or found, draft.python, replaced)
        wanted += given.requirements
        pins, hashes = resolve(
            wanted, draft.name, draft.python, given.before, self.undeclared, rules
        )
        flags = [*draft.pytest_args, *plugins.disabling_flags({*map(name_of, pins)})]
        arguments = (*flags, *given.pytest_args)
        return draft.model_copy(
            update={"requirements": pins, "hashes": hashes, "pytest_args": arguments}
        )

    def departures(self, lock: EnvironmentLock) -> list[str]:
        """The pins of `lock` that the project's lockfile should have had, and does not."""
        given = {*map(name_of, self.overrides.requirements)}
        pins = [pin for pin in lock.requirements if name_of(pin) not in given]
        return self.needs.lockfile.departures(pins, self.draft.requirements)


def lock_environment(tree: Tree, name: str, overrides: Overrides = NO_OVERRIDES) -> EnvironmentLock:
    """Locks the first guess at the environment. `baseline.settle` then tests and repairs it."""
    return guess(tree, name, overrides).lock()


def guess(tree: Tree, name: str, overrides: Overrides = NO_OVERRIDES) -> Guess:
    for path in overrides.import_paths:
        if not files_under(tree, path):
            raise BadInput(f"--import-path {path}: {name} has no such folder.")
    try:
        return _guess(tree, name, overrides)
    except (AttributeError, TypeError, ValueError) as error:
        raise BadInput(
            f"pyproject.toml or another of {name}'s settings has a value of the wrong type: {error}"
        ) from error


def source_files(tree: Tree) -> list[str]:
    """The Python files that a bug may be in."""
    paths = (path for path in tree if path.endswith(".py") and not path.startswith(f"{OUTSIDE}/"))
    return [path for path in paths if tree[path].is_text and not is_test_file(path)]


def files_under(tree: Tree, place: str) -> list[str]:
    return [path for path in tree if place in (".", path) or path.startswith(f"{place}/")]


def _guess(tree: Tree, name: str, overrides: Overrides) -> Guess:
    table, settings = project_table(tree), plugins.pytest_settings(tree)
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", table.get("name", name)).strip("._-") or "project"
    needs = find_needs(tree, table, name, overrides)
    version = overrides.project_version or metadata.version_of(tree, table)
    allowed = [_allowed(found) for found in (table, *(p.table for p in needs.packages))]
    python, *others = (
        [overrides.python] if overrides.python else _pythons(tree, table, allowed, overrides)
    )
    # pytest looks above a member's folder for its settings, but the sandbox has nothing there.
    inherited = {} if settings else plugins.pytest_settings(subtree(tree, OUTSIDE))
    arguments = [f"--override-ini={k}={v}" for k, v in inherited.items() if k not in _OF_A_FOLDER]
    settings = settings or inherited
    paths = [*_import_paths(tree, table, {} if inherited else settings)]
    generated = _version_files(tree, version)
    members = []
    for package in needs.packages:
        folder, own = package.folder, metadata.version_of(package.tree, package.table)
        points = metadata.entry_points(package.table)
        members.append(Member(name=package.name, version=own, entry_points=points))
        inner = _import_paths(package.tree, package.table, plugins.pytest_settings(package.tree))
        paths += [posixpath.normpath(f"{folder}/{path}") for path in inner]
        generated += [
            (f"{folder}/{path}", text) for path, text in _version_files(package.tree, own)
        ]
    declared = needs.dependencies
    testing = [*declared.testing, *needs.locked_without_manifest(python)]
    testing += requirements_in(plugins.plugins_for_settings(settings), tree, name)
    chosen = " ".join([*settings, *settings.values(), *overrides.pytest_args, *overrides.env])
    if not re.search(r"(?i)django_settings_module|--ds\b", chosen) and (
        django := find_django(tree, tuple(paths))
    ):
        paths.append(django.folder)
        generated += django.generated
        if not overrides.pins or "pytest-django" in map(name_of, overrides.pins):
            arguments.append(f"--ds={django.module}")
            testing += ["django", "pytest-django"]
    draft = EnvironmentLock(
        python=python,
        requirements=declared.running,
        name=name,
        version=version,
        import_paths=overrides.import_paths or tuple(dict.fromkeys(paths)),
        pytest_args=(*_arguments(tree, settings), *arguments),
        generated=tuple(generated),
        entry_points=metadata.entry_points(table),
        indexes=needs.rules.indexes,
        members=tuple(members),
    )
    extensions = find_extensions([Package(".", tree, table), *needs.packages])
    return Guess(
        overrides, draft, tuple(testing), declared.others, tuple(others), needs, extensions
    )


def _version_files(tree: Tree, version: str) -> list[tuple[str, str]]:
    unwritten = [path for path in metadata.version_files(tree) if path not in tree]
    return [(path, metadata.version_module(version)) for path in unwritten]


def _import_paths(tree: Tree, table: Table, settings: dict[str, str]) -> tuple[str, ...]:
    paths = [*settings.get("pythonpath", "").split(), *table.get("package-dirs", [])]
    paths += [] if "src/__init__.py" in tree else ["src"]
    tidy = [path.removeprefix("./").rstrip("/") or "." for path in paths]
    kept = [p for p in tidy if any(file.endswith(".py") for file in files_under(tree, p))]
    return tuple(dict.fromkeys([*kept, "."]))


def _arguments(tree: Tree, settings: dict[str, str]) -> tuple[str, ...]:
    arguments = []
    unfound = [p for p in tree if is_test_module(p) and not _FOUND_BY_PYTEST.fullmatch(p)]
    if "python_files" not in settings and any(
        re.search(r"(?m)^\s*def test", tree[path].text) for path in unfound
    ):
        arguments += ["-o", _TEST_NAMES]
    strict = f"{settings.get('filterwarnings', '')} {settings.get('addopts', '')}"
    if re.search(r"(?m)(^\s*|-W\s*)error\b", strict):
        # Otherwise an unclosed file fails whichever test is running when it is garbage-collected.
        arguments += ["-p", "no:unraisableexception"]
    return tuple(arguments)


def _allowed(table: Table) -> SpecifierSet:
    try:
        return SpecifierSet(table.get("requires-python", ""))
    except InvalidSpecifier:
        return SpecifierSet()


def _pythons(
    tree: Tree, table: Table, allowed: list[SpecifierSet], overrides: Overrides
) -> list[str]:
    """The version to use, and then those to fall back on."""

    def is_allowed(version: str) -> bool:
        return all(f"{version}.0" in each or f"{version}.99" in each for each in allowed)

    usable = sorted(filter(is_allowed, installed()), key=minor)
    if not usable:
        every = sorted(range(OLDEST, 30), key=lambda number: abs(number - minor(PYTHON)))
        return [next(filter(is_allowed, (f"3.{number}" for number in every)), PYTHON)]
    listed = re.findall(r"Python :: 3\.(\d+)", " ".join(table.get("classifiers", [])))
    newest_known = max(map(int, listed), default=99)
    wanted = minor(PYTHON)
    if overrides.before:  # Since 3.8 in 2019, each October brings a version.
        day = datetime.fromisoformat(overrides.before)
        wanted = min(wanted, day.year - 2012 + (day.month > 10))
    first = min(usable, key=lambda version: (minor(version) > wanted, abs(minor(version) - wanted)))
    pinned = text_of(tree, ".python-version") or text_of(tree, f"{OUTSIDE}/.python-version")
    named = re.findall(r"3\.\d+", pinned)[:1]
    known = [version for version in usable if minor(version) <= newest_known] or usable[:1]
    return list(dict.fromkeys([*(v for v in named if v in usable), first, known[-1], usable[-1]]))
