"""Leaks in a task: finding them, removing them, and knowing when an agent was shown one."""

import json
import shutil
from dataclasses import replace

import pytest

from fixloop.agent.toolbox import Toolbox
from fixloop.agent.trajectory import Call, Message
from fixloop.audit.leaks import Finding, audit_task, cached, isolate, library, shown_leak
from fixloop.audit.leaks.tasks import answer_of
from fixloop.config import EpisodeSettings, MutateSettings
from fixloop.data_gen.injection.mutate import mutate
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.data_gen.sets.check import check
from fixloop.errors import BadInput
from fixloop.runtime import environment
from fixloop.runtime.script import run_script
from fixloop.runtime.workspace import Workspace
from fixloop.sandbox import Exposure
from fixloop.source.patch import diff
from fixloop.tasks.taskset import TASKS, TaskSet
from support.calc import FIXED, HIDDEN, KEY, LOCK, TASK, TREE, VISIBLE, tree_of
from support.projects import fixloop, task_folder, write


def with_files(files):
    return replace(TASK, tree=TREE | tree_of(files))


FINDING = Finding.of("fix", "there", "Remove it.")
LEAKY = with_files({"old/calc.py": FIXED, "notes.txt": HIDDEN})


def test_an_honest_task_is_left_alone():
    assert audit_task(TASK, KEY) == ()
    assert isolate(TASK, KEY) is TASK


def test_an_audit_is_repeated_only_if_the_task_the_environment_or_the_audit_changes(monkeypatch):
    searched, task = [], replace(TASK, issue="Cached.")

    def is_searched(task=task, key=KEY):
        before = len(searched)
        found = cached.cached_findings(task, key, lambda *_: searched.append(1) or (FINDING,))
        assert found == (FINDING,)
        return len(searched) > before

    assert is_searched() and not is_searched()
    assert is_searched(replace(task, issue="Changed."))
    assert is_searched(replace(task, tree=LEAKY.tree))
    assert is_searched(key=replace(KEY, fix=""))
    assert is_searched(key=replace(KEY, hidden={}))
    assert is_searched(key=replace(KEY, fail_to_pass=()))
    monkeypatch.setattr(cached, "library_stamp", lambda exposure: "a package was installed")
    assert is_searched()
    monkeypatch.setattr(cached, "_audit_version", lambda: "the next")
    assert is_searched() and not is_searched()


def test_the_same_method_of_another_class_is_no_leak():
    method = "    def __ne__(self, other):\n        return not self.__eq__(other)\n"
    twin = f'class B:\n    """\n    >>> B()\n    """\n{method}'
    fixed = with_files({"a.py": f"class A:\n{method}", "b.py": twin})
    buggy = with_files({"a.py": f"class A:\n{method}".replace("not ", ""), "b.py": twin})
    assert audit_task(buggy, replace(KEY, fix=diff(buggy.tree, fixed.tree))) == ()


def test_leaking_files_are_named_and_removed():
    found = {(finding.kind, finding.where) for finding in audit_task(LEAKY, KEY)}
    assert found == {("fix", "old/calc.py"), ("hidden_test", "notes.txt")}
    assert isolate(LEAKY, KEY) == TASK


def test_a_leak_that_the_task_needs_cannot_be_removed():
    assert isolate(with_files({"tests/test_double.py": VISIBLE + FIXED}), KEY) is None


def test_the_issue_may_quote_a_test_but_not_the_fix():
    assert audit_task(replace(TASK, issue=HIDDEN), KEY) == ()
    told = replace(TASK, issue=f"Apply this:\n{KEY.fix}")
    assert [finding.where for finding in audit_task(told, KEY)] == ["the issue"]
    assert isolate(told, KEY) is None


def test_a_copy_that_a_dependency_vendors_is_readable_and_found(tmp_path, monkeypatch):
    built = environment.build(LOCK)
    shutil.copytree(built.folder, tmp_path / "env", symlinks=True)
    write(tmp_path / f"env/lib/python{LOCK.python}/site-packages", {"dep/sums.py": FIXED})
    built = replace(built, folder=tmp_path / "env")
    monkeypatch.setattr(environment, "build", lambda lock: built)
    assert run_script(built, TREE, "from dep.sums import add\nassert add(1, 2) == 3").passed
    (finding,) = audit_task(TASK, KEY)
    assert finding.where.endswith("dep/sums.py")
    assert isolate(TASK, KEY) is None


def test_the_stored_index_follows_changes_and_skips_what_is_masked(tmp_path):
    def search():
        library._index.__wrapped__(exposure, tmp_path / "cache")
        index = library._index.__wrapped__(exposure, tmp_path / "cache")  # Now from the disk.
        return [index.files[number] for number in index.having(b"add")]

    (tmp_path / "cache").mkdir()
    root = write(tmp_path / "lib", {"a/b.py": "", "masked/calc.py": FIXED})
    exposure = Exposure(root, (root / "masked",))
    assert search() == []
    write(root, {"a/b.py": FIXED})
    assert search() == [str(root / "a/b.py")]
    shutil.make_archive(root / "c", "zip", root / "masked")
    shutil.rmtree(root / "a")
    found = library.search_library(answer_of(TASK, KEY), exposure)
    assert list(found) == [("fix", f"{root}/c.zip!calc.py")]


EDIT = ("edit_file_replace", {"file_path": "calc.py", "old_str": "-", "new_str": "+"})
VIEW = ("view_file", {"file_path": "calc.py"})
PEEK = ("view_file", {"file_path": "old/calc.py"})


@pytest.mark.parametrize(
    ("calls", "shown"),
    [
        ([PEEK], "the fix"),
        ([PEEK, EDIT], "the fix"),
        ([("search_code", {"query": "return a"})], "the fix"),
        ([("view_file", {"file_path": "notes.txt"})], "a hidden test"),
        ([("create_reproducer", {"script_code": "print(open('old/calc.py').read())"})], "the fix"),
        ([("view_file", {"file_path": "old/calc.py", "start_line": 5})], None),
        ([("find_files", {"pattern": "*.py"}), VIEW], None),
        ([EDIT, VIEW], None),
        ([("create_reproducer", {"script_code": f"print('''{FIXED}{HIDDEN}''')"})], None),
    ],
)
def test_the_signal_needs_leaked_content_that_the_agent_did_not_write(calls, shown):
    evidence = leaks_shown(calls, LEAKY, KEY)
    assert evidence == ([f"turn 1: {calls[0][0]} showed {shown}"] if shown else [])


def test_an_agents_own_fix_of_spacing_alone_is_no_leak():
    source = "def join(words):\n    return ' '.join(words)"
    task, fixed = with_files({"join.py": source.replace("' '", "''")}), {"join.py": source}
    key = replace(KEY, fix=diff(task.tree, task.tree | tree_of(fixed)))
    edit = ("edit_file_replace", {"file_path": "join.py", "old_str": "''", "new_str": "' '"})
    assert leaks_shown([edit, ("view_file", {"file_path": "join.py"})], task, key) == []
    peek = ("create_reproducer", {"script_code": f"print(bytes({[*source.encode()]}).decode())"})
    assert leaks_shown([peek], task, key) == ["turn 1: create_reproducer showed the fix"]


def leaks_shown(calls, task, key):
    tools = Toolbox(Workspace(task), EpisodeSettings(protocol="react"))
    messages = [Message(role="user", content=task.issue)]
    for call in (Call.of(*call) for call in calls):
        messages.append(Message(role="assistant", content="", tool_calls=(call,)))
        messages.append(Message(role="tool", content=tools.call(call)))
    return [signal.evidence for signal in shown_leak(messages, task, key)]


def test_mutate_keeps_no_leaking_task(tmp_path, capsys):
    files = {"calc.py": FIXED, "tests/test_add.py": HIDDEN, "tests/test_double.py": VISIBLE}
    project = write(tmp_path / "calc", files | {"calc.py.v1": FIXED})
    settings = MutateSettings(sources=(str(project),), count=1, classes=("wrong_arithmetic",))
    with pytest.raises(BadInput):
        mutate(settings, tmp_path / "tasks")
    assert "The fix is in calc.py.v1" in capsys.readouterr().err


def test_check_reports_invalid_and_leaking_tasks(tmp_path):
    task_folder(tmp_path / "written/honest")
    task_folder(tmp_path / "written/leaky", {"repo/calc.py.v1": FIXED})
    import_tasks(tmp_path / "written", tmp_path / "tasks")
    done = fixloop("tasks", "check", tmp_path / "tasks", "--json")
    tasks = json.loads(done.stdout)["tasks"]
    assert done.returncode == 1
    assert [(task["faults"], len(task["findings"])) for task in tasks] == [([], 0), ([], 1)]

    entries = tmp_path / "tasks" / TASKS
    entries.write_text(
        entries.read_text().splitlines()[0].replace("+    return a + b", "+    pass")
    )
    (checked,) = check(TaskSet(tmp_path / "tasks"))
    assert "does not resolve" in checked.faults[0]
