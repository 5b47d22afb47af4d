"""Workspace members and path dependencies are imported from the project's own source."""

import io
import zipfile

import pytest

from fixloop.config import Overrides
from fixloop.data_gen.project.baseline import settle
from fixloop.data_gen.project.layout import guess, source_files
from fixloop.data_gen.project.sources import fetch
from fixloop.errors import BadInput
from support.calc import tree_of
from support.projects import write
from support.repositories import commit


def manifest(name, *needs, more=""):
    return f'[project]\nname = "{name}"\nversion = "3"\ndependencies = {[*needs]}\n{more}'


TEST = (
    "import six, importlib.metadata\n"
    "def test_it(): assert six.OURS and importlib.metadata.version('six') == '3'\n"
)
# The members have the names of public packages.
WORKSPACE = {
    "pyproject.toml": '[tool.uv.workspace]\nmembers = ["*/*"]\n[tool.pytest]\nxfail_strict = true',
    "apps/web/pyproject.toml": manifest("web", "six"),
    "apps/web/web.py": "",
    "apps/web/tests/test_it.py": TEST,
    "libs/six/pyproject.toml": manifest("six"),
    "libs/six/src/six.py": "OURS = True",
    "libs/six/tests/test_it.py": TEST,
    "libs/toolz/pyproject.toml": manifest("toolz"),
}


def test_a_workspace_runs_the_tests_of_all_its_members():
    environment, run = settle(tree_of(WORKSPACE), "all")
    assert run.passed == {f"{at}/tests/test_it.py::test_it" for at in ("apps/web", "libs/six")}
    assert not [pin for pin in environment.lock.requirements if pin.startswith(("six", "toolz"))]


def test_one_member_brings_what_it_needs_and_is_the_only_one_tested_or_mutated(tmp_path):
    write(tmp_path, WORKSPACE | {"libs/six/.env": "DB_PASSWORD=k3Jx9Qw7Zp2Lm8Vt"})
    name, tree = fetch(str(tmp_path / "apps/web"))
    brought = {path.removeprefix(".workspace/") for path in tree if path.startswith(".")}
    assert brought == {"pyproject.toml", "six/pyproject.toml", "six/src/six.py"}
    assert source_files(tree) == ["web.py"]
    environment, run = settle(tree, name)
    assert run.passed == {"tests/test_it.py::test_it"}
    assert "--override-ini=xfail_strict=True" in environment.lock.pytest_args


def test_a_package_above_the_project_brings_no_second_copy_of_it(tmp_path):
    files = {"pyproject.toml": manifest("six"), "six.py": "", "web/web.py": "SOURCE = 1"}
    commit(tmp_path, "Start", files | {"web/pyproject.toml": manifest("web", "six")})
    _, tree = fetch(str(tmp_path / "web"))
    assert ".workspace/six/six.py" in tree
    assert [path for path, file in tree.items() if b"SOURCE" in file.data] == ["web.py"]


PATHS = [
    manifest("web", "six[fast]", more='[tool.uv.sources]\nsix = {path = "PATH"}'),
    manifest("web", "six[fast] @ file:///${PROJECT_ROOT}/PATH"),
    '[tool.poetry.dependencies]\nsix = {path = "PATH", extras = ["fast"]}',
]
SIX = manifest("six", "a", more='[project.optional-dependencies]\nfast = ["b"]\ntest = ["c"]')


@pytest.mark.parametrize("text", PATHS)
@pytest.mark.parametrize(("path", "copy"), [("own/x", "own/x"), ("../x", ".workspace/six")])
def test_a_path_dependency_is_source_and_its_requirements_count(tmp_path, text, path, copy):
    write(tmp_path / "web", {"pyproject.toml": text.replace("PATH", path)})
    write(tmp_path / "web" / path, {"pyproject.toml": SIX, "six.py": ""})
    found = guess(fetch(str(tmp_path / "web"))[1], "web")
    assert (found.draft.requirements, found.testing) == (("a", "b"), ())
    assert found.draft.import_paths == (".", copy)


@pytest.mark.parametrize("text", PATHS)
def test_a_path_dependency_that_is_absent_is_not_looked_up(text):
    tree = tree_of({"pyproject.toml": text.replace("PATH", "../six")})
    with pytest.raises(BadInput, match="takes six from a local path"):
        guess(tree, "web")
    assert guess(tree, "web", Overrides(without=["six"])).lock().name == "web"


def test_a_requirements_file_names_paths_and_repositories():
    lines = "-e ./own/x\n-e git+https://host.invalid/c.git@v1#egg=c&subdirectory=py"
    files = {"requirements.txt": lines, "own/x/pyproject.toml": SIX, "own/x/six.py": ""}
    found = guess(tree_of(files), "web")
    assert (found.draft.requirements, found.draft.import_paths) == (("a",), (".", "own/x"))
    assert found.testing == ("c @ git+https://host.invalid/c.git@v1#subdirectory=py",)


def test_a_wheel_in_the_tree_is_imported_from_there():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
        wheel.writestr("six.py", "OURS = True")
        wheel.writestr("six-3.dist-info/METADATA", "Name: six\nVersion: 3\n")
    path = "own/six-3-py3-none-any.whl"
    files = {"pyproject.toml": PATHS[0].replace("PATH", path), path: data.getvalue()}
    assert settle(tree_of(files | {"test_it.py": TEST}), "web").run.passed
