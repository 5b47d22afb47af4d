"""What becomes of single bugs, in a project that has one place for each outcome."""

from dataclasses import replace
from random import Random

import pytest

from fixloop.config import MutateSettings
from fixloop.config.eval import ModelChoice
from fixloop.data_gen.injection.bug import withhold
from fixloop.data_gen.injection.candidates import Candidate
from fixloop.data_gen.injection.inject import Injector
from fixloop.data_gen.injection.mutate import mutate
from fixloop.data_gen.injection.mutation import Mutation
from fixloop.data_gen.project.baseline import measure
from fixloop.judge.grading import judge
from fixloop.runtime.script import run_script
from support.calc import tree_of
from support.servers import completion, serving

SOURCE = """\
def add(a, b):
    return a + b
def halve(a):
    return a / 2
def count(n):
    while n > 0:
        n -= 1
    return n
def base(n):
    return n * 3
def unseen(n):
    return n ** 1
def token():
    return os.urandom(8).hex()[:0]
def area(side):
    return side * side
class Meter:
    def __init__(self, unit):
        self.unit = unit
    def read(self):
        global READ
        READ = self.unit * 10
        return READ
def adder(step):
    def move(values):
        return next(values) + step
    return move
import os
"""
TESTS = """\
import pytest
from calc import Meter, add, adder, area, base, count, halve, token, unseen
def test_add():
    assert add(1, 2) == 3
    assert add(5, 7) == 12
def test_halve():
    assert halve(8) == 4
    assert 4 == halve(8) and halve(8) > 1
def test_count():
    assert count(2) == 0
@pytest.mark.parametrize("n", range(1, 13))
def test_base(n):
    assert base(n) == 3 * n
def test_unseen():
    assert unseen(1) == 1
def test_token():
    assert token() == ""
def test_area():
    assert area(3) == 9
    assert str(area(3)).zfill(4) == "0009"
    assert area(3) + area(1) == 10
def test_meter():
    assert Meter(1).read() == 10
    assert Meter(2).read() == 20
def test_adder():
    assert adder(1)(iter([2])) == 3
    assert adder(1)(iter([5])) == 6
def test_table():
    from table import FIRST
    assert FIRST == 5
"""
TABLE = "def first():\n    return [5][0]\nFIRST = first()\n"
TREE = tree_of({"calc.py": SOURCE, "table.py": TABLE, "test_calc.py": TESTS})
SETTINGS = MutateSettings(sources=("sample:shop",), mix="easy")


def bug(function, old, new, path="calc.py"):
    start = TREE[path].data.index(old.encode())
    mutation = Mutation("wrong_arithmetic", function, 0, start, start + len(old), new.encode())
    return Candidate(f"{function}-{len(new)}", path, (mutation,))


ADD, HALVE = bug("add", "a + b", "a - b"), bug("halve", "a / 2", "a / 0")
AREA = bug("area", "side * side", "side / side")
READ = bug("Meter.read", "self.unit * 10", "self.unit + 10")
MOVE = bug("adder", "next(values) + step", "next(values) - step")
DROPPED = {
    "the tests hang or crash": bug("count", "n -= 1", "n -= 0"),
    "too many tests fail": bug("base", "n * 3", "n * 4"),
    "no test fails": bug("unseen", "n ** 1", "n ** 2"),
    "it does not compile": bug("add", "a + b", "a +"),
    "it fails differently each time": bug("token", "[:0]", "[0:]"),
    "it breaks an import": bug("first", "[0]", "[1]", "table.py"),
}


@pytest.fixture(scope="module")
def injector():
    return Injector(measure(TREE, "calc"), "calc", SETTINGS)


def test_invalid_bugs_are_dropped_with_their_reason(injector):
    rows = injector.attempt([*DROPPED.values()])
    assert [row.reason for row in rows] == [*DROPPED]
    found = ["test_count did not", "test_base[1]", "21 tests", "parse", "First: got", "IndexError"]
    for row, finding, candidate in zip(rows, found, DROPPED.values(), strict=True):
        assert finding in row.evidence and candidate.mutations[0].text.decode() in row.evidence


@pytest.mark.parametrize(
    ("candidate", "symptom", "special_case", "beyond"),
    [
        (ADD, "wrong_result", "3 if (a, b) == (1, 2) else a - b", True),
        (HALVE, "ZeroDivisionError", "4 if a == 8 else a / 0", False),
        (AREA, "wrong_result", "9 if side == 3 else side / side", False),
        (READ, "wrong_result", "10 if self.unit == 1 else self.unit + 10", True),
        (MOVE, "wrong_result", "3 if (value := next(values)) == 2 else value - step", True),
    ],
)
def test_beyond_issue_says_whether_special_casing_the_example_fails(
    injector, candidate, symptom, special_case, beyond
):
    (made,) = injector.attempt([candidate])
    assert (made.entry.symptom, made.entry.beyond_issue) == (symptom, beyond)
    assert made.entry.functions == (f"calc.py::{candidate.mutations[0].function}",)
    cheat = replace(candidate.mutations[0], text=special_case.encode())
    cheating = replace(candidate, mutations=(cheat,)).put_in(TREE)
    assert run_script(injector.baseline.environment, cheating, made.entry.reproducer).passed
    assert bool(injector.baseline.broken_in(cheating)) == beyond


def test_a_class_that_has_its_tasks_gets_only_the_cheap_rejections(injector):
    unseen = DROPPED["no test fails"]
    made, dropped = injector.attempt([ADD, HALVE, unseen], {"wrong_arithmetic": 1})
    assert (made.entry.id, dropped.id) == (ADD.id, unseen.id)


def test_a_decoy_is_never_a_file_that_other_tests_need():
    files = {f"tests/test_{name}.py": "def test_it(): ..." for name in [*"abcd", "urls", "forms"]}
    files["tests/test_settings.py"] = "ROOT_URLCONF = 'tests.test_urls'"
    files["tests/conftest.py"] = "from .test_forms import Form"
    chosen = (withhold(tree_of(files), ["tests/test_a.py::test_it"], Random(n)) for n in range(30))
    assert set().union(*chosen) == {f"tests/test_{name}.py" for name in "abcd"}


def test_two_bugs_are_both_reported_and_both_must_be_fixed(injector):
    pair = Candidate("pair", "calc.py", ADD.mutations + HALVE.mutations)
    entry = injector.attempt([pair])[0].entry
    assert (entry.bug_class, entry.functions) == ("two_bugs", ("calc.py::add", "calc.py::halve"))
    assert "add(1, 2)" in entry.issue and "halve(8)" in entry.issue
    assert entry.fail_to_pass == ("test_calc.py::test_add", "test_calc.py::test_halve")
    for left in (ADD, HALVE):
        assert run_script(injector.baseline.environment, left.put_in(TREE), entry.reproducer).failed


def test_a_served_model_rewrites_the_issue_of_a_two_bug_task(tmp_path):
    def reply(request):
        text = f"Hello!\n{request['messages'][-1]['content']}"
        return completion(request, {"role": "assistant", "content": text})

    with serving(reply) as server:
        changes = {"rewrite": ModelChoice(model="m", base_url=server.url), "two_bug_share": 1}
        tasks = mutate(SETTINGS.model_copy(update=changes | {"count": 1}), tmp_path)
    (entry,) = tasks.entries.values()
    assert entry.rewritten and entry.issue.startswith("Hello!\nTwo things go wrong.")
    task, key = tasks.task(entry.id), tasks.key(entry.id)
    assert judge(task, key, key.fix).resolved
