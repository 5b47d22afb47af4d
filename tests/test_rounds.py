import json

import pytest

from fixloop import api
from fixloop.config import Recipe
from fixloop.data_gen.sets.join import join
from fixloop.errors import BadInput
from fixloop.pipeline import _trial_tasks
from fixloop.rounds import Round, best
from fixloop.tasks.taskset import TaskSet
from support.models import save_family

RECIPE = """
model = "model"
rounds = 2
train_tasks = "shop"
validation_tasks = "routes"
eval_tasks = ["bank", { sources = ["sample:clock"], count = 1 }]
episode = { tools = "compact", max_turns = 10 }
generate = { perfect = true }
train = { max_steps = 2, accumulate = 1, learning_rate = 1e-2 }
eval = { turn_tokens = 8 }
"""


@pytest.fixture(scope="module")
def sets(tmp_path_factory, shared_baselines):
    folder = tmp_path_factory.mktemp("rounds")
    for name, count in {"shop": 2, "routes": 1, "bank": 1}.items():
        api.mutate(f"sample:{name}", output=folder / name, count=count, forms=["script"])
    save_family("smollm2", folder / "model")
    return folder


def manifest(folder):
    return json.loads((folder / "fixloop.json").read_text())


@pytest.mark.model
def test_a_later_round_adds_corrections_and_the_best_round_is_evaluated(sets, tmp_path):
    (sets / "recipe.toml").write_text(RECIPE)
    result = api.run(sets / "recipe.toml", output=tmp_path)
    first, second = result["rounds"]
    rows = map(json.loads, (tmp_path / "round-2/data/train.jsonl").read_text().splitlines())
    assert [row["source"] for row in rows] == ["correction"] * second["added"] != []
    trained = manifest(tmp_path / "round-2/adapter")["result"]
    assert trained["trajectories"] == first["added"] + second["added"]

    def adapter_of(run):
        return manifest(tmp_path / run)["settings"]["adapter"]

    # Random weights resolve nothing, and of equals the earlier round wins.
    assert (first["clean_resolved"], second["clean_resolved"]) == (0, 0)
    assert result["adapter"] == first["adapter"]
    assert adapter_of("tuned") == adapter_of("validation") != adapter_of("round-2/validation")
    made = TaskSet(tmp_path / "task-parts/eval-tasks-2")
    scored = {*TaskSet(sets / "bank").entries, *made.entries}
    assert {*result["runs"][1]["results"]} == scored
    [tried_on] = tmp_path.glob("example-trial/tasks-*")
    assert TaskSet(tried_on).entries == TaskSet(sets / "routes").entries
    assert [*result["example_trials"]] == ["untuned"]


def test_the_example_is_never_tried_on_a_function_that_is_scored(sets, tmp_path):
    shop, routes = TaskSet(sets / "shop"), TaskSet(sets / "routes")
    assert _trial_tasks([shop, routes], shop, tmp_path).entries == routes.entries
    assert len(_trial_tasks([None, shop], routes, tmp_path).entries) == len(routes.entries)


@pytest.mark.parametrize(
    ("scores", "winner"),
    [
        ([(1, 0.9), (3, 0.1), (2, 1.0)], 2),
        ([(2, 0.5), (2, 0.6)], 2),
        ([(2, 0.5), (2, 0.5)], 1),
        ([(None, None)], 1),
    ],
)
def test_the_best_round_resolves_most(scores, winner):
    rounds = tuple(
        Round(number=n, adapter="", added=1, clean_resolved=clean, reproducer_validity=valid)
        for n, (clean, valid) in enumerate(scores, 1)
    )
    assert best(rounds).number == winner


@pytest.mark.model
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "rounds needs validation_tasks"),
        ('validation_tasks = "bank"', "picks a round on .* also evaluates on"),
        ('validation_tasks = "shop"', "trains on .* also picks a round on"),
        ('validation_tasks = "bench50"', "never on a benchmark"),
        ("validation_tasks = { sources = ['x'], cont = 1 }", r"validation_tasks\.cont: .* count\?"),
        ("validation_tasks = ['a', { sources = ['x'], cont = 1 }]", r"cont: .* count\?"),
    ],
)
def test_a_round_is_picked_only_on_tasks_kept_apart(sets, tmp_path, line, message):
    (sets / "bad.toml").write_text(RECIPE.replace('validation_tasks = "routes"', line))
    with pytest.raises(BadInput, match=message):
        api.run(sets / "bad.toml", output=tmp_path)
    assert not (tmp_path / "data").exists()


def test_a_task_cannot_be_joined_twice(sets, tmp_path):
    with pytest.raises(BadInput, match="more than one"):
        join([TaskSet(sets / "shop")] * 2, tmp_path)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"train": {"max_tokens": 900}}, (900, "m")),
        ({"generate": {"max_tokens": 700, "tokenizer": "t"}}, (700, "t")),
        ({"train": {"too_long": "split"}}, (None, None)),
    ],
)
def test_episode_plans_are_held_to_the_length_that_training_keeps(given, expected):
    settings = Recipe(model="m", **given).generation()
    assert (settings.max_tokens, settings.tokenizer) == expected
