import json

import pytest

from fixloop.errors import BadInput
from fixloop.eval.applying import apply_to
from fixloop.patch import diff
from fixloop.tree import File, read_tree
from projects import ISSUE, fixloop, write
from servers import FIXING, playing, serving
from support import BUGGY, FIXED, KEY, VISIBLE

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
        "Tests: 1 nearby tests pass.",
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
    assert "nearby tests fail" in result["doubts"] and (repo / "calc.py").read_text() == BUGGY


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
