"""The harder kinds of task, in one small project with a git history."""

import json
import shutil
from pathlib import Path

import pytest

from fixloop import api
from fixloop.config import MutateSettings
from fixloop.data_gen.injection.bodies import missing_bodies
from fixloop.data_gen.injection.guessable import unguessable
from fixloop.data_gen.injection.indirect import uses_private_names
from fixloop.data_gen.sets.check import check
from fixloop.errors import BadInput
from fixloop.runtime import environment
from fixloop.runtime.testrun import run_tests
from fixloop.storage.store import REJECTED, read_records
from fixloop.tasks.taskset import RejectedTask, TaskSet
from support.calc import tree_of
from support.repositories import commit, git
from support.servers import completion, serving

pytestmark = pytest.mark.usefixtures("shared_baselines")

RATES = '''def levy(amount, kind):
    """The tax on an amount, in whole cents."""
    # Food is taxed less.
    percent = 5 if kind.lower() == "food" else 20
    return amount * percent // 100


def connect():
    return None
'''
BILL = """from till.rates import levy


def _net(prices):
    return sum(price for price in prices if price > 0)


def total(prices, kind):
    net = _net(prices)
    return net + levy(net, kind)
"""
TESTS = {
    "tests/test_rates.py": "from till.rates import levy\n"
    "def test_levy():\n    assert levy(100, 'Food') == 5\n",
    "tests/test_bill.py": "from till.bill import total\n"
    "def test_food():\n    assert total([100, -40, 100], 'Food') == 210\n"
    "def test_toys():\n    assert total([300, -7], 'toys') == 360\n",
    "tests/test_other.py": "import till\ndef test_version():\n    assert till.version() == 2\n",
}
PASSWORD = "hT7#kq92ZxLw04Pv"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """It is in a folder of its repository."""
    root = tmp_path_factory.mktemp("repository")
    secret = RATES.replace("return None", f'DB_PASSWORD = "{PASSWORD}"\n    return DB_PASSWORD')
    history = {
        "start": {
            "till/__init__.py": "",
            "till/rates.py": secret.replace("kind.lower()", "kind"),
            "till/bill.py": BILL.replace(" if price > 0", ""),
        },
        "fix": {"till/rates.py": secret, "till/bill.py": BILL, "CHANGES.md": "Skip refunds.\n"},
        "secret": {"till/rates.py": RATES},
        "overwritten": {"till/__init__.py": "def version():\n    return 1\n"},
        "bump": {"till/__init__.py": "def version():\n    return 2\n"} | TESTS,
    }
    for message, files in history.items():
        git_id = commit(root, message, {f"till/{path}": text for path, text in files.items()})
        git(root, "tag", message, git_id)
    return root / "till"


def made(project, folder, **settings):
    listing = api.mutate(project, output=folder, pins=["pytest"], **settings)
    return TaskSet(folder), listing


def dropped(folder):
    return {row.reason: row.evidence for row in read_records(folder / REJECTED, RejectedTask)}


def test_the_default_mix_has_each_kind_and_every_task_is_sound(project, tmp_path):
    tasks, listing = made(project, tmp_path, count=8)
    kinds = {entry.bug_class: entry for entry in tasks.entries.values()}
    assert {"missing_body", "multi_file", "reverted_commit"} <= {*kinds}
    for kind in ("missing_body", "multi_file"):
        task, key = tasks.task(kinds[kind].id), tasks.key(kinds[kind].id)
        cold = run_tests(environment.build(task.environment), {**task.tree, **key.hidden})
        assert {*cold.failed} == {*key.fail_to_pass}
    removed = {e.functions for e in tasks.entries.values() if e.bug_class == "missing_body"}
    assert removed == {("till/rates.py::levy",)}  # No other has a docstring.
    spanning = kinds["multi_file"]
    assert spanning.difficulty.files == 2 and "Two things" not in spanning.issue
    assert [task["difficulty"] for task in listing["tasks"]] == [
        dict(entry.difficulty) for entry in tasks.entries.values()
    ]


def test_a_reverted_commit_leaks_neither_its_fix_nor_an_old_secret(project, tmp_path):
    tasks, listing = made(project, tmp_path, classes=["reverted_commit"])
    by_commit = {entry.origin.fix_commit: entry for entry in tasks.entries.values()}
    fix, bump = (git(project, "rev-parse", tag) for tag in ("fix", "bump"))
    assert {*by_commit} == {fix, bump}
    entry, task = by_commit[fix], tasks.task(by_commit[fix].id)
    assert entry.functions == ("till/bill.py::_net", "till/rates.py::levy")
    assert dict(entry.difficulty) == {"lines": 4, "files": 2, "names_function": False}
    assert task.history is None and "CHANGES.md" not in task.tree
    assert "return None" in task.tree["till/rates.py"].text  # A later commit stays.
    assert listing["dropped"] == {
        "the old code holds a secret": 1,
        "later commits changed its lines": 1,
    }
    assert not any(PASSWORD in file.read_text() for file in tmp_path.glob("*.json*"))
    assert not any(each.faults or each.findings for each in check(tasks))


def test_a_symptom_only_issue_names_no_function_file_or_frame(project, tmp_path):
    tasks, listing = made(project, tmp_path, classes=["missing_body"], symptom_only=True)
    issues = {entry.functions[0]: entry.issue for entry in tasks.entries.values()}
    assert {*issues} == {"till/bill.py::_net", "till/rates.py::levy"}
    assert listing["dropped"] == {"its issue names the faulty function": 2}
    for issue in issues.values():
        assert "total(" in issue and not any(word in issue for word in ("levy", "_net", ".py"))


def test_the_easy_mix_reports_the_direct_call(project, tmp_path):
    tasks, _ = made(project, tmp_path, classes=["wrong_comparison"], mix="easy")
    (entry,) = (e for e in tasks.entries.values() if e.functions == ("till/rates.py::levy",))
    assert "levy(100, 'Food')" in entry.issue and entry.difficulty.names_function


def test_a_served_model_writes_bugs(project, tmp_path):
    replies = {
        "levy": 'Here:\n```python\ndef levy(amount, kind=None):\n  """I broke it."""\n'
        "  # Food is taxed less.\n  percent = 5 if kind == 'food' else 20  # BUG: no lower()\n"
        "  return amount * percent // 100\n```",
        "_net": "```\ndef _net(prices):\n    buggy_sum = sum(prices)\n    return buggy_sum\n```",
        "total": BILL,
        "version": "I would rather not.",
    }

    def reply(request):
        name = request["messages"][-1]["content"].split("`")[1]
        return completion(request, {"role": "assistant", "content": replies[name]})

    with serving(reply) as server:
        model = {"model": "m", "base_url": server.url}
        tasks, _ = made(project, tmp_path, classes=["model_written"], bug_model=model)
    (task_id,) = tasks.entries
    buggy = RATES.replace('kind.lower() == "food"', "kind == 'food'")
    assert tasks.task(task_id).tree["till/rates.py"].text == buggy
    assert dropped(tmp_path)["the model's reply has no such function"] == replies["version"]
    assert {"the model's code points out its bug", "the model changed nothing"} < {
        *dropped(tmp_path)
    }


def test_a_set_of_the_first_version_resumes_with_its_own_mix(tmp_path):
    stored = Path(__file__).parents[2] / "stored/v1/pipeline/eval-tasks"
    folder = shutil.copytree(stored, tmp_path / "tasks")
    manifest = json.loads((folder / "fixloop.json").read_text())
    (folder / "fixloop.json").write_text(json.dumps(manifest | {"result": None}))
    (folder / "tasks.jsonl").write_text("")
    api.mutate("sample:routes", output=folder, count=1, forms=["script"])
    (old,), (new,) = (TaskSet(each).entries.values() for each in (stored, folder))
    assert old.difficulty is None and TaskSet(stored).difficulty(old.id) == new.difficulty
    assert (new.id, new.issue, new.fix) == (old.id, old.issue, old.fix)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": ["reverted_commit"]}, "needs a git history"),
        ({"classes": ["model_written"]}, "--bug-model"),
    ],
)
def test_a_class_that_cannot_be_made_is_refused(tmp_path, settings, message):
    with pytest.raises(BadInput, match=message):
        api.mutate("sample:shop", output=tmp_path, **settings)
    assert "model_written" not in MutateSettings(sources=("a",)).wanted_classes


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (RATES, RATES.replace(RATES[RATES.index("# Food") : RATES.index("\n\n\n")], "@")),
        (
            "def f(\r\n\ta,  # In.\r\n):\r\n\t# How.\r\n\treturn a\r\n\t# Why.\r\n\r\n# Next.\r\n",
            "def f(\r\n\ta,  # In.\r\n):\r\n\t@\r\n\r\n# Next.\r\n",
        ),
        ("def f():\n  @wraps\n  def g(): ...\n  return g", "def f():\n  @"),
        ("def f(): return 1\ndef g():\n  'Doc.'\ndef h():\n  raise Abstract\n", None),
    ],
)
def test_a_missing_body_leaves_the_signature_and_docstring_only(before, after):
    first = next(missing_bodies(before.encode()), None)
    expected = after and after.replace("@", "raise NotImplementedError").encode()
    assert (first and first.apply(before.encode())) == expected


def test_a_message_that_only_the_fix_and_a_hidden_test_hold_cannot_be_guessed():
    tests = "def test_a():\n  with raises(match='bad unit'): f('x')\ndef test_b(): f('metres')"
    source = "def f(u):\n  if u != 'metres': raise ValueError(f'A bad unit: {u}')"
    fixed = tree_of({"a.py": source, "test_a.py": tests})
    shown, failing = tree_of({"a.py": "def f(u): pass"}), ["test_a.py::test_a[1]"]
    assert unguessable("It fails.", shown, fixed, failing) == "bad unit"
    assert not unguessable("It should say `bad unit`.", shown, fixed, failing)
    assert not unguessable("", tree_of({"a.py": "def f(u): 'Says bad unit.'"}), fixed, failing)


@pytest.mark.parametrize(
    ("script", "private"),
    [
        ("from a._b import c", True),
        ("import a\na.B()._c", True),
        ("from a import _c", True),
        ("import a\nfor _ in a.__all__: self._own = 1", False),
    ],
)
def test_private_names_are_found(script, private):
    assert uses_private_names(script) == private
