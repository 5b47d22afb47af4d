from dataclasses import replace

import pytest

from fixloop.agent.tools import impact
from fixloop.agent.tools.impact import affected_tests
from fixloop.agent.tools.verify import check_nearby_tests
from fixloop.data_gen.sets.verification import reference_faults
from fixloop.runtime.workspace import Workspace
from support.calc import BUGGY, FIXED, KEY, LOCK, TASK, TREE, VISIBLE, tree_of

CORE = "pkg/core.py"
PROJECT = {
    "pkg/__init__.py": "",
    CORE: "x = 1",
    "pkg/other.py": '"""Not the core."""',
    "tests/test_core.py": "import pkg.core",
    "tests/test_it.py": "import pkg.other",
}
IT = "tests/test_it.py"


@pytest.mark.parametrize(
    ("files", "changed", "is_affected"),
    [
        ({}, CORE, False),
        ({}, "pkg/__init__.py", True),
        ({}, "pkg/rates.csv", True),
        ({}, "pkg/migrations/0001.py", True),
        ({"pkg/__init__.py": "from .core import x"}, CORE, True),
        ({"pkg/other.py": "def f():\n    from . import core"}, CORE, True),
        ({"pkg/other.py": "import pkg.new", "tests/test_core.py": ""}, "pkg/new.py", True),
        ({"pkg/other.py": "APP = 'pkg.core:x'"}, CORE, True),
        ({"pkg/other.py": "from importlib import import_module as load"}, CORE, True),
        ({"pkg/other.py": "a syntax from the future"}, CORE, True),
        ({"tests/conftest.py": "from pkg.core import x"}, CORE, True),
        ({"pytest.ini": "[pytest]\naddopts = -p pkg.core"}, CORE, True),
        ({IT: "import subprocess"}, CORE, True),
        ({IT: "import os\nos.system(command)"}, CORE, True),
    ],
)
def test_a_test_is_selected_if_it_can_reach_the_change(files, changed, is_affected):
    old = tree_of(PROJECT | files)
    found = affected_tests(old, old | tree_of({changed: "y = 2"}), LOCK, [IT, "tests/test_core.py"])
    assert found and (IT in found) == is_affected


def verify(files, edits, **task):
    workspace = Workspace(replace(TASK, tree=tree_of(files), **task))
    workspace.tree |= tree_of(edits)
    return check_nearby_tests(workspace, [])


def test_a_test_behind_a_re_export_is_run():
    files = {"calc.py": BUGGY, "api.py": "from calc import *", IT: VISIBLE.replace("calc", "api")}
    assert verify(files, {"calc.py": FIXED}) == (True, "no tests are nearby.")
    broken = verify(files, {"calc.py": FIXED.replace("* 2", "* 3")})
    assert broken == (False, f"nearby tests fail.\n{IT}::test_double: assert 12 == 8")


def test_code_that_no_test_imports_must_compile():
    passed, said = verify({"tool.py": "x = 1\n"}, {"tool.py": "x = 1\nreturn x\n"})
    assert (passed, said) == (
        False,
        "the code does not compile.\ntool.py:2: 'return' outside function",
    )


def test_a_visible_test_of_the_bug_must_pass_though_it_failed_before():
    files = {"calc.py": BUGGY, IT: "import calc\ndef test_add(): assert calc.add(1, 2) == 3"}
    task = {"test_files": frozenset({IT}), "failing_tests": frozenset({f"{IT}::test_add"})}
    assert not verify(files, {"calc.py": BUGGY + "\n"}, **task)[0]


@pytest.mark.parametrize(
    "files",
    [
        {
            "tests.py": "import calc\ndef test_odd(value): return value % 2",
            "more/test_calc.py": "import pytest\n@pytest.mark.xfail\ndef test_x(): assert 0",
            IT: "import calc\nfrom test_add import helper",
        },
        {"more/test_calc.py": "", "more/conftest.py": "import no_such_package"},
    ],
)
def test_the_reference_fix_passes_beside_tests_that_it_cannot_fix(files):
    suite = frozenset({"tests/test_double.py", IT})
    task = replace(TASK, tree=TREE | tree_of(files), test_files=suite)
    assert reference_faults(task, KEY) == []


def test_a_reference_fix_that_breaks_a_visible_test_is_a_fault():
    stale = "import calc\ndef test_old(): assert calc.add(1, 1) == 0"
    task = replace(TASK, tree=TREE | tree_of({IT: stale}))
    (fault,) = reference_faults(task, KEY)
    assert fault.startswith("The reference fix fails verify_fix") and "test_old" in fault
    assert reference_faults(task, KEY, planted=f"{IT}::test_old") == []


def test_a_file_that_no_test_leads_to_is_not_parsed(monkeypatch):
    parsed, parse = [], impact.parse
    monkeypatch.setattr(impact, "parse", lambda text: parsed.append(text) or parse(text))
    old = tree_of(PROJECT | {"pkg/other.py": "near = 1", "pkg/far.py": "far = 1"})
    for value in range(2):
        new = old | tree_of({CORE: f"x = {value + 2}"})
        assert affected_tests(old, new, LOCK, [IT, "tests/test_core.py"]) == {"tests/test_core.py"}
    assert parsed.count(b"near = 1") == 1 and b"far = 1" not in parsed


def test_new_failures_come_with_tracebacks_and_apart_from_those_of_the_bug():
    tests = (
        "import calc, pytest\n"
        "def test_add(): assert calc.add(1, 2) == 3\n"
        "def test_old(): assert 0\n"
        "@pytest.mark.parametrize('n', range(30))\n"
        "def test_double(n): calc.double(n)\n"
    )
    files = {"calc.py": BUGGY, IT: tests}
    failing, suite = frozenset({f"{IT}::test_add"}), frozenset({IT, "test_calc.py"})
    files["test_calc.py"] = "from calc import double\ndouble(1)\ndef test_it(): pass"
    workspace = Workspace(
        replace(TASK, tree=tree_of(files), test_files=suite, failing_tests=failing)
    )
    workspace.tree |= tree_of({"calc.py": BUGGY.replace("a * 2", "b * 2")})
    passed, said = check_nearby_tests(workspace, [], tracebacks=True)
    error = "NameError: name 'b' is not defined"
    assert not passed and said.splitlines() == [
        "tests that newly fail (31):",
        "test_calc.py",
        "  test_calc.py:2: double(1)",
        "  calc.py:6: return b * 2",
        f"  {error}",
        *(f"{IT}::test_double[{n}]: {error}" for n in range(19)),
        "[11 more]",
        "tests that still fail (1):",
        f"{IT}::test_add",
        f"  {IT}:2: def test_add(): assert calc.add(1, 2) == 3",
        "  AssertionError: assert -1 == 3",
        "   +  where -1 = <function add at 0x...>(1, 2)",
        "   +    where <function add at 0x...> = calc.add",
    ]
