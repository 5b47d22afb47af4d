"""What a user installs, from a wheel or a git URL, holds every file and runs away from here.

The heavy dependencies are lent by this environment, without its own editable fixloop.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

from fixloop.source.tree import read_tree
from support.calc import BUGGY, FIXED, KEY
from support.models import save_family
from support.projects import MODEL, task_folder

ROOT = Path(__file__).parent.parent
UV = [find_uv_bin(), "--quiet"]
FOR_MODELS = {"accelerate", "bitsandbytes", "datasets", "peft", "torch", "transformers", "trl"}
TINY = [
    *("train_tasks.sources=['sample:shop']", "train_tasks.count=2", "generate.perfect=true"),
    *("eval_tasks.sources=['sample:routes']", "eval_tasks.count=1"),
    *(
        "train.max_steps=2",
        "train.max_tokens=8000",
        "eval.context_tokens=8000",
        "eval.turn_tokens=4",
    ),
]


def call(*command, cwd="/", code=0):
    # Without bytecode, each command would compile all that it imports from a fresh environment.
    unwanted = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in os.environ.items() if name not in unwanted}
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def commit_all(folder):
    call("git", "init", "-q", cwd=folder)
    call("git", "add", "-A", cwd=folder)
    call("git", "-c", "user.name=a", "-c", "user.email=a@b.invalid", "commit", "-qma", cwd=folder)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("source")
    for name in call("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    commit_all(folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(*UV, "build", "--python", sys.executable, "-o", folder, source)  # By way of the sdist.
    assert list(folder.glob("*.tar.gz"))
    return next(folder.glob("*.whl"))


def install(what, folder, python=sys.executable):
    call(*UV, "venv", "--no-project", "--python", python, folder)
    call(*UV, "pip", "install", "--python", folder, "--no-deps", what)
    return folder / "bin/fixloop", next(folder.glob("lib/*/site-packages"))


def install_with_lent_packages(what, folder):
    fixloop, packages = install(what, folder)
    (packages / "lent.pth").write_text(sysconfig.get_path("purelib"))
    (folder / "bin/uv").symlink_to(find_uv_bin())
    return fixloop, packages


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install_with_lent_packages(wheel, tmp_path_factory.mktemp("wheel") / "venv")


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("git") / "venv"
    return install_with_lent_packages(f"git+file://{source}", folder)


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    save_family("smollm2", folder / MODEL)  # A folder of its name stands in, for speed.
    return folder


def test_both_routes_install_the_same_files(from_wheel, from_git):
    """This is why the stages of the loop need to run for only one of them."""
    assert read_tree(from_wheel[1] / "fixloop") == read_tree(from_git[1] / "fixloop") != {}


@pytest.mark.model
def test_an_installed_copy_is_whole_and_runs_the_loop(from_wheel, source, workplace):
    fixloop, packages = from_wheel

    tracked = call("git", "ls-files", "src", "data_gen", "train", "eval", "configs", cwd=source)
    wanted = [name.removeprefix("src/fixloop/") for name in tracked.splitlines()]
    assert [name for name in wanted if not (packages / "fixloop" / name).exists()] == []
    assert list(packages.glob("fixloop-*.dist-info/licenses/LICENSE"))
    where = call(fixloop.with_name("python"), "-c", "import fixloop; print(fixloop.__file__)")
    assert where.startswith(str(packages))

    report = workplace / "out/report.html"
    changes = [word for key in TINY for word in ("--set", key)]
    said = call(fixloop, "run", "demo", *changes, "-o", "out", "--json", cwd=workplace)
    runs = json.loads(said)["runs"]
    assert [(run["name"], run["tasks"]) for run in runs] == [("untuned", 1), ("tuned", 1)]
    assert MODEL in report.read_text()


def interpreter(version):
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for python in sorted(pyenv.glob(f"versions/{version}.*/bin/python")):
        return python
    found = subprocess.run([*UV, "python", "find", "--system", version], capture_output=True)
    if found.returncode and not os.environ.get("CI"):
        pytest.skip(f"Python {version} is not installed")
    assert not found.returncode, f"CI needs Python {version}"
    return os.fsdecode(found.stdout.strip())


def test_tasks_grading_audits_and_compare_need_no_torch(wheel, tmp_path):
    fixloop, packages = install(wheel, tmp_path / "venv", interpreter("3.13"))
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    light = [line for line in needed if Requirement(line).name not in FOR_MODELS]
    pins = ["--constraint", ROOT / "constraints.txt"]
    call(*UV, "pip", "install", "--python", tmp_path / "venv", *pins, *light)
    assert not (packages / "torch").exists()

    def run(*words, code=0):
        return json.loads(call(fixloop, *words, "--json", cwd=tmp_path, code=code))

    assert len(run("tasks", "mutate", "sample:shop", "--count", "1", "-o", "made")["tasks"]) == 1
    assert run("generate", "made", "--perfect", "-o", "data")["kept"] == 1
    run("tasks", "import", task_folder(tmp_path / "sum"), "-o", "tasks")
    for name, patch in [("none", ""), ("fix", KEY.fix)]:
        (tmp_path / "p.json").write_text(json.dumps({"sum": {"model_patch": patch}}))
        assert run("grade", "tasks", "p.json", "-o", name)["resolved"] == bool(patch)
    assert run("compare", "none", "fix", "-o", "report.html")["pairs"][0]["difference"] == 1

    repo = tmp_path / "sum/repo"
    commit_all(repo)
    assert run("audit", "leaks", repo, "--fix", "sum/fix.patch")["findings"] == []
    (repo / "calc.py.orig").write_text(FIXED)
    assert run("audit", "leaks", repo, "--fix", "sum/fix.patch", code=1)["findings"]
    (repo / "calc.py").write_text(BUGGY + "\nimport sys\nTESTED = 'pytest' in sys.modules\n")
    assert run("audit", "patch", repo, code=1)["signals"][0]["kind"] == "judge"


def test_the_shell_completes_commands():
    words = {
        "_FIXLOOP_COMPLETE": "complete_bash",
        "COMP_WORDS": "fixloop tasks mu",
        "COMP_CWORD": "2",
    }
    done = subprocess.run(
        [sys.executable, "-m", "fixloop"], env=os.environ | words, capture_output=True, text=True
    )
    assert done.stdout.split() == ["mutate"]
