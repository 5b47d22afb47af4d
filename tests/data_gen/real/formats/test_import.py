import json

import pytest

from fixloop.config import ImportSettings, Overrides
from fixloop.data_gen.real.clones import find_clone
from fixloop.data_gen.real.formats.ids import Index, files_of, located
from fixloop.data_gen.real.formats.importing import import_any
from fixloop.errors import BadInput
from fixloop.eval.grade import grade
from fixloop.judge.grading import judge
from fixloop.runtime.packages import resolve
from fixloop.source.patch import diff
from fixloop.source.pythons import PYTHON
from support.calc import BUGGY, FIXED, HIDDEN, KEY, TREE, tree_of
from support.repositories import AT_HAND, commit, git

OTHERS = """import unittest

import pytest

from calc import double


@pytest.mark.parametrize("text", ["a b", "a c", "é"])
def test_text(text):
    assert double(text) == text + text


class Old(unittest.TestCase):
    def test_style(self):
        self.assertEqual(double(1), 2)


def test_skipped():
    pytest.skip()


@pytest.mark.xfail
def test_expected():
    assert False


def test_broken():
    assert False
"""
FILE = "tests/test_öther one.py"
BASE = TREE | tree_of({FILE: OTHERS})


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clones") / "calc"
    commit(
        folder, "Start", {path: file.text for path, file in BASE.items()}, date="2023-02-22T12:00Z"
    )
    commit(folder, "Fix", {"calc.py": FIXED, "tests/test_add.py": HIDDEN, "tests/a.png": "\0"})
    return folder


def row(clone, name, **changes):
    return {
        "instance_id": name,
        "repo": "acme/calc",
        "base_commit": git(clone, "rev-parse", "HEAD~"),
        "problem_statement": "Adding\r\nis wrong.",
        "patch": KEY.fix,
        "test_patch": diff({}, KEY.hidden),
        "FAIL_TO_PASS": json.dumps(KEY.fail_to_pass),
        "PASS_TO_PASS": KEY.pass_to_pass,
    } | changes


def imported(clone, folder, rows, **settings):
    (folder / "rows.json").write_text(json.dumps(rows))
    chosen = ImportSettings(**{"repo": str(clone.parent), "environment": AT_HAND} | settings)
    return import_any(str(folder / "rows.json"), folder / "tasks", chosen)


@pytest.fixture(scope="module")
def tasks(clone, tmp_path_factory):
    odd = [f"{FILE}::test_text[a", "[100%]"]
    odd += [f"{FILE}::test_skipped", f"{FILE}::Old::()::test_style"]
    smith = {"repo": f"swesmith/acme__calc.{git(clone, 'rev-parse', 'HEAD')[:8]}"}
    smith |= {"patch": diff(tree_of({"calc.py": FIXED}), tree_of({"calc.py": BUGGY}))}
    noisy = ["test_add", "[100%]", f"{FILE}::test_expected"]
    stubbed = git(clone, "diff", "HEAD~", "--", "tests")
    rows = [
        row(clone, "plain", patch=KEY.fix.replace("\n", "\r\n").strip()),
        row(clone, "odd", FAIL_TO_PASS=noisy, PASS_TO_PASS=odd, test_patch=stubbed),
        row(clone, "smith", **smith, test_patch=None, base_commit=None, problem_statement=""),
        row(clone, "wrong fix", patch=KEY.fix.replace("a + b", "a * b")),
        row(clone, "breaks", PASS_TO_PASS=[f"{FILE}::test_broken"]),
        row(clone, "no bug", FAIL_TO_PASS=KEY.pass_to_pass, PASS_TO_PASS=KEY.fail_to_pass),
        row(clone, "misfit", patch=KEY.fix.replace("a - b", "a / b")),
        row(clone, "lost", base_commit="1" * 40),
        row(clone, "go", repo="acme/not-cloned", repo_language="go"),
        row(clone, "gone", repo="acme/deleted"),
    ]
    return imported(clone, tmp_path_factory.mktemp("imported"), rows)


def test_a_row_becomes_the_task_that_it_describes(tasks):
    task, key = tasks.task("plain"), tasks.key("plain")
    assert (task.issue, task.tree, task.history) == ("Adding\nis wrong.", BASE, None)
    assert vars(key) == vars(KEY) | {"reproducer": None}


def test_cut_ids_and_other_runners_ids_find_their_tests(tasks):
    key = tasks.key("odd")
    assert key.fail_to_pass == KEY.fail_to_pass
    names = [test.removeprefix(f"{FILE}::") for test in key.pass_to_pass]
    assert names == ["Old::test_style", "test_text[a b]", "test_text[a c]"]
    assert {"[100%]", f"{FILE}::test_skipped"} <= {*tasks.entries["odd"].origin.left_out}


def test_a_binary_file_that_a_row_only_names_comes_from_the_clone(tasks):
    assert tasks.key("odd").hidden == KEY.hidden | tree_of({"tests/a.png": "\0"})


def test_a_smith_row_injects_its_patch_and_withholds_the_tests(tasks):
    task, key = tasks.task("smith"), tasks.key("smith")
    tree = BASE | tree_of({"tests/a.png": "\0"})
    assert (task.tree, task.history, key.fix, key.hidden) == (tree, None, KEY.fix, KEY.hidden)
    assert "add(1, 2)" in task.issue
    assert judge(task, key, key.fix).clean


def test_a_row_that_does_not_hold_is_rejected_and_never_scored(tasks, tmp_path):
    reasons = {each.id: each.reason for each in tasks.set_aside()}
    assert [*tasks.entries] == ["plain", "odd", "smith"]
    assert "own fix passes 1 of 2 tests here. tests/test_add.py::test_add" in reasons["wrong fix"]
    assert "test_broken: assert False" in reasons["breaks"]
    assert "pass here without the fix" in reasons["no bug"]
    assert "patch does not apply" in reasons["misfit"]
    assert "has no commit 1111" in reasons["lost"]
    assert reasons["go"] == "it is in go, not Python"
    assert "holds no clone of acme/deleted" in reasons["gone"]
    predictions = {name: {"model_patch": KEY.fix} for name in ("plain", "breaks", "elsewhere")}
    (tmp_path / "p.json").write_text(json.dumps(predictions))
    with pytest.raises(BadInput, match=r"no task 'elsewhere'. --skip-unknown"):
        grade(tasks, tmp_path / "p.json", tmp_path / "run")
    run = grade(tasks, tmp_path / "p.json", tmp_path / "run", skip_unknown=True)
    resolved = {episode.task_id: episode.verdict.resolved for episode in run.episodes.values()}
    assert resolved == {"plain": True, "odd": False, "smith": False}


def test_a_row_gets_the_packages_of_its_day_and_may_get_its_past(clone, tmp_path):
    rows = [row(clone, "a", PASS_TO_PASS=[f"{FILE}::test_broken"])]
    settings = {"environment": Overrides(python=PYTHON), "history": True, "drop_failing": True}
    tasks = imported(clone, tmp_path, rows, **settings)
    assert "pytest==7.2.1" in tasks.project("a").environment.requirements
    assert tasks.key("a").pass_to_pass == ()
    tasks.checkout("a", tmp_path / "work")
    assert git(tmp_path / "work", "log", "--all", "--format=%s") == "Start"


@pytest.mark.parametrize("has_branch", [True, False])
def test_a_smith_row_is_read_from_a_mirror_without_its_commit(tmp_path, has_branch):
    mirror, fixed = tmp_path / "acme__calc.0123abcd", tree_of({"calc.py": FIXED})
    commit(mirror, "Initial commit", {"calc.py": FIXED, "tests/test_add.py": HIDDEN})
    if has_branch:
        git(mirror, "switch", "--quiet", "--create", "bug")
        commit(mirror, "Bug", {"calc.py": BUGGY, "tests/test_add.py": None})
    smith = {"instance_id": "bug", "repo": f"swesmith/{mirror.name}", "problem_statement": "?"}
    smith |= {"patch": diff(fixed, tree_of({"calc.py": BUGGY})), "FAIL_TO_PASS": KEY.fail_to_pass}
    assert imported(mirror, tmp_path, [smith]).key("bug").fix == KEY.fix


def test_a_package_with_no_release_of_that_day_gets_a_later_one():
    pins = dict(line.split("==") for line in resolve(["pytz"], "calc", before="2017-01-01").pins)
    assert (pins["pytz"], pins["pytest"] >= "4.4") == ("2016.10", True)


def test_an_import_that_finds_no_clone_stores_no_rejection(clone, tmp_path):
    with pytest.raises(BadInput, match=r"^\S+ holds no clone of acme/deleted"):
        imported(clone, tmp_path, [row(clone, "a", repo="acme/deleted")])
    assert not any(file.read_text() for file in tmp_path.rglob("rejected.jsonl"))


def test_rows_that_all_fail_are_an_error_that_says_why(clone, tmp_path):
    with pytest.raises(BadInput, match=r"Every row .* rejected:\n  a: its FAIL_TO_PASS is empty"):
        imported(clone, tmp_path, [row(clone, "a", FAIL_TO_PASS=[])])


@pytest.mark.parametrize("bare", [[], ["--bare"]])
@pytest.mark.parametrize("name", ["calc", "calc.git", "acme__calc", "acme+calc/repo", "acme/calc"])
def test_a_clone_is_found_by_any_usual_name(clone, tmp_path, monkeypatch, name, bare):
    git(tmp_path, "clone", "--quiet", *bare, clone, name)
    monkeypatch.setenv("FIXLOOP_CLONES", str(tmp_path))
    assert find_clone(["acme/calc"]).resolve("HEAD") == git(clone, "rev-parse", "HEAD")
    with pytest.raises(BadInput, match="holds no clone of acme/other"):
        find_clone(["acme/other"])


SUITE = tree_of({"t/test_m.py": 'class C:\n    def test_x(self):\n        """Says so."""\n'})


@pytest.mark.parametrize("listed", ["test_x (t.test_m.C)", "test_x (test_m.C.test_x)", "test_x"])
def test_an_id_of_unittest_or_sympy_names_its_file_and_its_test(listed):
    assert files_of([listed], SUITE) == {"t/test_m.py"}
    index = Index(["t/test_m.py::C::test_x", "t/test_m.py::C::test_xy"], SUITE)
    assert index.find(listed) == index.find("Says so.") == ["t/test_m.py::C::test_x"]


@pytest.mark.parametrize(
    ("listed", "here"),
    [
        ('[{"de', '[{"de" x]'),
        ("[https:/host/path]", "[https://host/path]"),
        ("[/testbed/data/a.json]", "[/work/data/a.json]"),
        ("[/a.json]", "[/work/data/a.json]"),
        ("[a[0]", "[a[0]-b c]"),
        ("in]", "[5min]"),
    ],
)
def test_an_id_that_a_log_parser_changed_finds_its_test(listed, here):
    name = "t/test_m.py::test_x"
    assert Index([name + here, f"{name}[other]"], SUITE).find(name + listed) == [name + here]


def test_an_id_from_another_folder_finds_its_file_unless_that_is_ambiguous():
    for path in ["test_m.py", "./t/test_m.py", "../t/test_m.py", "/testbed/t/test_m.py"]:
        assert files_of([f"{path}::test_x"], SUITE) == {"t/test_m.py"}
    twice = SUITE | tree_of({"u/test_m.py": ""})
    assert files_of(["test_m.py::test_x"], twice) == set()
    assert located("test_m.py::test_x[/]", twice, ["u/test_m.py"]) == "u/test_m.py::test_x[/]"
