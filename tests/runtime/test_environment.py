"""What a script finds in a project's environment, and how its end is reported."""

import pytest

from fixloop.errors import BadInput, MachineFault
from fixloop.runtime import environment
from fixloop.runtime.packages import resolve
from fixloop.runtime.script import reproduces, run_script
from fixloop.runtime.testrun import run_tests
from fixloop.runtime.workspace import stable
from support.calc import FIXED, LOCK, REPRODUCER, TREE, tree_of


def run(source, tree=TREE, lock=LOCK):
    return run_script(environment.build(lock), tree, source)


def test_the_project_has_metadata_but_is_imported_from_the_workspace_alone():
    lock = LOCK.model_copy(update={"import_paths": ("src",)})
    source = "from importlib.metadata import version; print(version('calc'))\n"
    source += "import calc; print(calc.__file__)"
    assert run(source, tree_of({"src/calc.py": ""}), lock).output == "1.0\nsrc/calc.py"
    assert "No module named 'calc'" in run(source, {}, lock).output


def test_a_project_is_not_installed_even_if_pytest_depends_on_it():
    pins = resolve([], "IniConfig").pins
    assert {*LOCK.requirements} - {*pins} == {p for p in LOCK.requirements if "iniconfig" in p}
    lock = LOCK.model_copy(update={"name": "iniconfig", "requirements": pins})
    files = {
        "iniconfig.py": "IniConfig = ParseError = SectionWrapper = Exception",
        "test_it.py": "import iniconfig\ndef test_it(): assert '/work' in iniconfig.__file__",
    }
    assert run_tests(environment.build(lock), tree_of(files)).passed == {"test_it.py::test_it"}


def test_a_lock_that_lists_its_own_project_is_refused():
    with pytest.raises(BadInput, match="would leak"):
        environment.build(LOCK.model_copy(update={"name": "Pluggy"}))


def test_a_cache_that_cannot_be_written_is_a_machine_fault(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FIXLOOP_CACHE", str(tmp_path / "file"))
    with pytest.raises(MachineFault, match="FIXLOOP_CACHE"):
        environment.build(LOCK.model_copy(update={"name": "never-built"}))


def test_the_base_interpreters_packages_and_wheels_are_masked():
    source = (
        "import glob, os\n"
        "for name in ('site-packages', 'ensurepip'):\n"
        "    print(glob.glob(f'{os.path.dirname(os.__file__)}/{name}/*'))\n"
        "print(glob.glob('/usr/lib/python3*/*-packages/*'))"
    )
    assert run(source).output == "[]\n[]\n[]"


def test_no_bytecode_is_written_so_a_same_size_edit_is_seen():
    source = (
        "import calc, glob, importlib\n"
        f"open('calc.py', 'w').write({FIXED!r})\n"
        "print(importlib.reload(calc).add(1, 2), glob.glob('**/*.pyc', recursive=True))"
    )
    assert run(source).output == "3 []"


@pytest.mark.parametrize(
    ("source", "status", "output"),
    [
        (REPRODUCER, "exits 1", "reproducer.py:2\nAssertionError: got -1"),
        (
            "import calc\ncalc.double(None)",
            "exits 1",
            "reproducer.py:2\ncalc.py:6: return a * 2\n"
            "TypeError: unsupported operand type(s) for *: 'NoneType' and 'int'",
        ),
        ("import pytest\npytest.fail('no')", "exits 1", "reproducer.py:2\nFailed: no"),
        ("raise SystemExit(3)", "exits 3", ""),
        ("\ufeffprint(__name__, open('calc.py').fileno())", "exits 0", "__main__ 3"),
        (
            "import os; os.write(1, b'\\xe9'); print(object())",
            "exits 0",
            r"\xe9<object object at 0x...>",
        ),
    ],
)
def test_a_scripts_end_is_short_and_exact(source, status, output):
    result = run(source)
    assert (result.status, result.output) == (status, output)


def test_a_script_that_never_ends_fails_at_the_time_limit():
    result = run_script(environment.build(LOCK), TREE, "import time; time.sleep(30)", seconds=0.5)
    assert (result.failed, result.status) == (True, "hits the time limit")


def test_a_syntax_error_in_the_project_is_a_failure_but_one_in_the_script_is_not():
    assert run("import calc", tree_of({"calc.py": "def"})).failed
    assert not any(run(source).failed for source in ["def", "return", "a\0"])


@pytest.mark.parametrize(("source", "valid"), [(REPRODUCER, True), ("1 / 0", False), ("", False)])
def test_a_reproducer_must_fail_on_the_bug_and_pass_on_the_fix(source, valid):
    assert reproduces(environment.build(LOCK), source, TREE, tree_of({"calc.py": FIXED})) is valid


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/work/a.py and /home/work/b.py", "a.py and /home/work/b.py"),
        ("1 failed, 2 warnings in 0.12s", "1 failed, 2 warnings in ..."),
        ("1 xfailed in 61.00s (0:01:01)", "1 xfailed in ..."),
        ("no tests ran in 0.01s", "no tests ran in ..."),
        ("<Mock id='140093825823120'>", "<Mock id='...'>"),
        ("/tmp/tmpab_12xyz/a", "/tmp/tmp.../a"),
    ],
)
def test_what_differs_between_runs_is_removed_from_output(text, expected):
    assert stable(text, environment.build(LOCK)) == expected
