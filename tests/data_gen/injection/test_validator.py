"""The fast routes give a cold run's lists, on a project made of what could mislead them."""

import pickle
import random
from dataclasses import replace

import pytest

from fixloop.config import Overrides
from fixloop.data_gen.injection.mutation import mutations
from fixloop.data_gen.injection.validator import Outcome, Validator
from fixloop.data_gen.project.baseline import measure
from fixloop.data_gen.project.layout import source_files
from fixloop.data_gen.project.setup_reads import unread_by_setup
from fixloop.data_gen.project.sources import fetch
from support.calc import tree_of

SOURCE = """\
import os
from functools import lru_cache

MODE = ["plain"]
SEEN, KNOWN, NAMES = [], {}, []

def add(a, b):
    return a + b

def total(numbers):
    result = 0
    for number in numbers:
        result += number
        result += 0
    return result

def scaler(factor):
    factor = int(factor)
    def scale(value):
        return value * factor
    return scale

triple = scaler(3)
LIMIT = 10

@lru_cache
def square(n):
    return n * n

def cube(n):
    if n in KNOWN:
        return KNOWN[n]
    KNOWN[n] = n**3
    return n**3

def remember(value):
    SEEN.append(value)

def forget():
    SEEN.clear()
    return len(SEEN)

def shout(text):
    MODE[0] = "loud"
    text = text.upper()
    MODE[0] = "plain"
    return text

def enrol(name):
    known = globals()["NAMES"]
    known.append(name.title())

PRICES = {}

def gross(net):
    return net + 2

def register(name, net):
    PRICES[name] = gross(net)

def heading():
    return "Till"

def receipt(net):
    return f"{net}.00"

@lru_cache
def defaults():
    return {"size": 1}

def sized(size):
    chosen = dict(defaults())
    chosen["size"] = size

def fill(basket):
    basket.append(1)
    basket.pop()

def lowest(heights):
    heights = heights.copy()
    heights.reverse()
    return heights[0]

def peak(heights):
    return max(heights)

def guard(lock):
    lock.acquire()
    lock.release()

def touch(path):
    open(path, "w").close()
    os.remove(path)

def count_down(n):
    while n:
        n -= 1
    return n

def lazily(n):
    n = 1 // n
    yield n

def greet():
    return "hello"

class Base:
    def size(self):
        return 1

class Child(Base):
    __extra = 2

    def size(self):
        return super().size() + self.__extra
"""
TESTS = """\
import inspect, os, subprocess, sys, threading
import pytest
import lib

@pytest.fixture(scope="module")
def basket():
    return []

@pytest.fixture(scope="session")
def samples():
    return {"heights": bytearray([2, 1]), "peak": lib.peak([1, 3])}

@pytest.fixture(scope="session")
def lock():
    return threading.Lock()

def test_add(): assert lib.add(1, 2) == 3
def test_total(): assert lib.total([1, 2]) == 3
def test_total_of_nothing(): assert lib.total([]) == 0
def test_triple(): assert lib.triple(2) == 6
def test_limit(): assert lib.LIMIT == 10
def test_square(): assert lib.square(3) == 9
def test_square_again(): assert lib.square(3) == 9
def test_cube(): assert lib.cube(2) == 8
def test_cube_again(): assert lib.cube(2) == 8
def test_remember(): lib.remember(1)
def test_forget(): assert lib.forget() == 0
def test_remember_more(): lib.remember(2)
def test_shout(): assert lib.shout("a") == "A"
def test_mode(): assert lib.MODE == ["plain"]
def test_register(): lib.register("tea", 1)
def test_receipt(): lib.register("jam", 2); assert lib.receipt(2) == "2.00"
def test_prices(): assert all(price > 0 for price in lib.PRICES.values())
def test_sized(): lib.sized(2)
def test_defaults(): assert lib.defaults() == {"size": 1}
def test_write(): open("paper", "w").write(lib.heading())
def test_paper(): assert not os.path.exists("paper") or open("paper").read() == "Till"
def test_fill(basket): lib.fill(basket)
def test_basket(basket): assert not basket
def test_lowest(samples): assert lib.lowest(samples["heights"]) == 1
def test_heights(samples): assert samples["heights"][0] == 2
def test_peak(samples): assert samples["peak"] == 3
def test_guard(lock): lib.guard(lock)
def test_unlocked(lock): assert not lock.locked()
def test_touch(): lib.touch("mark")
def test_no_mark(): assert not os.path.exists("mark")
def test_data(): assert open("data.txt").read() == "data"
def test_count_down(): assert lib.count_down(3) == 0
def test_lazily(): lib.lazily(0)
def test_child(): assert lib.Child().size() == 3
def test_source(): assert inspect.getsource(lib.Base.size).split()[1] == "size(self):"
def test_command():
    code = "import lib; assert lib.greet() == 'hello'"
    subprocess.run([sys.executable, "-S", "-c", code], check=True)
def test_late():
    import late
    assert late.one() == 1
"""
ORDERED = """\
import lib
def test_enrol(): lib.enrol("ann")
def test_enrolled(): assert lib.NAMES == ["Ann"]
"""
LATE = "def one():\n    return 1\n"
TREE = tree_of({"lib.py": SOURCE, "late.py": LATE, "test_lib.py": TESTS, "data.txt": "data"})
TREE |= tree_of({"test_ordered.py": ORDERED})

# The edit, the route that it takes, and the tests that it breaks.
BUGS = {
    "plain": ("a + b", "a - b", "covering", "add"),
    "harmless": ("a + b", "b + a", "covering", ""),
    "a line fewer": ("        result += number\n", "", "covering", "total"),
    "out of a loop": (
        "        result += 0",
        "    result += 1",
        "covering",
        "total total_of_nothing",
    ),
    "live closure": ("value * factor", "value + factor", "covering", "triple"),
    "run at import": ("int(factor)", "int(factor) + 1", "import", "triple"),
    "outside functions": ("LIMIT = 10", "LIMIT = 11", "import", "limit"),
    "memoised": ("n * n", "n + n", "covering", "square square_again"),
    "a cache's hit": ("return KNOWN[n]", "return n", "suite", "cube_again"),
    "an earlier test's state": ("    SEEN.clear()\n", "", "suite", "forget"),
    "state left behind": ('    MODE[0] = "plain"\n', "", "suite", "mode"),
    "a wrong value in a registry": ("net + 2", "net - 2", "suite", "prices"),
    "right values in a registry": ("{net}.00", "{net}.0", "covering", "receipt"),
    "a cached value changed": ("dict(defaults())", "defaults()", "suite", "defaults"),
    "a wrong text in a file": ('"Till"', '"till"', "suite", "paper"),
    "a test that needs another": ("known.append(", "str(", "covering", "enrolled"),
    "a shared fixture": ("    basket.pop()\n", "", "suite", "basket"),
    "a fixture's buffer": ("    heights = heights.copy()\n", "", "suite", "heights"),
    "a fixture's setup": ("max(heights)", "min(heights)", "covering", "peak"),
    "a fixture's hidden state": ("    lock.release()\n", "", "covering", "unlocked"),
    "a file left behind": ("    os.remove(path)\n", "", "suite", "no_mark"),
    "a file spoilt": ("open(path,", 'open("data.txt",', "cold", "data touch"),
    "no generator": ("yield n", "return n", "import", "lazily"),
    "private name": ("+ self.__extra", "- self.__extra", "covering", "child"),
    "no super": ("super().size()", "0", "import", "child"),
    "another process": ('"hello"', '"bye"', "covering", "command"),
    "late import": ("def one():\n    return 1", "def one():\n    return 2", "covering", "late"),
    "hang": ("n -= 1", "n += 0", "hang", None),
    "deadlock": ("return a + b", "os.read(os.pipe()[0], 1)", "hang", None),
    "exit": ("return a + b", "os._exit(0)", "hang", None),
}


def edited(old, new, tree=TREE):
    path = "late.py" if old in LATE else "lib.py"
    assert tree[path].text.count(old) == 1
    return tree | tree_of({path: tree[path].text.replace(old, new)})


def ids(names):
    if names == "enrolled":
        return ("test_ordered.py::test_enrolled",)
    return None if names is None else tuple(f"test_lib.py::test_{name}" for name in names.split())


@pytest.fixture(scope="module")
def baseline():
    return measure(TREE, "lib")


@pytest.fixture(scope="module")
def validator(baseline):
    return pickle.loads(pickle.dumps(Validator(baseline)))


@pytest.fixture(scope="module")
def outcomes(validator):
    trees = [edited(old, new) for old, new, *_ in BUGS.values()]
    return dict(zip(BUGS, validator.outcomes(trees), strict=True))


@pytest.mark.parametrize("name", BUGS)
def test_each_route_gives_the_cold_runs_list(baseline, outcomes, name):
    old, new, route, broken = BUGS[name]
    assert outcomes[name][:2] == (ids(broken), route)
    if broken is None:
        assert outcomes[name].hung == ids("count_down" if name == "hang" else "add")[0]
    if name not in ("hang", "deadlock"):  # That would wait for the whole time limit.
        assert baseline.broken_in(edited(old, new)) == ids(broken)


def test_two_bugs_in_one_file_and_changes_beyond_the_source(validator):
    two = edited("+ self.__extra", "- self.__extra", edited("        result += number\n", ""))
    trees = [two, TREE | tree_of({"data.txt": ""}), edited("a + b", "a +")]
    found = validator.outcomes(trees)
    assert found[:2] == [Outcome(ids("child total"), "covering"), Outcome(ids("data"), "cold")]
    assert len(found[2].broken) == (TESTS + ORDERED).count("def test")


def test_only_fixtures_that_may_hide_state_tie_their_tests_together(baseline, validator):
    tests = baseline.project.passing
    groups = [{t for n, t in enumerate(tests) if g >> n & 1} for g in validator.coverage.groups]
    assert {*ids("guard unlocked")} in groups
    assert not any(group & {*ids("lowest fill")} for group in groups)


def test_a_mass_failure_is_cut_short(validator):
    assert validator.broken_in([edited("n * n", "n + n")], most=0) == [ids("square")]


def test_a_project_that_starts_a_thread_at_import_is_imported_for_each_bug():
    source = "from concurrent.futures import ThreadPoolExecutor\n"
    source += "POOL = ThreadPoolExecutor(1)\nPOOL.submit(int).result()\n"
    tests = "import lib\ndef test_add(): assert lib.POOL.submit(lib.add, 1, 2).result() == 3"
    tree = tree_of({"lib.py": source + "def add(a, b):\n    return a + b\n", "test_lib.py": tests})
    found = Validator(measure(tree, "lib")).outcomes([edited("a + b", "a - b", tree)])
    assert found == [Outcome(ids("add"), "import")]


def test_only_a_bug_that_the_setup_command_may_see_gets_a_cold_run():
    tests = "import late, lib\ndef test_one(): assert late.one() == 1\n"
    tests += "def test_add(): assert lib.add(1, 2) == 3\n"
    tests += "def test_made(): assert open('made').read() == '3\\n'"
    tree = tree_of({"lib.py": "def add(a, b):\n    return a + b\n", "late.py": LATE})
    setup = Overrides(setup="python -c 'import lib; print(lib.add(1, 2))' > made")
    baseline = measure(tree | tree_of({"test_lib.py": tests}), "lib", setup)
    bugs = [("a + b", "a - b"), BUGS["late import"][:2]]
    found = Validator(baseline).outcomes(edited(*bug, baseline.tree) for bug in bugs)
    assert found == [Outcome(ids("add made"), "cold"), Outcome(ids("one"), "covering")]
    lock = baseline.environment.lock.model_copy(update={"setup": "sleep 60 &"})
    with_server = replace(baseline, environment=replace(baseline.environment, lock=lock))
    assert not unread_by_setup(with_server)


def test_random_bugs_get_the_cold_runs_lists_under_landlock(monkeypatch):
    monkeypatch.setenv("FIXLOOP_SANDBOX", "landlock")
    name, tree = fetch("sample:shop")
    baseline = measure(tree, name)
    bugs = [(path, bug) for path in source_files(tree) for bug in mutations(tree[path].data, 0)]
    trees = [
        tree | tree_of({path: bug.apply(tree[path].data)})
        for path, bug in random.Random(0).sample(bugs, 6)
    ]
    found = Validator(baseline).outcomes(trees)
    assert [outcome.broken for outcome in found] == [*map(baseline.broken_in, trees)]
    assert any(outcome.broken and outcome.route == "covering" for outcome in found)
