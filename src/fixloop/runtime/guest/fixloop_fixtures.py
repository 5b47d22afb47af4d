"""Finds which tests must run together, because they share a fixture that can carry state.

A plugin's fixture is trusted to keep tests apart. So is one of the project's that returns a value
which no test changes: `Fixtures` watches that value, to notice when a bug does change it.
"""

from __future__ import annotations

import hashlib
import inspect
import mmap
import os
import pickle
from collections.abc import Iterator, Sequence
from time import monotonic  # By name: a test may freeze the time.
from types import SimpleNamespace
from typing import Any
from unittest import TestCase

import pytest

_WORK = os.getcwd() + "/"
_FOLDERS = {"tmp_path_factory", "tmpdir_factory"}
_REPEATED_SECONDS = 15
"""The most time to spend on setting one fixture up again, so as to try its tests apart."""


class Fixtures:
    """A pytest plugin that watches the fixtures which outlive a test. Make it before forking."""

    def __init__(self, items: Sequence[tuple[int, Any]], watched: Sequence[str] | None) -> None:
        """Watches the values of the fixtures named, or with None, of all that may be plain data."""
        self._items = items
        used = dict.fromkeys(fixture for _, item in items for fixture in _wide_fixtures(item))
        self._index = {fixture: index for index, fixture in enumerate(used)}
        self._watched = {
            fixture
            for fixture in used
            if (_may_be_data(fixture) if watched is None else _name(fixture) in watched)
        }
        # Forks write these, for their parent to read.
        self._seconds = memoryview(mmap.mmap(-1, 8 * len(used) + 8)).cast("d")
        self._changed = mmap.mmap(-1, len(used) + 1)
        self.any_changed = False
        """Whether this process's tests changed a watched value."""
        for _, item in items[:1]:
            item.config.pluginmanager.register(self)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Any:
        started = monotonic()
        outcome = yield
        if (index := self._index.get(fixturedef)) is None:
            return
        if fixturedef in self._watched and not outcome.excinfo:
            value = outcome.get_result()
            before = _digest(value)

            def compare() -> None:
                if before is None or _digest(value) != before:
                    self._changed[index], self.any_changed = 1, True

            fixturedef.addfinalizer(compare)
        self._seconds[index] = monotonic() - started

    def constant(self) -> list[str]:
        """After a run of the suite: the watched fixtures whose values it did not change."""
        changed = (fixture for fixture, index in self._index.items() if self._changed[index])
        return sorted({*map(_name, self._watched)} - {*map(_name, changed)})

    def groups(self) -> Iterator[list[int]]:
        """After a run of the suite: each group of tests that must run together."""
        users: dict[Any, list[tuple[int, Any]]] = {}
        groups: dict[object, list[int]] = {}
        for number, item in self._items:
            for holder in _with_own_setup(item):
                groups.setdefault(holder, []).append(number)
            for fixture in _wide_fixtures(item):
                users.setdefault(fixture, []).append((number, item))
        constant = {*self.constant()}
        for fixture, pairs in users.items():
            scopes = ["function", "class", "module", "session"]
            widest = fixture.scope if fixture.scope in scopes else "session"
            if _is_projects(fixture) and _name(fixture) not in constant:
                scopes = [widest]
            for scope in scopes[: scopes.index(widest) + 1]:
                places = [_place(item, scope) for _, item in pairs]
                if len({*places}) * self._seconds[self._index[fixture]] <= _REPEATED_SECONDS:
                    break
            for (number, _), place in zip(pairs, places):
                groups.setdefault((fixture, place), []).append(number)
        return (group for group in groups.values() if group[1:])


def _wide_fixtures(item: Any) -> Iterator[Any]:
    used = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return (each for some in used.values() for each in some if each.scope != "function")


def _with_own_setup(item: Any) -> Iterator[object]:
    """The test's class and module, if they have a setup in the style of unittest."""
    kind, module = getattr(item, "cls", None), getattr(item, "module", None)
    bases = [base for base in getattr(kind, "__mro__", ()) if base is not TestCase]
    if any({"setUpClass", "setup_class"} & vars(base).keys() for base in bases):
        yield kind
    if {"setUpModule", "setup_module"} & {*dir(module)}:
        yield module


def _place(item: Any, scope: str) -> object:
    module = getattr(item, "module", None)
    kind = getattr(item, "cls", None)
    return {"function": item, "class": kind or module, "module": module}.get(scope)


def _name(fixture: Any) -> str:
    return f"{fixture.baseid} {fixture.argname}"


def _is_projects(fixture: Any) -> bool:
    module = inspect.getmodule(inspect.unwrap(fixture.func))
    return str(getattr(module, "__file__", _WORK)).startswith(_WORK)


def _may_be_data(fixture: Any) -> bool:
    """A fixture with a teardown or a temporary folder holds state that its value does not show."""
    function = inspect.unwrap(fixture.func)
    has_teardown = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    return _is_projects(fixture) and not has_teardown and _FOLDERS.isdisjoint(fixture.argnames)


def _digest(value: object) -> bytes | None:
    """A hash of a value's contents. None if it has none, as a connection and None itself do not."""
    found = hashlib.sha256()
    try:
        pickle.Pickler(SimpleNamespace(write=found.update), 4).dump(value)
    except Exception:
        return None
    return None if value is None else found.digest()
