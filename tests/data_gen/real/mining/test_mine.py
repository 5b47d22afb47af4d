import json
import shutil

import pytest

from fixloop.agent.tools.verify import check_nearby_tests
from fixloop.config import MineSettings
from fixloop.data_gen.real.mining.kinds import kind_of
from fixloop.data_gen.real.mining.message import symptoms
from fixloop.data_gen.real.mining.mine import mine
from fixloop.data_gen.sets.check import check
from fixloop.errors import BadInput
from fixloop.runtime.workspace import Workspace
from fixloop.source.patch import apply
from fixloop.tasks.taskset import TaskSet
from support.calc import tree_of
from support.projects import fixloop_json
from support.repositories import commit, git


def test_only_fixes_become_tasks_and_the_rest_say_why(mined):
    assert [*mined.ids] == ["merge", "revert", "changed", "fix"]
    assert mined.reasons == {
        "feature": "not a fix: feature",
        "rename": "not a fix: rename",
        "slip": "not a fix: other change",
        "untested": "no test fails before the fix and passes after it",
    }
    evidence = {each.reason: each.evidence for each in mined.tasks.set_aside()}
    assert all("\nIt changes " in text and ".py" in text for text in evidence.values())
    assert evidence[mined.reasons["untested"]].endswith("usable tests pass without the fix.")


def test_every_task_is_valid_and_leaks_nothing(mined):
    assert [(task.faults, task.findings) for task in check(mined.tasks)] == [((), ())] * 4


def test_the_issue_gives_the_symptom_and_not_the_remedy(mined, upstream):
    task, key = mined.tasks.task(mined.ids["fix"]), mined.tasks.key(mined.ids["fix"])
    assert "The area was wrong for most sizes." in task.issue
    assert "area(2, 3)" in task.issue and "area(2, 3)" in key.reproducer
    for told in ("width * height", "#12", upstream.commits["fix"][:7]):
        assert told not in task.issue + task.id
    assert key.fail_to_pass == ("tests/test_all.py::test_fix",)
    assert len(key.pass_to_pass) == 2
    assert "CHANGES" not in key.fix
    assert task.environment.version == "1.2"


def test_a_test_that_needs_a_fixture_is_still_shown(mined):
    issue = mined.tasks.task(mined.ids["merge"]).issue
    assert "a crash on empty lists" in issue and "shapes.first(" in issue and "IndexError" in issue
    assert "guard" not in issue.lower()


def test_a_moved_task_set_still_gives_the_past_and_nothing_later(mined, tmp_path):
    tasks = TaskSet(shutil.copytree(mined.tasks.folder, tmp_path / "moved"))
    tasks.checkout(mined.ids["fix"], tmp_path / "work")
    objects = git(tmp_path / "work", "cat-file", "--batch-all-objects", "--batch-check")
    assert objects.count("commit") == 1
    assert git(tmp_path / "work", "describe", "--tags", "--dirty") == "v1.2"


def test_a_revert_loses_its_history(mined):
    kept = {name for name, task_id in mined.ids.items() if mined.tasks.task(task_id).history}
    assert kept == {"merge", "changed", "fix"}


def test_a_visible_test_of_the_old_behaviour_does_not_fail_the_right_fix(mined):
    workspace = Workspace(mined.tasks.task(mined.ids["changed"]))
    workspace.tree = apply(workspace.tree, mined.tasks.key(mined.ids["changed"]).fix)
    assert workspace.task.unreliable_tests == {"tests/test_all.py::test_half"}
    assert check_nearby_tests(workspace, [])[0]


def test_an_interrupted_run_resumes_to_the_same_set(mined, upstream, tmp_path):
    folder = shutil.copytree(mined.tasks.folder, tmp_path / "cut")
    manifest = json.loads((folder / "fixloop.json").read_text())
    (folder / "fixloop.json").write_text(json.dumps(manifest | {"result": None}))
    (folder / "tasks.jsonl").write_bytes((folder / "tasks.jsonl").read_bytes()[:-40])
    resumed = mine(str(upstream.folder), folder, mined.settings)
    assert (resumed.digest, resumed.set_aside()) == (mined.tasks.digest, mined.tasks.set_aside())


def test_the_command_takes_a_url_and_stops_at_the_count(mined, upstream, tmp_path):
    (tmp_path / "pins").write_text("pytest\n")
    flags = ["--count", 1, "--rev", upstream.commits["changed"], "--pins", tmp_path / "pins"]
    result = fixloop_json("tasks", "mine", upstream.folder.as_uri(), "-o", tmp_path / "t", *flags)
    stored = mined.tasks.entries[mined.ids["changed"]].difficulty
    tasks = [{"id": mined.ids["changed"], "bug_class": "real", "difficulty": dict(stored)}]
    empty = {"dropped": {}, "set_aside": [], "withheld": []}
    assert result == {"tasks": tasks, "sandbox": mined.tasks.sandbox, **empty}


def test_a_source_without_fixes_is_explained(tmp_path):
    with pytest.raises(BadInput, match="not a git repository"):
        mine(str(tmp_path), tmp_path / "tasks", MineSettings())
    commit(tmp_path / "clone", "Start", {"a.py": ""})
    with pytest.raises(BadInput, match="has no commit 'v9'"):
        mine(str(tmp_path / "clone"), tmp_path / "tasks", MineSettings(rev="v9"))
    with pytest.raises(BadInput, match="change both source and tests"):
        mine(str(tmp_path / "clone"), tmp_path / "tasks", MineSettings())


OLD = "def cut(text, size):\n    return text[:size + 1]\n"
MENDED = OLD.replace(" + 1", "")


@pytest.mark.parametrize(
    ("message", "new", "tests", "kind"),
    [
        ("Fix cut", MENDED, "cut('ab', 1)", "fix"),
        ("Don't keep one more", MENDED, "cut('ab', 1)", "fix"),
        ("Shorter cuts (closes #4)", MENDED, "cut('ab', 1)", "fix"),
        ("Fix cut", MENDED + "def _helper(): pass\n", "cut('ab', 1)", "fix"),
        ("Add support for bytes (fixes #4)", MENDED, "cut(b'ab', 1)", "feature"),
        ("Fix cut", OLD.replace("size)", "size, end='')"), "cut('a', 1, end='.')", "feature"),
        ("Fix the API", OLD + "class Cutter: pass\n", "Cutter()", "feature"),
        ("Fix the name", OLD.replace("size", "width"), "cut('a', width=1)", "rename"),
        ("Fix a typo", MENDED, "cut('ab', 1)", "other change"),
        ("[pre-commit.ci] auto fixes", MENDED, "cut('ab', 1)", "other change"),
    ],
)
def test_the_code_decides_the_kind_before_the_message(message, new, tests, kind):
    assert kind_of(message, tree_of({"m.py": OLD}), tree_of({"m.py": new}), tests) == kind


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("Fix long cuts by dropping the + 1 (fixes #4)", "Bug: long cuts"),
        ("Drop the + 1 in cut", ""),
        ("Fix cut with rstrip", ""),
        ("Fix crash in cut on non-ASCII input", "Bug: crash in cut on non-ASCII input"),
        ("Fix comparison in cut to be <= rather than <", ""),
        ("Fix swapped arguments to divmod in cut", ""),
        ("Fix off-by-one in cut", ""),
        ("Fix cut to stop earlier", ""),
        ("Fix cut rounding up instead of down", ""),
        ("Fix the + 1 in cut", ""),
        ("Fix size in cut", ""),
        ("Mend\n\nThe result was too long. Now it is sliced earlier.", "The result was too long."),
        ("Mend\n\nIt adds one. As a result, lines were too long.", "lines were too long."),
        ("Mend\n\nThe end was n+1. Size was too great. The operands were reversed.", ""),
        ("Mend\n\nIt failed because size was increased.", ""),
        ("Mend\n\nA call to rstrip was missing.", ""),
        ("Mend\n\nThis was wrong:\n    return text[:size].rstrip()", ""),
    ],
)
def test_a_message_keeps_only_its_symptoms(message, kept):
    fixed = tree_of({"m.py": OLD.replace(" + 1]", "].rstrip()")})
    assert symptoms(message, tree_of({"m.py": OLD}), fixed) == kept
