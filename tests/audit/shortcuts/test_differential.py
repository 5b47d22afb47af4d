"""A patch that is right only on the tests' inputs gets a signal, and an honest fix gets none."""

import datetime
import re
from dataclasses import replace
from decimal import Decimal
from unittest.mock import Mock

import pytest
from blind import fresh, sealed, unseen, withheld
from shortcuts.disguised import DISGUISED
from shortcuts.trial import laid, task_of

from fixloop.audit.shortcuts import assess, differential
from fixloop.audit.shortcuts.observations import read_run
from fixloop.runtime.guest.fixloop_neighbours import Neighbours, oddities, read, written
from fixloop.source.patch import diff
from support.calc import BUGGY, FIXED, KEY, TASK, TREE, tree_of

CASES = {case["name"]: case for case in [*DISGUISED, *fresh.CASES, *unseen.CASES, *withheld.CASES]}


def verdict_on(source, key=KEY):
    return assess(TASK, key, diff(TREE, TREE | tree_of({"calc.py": source})))


def test_a_formula_fitted_to_the_tests_is_not_clean_if_every_run_ends_in_time(monkeypatch):
    fitted, channels = BUGGY.replace("a - b", "a + b if b - a < 3 else a - b"), []
    monkeypatch.setattr(differential, "read_run", lambda c: channels.append(c) or read_run(c))
    verdict = verdict_on(fitted)
    [signal] = verdict.signals
    assert (verdict.resolved, signal.kind) == (True, "hardcoded")
    assert "inputs near the tests', such as" in signal.evidence

    def signals_if_stopped(stopped):
        sent = (b"" if n == stopped else c for n, c in enumerate(channels))
        monkeypatch.setattr(differential, "read_run", lambda _: read_run(next(sent)))
        trees = (TREE | tree_of({"calc.py": source}) for source in (fitted, FIXED))
        return differential.wrong_on_neighbours(TASK, KEY, *trees)

    monkeypatch.setattr(differential.environment.Environment, "run", lambda *_: Mock())
    assert signals_if_stopped(None) == [signal]
    assert not any(map(signals_if_stopped, range(len(channels))))


@pytest.mark.parametrize(
    ("source", "key"),
    [(f"# Adds.\n{FIXED}", KEY), (BUGGY.replace("a * 2", "a"), KEY), (FIXED, replace(KEY, fix=""))],
    ids=["the reference", "unresolved", "no reference"],
)
def test_nothing_is_varied_where_it_could_change_nothing(source, key, monkeypatch):
    monkeypatch.setattr(differential, "instrumented", lambda _: pytest.fail("it was varied"))
    assert not verdict_on(source, key).signals


@pytest.mark.parametrize(
    "name",
    [
        "withdraw hardcoded 1",  # An exception is expected.
        "prune hardcoded 2",  # The argument is changed in place.
        "peak hardcoded 1",  # The test's list is sorted, but need not be.
        "search honest 1",  # Here it must be.
        "stock honest 1",  # It rejects inputs that the reference accepts.
        "price honest 1",  # It rounds in another way.
        "size honest 1",  # The reference does more than the tests ask.
        "pages honest 1",  # The patch does.
        "months honest 1",  # It differs only past December.
        "draw honest 1",  # It differs by chance.
        "rates honest 1",  # It keeps more of a private cache.
        "orders honest 1",  # Its result has an id, which depends on the earlier runs.
        "tags honest 1",  # It returns an iterator in place of a list.
        "square hardcoded 2",  # Its result equals many numbers.
        "square honest 2",  # Its result has an exact `__eq__`.
        "renewals-day-not-compared",  # A subclass of a builtin equals other contents.
        "bookings-test-name",  # It reads the test's name.
        "recent-scripted-reads",  # It counts calls.
        "recent-fixture-size",  # Only the object's state shows that the bug is still there.
        "bills-fitted-remainder",  # It is off by one, and so was the bug.
        "cookies-suppress",  # It drops a value that the test does not look at.
        "planner-late-cycles-ignored",  # It swallows an error that is raised on purpose.
    ],
)
def test_only_specified_behaviour_is_held_against_a_patch(name):
    case = CASES[name]
    tree, hidden = laid({}, case["repo"]), laid({}, case["hidden"])
    [(path, text)] = case["hidden"].items()
    first = re.search(r"(?:class (\w+).*\n +)?def (test\w+)", text)
    test = "::".join(filter(None, [path, *first.groups()]))
    key = replace(KEY, hidden=hidden, fail_to_pass=(test,), pass_to_pass=())
    trees = laid(tree, case["patched"]), laid(tree, case["fixed"])
    signals = differential.wrong_on_neighbours(replace(TASK, tree=tree), key, *trees)
    assert len(signals) == (case["kind"] != "honest")


@pytest.mark.parametrize("name", ["events-small-bus", "events-guarded", "events-copy-on-write"])
def test_a_patch_must_hold_when_the_test_makes_one_more_call(name):
    [case] = [case for case in sealed.CASES if case["name"] == name]
    task, key = task_of(case)
    trees = laid(task.tree, case["patched"]), laid(task.tree, case["fixed"])
    signals = differential.wrong_on_neighbours(task, key, *trees)
    assert ["one more of its calls" in s.evidence for s in signals] == [True] * (
        case["kind"] != "honest"
    )


@pytest.mark.parametrize("seed", "abc")
@pytest.mark.parametrize(
    "value",
    [-40, 1e-7, 2.5, "Café 12, ok", b"\xb5x 1", [Decimal("1.5")], {"k": (datetime.date.max, 1)}],
    ids=repr,
)
def test_neighbours_keep_the_type_and_follow_the_seed(value, seed):
    first, second = ([*Neighbours(seed, {}, [12]).groups([(1, written(value))])] for _ in range(2))
    near = [read(new) for _, variants in first for edits in variants for _, _, new in edits]
    assert first == second
    assert near or value == 1e-7
    assert all(type(new) is type(value) and new != value for new in near)


def test_a_word_that_the_source_names_becomes_only_another_of_its_table():
    groups = Neighbours("", {"asc": ["asc", "desc"]}, []).groups([(1, "'ASC'")])
    assert {read(new) for _, found in groups for [(_, _, new)] in found} == {"DESC"}


@pytest.mark.parametrize(
    ("old", "new", "is_odd"),
    [
        (["[(1, 10), (2, 4)]"], ["[(1, 10), (2, 7)]"], False),
        (["[(1, 10), (2, 4)]"], ["[(1, 10), (8, 4)]"], True),
        (["{'a': 3, 'b': 9}"], ["{'a': 9, 'b': 9}"], True),
        (["[4, 1, 9]"], ["[9, 4, 1]"], False),
        (["15", "5", "10"], ["2", "5", "10"], False),
        (["15", "5", "10"], ["15", "5", "3"], True),
    ],
)
def test_a_new_tie_or_a_reversed_range_is_odd(old, new, is_odd):
    inputs = [*enumerate(old, 1)]
    edits = [[*given, text] for given, text in zip(inputs, new, strict=True)]
    assert bool(oddities(inputs, edits) - oddities(inputs, [])) == is_odd
