import gc
import weakref
from dataclasses import replace

import pytest

from fixloop.agent.suspects import evidence
from fixloop.agent.suspects.report import HEADING, suspects_report
from fixloop.runtime.workspace import Workspace
from support.calc import TASK, tree_of

STEPS = "".join(f"def step{n}(x):\n    x = +x\n    return +x\n" for n in range(6))
SHOP = f"""\
import asyncio, threading
class Till:
    def __init__(self, rate):
        self.rate = rate
    async def tax(self, price):
        await asyncio.sleep(0)
        return rounded(price * self.rate)
def rounded(price):
    return int(price)
def fee(x):
    return -1 if x else 0
def spin():
    while True: step0(0)
def total(x, is_rushed=False):
    x = step0(step1(step2(step3(step4(step5(x))))))
    return x + fee(x) if is_rushed else x
def unused():
    pass
{STEPS}"""
TESTS = """\
import pytest, shop
@pytest.mark.parametrize("x", range(3))
def test_total(x): assert shop.total(x) == x
@pytest.mark.parametrize("x", range(1, 9))
def test_that_fails(x): assert shop.fee(x) == 1
"""
FIXTURE = "import pytest, shop\n@pytest.fixture\ndef till(): return shop.Till(0.5)\n"
TREE = tree_of({"shop.py": SHOP, "tests/test_shop.py": TESTS, "tests/conftest.py": FIXTURE})
SHOP_TASK = replace(TASK, tree=TREE)


def names(script, task=SHOP_TASK):
    return [line.split()[-1] for line in suspects_report(Workspace(task), script).splitlines()[1:]]


def test_what_no_passing_test_runs_comes_first_and_the_tests_run_once(monkeypatch):
    script = "import shop\nassert shop.total(2, True) == 3"
    workspace = Workspace(replace(SHOP_TASK, test_files={"tests/test_shop.py", "test_gone.py"}))
    report, owner = suspects_report(workspace, script), weakref.ref(workspace.environment.owner)
    del workspace
    gc.collect()
    assert owner() is None
    assert report.splitlines()[:2] == [HEADING, "shop.py:10: fee"]
    assert len(report.splitlines()) == 6 and "unused" not in report
    monkeypatch.setattr(evidence, "pytest_arguments", None)
    assert suspects_report(Workspace(SHOP_TASK), script) == report
    with pytest.raises(TypeError):  # Another tree is measured anew.
        names(script, replace(SHOP_TASK, tree=TREE | tree_of({"shop.py": SHOP + "\n"})))


def test_a_pytest_module_is_traced_through_fixtures_threads_and_coroutines():
    module = (
        "import asyncio, concurrent.futures\n"
        "def test_tax(till):\n"
        "    with concurrent.futures.ThreadPoolExecutor() as pool:\n"
        "        assert pool.submit(asyncio.run, till.tax(3)).result() == 2\n"
    )
    assert sorted(names(module)) == ["Till.__init__", "Till.tax", "rounded"]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("shop.asyncio.run(shop.Till(1).tax('a'))", ["rounded", "Till.tax", "Till.__init__"]),
        ("shop.spin()", ["step0", "spin"]),
        ("assert shop.fee(0) == 0", []),
        ("assert False", []),
    ],
)
def test_an_error_or_an_endless_loop_points_to_where_it_is(call, expected):
    assert names(f"import shop\n{call}") == expected
