"""What many tests share: a small task, and a policy that follows a script."""

from fixloop.runtime.packages import resolve
from fixloop.source.patch import diff
from fixloop.source.pythons import PYTHON
from fixloop.source.tree import File
from fixloop.tasks.task import AnswerKey, EnvironmentLock, Task

LOCK = EnvironmentLock(
    python=PYTHON, requirements=resolve([], "calc").pins, name="calc", version="1.0"
)
FIXED = "def add(a, b):\n    return a + b\n\n\ndef double(a):\n    return a * 2\n"
BUGGY = FIXED.replace("a + b", "a - b")
VISIBLE = "from calc import double\n\n\ndef test_double():\n    assert double(4) == 8\n"
HIDDEN = (
    "from calc import add\n\n\n"
    "def test_add():\n    assert add(1, 2) == 3\n    assert add(5, 7) == 12\n"
)
REPRODUCER = "from calc import add\nassert add(1, 2) == 3"


def tree_of(files):
    return {
        path: File(data if isinstance(data, bytes) else data.encode())
        for path, data in files.items()
    }


TREE = tree_of({"calc.py": BUGGY, "tests/test_double.py": VISIBLE})
TASK = Task("calc-add", "`add(1, 2)` gives -1, not 3.", TREE, LOCK)
KEY = AnswerKey(
    fix=diff(TREE, TREE | tree_of({"calc.py": FIXED})),
    hidden=tree_of({"tests/test_add.py": HIDDEN}),
    fail_to_pass=("tests/test_add.py::test_add",),
    pass_to_pass=("tests/test_double.py::test_double",),
    reproducer=REPRODUCER,
)


class Scripted:
    """Plays the given actions in order, then has no more."""

    def __init__(self, *actions):
        self._actions = iter(actions)

    def act(self, messages):
        return next(self._actions, None)
