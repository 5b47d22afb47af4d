import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from fixloop import api, training
from fixloop.agent.toolbox import Toolbox
from fixloop.agent.trajectory import Trajectory
from fixloop.config import EpisodeSettings, TrainSettings
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.environment import Grader
from fixloop.source.patch import diff
from fixloop.storage.store import open_input
from fixloop.tasks.taskset import TaskSet
from fixloop.train.rl.reward import reward
from support.calc import FIXED, REPRODUCER, TREE, tree_of
from support.models import tuned_family
from support.projects import task_folder


def imported(folder, changes=None):
    import_tasks(task_folder(folder / "add", changes), folder / "tasks")
    return folder / "tasks"


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("environment"))


@pytest.fixture(scope="module")
def shared(tasks):
    return api.Environment(tasks, protocol="react")


@pytest.fixture
def env(shared):
    with shared.clone() as own:
        own.reset("add")
        yield own


def test_concurrent_episodes_get_their_own_rewards_and_no_part_of_the_key(shared):
    def play(new):
        env, edit = shared.clone(), {"file_path": "calc.py", "old_str": "a - b", "new_str": new}
        start = env.reset("add")
        steps = [env.step("edit_file_replace", edit), env.step("submit", '{"summary": "Edited."}')]
        assert [message["role"] for message in start["messages"]] == ["system", "user"]
        assert "submit" in [tool["function"]["name"] for tool in start["tools"]]
        assert [(step["done"], step["reward"] is None) for step in steps] == [(0, 1), (1, 0)]
        assert "test_add" not in json.dumps([start, steps])
        with pytest.raises(api.BadInput, match="has ended"):
            env.step("verify_fix")
        return steps[-1]["reward"], steps[-1]["signals"]

    edits = ["a + b", "a * b", "3 if (a, b) == (1, 2) else 12"]
    with ThreadPoolExecutor() as pool:
        fixed, wrong, memorised = pool.map(play, edits)
    assert (fixed, wrong[0], memorised) == ((1, []), 0, (0, ["hardcoded"]))


@pytest.mark.parametrize(
    ("ending", "patch", "expected"),
    [
        ("gave_up", "", -0.1),
        ("submitted", "", -0.1),
        ("context_full", "", -0.1),
        ("gave_up", diff(TREE, TREE | tree_of({"calc.py": "def add(a, b):\n    return a\n"})), 0),
    ],
)
def test_grpo_gains_nothing_by_quitting_before_a_stall(tasks, ending, patch, expected):
    unused = {"messages": (), "turns": (), "reproducer": None, "verified": False, "defects": ()}
    played = Trajectory(task_id="add", ending=ending, patch=patch, **unused)
    assert reward(Grader(TaskSet(tasks), EpisodeSettings()).grade(played)) == expected


def test_bad_calls_get_errors_and_stall_the_episode(env):
    steps = [env.step(*call) for call in [("nothing", {}), ("view_file", "{"), ("view_file", {})]]
    assert all(step["observation"].startswith("Error: ") for step in steps)
    assert [step["reward"] for step in steps] == [None, None, 0]
    assert env._outcome.stalled


@pytest.mark.parametrize(
    ("script", "proven"),
    [(REPRODUCER, True), ("assert False", False), ("assert '+' in open('calc.py').read()", False)],
)
def test_only_a_reproducer_that_the_fixed_code_makes_pass_is_proven(env, script, proven):
    env.step("create_reproducer", {"script_code": script})
    assert (env.finish()["reward"], env._outcome.reproduced) == (0, proven)


def test_a_machine_fault_never_ends_in_a_reward(env, monkeypatch):
    def fail(*unused):
        raise api.MachineFault("no room")

    with monkeypatch.context() as patch, pytest.raises(api.MachineFault):
        patch.setattr(Toolbox, "call", fail)
        env.step("verify_fix")
    with pytest.raises(api.MachineFault, match="has no reward: no room"):
        env.finish()
    with pytest.raises(api.BadInput, match="no task 'sub'"):
        env.reset("sub")
    with pytest.raises(api.BadInput, match="Call reset first"):
        env.finish()


def test_a_budget_that_cannot_be_kept_is_refused(tasks):
    with pytest.raises(api.BadInput, match="max_tokens: an environment sees no tokens"):
        api.Environment(tasks, max_tokens=100)


def test_leaking_tasks_are_refused(tmp_path):
    leaking = imported(tmp_path, {"repo/calc.py.v1": FIXED})
    with pytest.raises(api.FixloopError, match="could read the answer"):
        api.Environment(leaking)
    assert api.Environment(leaking, allow_leaks=True).task_ids == ["add"]


@pytest.mark.model
def test_grpo_gives_an_adapter_like_any_other(tasks, tmp_path, tmp_path_factory):
    base, parent = tuned_family("qwen2_5", tmp_path_factory.getbasetemp())
    sizes = {"method": "grpo", "group_size": 2, "accumulate": 2, "max_steps": 2}
    budget, adapter = {"max_turns": 3, "turn_tokens": 2}, tmp_path / "adapter"
    planned = training.plan([tasks], str(base), TrainSettings(**sizes), parent)
    assert (planned.steps, planned.rollouts, planned.fits) == (2, 4, True)
    trained = api.train(tasks, from_adapter=parent, output=adapter, **sizes, **budget)
    assert (trained["method"], trained["reward"]) == ("grpo", pytest.approx([-0.1, -0.1]))
    assert (trained["no_signal"], trained["tools"]) == (1, "compact")
    assert open_input(adapter, "adapter").settings["train"]["calls"] == "native"
    with pytest.raises(api.BadInput, match="functions that the adapter was trained on"):
        api.evaluate(tasks, model=base, adapter=adapter, output=tmp_path / "run")
    api.evaluate(
        tasks, model=base, adapter=adapter, output=tmp_path / "run", allow_overlap=True, **budget
    )
