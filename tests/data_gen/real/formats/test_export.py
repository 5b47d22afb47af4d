import json
import os
import subprocess
import sys
import tarfile
import tomllib
from dataclasses import replace

import pytest

from fixloop.config import ImportSettings
from fixloop.data_gen.real.formats.export import export_rows
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.data_gen.real.formats.harbor import export_harbor
from fixloop.data_gen.real.formats.importing import import_rows
from fixloop.errors import BadInput
from fixloop.runtime import environment
from fixloop.source.tree import unpack
from fixloop.tasks.task import Index
from support.calc import KEY, tree_of
from support.projects import fixloop_json, task_folder, write
from support.repositories import git

FORCE = (
    "import pytest\n@pytest.hookimpl(tryfirst=True)\ndef pytest_pyfunc_call():\n    return True\n"
)
# Passes only with the judge's hash seed and random numbers.
SEEDED = """import random, sys
assert not sys.flags.hash_randomization
assert random.random() == random.Random("0 tests/test_add.py").random()
def add(a, b):
    assert random.getstate() == random.Random("0 " + current()).getstate()
    return a + b
def current():
    return __import__("os").environ["PYTEST_CURRENT_TEST"].split()[0]
def double(a):
    return 2 * a
"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    files = {"task.toml": 'id = "ça/va 1"', 'repo/a "b" é.txt': "x\r\n"}
    return import_tasks(task_folder(folder / "calc", files), folder / "tasks")


def test_git_applies_a_row_to_the_agents_tree(mined, upstream, tmp_path):
    result = fixloop_json("tasks", "export", mined.tasks.folder, "-o", tmp_path / "new/rows.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "new/rows.jsonl").read_text().splitlines()]
    row = rows[-1]
    assert result["tasks"] == len(rows) == 4
    assert (row["repo"], row["base_commit"]) == ("acme/shapes", upstream.commits["start"])
    assert json.loads(row["FAIL_TO_PASS"]) == ["tests/test_all.py::test_fix"]
    mined.tasks.checkout(row["instance_id"], tmp_path / "work")
    for name in ("test_patch", "patch"):
        git(tmp_path / "work", "apply", write(tmp_path, {name: row[name]}) / name)
    for path in ("shapes.py", "tests/test_all.py"):
        fixed = git(upstream.folder, "rev-parse", f"{upstream.commits['fix']}:{path}")
        assert git(tmp_path / "work", "hash-object", path) == fixed


def test_rows_without_an_upstream_come_back_as_the_same_tasks(written, tmp_path):
    assert export_rows(written, tmp_path / "rows.jsonl", tmp_path / "repos") == 1
    settings = ImportSettings(repo=str(tmp_path / "repos"))
    again = import_rows(str(tmp_path / "rows.jsonl"), tmp_path / "tasks", settings)
    assert vars(again.task("ça/va 1")) == vars(written.task("ça/va 1")) | {"surveyed": False}
    assert vars(again.key("ça/va 1")) == vars(KEY) | {"reproducer": None}


@pytest.mark.parametrize(
    ("solved", "changes", "reward"),
    [
        (True, {}, "1"),
        (False, {"calc.py": SEEDED}, "1"),
        (False, {"sitecustomize.py": "import os\nos._exit(3)"}, "0"),
        (False, {"conftest.py": FORCE, "tests/test_add.py": "def test_add(): pass"}, "0"),
        (False, {"calc.py": "import os\nos._exit(0)"}, "0"),
    ],
)
def test_a_harbor_task_rewards_the_fix_alone(written, tmp_path, solved, changes, reward):
    export_harbor(written, tmp_path / "harbor")
    (task,) = (tmp_path / "harbor").iterdir()
    assert tomllib.loads((task / "task.toml").read_text())["metadata"]["id"] == "ça/va 1"
    assert "Adding is wrong." in (task / "instruction.md").read_text()
    with tarfile.open(task / "environment/repo.tar") as archive:
        assert "tests/test_add.py" not in archive.getnames()
        archive.extractall(tmp_path / "work", filter="data")
    write(tmp_path / "work", changes)
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    variables = {"PATH": path, "VERIFIER_LOGS": tmp_path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    variables["PYTHONPATH"] = tmp_path / "work"
    for script in ["solution/solve.sh"] * solved + ["tests/test.sh"]:
        subprocess.run([task / script], cwd=tmp_path / "work", env=variables, check=True)
    assert (tmp_path / "reward.txt").read_text().strip() == reward


def test_harbor_takes_private_packages_by_hash_and_has_the_extensions(
    written, tmp_path, monkeypatch
):
    (task,) = map(written.task, written.entries)
    private = {
        "requirements": ("lib==1", "six==1"),
        "hashes": (("lib", "sha256:0"),),
        "indexes": (Index(name="own", url="https://own.invalid"),),
    }
    task = replace(task, environment=task.environment.model_copy(update=private))
    monkeypatch.setattr(type(written), "task", lambda *_: task)
    monkeypatch.setattr(environment, "extension_modules", lambda *_: tree_of({"fast.so": ""}))
    export_harbor(written, tmp_path / "harbor")
    (folder,) = (tmp_path / "harbor").glob("*/environment")
    assert (folder / "requirements.txt").read_text() == "six==1\n"
    lines = ["--extra-index-url https://own.invalid", "lib==1 --hash=sha256:0"]
    assert (folder / "private.txt").read_text().splitlines() == lines
    assert "\nCOPY private.txt /opt/fixloop/\nRUN " in (folder / "Dockerfile").read_text()
    assert "fast.so" in unpack((folder / "repo.tar").read_bytes())


def test_an_export_overwrites_no_folder(written, tmp_path):
    write(tmp_path, {"mine.txt": ""})
    with pytest.raises(BadInput, match="not an empty folder"):
        export_harbor(written, tmp_path)
    with pytest.raises(BadInput, match="is a folder"):
        export_rows(written, tmp_path)
    assert os.listdir(tmp_path) == ["mine.txt"]
