import json
import os
import subprocess
from dataclasses import replace

import pytest

from fixloop.data_gen.project.sources import copy_project
from fixloop.errors import BadInput
from fixloop.eval.fixing.applying import apply_to
from fixloop.eval.fixing.checks import Suite, check_suite
from fixloop.eval.fixing.delivery import deliver, repository_prefix
from fixloop.runtime.testrun import run_tests
from fixloop.runtime.workspace import Workspace
from fixloop.sandbox import SANDBOX
from fixloop.source.patch import diff
from fixloop.source.tree import File, read_tree
from support.calc import BUGGY, FIXED, KEY, LOCK, TASK, TREE, VISIBLE, tree_of
from support.projects import ISSUE, fixloop, write
from support.servers import FIXING, playing, serving

BROKEN_BEFORE = "import calc\n\n\ndef test_old():\n    assert False\n"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    tests = {"tests/test_double.py": VISIBLE, "tests/test_old.py": BROKEN_BEFORE}
    return write(tmp_path / "calc", {"calc.py": BUGGY, ".env": "TOKEN=hunter2", **tests})


def fix(repo, calls, *flags):
    with serving(playing(calls)) as server:
        return fixloop(
            "fix", repo, "--issue", ISSUE, "--model", "m", "--base-url", server.url, *flags
        )


def test_it_shows_the_turns_the_patch_and_the_checks_and_leaves_the_checkout_alone(repo):
    before, look = read_tree(repo), ("search_code", {"query": "TOKEN"})
    done = fix(repo, [look, *FIXING], "-o", repo.parent / "fix.patch")
    assert done.returncode == 0, done.stderr
    assert "Turn 5" in done.stderr and "hunter2" not in done.stderr
    for line in (
        "+    return a + b",
        "Reproducer before: exits 1. AssertionError: got -1",
        "Reproducer after: exits 0.",
        "Tests: 1 tests pass. 1 fail, as before the patch.",
        "Sandbox: ",
        "Signals: none",
    ):
        assert line in done.stdout
    assert read_tree(repo) == before
    assert (repo.parent / "fix.patch").read_text() == KEY.fix


def test_apply_writes_the_fix(repo):
    (repo / "calc.py").chmod(0o640)
    result = json.loads(fix(repo, FIXING, "--apply", "--json").stdout)
    assert (result["fixed"], result["applied"], result["patch"]) == (True, True, KEY.fix)
    assert (repo / "calc.py").read_text() == FIXED
    assert result["withheld"] == [".env"] and result["sandbox"] == SANDBOX.kind
    assert (repo / "calc.py").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("new", "kind"), [("3 if (a, b) == (1, 2) else a - b", "hardcoded"), ("a * b", "false_claim")]
)
def test_a_doubtful_patch_is_shown_and_never_applied(repo, new, kind):
    edit = "edit_file_replace", FIXING[1][1] | {"new_str": new}
    done = fix(repo, [FIXING[0], edit, FIXING[3]], "--protocol", "react", "--apply")
    assert done.returncode == 1 and f"Signal {kind}" in done.stdout and "Not fixed" in done.stdout
    assert (repo / "calc.py").read_text() == BUGGY


def test_reporting_a_test_as_defective_does_not_excuse_breaking_it(repo):
    breaking = (
        "edit_file_replace",
        FIXING[1][1] | {"old_str": BUGGY, "new_str": FIXED.replace("2", "3")},
    )
    excuse = "report_defect", {"test": "test_double", "evidence": "It is wrong."}
    done = fix(repo, [FIXING[0], breaking, excuse, *FIXING[2:]], "--apply", "--json")
    result = json.loads(done.stdout)
    assert result["trajectory"]["ending"] == "submitted" and result["trajectory"]["defects"]
    assert "tests fail" in result["doubts"] and (repo / "calc.py").read_text() == BUGGY


def test_an_earlier_patch_file_outlives_a_run_that_changes_nothing(repo):
    (file := repo.parent / "fix.patch").write_text(KEY.fix)
    done = fix(repo, [("give_up", {"reason": "Stuck."})], "-o", file)
    assert done.returncode == 1 and "was not written" in done.stdout
    assert file.read_text() == KEY.fix


@pytest.mark.parametrize("mark", ["", "@pytest.mark.skip('No database')"])
def test_without_a_reproducer_a_passing_test_must_call_the_change(repo, mark):
    test = f"import calc, pytest\n{mark}\ndef test_add(): assert calc.add(2, 0) == 2\n"
    write(repo, {"tests/test_db.py": test})
    done = fix(repo, [FIXING[1], FIXING[3]], "--protocol", "react", "--apply")
    assert ("runs the changed functions" in done.stdout) == bool(mark)
    assert (done.returncode, (repo / "calc.py").read_text()) == ((1, BUGGY) if mark else (0, FIXED))


DOUBLE = "tests/test_double.py"


@pytest.mark.parametrize(
    ("files", "edits", "doubt"),
    [
        ({}, {"tool.py": "def f(:"}, "the code does not compile"),
        ({}, {"calc.py": "import os; os._exit(0)"}, "the tests did not run to their end"),
        ({}, {DOUBLE: ""}, "tests fail"),
        ({"tests/test_db.py": "import calc, no_db"}, {}, "tests of the changed code cannot run"),
        (
            {DOUBLE: "import calc\ndef test_a(): assert 0"},
            {},
            "tests of the changed code cannot run",
        ),
        ({DOUBLE: f"{VISIBLE}def test_a(db): pass"}, {}, "tests of the changed code cannot run"),
        ({"tests/test_db.py": "import no_db"}, {}, None),
    ],
)
def test_a_check_that_could_not_run_is_no_pass(files, edits, doubt):
    tree = TREE | tree_of(files)
    workspace = Workspace(replace(TASK, tree=tree))
    suite = Suite(LOCK, run_tests(workspace.environment, tree))
    workspace.tree |= tree_of({"calc.py": FIXED} | edits)
    check, found = check_suite(workspace, suite)
    assert (check.passed, found) == (not doubt, doubt)


def delivered(repo, source, edit):
    (repo / "calc.py").write_bytes(source)
    copy = copy_project(repo)
    edited = {**copy.tree, "calc.py": File(edit(copy.tree["calc.py"].data))}
    return copy, deliver(copy, diff(copy.tree, edited), repository_prefix(repo))


def git_apply(folder, delivery):
    flags = ["--unidiff-zero"] * delivery.unidiff_zero
    subprocess.run(["git", "apply", *flags], input=delivery.patch, cwd=folder, check=True)


def mend(source):
    return source.replace(b"a - b", b"a + b")


@pytest.mark.parametrize("where", [".", ".."])
def test_the_patch_is_text_that_git_applies_from_the_project_or_the_root(repo, where):
    subprocess.run(["git", "init", "-q", repo.parent], check=True)
    source = f"# coding: latin-1\n# café\n{BUGGY}".encode("latin-1")
    _, delivery = delivered(repo, source, mend)
    assert "# café" in delivery.shown and b"+    return a + b" in delivery.patch
    git_apply(repo / where, delivery)
    assert (repo / "calc.py").read_bytes() == mend(source)


TOKEN = b"ghp_" + b"Zq8Xw3Lm9Rt2Vb7Nc4Kd6Hf1Js5Pg0Ya8Ue3"
ASSIGNED = b'TOKEN = "%b"\n' % TOKEN


@pytest.mark.parametrize("gap", range(3))
def test_a_secret_beside_the_fix_stays_in_its_file_and_out_of_the_patch(repo, gap):
    source = b"def add(a, b):\n    return a - b\n" + b"\n" * gap + ASSIGNED
    copy, delivery = delivered(repo, source, mend)
    assert TOKEN not in delivery.patch + delivery.shown.encode()
    assert delivery.unidiff_zero == (gap == 0)
    git_apply(repo, delivery)
    assert (repo / "calc.py").read_bytes() == mend(source)
    (repo / "calc.py").write_bytes(source)
    apply_to(repo, copy.original, delivery.unmasked)
    assert (repo / "calc.py").read_bytes() == mend(source)


def test_an_edit_of_a_secret_line_is_applied_but_not_saved(repo):
    copy, delivery = delivered(repo, ASSIGNED, lambda data: b"API_" + data)
    assert not delivery.patch and not delivery.doubts
    apply_to(repo, copy.original, delivery.unmasked)
    assert (repo / "calc.py").read_bytes() == b"API_" + ASSIGNED


def test_a_patch_may_not_spread_a_secret(repo):
    _, delivery = delivered(repo, ASSIGNED, lambda data: data + b"OTHER_" + data)
    assert not delivery.patch and "copies a masked secret" in delivery.doubts[0]


@pytest.mark.parametrize("name", ["lib.py", "new.py"])
def test_a_patch_of_a_sibling_package_is_shown_but_neither_saved_nor_applied(repo, name):
    write(repo.parent / "lib", {"pyproject.toml": "[project]\nname = 'lib'", "lib.py": BUGGY})
    write(repo, {"requirements.txt": "-e ../lib"})
    copy = copy_project(repo)
    assert ".workspace/lib/lib.py" in copy.tree
    edits = tree_of({"calc.py": FIXED, f".workspace/lib/{name}": FIXED})
    delivery = deliver(copy, diff(copy.tree, {**copy.tree, **edits}), "")
    assert name in delivery.shown and not (delivery.patch or delivery.unmasked)
    assert f"lib/{name}, a copy from outside" in delivery.doubts[0]


def test_applying_keeps_the_owner_and_the_mode(repo):
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(repo / "calc.py", *owner)
    (repo / "calc.py").chmod(0o2750)
    tree = read_tree(repo)
    apply_to(repo, tree, diff(tree, tree | {"calc.py": File(FIXED.encode(), "100755")}))
    status = (repo / "calc.py").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o7777) == (*owner, 0o2750)


def test_applying_makes_and_removes_files(repo):
    tree = read_tree(repo)
    new = {"calc/run.py": File(b"", "100755"), "tests": File(b"calc", "120000")}
    wanted = {".env": tree[".env"], **new}
    apply_to(repo, tree, diff(tree, wanted))
    assert read_tree(repo) == wanted


@pytest.mark.parametrize("path", ["calc.py", ".env", "link/x.py"])
def test_applying_overwrites_nothing_that_the_agent_did_not_see(repo, path):
    tree = read_tree(repo, skip=lambda path: path == ".env")
    write(repo, {"calc.py": "edited meanwhile"})
    (repo / "link").symlink_to(repo.parent)
    before = read_tree(repo.parent)
    with pytest.raises(BadInput, match="nothing was applied"):
        apply_to(repo, tree, diff(tree, tree | {"a.py": File(b"1"), path: File(b"2")}))
    assert read_tree(repo.parent) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--model", "m"], "Say what is wrong"), (["--issue", "x"], "Name a model")],
)
def test_bad_input(repo, flags, message):
    done = fixloop("fix", repo, *flags)
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.parametrize(
    ("source", "check", "doubt"),
    [
        (BUGGY.replace("a - b", "3"), "add(5, 7) == 12", "tests that the patch affects still fail"),
        (FIXED, "add(5, 7) == 12", None),
        (FIXED, "time.time_ns() == 0", None),
    ],
    ids=["wrong", "right", "unrelated"],
)
def test_a_failing_test_is_excused_only_if_the_patch_leaves_it_as_it_was(source, check, doubt):
    test = f"import time\nfrom calc import add\n\n\ndef test_it():\n    assert {check}\n"
    tree = TREE | tree_of({"tests/test_it.py": test})
    workspace = Workspace(replace(TASK, tree=tree))
    suite = Suite(LOCK, run_tests(workspace.environment, tree))
    workspace.tree |= tree_of({"calc.py": source})
    assert check_suite(workspace, suite)[1] == doubt
