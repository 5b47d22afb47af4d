"""A model teacher under the bash protocol."""

import json

import pytest

from fixloop.agent.episode import roll_out
from fixloop.agent.policy import action
from fixloop.config import EpisodeSettings, GenerateSettings
from fixloop.config.eval import ModelChoice
from fixloop.data_gen.dataset.filters import FALSE_CLAIM, rejection_of
from fixloop.data_gen.dataset.replay import replay
from fixloop.data_gen.generate import generate
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.models.chat import Chat
from fixloop.train.data.rows import load
from fixloop.train.data.tokens import sequences
from support.calc import Scripted
from support.cases import CASE, SUBMIT
from support.models import family_tokenizer
from support.projects import task_folder
from support.servers import called, completion, serving, turn_of

BASH = EpisodeSettings(protocol="bash")
COMMANDS = [
    "cat calc.py",
    "nosuchprogram",
    "echo 'import calc; assert calc.add(1, 2) == 3' > check.py",
    "sed -i 's/a - b/b - a/' calc.py",
    "sed -i 's/b - a/a + b/' calc.py",
    "python check.py && rm check.py",
]


@pytest.mark.model
def test_a_served_model_teaches_with_hints_and_its_data_replays_and_tokenizes(tmp_path):
    def reply(request):
        issue = request["messages"][1]["content"]
        # With the weakest hint it edits a line that it has not read.
        blind = ["sed -i 's/a - b/a + b/' calc.py"] if "The bug is in" in issue else []
        commands = COMMANDS if "This is wrong" in issue else blind
        calls = [("bash", {"command": c}) for c in commands] + [("submit", {"summary": "Done."})]
        name, arguments = calls[turn_of(request)]
        return completion(request, called(name, json.dumps(arguments)))

    tasks, data = import_tasks(task_folder(tmp_path / "task"), tmp_path / "tasks"), tmp_path / "d"
    with serving(reply) as server:
        teacher = ModelChoice(model="big", base_url=server.url)
        result = generate(tasks, data, GenerateSettings(), BASH, teacher)
    assert result.reasons == {"the patch does not resolve the task": 1, "clairvoyant": 1}
    assert (result.hints, result.recovery["wrong_fix"]) == ({"level 2": 1}, 1)
    assert replay(data, tasks).confirmed == 1
    (row,) = load([data]).rows
    assert [turn.loss for turn in row.messages[2::2]] == [True, False, True, False, *[True] * 3]
    chat = Chat(family_tokenizer("qwen2_5"))
    learnt = "".join(
        chat.decode(part.ids[turn.start : turn.stop])
        for part in sequences(row, chat)
        for turn in part.turns
    )
    assert "b - a/a + b" in learnt and "nosuchprogram" not in learnt


@pytest.mark.parametrize(
    ("command", "thought", "reason"),
    [
        ("python -m pytest -q", "All tests pass.", None),
        ("python -c 'import bill'", "All tests pass.", FALSE_CLAIM),
        ("cat tests/test_bill.py", "", "clairvoyant"),
        ("date +%N", "", "an observation differs from run to run"),
    ],
)
def test_commands_are_grounded_true_and_repeatable(command, thought, reason):
    commands = "cat bill.py", "sed -i '5s/-/+/' bill.py", command
    actions = [action("", "bash", command=each) for each in commands]
    last = action(thought, "bash", command="true")
    trajectory = roll_out(CASE.task, Scripted(*actions, last, SUBMIT), BASH)
    found = rejection_of(CASE, trajectory, BASH)
    assert (found and found.reason) == reason
    if reason == "clairvoyant":
        assert rejection_of(CASE, trajectory, BASH, informed=False) is None
