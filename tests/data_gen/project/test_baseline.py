"""Projects that do not run cleanly with pytest alone. Some install a small package from PyPI."""

import os
import sys

import pytest

from fixloop.config import Overrides
from fixloop.data_gen.project.baseline import measure, settle
from fixloop.errors import BadInput
from fixloop.source.pythons import PYTHON, installed
from fixloop.tasks.taskset import TaskSet
from support.calc import FIXED, HIDDEN, tree_of
from support.projects import fixloop, write

PROJECT = '[project]\nname = "lib"\nversion = "1.2"\n'
TEST = "import lib\ndef test_it(): assert lib.one == 1\n"
PLAIN = {"lib/__init__.py": "one = 1\n", "tests/test_lib.py": TEST}
STRICT = "[pytest]\nfilterwarnings = error"

TRAPS = {
    "addopts that need pytest-cov, in a hidden file": {
        ".pytest.ini": "[pytest]\naddopts = --cov=lib --cov-fail-under=100"
    },
    "a generated version file": {
        "pyproject.toml": PROJECT + '[tool.setuptools_scm]\nwrite_to = "lib/_built.py"',
        "lib/__init__.py": "from ._built import version_tuple\none = version_tuple[0]",
    },
    "a version file that no setting names": {
        "lib/__init__.py": "from ._version import __version__\none = 1"
    },
    "importlib.metadata, also in a command": {
        "pyproject.toml": PROJECT + '[project.scripts]\nlib-version = "lib:main"',
        "lib/__init__.py": "from importlib.metadata import version\n"
        "def main(): print(version('lib'))",
        "tests/test_lib.py": "from subprocess import check_output\n"
        "def test_it(): assert check_output(['lib-version']) == b'1.2\\n'",
    },
    "warnings as errors": {
        "pytest.ini": STRICT,
        "lib/__init__.py": "import warnings\nwarnings.warn('old', DeprecationWarning)\none = 1",
    },
    "tests inside the package": {
        "lib/__init__.py": None,
        "tests/test_lib.py": None,
        "src/lib/__init__.py": "one = 1",
        "src/lib/tests/__init__.py": "",
        "src/lib/tests/test_lib.py": "from .. import one\ndef test_it(): assert one == 1",
    },
    "an import that nothing declares": {"tests/conftest.py": "import six"},
    "a folder that nothing declares": {"lib/__init__.py": None, "python/lib.py": "one = 1"},
    "a file that pytest does not find": {"tests/test_lib.py": None, "test.py": TEST},
    "the project's own plugin": {
        "pyproject.toml": PROJECT + '[project.entry-points.pytest11]\nlib = "lib"',
        "lib/__init__.py": "import pytest\n@pytest.fixture\ndef one(): return 1",
        "tests/test_lib.py": "def test_it(one): assert one == 1",
    },
}


def project(changes):
    return tree_of({path: text for path, text in (PLAIN | changes).items() if text is not None})


@pytest.mark.parametrize("trap", TRAPS)
def test_a_trap_needs_no_flag(trap, monkeypatch):
    if "command" in trap or "import that" in trap:
        monkeypatch.setenv("FIXLOOP_SANDBOX", "landlock")
    run = settle(project(TRAPS[trap]), "lib").run
    assert (len(run.passed), run.failed) == (1, {}), run.output


@pytest.mark.parametrize(
    "skipping",
    [
        "import pytest\npytest.importorskip('six')\ndef test_it(): pass",
        "import pytest\ndef test_it():\n try: import six\n except ImportError: pytest.skip('no')",
    ],
)
def test_a_package_that_half_the_suite_is_skipped_for_is_installed(skipping):
    assert len(settle(project({"tests/test_more.py": skipping}), "lib").run.passed) == 2


def test_a_package_that_few_tests_are_skipped_for_is_not():
    tests = "import pytest\n@pytest.mark.parametrize('n', range(20))\n"
    tests += "def test_it(n): n or pytest.importorskip('six')"
    assert len(settle(project({"tests/test_lib.py": tests}), "lib").run.passed) == 19


def test_tests_that_fail_or_flake_are_left_out_and_counted():
    tests = TEST + "import os, pytest, random\ndef test_fails(): assert 0\n"
    tests += "def test_skips(): pytest.skip()\n"
    tests += "@pytest.mark.parametrize('n', range(6))\n"
    tests += "def test_tosses(n): assert random.random() < 0.6\n"
    baseline = measure(project({"tests/test_lib.py": tests}), "lib")
    assert baseline.project.passing == ("tests/test_lib.py::test_it",)
    assert len(baseline.project.unreliable) == sum(baseline.left_out.values()) == 8
    assert baseline.summary().startswith("lib: 1 tests pass, 8 left out (")
    assert baseline.left_out["skipped"] == 1
    assert baseline.left_out["flaky"] > 1


def test_tests_that_hang_or_crash_are_left_out(monkeypatch):
    monkeypatch.setattr("fixloop.runtime.testrun.TEST_SECONDS", 2)
    tests = "import os, time\ndef test_crash(): os._exit(1)\ndef test_hang(): time.sleep(99)\n"
    baseline = measure(project({"tests/test_lib.py": tests + TEST}), "lib")
    assert baseline.summary() == "lib: 1 tests pass, 2 left out (2 failing)"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tests/test_lib.py": None}, "no file is named like"),
        ({"tests/test_lib.py": None, "PKG-INFO": ""}, "release may leave them out"),
        ({"tests/test_lib.py": ""}, "finds none in its test files"),
        ({"lib/__init__.py": "one = 2"}, r"(?s)None of 1 passes.*assert 2 == 1"),
        ({"tests/test_lib.py": "import pytest\ndef test_it(): pytest.skip('no GPU')"}, "no GPU"),
        ({"lib/__init__.py": "from . import _fast", "lib/_fast.c": ""}, "not compiled"),
        ({"conftest.py": "raise OSError('no database')"}, "(?s)did not finish.*no database"),
    ],
)
def test_a_project_with_no_usable_tests_is_told_why(changes, message):
    with pytest.raises(BadInput, match=message):
        measure(project(changes), "lib", Overrides(python=PYTHON))


def test_another_installed_python_and_an_old_pytest():
    if not (older := [version for version in ("3.8", "3.9") if version in installed()]):
        pytest.skip("neither Python 3.8 nor 3.9 is installed")
    tests = "import collections\ndef test_it(): collections.Mapping\n"
    setup = f"setup(classifiers=['Programming Language :: Python :: {older[0]}'])"
    tree = project({"tests/test_lib.py": tests, "setup.py": setup})
    assert settle(tree, "lib").environment.lock.python == older[0]
    run = settle(tree, "lib", Overrides(python=older[0], requirements=["pytest<5"])).run
    assert (len(run.passed), run.complete, run.tampered) == (1, True, False)
    tree |= tree_of({"conftest.py": "def pytest_pyfunc_call(): return True"})
    assert settle(tree, "lib", Overrides(python=older[0], requirements=["pytest<5"])).run.tampered


def test_a_python_is_found_behind_a_version_manager(tmp_path, monkeypatch):
    prefix = write(tmp_path / "versions/3.99.1", {"bin/python3.99": "", "lib/python3.99/os.py": ""})
    write(tmp_path, {"shims/python3.98": ""})
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/shims:{os.environ['PATH']}")
    assert installed()["3.99"] == prefix / "bin/python3.99"
    assert "3.98" not in installed()
    assert installed()[PYTHON].is_relative_to(os.path.realpath(sys.base_prefix))


def test_the_flags_reach_the_task_set(tmp_path):
    files = {"py/calc.py": FIXED, "a/test_add.py": HIDDEN, "b/test_no.py": "def test_no(): 1 / 0"}
    folder = write(tmp_path / "calc", files | {"pyproject.toml": '[project]\nlicense = "MIT"'})
    flags = ["--import-path", "py", "--tests", "a", "--project-version", "7", "--count", 1]
    done = fixloop("tasks", "mutate", folder, "-o", tmp_path / "tasks", *flags)
    assert "calc: 1 tests pass, 0 left out" in done.stderr
    tasks = TaskSet(tmp_path / "tasks")
    made = tasks.project(next(iter(tasks.entries)))
    assert (made.environment.import_paths, made.environment.version) == (("py",), "7")
    assert (made.source, made.licence) == ("calc", "MIT")
