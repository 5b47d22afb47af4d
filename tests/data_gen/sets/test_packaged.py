import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from fixloop import configs
from fixloop.config import BUG_CLASSES
from fixloop.data_gen.project import sources
from fixloop.data_gen.sets.packaged import MANIFESTS, open_injected
from fixloop.data_gen.sets.pinning import Pinned, pin
from fixloop.errors import MachineFault
from fixloop.source.pythons import PYTHON
from fixloop.tasks.taskset import TaskSet


def stored(pinned, folder):
    (folder / "own.json").write_text(pinned.model_dump_json())
    return folder / "own.json"


@pytest.fixture(scope="module")
def pinned(tasks):
    return pin(tasks, tasks.entries, [PYTHON])


def test_a_manifest_gives_back_its_tasks_and_holds_none_of_their_code(tasks, pinned, tmp_path):
    built = open_injected(stored(pinned, tmp_path))
    assert not any(entry.difficulty for entry in built.entries.values())
    assert {id: entry.with_difficulty() for id, entry in built.entries.items()} == tasks.entries
    assert built.digest == pinned.identity
    text = pinned.model_dump_json()
    lines = {
        line.strip() for file in sources.fetch("sample:shop")[1].values() for line in file.lines
    }
    assert not [line for line in lines if len(line) > 12 and json.dumps(line)[1:-1] in text]


def test_an_edited_copy_loses_the_identity(pinned, tmp_path):
    copy = shutil.copytree(open_injected(stored(pinned, tmp_path)).folder, tmp_path / "copy")
    assert TaskSet(copy).digest == pinned.identity
    (copy / "tasks.jsonl").write_text((copy / "tasks.jsonl").read_text().partition("\n")[2])
    assert TaskSet(copy).digest != pinned.identity


@pytest.mark.parametrize(("field", "message"), [("tree", "not those"), ("tests", "other tests")])
def test_a_release_that_comes_out_differently_is_refused(pinned, tmp_path, field, message):
    projects = (pinned.projects[0].model_copy(update={field: "0" * 16}),)
    with pytest.raises(MachineFault, match=message):
        open_injected(stored(pinned.model_copy(update={"projects": projects}), tmp_path))


@pytest.mark.parametrize(
    ("name", "identity", "each"),
    [("bench50", "9162c98b25d230c9", 5), ("heldout70", "a983bac2d0f94fc6", 7)],
)
def test_a_benchmark_is_as_published_and_no_recipe_trains_on_it(name, identity, each):
    bench = Pinned.model_validate_json((MANIFESTS / f"{name}.json").read_bytes())
    tasks = [task for project in bench.projects for task in project.tasks]
    assert bench.identity == identity, "scores on the old tasks would no longer compare"
    assert Counter(task.bug_class for task in tasks) == dict.fromkeys(BUG_CLASSES, each)
    assert all(task.beyond_issue and task.reproducer for task in tasks)
    names = {project.source.partition("==")[0] for project in bench.projects}
    recipes = "".join(file.read_text() for file in Path(configs.__file__).parent.glob("*.toml"))
    assert len(names) == 5 and "pypi:toolz" in recipes
    assert [name for name in names if name in recipes] == []
