"""A task's difficulty, the reports' groups by it, and picking tasks by pass rate."""

import pytest

from fixloop import api
from fixloop.errors import BadInput
from fixloop.storage.store import open_output
from fixloop.tasks.difficulty import Difficulty, names_function
from fixloop.tasks.taskset import TASKS, Entry, TaskSet
from support.projects import fixloop_json
from support.runs import FIX, episode, store


@pytest.mark.parametrize(
    ("text", "function", "named"),
    [
        ("Fix chunked for n=0", "a.py::chunked", True),
        ("chunked_even fails", "a.py::chunked", False),
        ("from pkg.table import open_db", "pkg/table.py::Table.insert", False),
        ('File "pkg/table.py", line 3', "pkg/table.py::Table.insert", True),
        ("Table(1) fails", "a.py::Table.__init__", True),
        ("Table(1) fails", "a.py::Table.insert", False),
        ("I get 3", "a.py::Cache.get", False),
        ("I get 3 from cache.get(1)", "a.py::Cache.get", True),
    ],
)
def test_whether_an_issue_names_a_function(text, function, named):
    assert names_function(text, [function]) == named


def test_a_report_breaks_scores_down_by_difficulty(tmp_path):
    hard = Difficulty(lines=2, files=2, names_function=False)
    easy = Difficulty(lines=2, files=1, names_function=True)
    results = [("a", False, hard), ("b", True, hard), ("c", True, easy), ("old", False, None)]
    episodes = [episode(id, resolved, difficulty=level) for id, resolved, level in results]
    for name in ("one", "two"):
        store(tmp_path / name, episodes)
    by = api.compare(tmp_path / "one", tmp_path / "two", output=tmp_path / "r.md")["runs"][0]["by"]
    scores = {
        name: (of["clean_resolved"], of["tasks"]) for name, of in by["names_function"].items()
    }
    assert scores == {"no": (1, 2), "yes": (1, 1), "unknown": (0, 1)}
    assert "| 2 or more | 1 of 2 | 1 of 2 |" in (tmp_path / "r.md").read_text()


def test_tasks_are_selected_by_pass_rate(tmp_path):
    texts = dict.fromkeys(["project", "bug_class", "issue", "setup", "reproducer"], "")
    results = {"never": "0000", "seldom": "0100", "often": "1101", "always": "1111", "unrun": ""}
    entries = [Entry(id=id, fix=FIX, hidden=(), fail_to_pass=(), **texts) for id in results]
    with open_output(tmp_path / "tasks", "tasks", {}) as output:
        for entry in entries:
            output.append(TASKS, entry.with_difficulty())
        output.finish({"tasks": len(entries)})

    def scored(entry, sample, digit):
        made = episode(entry.id, digit == "1", sample)
        facts = made.facts.model_copy(update={"task": entry.fingerprint})
        return made.model_copy(update={"facts": facts})

    store(tmp_path / "run", [scored(e, *of) for e in entries for of in enumerate(results[e.id])])
    given = tmp_path / "tasks", tmp_path / "run"
    listed = fixloop_json("tasks", "select", *given, "-o", tmp_path / "a", "--pass-rate", "0:0.25")
    assert [task["id"] for task in listed["tasks"]] == ["never", "seldom"]
    api.select(*given, output=tmp_path / "b")
    assert [*TaskSet(tmp_path / "b").entries] == ["seldom", "often"]
    store(tmp_path / "other", [episode("never", True)])
    for run, rate, message in [
        ("run", (0.4, 0.6), "1 at 0, 1 at 0.25, 1 at 0.75, 1 at 1"),
        ("run", (20, 80), "from 0 to 1"),
        ("other", (0, 1), "another version of the task never"),
    ]:
        with pytest.raises(BadInput, match=message):
            api.select(given[0], tmp_path / run, output=tmp_path / "c", pass_rate=rate)
