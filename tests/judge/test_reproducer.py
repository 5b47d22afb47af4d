from dataclasses import replace

import pytest

from fixloop.judge.reproducer import is_valid_reproducer
from fixloop.runtime.script import reproduces
from fixloop.runtime.workspace import Workspace
from fixloop.source.patch import diff
from support.calc import BUGGY, FIXED, KEY, TASK, TREE, tree_of

RUNS = "import calc\nassert calc.add(2, 2) == 4"
READS = "assert 'a - b' not in open('calc.py').read()"
SELF_READING = "import inspect\n{}assert 'def add' in inspect.getsource(add)\n"
CODE = {}, {"calc.py": FIXED}
DATA = (
    {"calc.py": "def add(a, b):\n    return a + int(open('n').read()) * b\n", "n": "-1"},
    {"n": "1"},
)


@pytest.mark.parametrize(
    ("bug", "fix", "script", "is_valid"),
    [
        (*CODE, RUNS, True),
        (*CODE, READS, False),
        (
            *CODE,
            "import calc, inspect\ncalc.add(1, 2)\nassert '+' in inspect.getsource(calc)",
            False,
        ),
        (
            *CODE,
            "import calc\nf = lambda a, b: a + b\n"
            + "assert calc.add.__code__.co_code == f.__code__.co_code",
            False,
        ),
        (*DATA, RUNS, True),
        (*DATA, "import calc\nassert open('n').read() == '1'", False),
        (
            {"calc.py": SELF_READING.format(BUGGY)},
            {"calc.py": SELF_READING.format(FIXED)},
            RUNS,
            True,
        ),
    ],
    ids=["runs", "reads", "runs and reads", "bytecode", "uses data", "reads data", "self-reading"],
)
def test_a_reproducer_must_run_the_code_and_not_just_look_at_it(bug, fix, script, is_valid):
    task = replace(TASK, tree=TREE | tree_of(bug))
    fixed = task.tree | tree_of(fix)
    key = replace(KEY, fix=diff(task.tree, fixed))
    assert reproduces(Workspace(task).environment, script, task.tree, fixed)
    assert is_valid_reproducer(script, task, key) == is_valid
