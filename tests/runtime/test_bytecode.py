from dataclasses import replace

import pytest

from fixloop.runtime import bytecode
from fixloop.runtime.environment import build
from fixloop.runtime.script import run_script
from fixloop.runtime.testrun import run_tests
from fixloop.sandbox import Owner
from support.calc import FIXED, LOCK, TREE, tree_of

WATCH = """import sys
compiled = set()
sys.addaudithook(lambda event, given: event == "compile" and compiled.add(str(given[1])))
"""
IMPORTS = f"""{WATCH}import calc, warns
print(*sorted(path.rpartition("/")[2] for path in compiled if path.endswith(".py")))
calc.add(1, "")
"""
TESTS = """from conftest import compiled
def test_kept():
    assert __file__ not in compiled
def test_message():
    assert [1] == [2]
"""


@pytest.fixture(autouse=True)
def _at_first_use(monkeypatch):
    monkeypatch.setattr(bytecode, "USES", 1)


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_source_is_compiled_once_unless_it_warns_or_an_agent_could_tell(monkeypatch, sandbox):
    monkeypatch.setenv("FIXLOOP_SANDBOX", sandbox)
    tree = TREE | tree_of({"warns.py": "assert (1, 2)"})
    ours, agents = build(LOCK), replace(build(LOCK), owner=Owner())
    kept, anew = (run_script(each, tree, IMPORTS).output for each in (ours, agents))
    assert "\nwarns.py\n" in kept
    assert "\ncalc.py:2: return a - b\n" in kept
    assert anew == kept.replace("\nwarns.py\n", "\ncalc.py warns.py\n")


def test_a_file_that_changes_during_the_job_is_compiled_anew():
    script = f"open('calc.py', 'w').write({FIXED!r})\nimport calc\nassert calc.add(1, 2) == 3"
    assert run_script(build(LOCK), TREE, script).passed


def test_a_test_module_is_rewritten_once_and_still_explains_its_assertions():
    run = run_tests(build(LOCK), tree_of({"conftest.py": WATCH, "test_it.py": TESTS}))
    assert run.passed == {"test_it.py::test_kept"}
    assert run.failed == {"test_it.py::test_message": "assert [1] == [2]"}


def test_a_reproducer_still_shows_the_value_that_it_got():
    run = run_script(build(LOCK), TREE, "import calc\ndef test():\n    assert calc.add(1, 2) == 3")
    assert run.output.endswith("AssertionError: got -1")
