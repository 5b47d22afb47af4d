"""Tests that no standalone script can replace become pytest modules, and their bugs tasks."""

import pytest

from fixloop.agent.episode import roll_out
from fixloop.config import MutateSettings
from fixloop.data_gen.case import Case
from fixloop.data_gen.dataset.filters import rejection_of
from fixloop.data_gen.injection.bug import visible
from fixloop.data_gen.injection.candidates import Candidate
from fixloop.data_gen.injection.inject import Injector
from fixloop.data_gen.injection.mutation import Mutation
from fixloop.data_gen.project.baseline import measure
from fixloop.data_gen.reproducers.reduction import reductions
from fixloop.data_gen.teachers.guided.teacher import EpisodePlan, Teacher
from fixloop.source.patch import apply
from fixloop.tasks.task import AnswerKey, Task
from support.calc import tree_of
from support.cases import EPISODE

SOURCE = """\
def total(path):
    return sum(map(int, open(path))) + 1
async def double(n):
    return n * 2
def opened(rows):
    return rows[0]
def unit(name):
    return {"m": 1}[name.lower()]
"""
CONFTEST = """\
import pytest
import lib
@pytest.fixture
def table(request):
    return request.path.with_name(f"{request.param}.txt")
@pytest.fixture
def first(capsys):
    return lib.opened([7])
"""
FILES = """\
import os, pytest
from lib import total
UNUSED = os.sep
@pytest.mark.parametrize("table, expected", [("a", 4), ("b", 6)], indirect=["table"], ids="ab")
def test_total(table: object, expected):
    "It adds one."
    assert total(table) == expected
    assert total(table) > 0
def test_first(first):
    assert first == 7
"""
BASE = """\
import unittest
class Base(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.factor = 2
    def twice(self, n):
        return n * self.factor
    def unused(self):
        pass
"""
CLASSES = """\
from lib import double
from test_base import Base
class Doubling(Base):
    async def test_double(self):
        for n in (3, 4):
            with self.subTest(n):
                self.assertEqual(await double(n), self.twice(n))
    def test_other(self):
        pass
"""
TREE = tree_of(
    {
        "lib.py": SOURCE,
        "tests/test_base.py": BASE,
        "tests/test_classes.py": CLASSES,
        "tests/test_units.py": "import lib\nNAME = 'M'\nSIZE = lib.unit(NAME)\n"
        "def test_name():\n    assert lib.__name__ == 'lib'\n",
        "tests/files/conftest.py": CONFTEST,
        "tests/files/test_files.py": FILES,
        "tests/files/a.txt": "1\n2\n",
        "tests/files/b.txt": "5\n",
    }
)


def test_a_module_has_one_case_and_only_what_that_needs():
    test, values = "tests/files/test_files.py::test_total[b]", {"table": "'b'", "expected": "6"}
    short, whole = reductions(TREE, test, values, "needed")
    imports, mark, header, check = short.split("\n")[1:]
    assert imports == "from lib import total" and check == "    assert total(table) == expected"
    assert mark == "@pytest.mark.parametrize('table, expected', [('b', 6)], indirect=['table'])"
    assert header.startswith("def test_issue_") and header.endswith("(table, expected):")
    assert whole.endswith("> 0")
    assert "UNUSED" in reductions(TREE, test, values, "whole")[0]


def test_a_class_keeps_its_bases_from_other_test_files_and_the_members_that_it_uses():
    source = reductions(TREE, "tests/test_classes.py::Doubling::test_double", {}, "needed")[0]
    assert all(text in source for text in ("class Base(", "asyncSetUp", "def twice", "in [3]"))
    assert not any(text in source for text in ("test_base", "unused", "test_other", "Doubling"))


def test_a_definition_that_changes_a_used_value_is_kept():
    source = "app = App()\n@app.route('/')\ndef home(): pass\napp.mount(home)\nother = App()\n"
    tree = tree_of({"test_a.py": source + "other.mount()\ndef test_a(): assert app.get('/')"})
    (reduced,) = reductions(tree, "test_a.py::test_a", {}, "needed")
    assert "@app.route" in reduced and "app.mount" in reduced and "other" not in reduced


@pytest.fixture(scope="module")
def injector():
    return Injector(measure(TREE, "lib"), "lib", MutateSettings(sources=("lib",), mix="easy"))


def made(injector, function, old, new):
    start = SOURCE.index(old)
    mutation = Mutation("wrong_arithmetic", function, 0, start, start + len(old), new.encode())
    return injector.attempt([Candidate(function, "lib.py", (mutation,))])[0].entry


def test_a_bug_that_breaks_a_fixture_is_shown_by_a_test_that_asks_for_it(injector):
    entry = made(injector, "opened", "[0]", "[1]")
    assert entry.symptom == "IndexError" and "getfixturevalue('first')" in entry.reproducer


def test_a_bug_that_only_stops_a_test_file_from_importing_makes_a_task(injector):
    entry = made(injector, "unit", ".lower()", "")
    assert entry.symptom == "KeyError" and "    SIZE = lib.unit(NAME)" in entry.reproducer
    assert entry.fail_to_pass == ("tests/test_units.py::test_name",)


def test_an_async_subtest_makes_a_task_whose_other_rows_stay_hidden(injector):
    entry = made(injector, "double", "n * 2", "n + 2")
    assert (entry.symptom, entry.beyond_issue) == ("wrong_result", True)
    assert "AssertionError: 5 != 6" in entry.issue and "4" not in entry.issue.partition("for n")[2]


def test_the_teacher_solves_a_task_that_needs_a_nested_fixture_and_a_data_file(injector):
    entry = made(injector, "total", "+ 1", "- 1")
    assert entry.beyond_issue and "tests/files/test_files.py" in entry.hidden
    tree = apply(visible(TREE, entry.hidden), entry.setup)
    task = Task(entry.id, entry.issue, tree, injector.baseline.project.environment)
    hidden = {path: TREE[path] for path in entry.hidden}
    key = AnswerKey(entry.fix, hidden, entry.fail_to_pass, (), reproducer=entry.reproducer)
    case = Case(task, key)
    trajectory = roll_out(task, Teacher(case, EpisodePlan(), EPISODE), EPISODE)
    assert trajectory.reproducer == entry.reproducer and trajectory.ending == "submitted"
    assert rejection_of(case, trajectory, EPISODE) is None
