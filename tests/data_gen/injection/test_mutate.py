import json
import shutil
from unittest import mock

import pytest

from fixloop.config import BUG_CLASSES, MutateSettings
from fixloop.data_gen.injection.mutate import mutate
from fixloop.errors import BadInput
from fixloop.judge.grading import judge
from fixloop.runtime import environment
from fixloop.runtime.script import run_script
from fixloop.runtime.testrun import file_of, run_tests
from fixloop.source.patch import apply
from fixloop.tasks.overlap import changed_functions
from fixloop.tasks.taskset import TaskSet
from support.calc import FIXED, HIDDEN, VISIBLE
from support.projects import write


def test_tasks_are_valid(tasks):
    assert len(tasks.entries) == 12
    for task_id in [*tasks.entries][::3]:
        task, key = tasks.task(task_id), tasks.key(task_id)
        built = environment.build(task.environment)
        before = run_tests(built, {**task.tree, **key.hidden})
        assert set(before.failed) == set(key.fail_to_pass) != set()
        assert before.passed == set(key.pass_to_pass)
        assert judge(task, key, key.fix).clean
        assert not run_script(built, task.tree, key.reproducer).passed
        assert run_script(built, apply(task.tree, key.fix), key.reproducer).passed


def test_the_agent_is_shown_neither_the_failing_tests_nor_the_fix(tasks):
    for task_id in tasks.entries:
        task, key = tasks.task(task_id), tasks.key(task_id)
        failing = set(map(file_of, key.fail_to_pass))
        assert failing <= set(key.hidden) and not set(key.hidden) & set(task.tree)
        assert len(key.hidden) > len(failing) or len(failing) > 2
        added = [line[1:].strip() for line in key.fix.splitlines()[3:] if line.startswith("+")]
        assert added and not all(line in task.issue for line in added)


def test_classes_are_balanced(tasks):
    assert {entry.bug_class for entry in tasks.entries.values()} == set(BUG_CLASSES)


def test_each_task_records_its_function_and_its_symptom(tasks):
    for task_id, entry in tasks.entries.items():
        task = tasks.task(task_id)
        assert entry.functions == changed_functions(task.tree, apply(task.tree, entry.fix))
        assert entry.symptom == "wrong_result" or entry.symptom in entry.issue


def test_the_same_seed_gives_the_same_tasks_on_any_number_of_cores(tasks, settings, tmp_path):
    with mock.patch.dict("os.environ", FIXLOOP_WORKERS="1"):
        fewer = mutate(settings.model_copy(update={"count": 3}), tmp_path)
    assert [*fewer.entries.values()] == [*tasks.entries.values()][:3]


def test_an_interrupted_set_resumes_to_the_same_tasks(tasks, settings, tmp_path):
    folder = shutil.copytree(tasks.folder, tmp_path / "tasks")
    whole = (folder / "tasks.jsonl").read_bytes()
    (folder / "tasks.jsonl").write_bytes(whole[: len(whole) // 2])
    manifest = json.loads((folder / "fixloop.json").read_text())
    (folder / "fixloop.json").write_text(json.dumps(manifest | {"result": None}))
    so_far, count = TaskSet(folder), whole[: len(whole) // 2].count(b"\n")
    assert [*so_far.entries] == [*tasks.entries][:count] and so_far.digest != tasks.digest
    assert all(so_far.task(id) == tasks.task(id) for id in so_far.entries)
    mutate(settings, folder)
    assert (folder / "tasks.jsonl").read_bytes() == whole


def test_another_seed_is_not_mixed_in(tasks, settings):
    with pytest.raises(BadInput, match="seed: 3, then 4"):
        mutate(settings.model_copy(update={"seed": 4}), tasks.folder)


def test_a_changed_project_file_is_noticed(tasks, tmp_path):
    moved = TaskSet(shutil.copytree(tasks.folder, tmp_path / "moved"))
    (record,) = moved.folder.glob("projects/*.json")
    record.write_text(record.read_text().replace("test_net_price", "test_other"))
    with pytest.raises(BadInput, match="was changed"):
        moved.task(next(iter(moved.entries)))


def test_a_users_project_with_a_src_layout_and_a_failing_test(tmp_path):
    files = {
        "pyproject.toml": '[project]\nname = "My.Calc"\nversion = "2.5"\n',
        "src/calc.py": "import importlib.metadata as m\nassert m.version('my-calc') == '2.5'\n"
        + FIXED,
        "build/lib/calc.py": FIXED,
        ".env": "KEY=secret",
        ".env.local": "KEY=secret",
        "docs/_build/calc.py": FIXED,
        "src/calc.py~": FIXED,
        "tests/test_add.py": HIDDEN + "def test_broken():\n    assert False\n",
        "tests/test_double.py": VISIBLE,
    }
    project = write(tmp_path / "my project", files)
    settings = MutateSettings(sources=(str(project),), count=9, classes=("wrong_arithmetic",))
    tasks = mutate(settings, project / "tasks")
    assert len(tasks.entries) == 2
    for task_id in tasks.entries:
        key = tasks.key(task_id)
        assert {*tasks.task(task_id).tree, *key.hidden} == {
            "pyproject.toml",
            "src/calc.py",
            "tests/test_add.py",
            "tests/test_double.py",
        }
        assert "tests/test_add.py::test_broken" not in key.fail_to_pass + key.pass_to_pass
    assert mutate(settings, project / "tasks").digest == tasks.digest


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (None, "pytest finds none"),
        ("from calc import absent\n", "cannot import name 'absent'"),
    ],
)
def test_a_project_that_gives_no_task_is_told_why(tmp_path, test, message):
    project = write(tmp_path / "p", {"calc.py": FIXED, "test_calc.py": test})
    with pytest.raises(BadInput, match=message):
        mutate(MutateSettings(sources=(str(project),)), tmp_path / "tasks")


def test_a_repaired_project_can_use_the_same_output_folder_and_pytests_pythonpath(tmp_path):
    project = write(
        tmp_path / "p", {"lib/calc.py": FIXED, "pytest.ini": "[pytest]\npythonpath = lib\n"}
    )
    settings = MutateSettings(sources=(str(project),), count=1)
    with pytest.raises(BadInput, match="no usable tests"):
        mutate(settings, tmp_path / "tasks")
    write(project, {"test_calc.py": HIDDEN})
    assert len(mutate(settings, tmp_path / "tasks").entries) == 1


def test_a_malformed_pyproject_is_named(tmp_path):
    write(tmp_path / "p", {"pyproject.toml": '[project]\noptional-dependencies = ["pytest"]'})
    with pytest.raises(BadInput, match=r"pyproject\.toml .* has a value of the wrong type"):
        mutate(MutateSettings(sources=(str(tmp_path / "p"),)), tmp_path / "tasks")
