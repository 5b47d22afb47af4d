"""Django's settings, compiled extensions, and a first pass that reports and is not repeated."""

import queue
import re

import pytest

from fixloop.config import Overrides
from fixloop.console import working
from fixloop.data_gen.project import baseline
from fixloop.data_gen.project.layout import guess
from fixloop.data_gen.project.resuming import measure_once
from fixloop.runtime import environment as environments
from fixloop.runtime.testrun import run_tests
from fixloop.storage.store import open_output
from support.calc import tree_of

MANAGE = "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'shop.settings')"
SITE = {"manage.py": MANAGE, "shop/settings.py": ""}


@pytest.mark.parametrize(
    ("files", "module", "paths"),
    [
        (SITE, "shop.settings", "."),
        ({f"web/{path}": text for path, text in SITE.items()}, "shop.settings", ". web"),
        (SITE | {"shop/settings_test.py": ""}, "shop.settings_test", "."),
        (SITE | {"shop/test_settings.py": "def test_debug(): pass"}, "shop.settings", "."),
        (
            SITE | {"tox.ini": "[testenv]\nsetenv =\n DJANGO_SETTINGS_MODULE=ci", "ci.py": ""},
            "ci",
            ".",
        ),
        (
            {"tests/runtests.py": 'os.environ["DJANGO_SETTINGS_MODULE"] = "t"', "tests/t.py": ""},
            "t",
            ". tests",
        ),
        (SITE | {"pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = other"}, None, "."),
        (SITE | {"tests/conftest.py": "settings.configure()"}, None, "."),
    ],
)
def test_djangos_settings_are_found(files, module, paths):
    found = guess(tree_of(files), "shop")
    assert [a for a in found.draft.pytest_args if "--ds" in a] == [f"--ds={module}"] * bool(module)
    assert found.draft.import_paths == (*paths.split(),)
    assert not module or "pytest-django" in found.testing


def test_settings_that_a_runner_configures_become_a_module():
    runner = (
        "import os\nfrom django.conf import settings\nfrom shop import models\n"
        "BASE = dict(DEBUG=True)\ndef main():\n if not settings.configured:\n"
        "  settings.configure(ROOT=os.sep, **BASE)\n run()\nmain()"
    )
    [(path, text)] = guess(tree_of({"runtests.py": runner}), "shop").draft.generated
    exec(text, values := {})
    assert (path, values["ROOT"], values["DEBUG"]) == ("fixloop_test_settings.py", "/", True)


C = """#include <Python.h>
static struct PyModuleDef m = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) {
  PyObject *made = PyModule_Create(&m); PyModule_AddIntConstant(made, "one", 1); return made;
}"""
# It also compiles `slow`, as Cython or mypyc would from slow.py.
BACKEND = """import subprocess, sysconfig, zipfile
ext_modules = ["fast", "slow"]
def build_wheel(folder):
    headers = "-I" + sysconfig.get_path("include")
    subprocess.run(["cc", "-shared", "-fPIC", headers, "src/lib/fast.c", "-o", "x"], check=True)
    with zipfile.ZipFile(folder + "/lib.whl", "w") as wheel:
        for name in ext_modules:
            wheel.write("x", f"lib/{name}.abi3.so")
    return "lib.whl"
"""
NATIVE = {
    "pyproject.toml": '[build-system]\nrequires=[]\nbuild-backend="setup"\nbackend-path=["."]',
    "setup.py": BACKEND,
    "src/lib/__init__.py": "",
    "src/lib/fast.c": C,
    "src/lib/slow.py": "one = 1",
    "test_it.py": "def test_fast():\n from lib.fast import one\n assert one == 1\n"
    "def test_slow():\n from lib.slow import one\n assert one == 1",
}


def test_an_extension_is_built_once_and_hides_no_bug(monkeypatch):
    environment, run = baseline.settle(tree_of(NATIVE), "lib")
    assert len(run.passed) == 2
    changed = tree_of(NATIVE | {"src/lib/fast.c": C.replace(", 1)", ", 2)")})
    assert run_tests(environment, changed).passed == {"test_it.py::test_slow"}
    monkeypatch.delattr(environments, "build")
    buggy = tree_of(NATIVE | {"src/lib/slow.py": "one = 2"})
    assert run_tests(environment, buggy).passed == {"test_it.py::test_fast"}


def test_the_user_is_told_of_an_extension_that_does_not_compile(capsys):
    tree = tree_of(NATIVE | {"src/lib/fast.c": "#error no zlib"})
    environment, run = baseline.settle(tree, "lib", Overrides(pins=["pytest"]))
    assert (run.passed, environment.lock.extensions) == ({"test_it.py::test_slow"}, ())
    assert "run without them" in (told := capsys.readouterr().err) and "no zlib" in told


def test_the_first_pass_is_not_repeated_on_resuming(tmp_path, monkeypatch):
    tree = tree_of({"test_it.py": "def test_it(): pass\ndef test_no(): 1 / 0"})
    with open_output(tmp_path, "tasks", {}):
        first = measure_once(tmp_path, tree, "lib", Overrides())
    monkeypatch.delattr(baseline, "run_tests")
    with open_output(tmp_path, "tasks", {}):
        assert measure_once(tmp_path, tree, "lib", Overrides()) == first
        with pytest.raises(NameError):
            measure_once(tmp_path, tree, "lib", Overrides(pytest_args=["-s"]))


def test_a_slow_step_reports_while_it_runs(monkeypatch):
    lines = queue.Queue()
    monkeypatch.setattr(working, "FIRST_SECONDS", 0)
    monkeypatch.setattr(working, "say", lines.put)
    with working.working("lib: running its tests", expected=90):
        assert re.fullmatch(
            r"lib: running its tests, 0m\d\ds of about 1m30s", lines.get(timeout=60)
        )
