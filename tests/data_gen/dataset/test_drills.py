import pytest

from fixloop.config import EpisodeSettings, GenerateSettings
from fixloop.data_gen.dataset.replay import replay
from fixloop.data_gen.generate import generate
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.models.chat import Chat
from fixloop.train.data.rows import load
from fixloop.train.data.tokens import sequences
from support.cases import turns
from support.models import family_tokenizer
from support.projects import task_folder

NONE = dict.fromkeys(GenerateSettings().recovery.model_dump(), 0)
SETTINGS = GenerateSettings(
    drills=("locate", "repair", "reproduce", "recover"), recovery=NONE | {"edit_nowhere": 1}
)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drills")
    tasks = import_tasks(task_folder(folder / "task"), folder / "tasks")
    return tasks, folder / "data", generate(tasks, folder / "data", SETTINGS, EpisodeSettings())


def test_each_drill_is_short_is_counted_and_names_its_functions(made, capsys):
    _, data, result = made
    whole, *drills = load([data]).rows
    assert "damaged" not in capsys.readouterr().err
    assert (result.kept, result.drills) == (1, dict.fromkeys(SETTINGS.drills, 1))
    assert result.edits == 3 and "| repair | 1 |" in (data / "README.md").read_text()
    assert result.drill_tokens < result.tokens.total
    shapes = {row.drill: turns(row.messages) for row in drills}
    shapes["recover"] = [turn for turn in shapes["recover"] if turn != "-run_code"]
    assert shapes == {
        "reproduce": ["create_reproducer"],
        "locate": ["-create_reproducer", "view_file"],
        "repair": ["-view_file", "edit_file_replace"],
        "recover": ["-create_reproducer", "-edit_file_replace", "edit_file_replace"],
    }
    assert all(row.functions == whole.functions == ("calc.py::add",) for row in drills)


def test_drills_replay_and_a_changed_one_is_found(made):
    tasks, data, _ = made
    rows = (data / "train.jsonl").read_text()
    (repair,) = [row for row in rows.splitlines() if '"drill":"repair"' in row]
    (data / "train.jsonl").write_text(rows + repair.replace("Edited line 2", "Edited line 3"))
    result = replay(data, tasks)
    (data / "train.jsonl").write_text(rows)
    assert (result.confirmed, [found.row for found in result.mismatches]) == (5, [6])


@pytest.mark.model
def test_training_learns_only_a_drills_last_turn(made):
    chat = Chat(family_tokenizer("qwen2_5"))
    for row in load([made[1]]).rows[1:]:
        (tokens,) = sequences(row, chat)
        (turn,) = tokens.turns
        assert chat.decode(tokens.ids[turn.start : turn.stop]).startswith(row.messages[-2].content)
