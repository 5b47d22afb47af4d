import json
import re
import shutil

import pytest

from fixloop.agent.tools.toolsets import FULL_STRUCTURED
from fixloop.agent.trajectory import Demonstration
from fixloop.config import EpisodeSettings, GenerateSettings, Recipe
from fixloop.data_gen.generate import generate
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.errors import BadInput
from fixloop.models.chat import Chat
from fixloop.source.patch import diff
from fixloop.storage.store import read_records
from support.calc import BUGGY, FIXED, tree_of
from support.models import family_tokenizer, save_family
from support.projects import ISSUE, fixloop, fixloop_json, task_folder

SETTINGS = GenerateSettings(recovery={"wrong_fix": 0.5, "report_defect": 0.15}), EpisodeSettings()
NO_RUNS = dict.fromkeys(["wrong_fix", "broken_neighbour", "give_up", "report_defect"], 0)


def rows_in(folder):
    return list(read_records(folder / "train.jsonl", Demonstration))


@pytest.fixture(scope="module")
def data(tasks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    result = generate(tasks, folder, *SETTINGS)
    assert result.kept == 12 and all(why.startswith("played again") for why in result.reasons)
    return folder


def test_the_teacher_uses_only_what_its_context_has_shown(data):
    """Written apart from the grounding check, so that a fault in that would show."""
    for row in rows_in(data):
        context = ""
        for message in row.messages[1:]:
            for given in (call.arguments for call in message.tool_calls):
                used = [given.get(name, "") for name in ("file_path", "old_str")]
                used += re.findall(r"\w+", re.sub(r"\\.", " ", given.get("query", "")))[-1:]
                lines = [line.strip() for text in used for line in text.split("\n")]
                assert not message.loss or all(line in context for line in lines)
                if {"old_str", "new_str"} <= {*given}:
                    context += (
                        context.replace(given["old_str"], given["new_str"]) + given["new_str"]
                    )
            if message.role != "assistant":
                context += message.content


def test_a_fresh_set_replays_and_a_changed_observation_is_found(tasks, data, tmp_path):
    assert any(row.task_id.endswith("-impossible") for row in rows_in(data))
    folder = shutil.copytree(data, tmp_path / "data")
    first, *rest = (folder / "train.jsonl").read_text().splitlines(keepends=True)
    forged = first.replace("The script exits 1", "The script exits 7")
    (folder / "train.jsonl").write_text("".join([first, *rest, forged]))
    done = fixloop("data", "replay", folder, tasks.folder, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["replayed"], result["confirmed"]) == (1, 13, 12)
    assert result["mismatches"][0]["row"] == 13
    assert (
        "'The script exits 7.', then 'The script exits 1.'" in result["mismatches"][0]["difference"]
    )


def test_an_interrupted_run_resumes_to_the_same_files(tasks, tmp_path, monkeypatch):
    monkeypatch.setattr("fixloop.data_gen.teachers.guided.episode_plans.FIRST_WAVE", 4)
    settings = GenerateSettings(recovery=NO_RUNS)
    generate(tasks, tmp_path / "whole", settings, SETTINGS[1])
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr("fixloop.data_gen.generate.collect", lambda *arguments: 1 / 0)
        generate(tasks, tmp_path / "cut", settings, SETTINGS[1])
    log = tmp_path / "cut/episodes.jsonl"
    log.write_bytes(log.read_bytes()[: log.stat().st_size // 2])
    generate(tasks, tmp_path / "cut", settings, SETTINGS[1])
    for name in ("train.jsonl", "rejected.jsonl", "README.md"):
        assert (tmp_path / "cut" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert not log.exists()


def test_an_episode_plan_is_cut_down_to_the_budgets_and_the_total_holds(tasks, tmp_path):
    settings = GenerateSettings(
        recovery=NO_RUNS | {"empty_search": 1, "empty_edit": 1, "edit_nowhere": 1},
        max_tokens=1100,
        token_budget=5000,
    )
    result = generate(tasks, tmp_path, settings, EpisodeSettings(tools="compact", max_turns=8))
    assert result.turns.most == 8 and result.tokens.most <= 1100
    assert 3900 < result.tokens.total <= 5000 and result.reasons["over the token budget"]
    assert result.reasons["retried with one injected error fewer: the episode ended out_of_budget"]


def test_the_card_counts_what_the_rows_hold(data):
    rows, card = rows_in(data), (data / "README.md").read_text()
    wrong = sum("wrong_fix" in row.recovery for row in rows)
    long = sum(len(row.messages) > 2 + 2 * 8 for row in rows)
    assert wrong >= 3 and f"| wrong_fix | {wrong} | {wrong / 12:.1%} | 50.0% |" in card
    assert long and f"{long} trajectories go past turn 8" in card
    assert re.search(r"(?m)^\| shop \|.*\| 12 \|$", card) and "| guided | 12 |" in card


def test_datasets_opens_the_folder_as_messages_and_tools(data, tmp_path):
    import datasets

    loaded = datasets.load_dataset(str(data), split="train", cache_dir=tmp_path)
    assert [Demonstration.model_validate(row) for row in loaded] == rows_in(data)
    assert loaded[0]["tools"] == [tool.schema for tool in FULL_STRUCTURED]


def test_atif_has_a_step_for_each_turn_with_its_call_and_result(data, tmp_path):
    assert fixloop_json("data", "export", data, "-o", tmp_path)["trajectories"] == 12
    for row in rows_in(data):
        atif = json.loads((tmp_path / f"trajectories/{row.task_id}.1.json").read_text())
        steps = atif["steps"]
        assert [step["step_id"] for step in steps] == list(range(1, len(row.messages) // 2 + 2))
        for step, turn, reply in zip(
            steps[2:], row.messages[2::2], row.messages[3::2], strict=True
        ):
            (result,), calls = step["observation"]["results"], step.get("tool_calls", [])
            assert (result["content"], step["extra"]["loss"]) == (reply.content, turn.loss)
            assert [c["arguments"] for c in calls] == [c.arguments for c in turn.tool_calls]
            assert result.get("source_call_id") == (calls[0]["tool_call_id"] if calls else None)


def generate_from(tmp_path, changes):
    tasks = import_tasks(task_folder(tmp_path / "task", changes), tmp_path / "tasks")
    episode = EpisodeSettings(tools="compact")  # Its replies name no suspect.
    generate(tasks, tmp_path / "data", GenerateSettings(perfect=True), episode)
    (row,) = rows_in(tmp_path / "data")
    return [call for message in row.messages for call in message.tool_calls]


def test_the_teacher_follows_a_call_into_another_file_with_crlf(tmp_path):
    buggy, fixed = (text.replace("add", "plus").replace("\n", "\r\n") for text in (BUGGY, FIXED))
    changes = {
        "repo/calc.py": "from inner import plus, double\ndef add(a, b):\n    return plus(a, b)\n",
        "repo/inner.py": buggy,
        "fix.patch": diff(tree_of({"inner.py": buggy}), tree_of({"inner.py": fixed})),
    }
    calls = generate_from(tmp_path, changes)
    assert [c.arguments["file_path"] for c in calls if c.tool == "view_file"] == [
        "calc.py",
        "inner.py",
    ]


def test_an_issue_in_prose_is_enough_if_it_gives_the_values(tmp_path):
    calls = generate_from(tmp_path, {"issue.md": "add(5, 7) gives -2, and should give 12."})
    (script,) = [c.arguments["script_code"] for c in calls if c.tool == "create_reproducer"]
    assert script.endswith("assert add(5, 7) == 12")


@pytest.mark.parametrize(
    "check", ["add(41, 42) == 83", "add(1, 1) == 2", "add(double(5), 5) == 15"]
)
def test_the_teacher_does_not_take_values_from_the_hidden_tests(tmp_path, check):
    hidden = f"from calc import add, double\ndef test_add():\n    assert {check}\n"
    with pytest.raises(BadInput, match="a value that the issue does not give"):
        generate_from(
            tmp_path, {"issue.md": "add never gives 5 or 15.", "hidden/tests/test_add.py": hidden}
        )


def test_leaking_tasks_and_flagged_trajectories_are_dropped_and_counted(tmp_path):
    changes = {
        "honest": {},
        "leaking": {"repo/old/calc.py.v1": FIXED},
        "looking": {
            "issue.md": ISSUE.replace("from", "import os\nos.system('git log --all')\nfrom")
        },
    }
    for name, change in changes.items():
        task_folder(tmp_path / "in" / name, change)
    tasks = import_tasks(tmp_path / "in", tmp_path / "tasks")
    result = generate(tasks, tmp_path / "data", GenerateSettings(perfect=True), SETTINGS[1])
    assert (result.kept, result.rejected, result.leaking, result.flagged) == (1, 2, 1, 1)
    assert "Rejected 1: flagged as looked." in result.describe()
    assert "old/calc.py.v1" in (tmp_path / "data/rejected.jsonl").read_text()


def test_a_folder_says_that_it_had_no_sandbox_and_resumes_under_no_other(tmp_path):
    tasks = import_tasks(task_folder(tmp_path / "task"), tmp_path / "tasks")
    command = "generate", tasks.folder, "-o", tmp_path / "data", "--perfect"
    assert fixloop_json(*command, "--sandbox", "none")["sandbox"] == "none"
    assert "Sandbox: none. The agent's code could" in (tmp_path / "data/README.md").read_text()
    with pytest.raises(BadInput, match="sandbox: 'none', then"):
        generate(tasks, tmp_path / "data", GenerateSettings(perfect=True), EpisodeSettings())


@pytest.mark.model
def test_tokens_are_counted_in_the_format_that_the_recipe_trains_on(tmp_path):
    task_folder(tmp_path / "in" / "one", {})
    tasks = import_tasks(tmp_path / "in", tmp_path / "tasks")
    model = save_family("qwen2_5", tmp_path / "model")

    def counted(calls, folder):
        given = {"train": {"calls": calls, "max_tokens": 10**5}, "generate": {"perfect": True}}
        settings = Recipe(model=str(model), **given).generation()
        return generate(tasks, tmp_path / folder, settings, EpisodeSettings()).tokens.total

    text, native = counted("text", "text"), counted("auto", "auto")
    messages = rows_in(tmp_path / "text")[0].messages
    [trained] = Chat(family_tokenizer("qwen2_5"), calls="text").sequences(messages)
    assert text == len(trained.ids) < native
    assert counted("text", "auto") == native  # A folder goes on as it began.
