"""A reproducer that is a pytest module: how it is recognised, where it runs, and how it ends."""

import pytest

from fixloop.runtime import environment
from fixloop.runtime.pytest_modules import folder_for, is_pytest_module
from fixloop.runtime.script import run_script
from support.calc import LOCK, tree_of

FIXTURE = "import pytest\n@pytest.fixture\ndef {}(request):\n    return {}\n"
TREE = tree_of(
    {
        "calc.py": "def add(a, b):\n    return a - b\n",
        "pytest.ini": "[pytest]\nfilterwarnings = error\naddopts = -m 'not slow'\nmarkers = slow\n",
        "scripts/test_stray.py": "",
        "tests/conftest.py": FIXTURE.format("one", 1) + FIXTURE.format("broken", "1 / 0"),
        "tests/test_a.py": "",
        "tests/test_b.py": "",
        "tests/api/conftest.py": FIXTURE.format(
            "two", "int(request.path.with_name('two.txt').read_text())"
        ),
        "tests/api/two.txt": "2",
        "tests/db/helpers.py": "",
        "tests/db/test_c.py": "",
    }
)
TEST = "def test_it(): pass\n"
CASE = "import unittest\nclass Adds(unittest.TestCase):\n    def test_it(self):\n"


@pytest.mark.parametrize(
    ("source", "is_module"),
    [
        (TEST, True),
        ("async " + TEST, True),
        (CASE + "        pass", True),
        (TEST + "if __name__ == '__main__':\n    pytest.main([__file__])", True),
        (TEST + "test_it()", False),
        (TEST + "def go():\n    test_it()\ngo()", False),
        (TEST + "for test in [test_it]:\n    test()", False),
        (TEST + "assert 1 == 2", False),
        (TEST + "if __name__ == '__main__':\n    go()", False),
        (CASE + "        pass\nunittest.main()", False),
        ("def check(): pass", False),
        ("def test_it(:", False),
    ],
)
def test_a_script_that_runs_its_own_tests_stays_a_script(source, is_module):
    assert is_pytest_module(source) == is_module


@pytest.mark.parametrize(
    ("source", "folder"),
    [
        (TEST, "tests"),
        ("import calc\ndef test_it(one): pass", "tests"),
        ("def test_it(one, two): pass", "tests/api"),
        ("@pytest.mark.usefixtures('two')\n" + TEST, "tests/api"),
        ("import helpers\n" + TEST, "tests/db"),
        ("from .helpers import rows\n" + TEST, "tests/db"),
        ("# tests/db/test_it.py\ndef test_it(two): pass", "tests/db"),
        ("# ../test_it.py\n" + TEST, "tests"),
        ("# calc.py/test_it.py\n" + TEST, "tests"),
    ],
)
def test_a_module_runs_where_its_fixtures_and_helpers_are(source, folder):
    assert str(folder_for(source, TREE)) == folder


@pytest.mark.parametrize(
    ("source", "failed", "status", "output"),
    [
        (
            "from calc import add\ndef test_a(broken): pass\ndef test_b(one, two):\n"
            "    print('adding')\n    assert add(one, two) == 3\ndef test_c(): print('not run')",
            True,
            "exits 1",
            "adding\nreproducer.py:5\nAssertionError: got -1",
        ),
        (
            CASE + "        for n in (1, 2):\n            with self.subTest(n):\n"
            "                self.assertEqual(n, 2)",
            True,
            "exits 1",
            "reproducer.py:6\nAssertionError: 1 != 2",
        ),
        ("import os\ndef test_it(): os._exit(0)", True, "exits 1", "Python ended inside a test."),
        ("def test_it(one): assert one == 1", False, "exits 0", ""),
        (
            TEST + "def test_b(three): pass",
            False,
            "fails outside its tests",
            "fixture 'three' not found",
        ),
        (
            "import nothing\n" + TEST,
            False,
            "fails outside its tests",
            "reproducer.py:1\nModuleNotFoundError: No module named 'nothing'",
        ),
        (
            "async " + TEST,
            False,
            "fails outside its tests",
            "No plugin runs this async test. Use asyncio.run.",
        ),
        (
            "import pytest\n@pytest.mark.slow\n" + TEST,
            False,
            "runs no test",
            "pytest selects none.",
        ),
        ("import pytest\ndef test_it(): pytest.skip('why')", False, "runs no test", "Skipped: why"),
    ],
)
def test_a_module_fails_only_when_a_test_does(source, failed, status, output):
    run = run_script(environment.build(LOCK), TREE, source)
    assert (run.failed, run.status, run.output) == (failed, status, output)
    assert run.passed == (status == "exits 0")
