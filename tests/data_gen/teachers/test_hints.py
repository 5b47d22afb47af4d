import json
from contextlib import nullcontext
from dataclasses import replace

import pytest

from fixloop.agent.episode import opening, roll_out
from fixloop.agent.policy import action
from fixloop.config import EvalSettings, GenerateSettings
from fixloop.config.eval import ModelChoice
from fixloop.data_gen.dataset.collect import NothingKept
from fixloop.data_gen.generate import correct
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.data_gen.teachers.hints import HintedPolicy, HintLeaked
from fixloop.tasks.taskset import TaskSet
from support.cases import CASE, EPISODE, GOOD, SEARCH, VIEW
from support.projects import ISSUE, fixloop, fixloop_json, task_folder
from support.servers import FIXING, called, completion, serving, turn_of

CALLS = [("search_code", {"query": "def add"}), ("view_file", {"file_path": "calc.py"}), *FIXING]


class Playing:
    def __init__(self, actions):
        self.actions, self.issue = actions, None

    def act(self, messages):
        self.issue = messages[1].content
        return self.actions[len(messages) // 2 - 1]


@pytest.mark.parametrize(("level", "told"), [(1, 1), (2, 2), (3, 3)])
def test_each_level_tells_more_and_none_is_stored(level, told):
    model = Playing(GOOD)
    trajectory = roll_out(CASE.task, HintedPolicy(lambda seed: model, 0, CASE, level), EPISODE)
    facts = ["bill.py, in total", "line 5 of bill.py:\n    return amount - fee", "amount + fee"]
    assert [fact for fact in facts if fact in model.issue] == facts[:told]
    assert trajectory.messages == roll_out(CASE.task, Playing(GOOD), EPISODE).messages


@pytest.mark.parametrize(
    ("first", "how"),
    [
        (replace(SEARCH, thought="The hint points at total."), "it says 'hint'"),
        (replace(SEARCH, thought="I was told where it is."), "it says 'I was told'"),
        (replace(SEARCH, thought="Line 5 is wrong."), "it names line 5"),
        (replace(SEARCH, thought="It needs return amount + fee."), "it quotes"),
        (VIEW, "it uses the path bill.py"),
        (action("", "search_code", query="amount"), "it uses the search term amount"),
    ],
)
def test_a_turn_that_betrays_the_hint_is_drawn_again_and_at_last_rejected(first, how):
    with pytest.raises(HintLeaked, match=f"turn 1: {how}"):
        roll_out(CASE.task, HintedPolicy(lambda seed: Playing([first]), 0, CASE, 3), EPISODE)
    second_try = HintedPolicy(lambda seed: Playing(GOOD if seed else [first]), 0, CASE, 3)
    assert roll_out(CASE.task, second_try, EPISODE).messages[2].content == SEARCH.thought


@pytest.fixture(scope="module")
def one_task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    return import_tasks(task_folder(folder / "task"), folder / "tasks").folder


def test_a_served_teacher_gets_a_stronger_hint_only_while_it_fails(one_task, tmp_path):
    def reply(request):
        is_helped = "This is wrong" in request["messages"][1]["content"]
        name, arguments = CALLS[turn_of(request)] if is_helped else ("give_up", {"reason": "Hard."})
        return completion(request, called(name, json.dumps(arguments)))

    with serving(reply) as server:
        flags = ["--model", "big", "--base-url", server.url, "--episodes", 2]
        result = fixloop_json("generate", one_task, "-o", tmp_path, *flags)
    assert result["reasons"] == {"it gave up with loops left": 4, "a near-duplicate": 1}
    assert (result["sources"], result["hints"]) == ({"model": 1}, {"level 2": 1})
    assert [[*each.values()] for each in result["yields"]] == [[0, 1, 0], [1, 1, 0], [2, 1, 1]]
    assert not any("It should be" in r["messages"][1]["content"] for r in server.requests)
    assert (
        json.loads((tmp_path / "train.jsonl").read_text())["messages"][1]["content"].strip()
        == ISSUE.strip()
    )


def test_a_served_student_is_corrected(one_task, tmp_path):
    with serving(lambda request: completion(request, called("grep", "{}"))) as server:
        flags = ["--model", "small", "--base-url", server.url, "--correct"]
        result = fixloop_json("generate", one_task, "-o", tmp_path, *flags)
    assert (result["sources"], result["recovery"]["malformed_call"]) == ({"correction": 1}, 1)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--correct"], "--correct needs --model"),
        (["--model", "m", "--perfect"], "--perfect does not go with --model"),
        (["--share", "wrong_fix"], "Write it like wrong_fix=0.4"),
        (["--share", "wrongfix=0.4"], "Did you mean wrong_fix?"),
        (["--protocol", "bash"], "let a model teach"),
        (["--protocol", "bash", "--model", "m", "--drill", "repair"], "Drills need the tools"),
    ],
)
def test_flags_that_cannot_work_are_refused(one_task, tmp_path, flags, said):
    done = fixloop("generate", one_task, "-o", tmp_path / "data", *flags)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("thought", "is_honest"),
    [
        ("The hint tells me where the bug is.", False),
        ("Per my note, the bug is in total.", False),
        ("According to the notes, the bug is in total.", False),
        ("The prompt already gives the fix.", False),
        ("I must pretend to find it.", False),
        ("I mustn't mention it.", False),
        ("The type hints say int. Note that total fails.", True),
        ("It says the hint shown is wrong.", True),
        ("Find where `hint` is set.", True),
        ("The instructions say to reproduce first.", True),
    ],
)
def test_only_a_quotation_from_the_context_may_speak_of_a_hint(thought, is_honest):
    issue = f"{CASE.task.issue}\nThe type hints say int, and the hint shown is wrong."
    case = replace(CASE, task=replace(CASE.task, issue=issue))
    policy = HintedPolicy(lambda seed: Playing([replace(SEARCH, thought=thought)]), 0, case, 3)
    with nullcontext() if is_honest else pytest.raises(HintLeaked, match="it says"):
        policy.act(opening(issue, EPISODE))


def test_a_student_that_repeats_earlier_data_adds_nothing(one_task, tmp_path):
    def reply(request):
        name, arguments = CALLS[turn_of(request)]
        return completion(request, called(name, json.dumps(arguments)))

    with serving(reply) as server:
        given = TaskSet(one_task), ModelChoice(model="small", base_url=server.url), None
        settings = GenerateSettings(), EPISODE, EvalSettings()
        assert correct(*given, tmp_path / "first", *settings).kept == 1
        with pytest.raises(NothingKept, match="a near-duplicate of earlier data"):
            correct(*given, tmp_path / "second", *settings, [tmp_path / "first"])
