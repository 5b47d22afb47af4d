"""`run` and `sweep`: the choice of a teacher, the stages, and the choice of a model."""

import json
import re
import weakref
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from fixloop import api
from fixloop.config import Recipe, load_recipe
from fixloop.config.changes import changed, with_keys
from fixloop.data_gen.dataset.collect import NothingKept
from fixloop.data_gen.real.formats.folders import import_tasks
from fixloop.data_gen.sets.join import join
from fixloop.errors import BadInput, UselessAdapter
from fixloop.eval.report.training import Line, Plot
from fixloop.eval.stats.compare import Pair
from fixloop.holdout import hold_out
from fixloop.models.local import loading
from fixloop.pipeline import _as_begun, _split, _trial_tasks
from fixloop.rounds import run_rounds
from fixloop.storage.store import open_output
from fixloop.sweep import Candidate, Choice
from fixloop.tasks.taskset import TaskSet
from fixloop.teaching import Teaching, choose_teacher
from fixloop.train.parent import Parent
from fixloop.train.rl.pairs import tokenize_pairs
from fixloop.tuning import Tuning
from support.calc import FIXED
from support.models import save_family
from support.projects import fixloop, task_folder
from support.servers import FIXING, called, completion, playing, served, serving, turn_of

RECIPE = """
model = "model"
train_tasks = "a"
validation_tasks = "b"
eval_tasks = ["c"]
episode = { tools = "compact", max_turns = 10 }
train = { max_steps = 2, accumulate = 1, learning_rate = 1e-2, warmup = 0, rank = 2 }
eval = { turn_tokens = 8 }
"""
CALLS = [("search_code", {"query": "def add"}), ("view_file", {"file_path": "calc.py"}), *FIXING]


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Task sets, each named by its tasks' one-letter ids. Each task is a project of its own."""
    folder = tmp_path_factory.mktemp("rounds")
    for name in "abc":
        task_folder(folder / "written" / name)
    tasks = import_tasks(folder / "written", folder / "all")
    for name in ("a", "b", "c", "ab"):
        join([tasks], folder / name, [*name])
    save_family("smollm2", folder / "model")
    (folder / "recipe.toml").write_text(RECIPE)
    return folder


@pytest.fixture
def scripted(monkeypatch):
    """Stands a loopback server in for each local model, which fixes a bug if `can_fix` says so."""

    def script(can_fix, diverged=()):
        @contextmanager
        def open_model(choice, *_):
            if choice.adapter in diverged:
                raise UselessAdapter("It diverged.")

            def reply(request):
                knows = can_fix(choice, request["messages"][1]["content"])
                name, arguments = CALLS[turn_of(request)] if knows else ("grep", {})
                return completion(request, called(name, json.dumps(arguments)))

            with served(reply) as (model, _):
                yield model

        for user in ("data_gen.generate", "eval.evaluate"):
            monkeypatch.setattr(f"fixloop.{user}.open_model", open_model)

    return script


def manifest(folder):
    return json.loads((folder / "fixloop.json").read_text())


def sources(data):
    return [json.loads(row)["source"] for row in (data / "train.jsonl").read_text().splitlines()]


@pytest.mark.model
def test_stages_run_in_order_with_one_model_in_memory_and_the_base_can_win(
    sets, tmp_path, monkeypatch
):
    def load_base(*arguments, **flags):
        assert not any(weight() is not None for weight in loaded), "an earlier model is still held"
        base = real(*arguments, **flags)
        loaded.append(weakref.ref(base.get_input_embeddings().weight))
        return base

    loaded, real = [], loading.load_base
    monkeypatch.setattr(loading, "load_base", load_base)
    once = {"max_steps": 1, "accumulate": 1, "learning_rate": 1e-2}
    stages = [
        {"method": "sft", "train": {"keep_checkpoints": 0}},
        {"method": "corrections", "train": {"rank": 4, "max_steps": 1}},
        {"method": "dpo", "train": once},
        {"method": "grpo", "train": once | {"accumulate": 2, "group_size": 2}},
    ]
    result = api.run(sets / "recipe.toml", output=tmp_path, stages=stages, teacher="guided")
    rounds = result["rounds"]
    assert [each["method"] for each in rounds] == [stage["method"] for stage in stages]
    assert {*sources(tmp_path / "round-2/data")} == {"correction"}
    made = [manifest(Path(each["adapter"])) for each in rounds]
    assert made[1]["result"]["trajectories"] == rounds[0]["added"] + rounds[1]["added"]
    assert [each["settings"]["train"]["rank"] for each in made] == [2, 4, 4, 4]
    assert len(loaded) > len(stages)

    # Random weights resolve nothing. The base wins a tie, and the earliest round is evaluated.
    chosen = result["validation"]
    names = ["base", "step-2", "round-2-step-1", "round-3-step-1", "round-4-step-1"]
    assert [each["name"] for each in chosen["candidates"]] == names
    assert (chosen["best"], chosen["best_adapter"], chosen["base_wins"]) == ("base", None, True)
    assert [each["clean_resolved"] for each in rounds] == [0] * 4
    assert result["adapter"] == result["checkpoint"] == rounds[0]["adapter"]
    assert [[*run["results"]] for run in result["runs"]] == [["c"], ["c"]]
    [tried_on] = tmp_path.glob("example-trial/tasks-*")
    assert [*TaskSet(tried_on).entries] == ["b"]
    assert len([*tmp_path.glob("example-trial/untuned-*")]) == 2, "validation shares the trial"
    page = (tmp_path / "report.html").read_text()
    assert 'class="alarm">The base wins on a tie' in page
    plotted = re.findall(r"<h3>(.*), by step", page)
    assert plotted == ["Clean resolved", "Training loss", "Reward", "Stalled rollouts"]


@pytest.mark.model
def test_a_base_that_can_teaches_itself_and_the_best_checkpoint_is_evaluated(
    sets, tmp_path, scripted, monkeypatch
):
    monkeypatch.setattr("fixloop.holdout._ONE_IN", 2)
    scripted(lambda choice, issue: "This is wrong" in issue or "step-1" in (choice.adapter or ""))
    keys = {"train_tasks": sets / "ab", "validation_tasks": 9}
    keys |= {"eval": {"example": False}, "generate": {"hints": 2}}
    result = api.run(sets / "recipe.toml", output=tmp_path, **keys)
    assert (result["teacher"]["kind"], {*sources(tmp_path / "data")}) == ("self", {"model"})
    yields = result["teacher"]["pilot"]["yields"]
    assert [(each["level"], each["resolved"]) for each in yields] == [(0, 0), (1, 0), (2, 1)]

    [held] = TaskSet(tmp_path / "validation-tasks").entries
    trained = manifest(tmp_path / "adapter")["result"]["functions"]
    assert {key.partition(":")[0] for key in trained} == {*"ab"} - {held}
    best = str(tmp_path / "adapter/checkpoints/step-1")
    assert result["adapter"] == result["validation"]["best_adapter"] == best
    assert [run["clean_resolved"] for run in result["runs"]] == [0, 1]
    assert (
        "resolved 1 of 1 training tasks (1 at hint level 2)" in Path(result["report"]).read_text()
    )

    scripted(lambda *_: False)
    assert api.run(sets / "recipe.toml", output=tmp_path, **keys) == result

    scripted(lambda choice, _: not choice.adapter)
    swept = api.sweep(sets / "c", tmp_path / "adapter", output=tmp_path / "sweep")
    assert [pair["difference"] for pair in swept["pairs"]] == [-1, -1]
    assert "<title>base, step 0: 100%" in Path(swept["report"]).read_text()
    # The command resumes these runs, and so needs no model.
    done = fixloop("sweep", sets / "c", tmp_path / "adapter", "-o", tmp_path / "sweep")
    assert swept["best"] == "base" and "The base wins: use it with no adapter." in done.stdout
    with pytest.raises(BadInput, match="that the adapter was trained on"):
        api.sweep(sets / "ab", tmp_path / "adapter", output=tmp_path / "seen")
    assert not (tmp_path / "seen").exists()

    scripted(lambda *_: False, diverged=[str(tmp_path / "adapter")])
    swept = api.sweep(sets / "c", tmp_path / "adapter", output=tmp_path / "diverged")
    assert [run["name"] for run in swept["runs"]] == ["base", "step-1"]
    assert swept["not_run"] == {"step-2": "It diverged."}

    parent, child = Path(best), tmp_path / "child"
    api.train(tmp_path / "data", from_adapter=parent, output=child, max_steps=1)
    scripted(lambda choice, _: choice.adapter == best)
    swept = api.sweep(sets / "c", child, output=tmp_path / "continued")
    assert (swept["best"], swept["best_adapter"]) == ("parent", best)
    parent.rename(tmp_path / "moved")
    assert [*api.sweep(sets / "c", child, output=tmp_path / "continued")["not_run"]] == ["parent"]


def test_a_base_that_fails_its_pilot_gets_the_guided_teacher_for_good(sets, tmp_path, scripted):
    job = load_recipe(str(sets / "recipe.toml")), TaskSet(sets / "a"), tmp_path
    scripted(lambda *_: False)
    teaching = choose_teacher(*job)
    assert (teaching.kind, teaching.pilot.reasons) == ("guided", {"the episode ended stalled": 4})
    scripted(lambda *_: True)
    assert choose_teacher(*job) == teaching


@pytest.mark.model
def test_the_pilot_keeps_only_what_the_real_generation_would(sets, tmp_path, scripted):
    keys = {"train": {"max_tokens": 200}, "generate": {"hints": 0}}
    recipe = with_keys(load_recipe(str(sets / "recipe.toml")), keys)
    scripted(lambda *_: True)
    teaching = choose_teacher(recipe, TaskSet(sets / "a"), tmp_path)
    assert (teaching.kind, teaching.pilot.reasons) == ("guided", {"longer than max_tokens": 1})
    assert "Raise max_tokens" in teaching.describe()


def test_the_api_takes_a_served_teacher(sets, tmp_path):
    with serving(playing(CALLS)) as server:
        teacher = {"model": "big", "base_url": server.url}
        made = api.generate(sets / "a", output=tmp_path, teacher=teacher, temperature=0.3)
    assert made["sources"] == {"model": 1}
    assert {request["temperature"] for request in server.requests} == {0.3}
    with pytest.raises(BadInput, match="Only `run` plays a pilot"):
        api.generate(sets / "a", output=tmp_path, teacher="auto")


def test_a_teacher_is_a_name_or_a_table_and_a_change_keeps_its_password(sets):
    (sets / "taught.toml").write_text(f"{RECIPE}teacher = 'model'")
    recipe = load_recipe(str(sets / "taught.toml"))
    assert recipe.named_teacher().model == recipe.model == str(sets / "model")
    url = "http://me:secret@127.0.0.1:1/v1"
    recipe = with_keys(recipe, {"teacher": {"model": "big", "base_url": url}})
    assert changed(recipe, keys=["rounds=2"]).named_teacher().base_url == url
    assert "secret" not in recipe.model_dump_json()


def test_validation_tasks_share_no_function_with_training(sets, tmp_path, monkeypatch):
    tasks, places = TaskSet(sets / "all"), {"a": ["f"], "b": ["f", "g"], "c": ["h"]}
    assert hold_out(tasks, 50, set(), tmp_path) == (tasks, None), "three tasks are too few"
    monkeypatch.setattr("fixloop.holdout.functions_of", lambda _, task: places[task])
    monkeypatch.setattr("fixloop.holdout._ONE_IN", 1.5)
    training, validation = hold_out(tasks, 50, {"g", "h"}, tmp_path)
    assert ([*training.entries], [*validation.entries]) == (["c"], ["a"])
    assert hold_out(tasks, 0, set(), tmp_path) == (tasks, None)


def test_data_begun_on_all_the_tasks_keeps_them_and_its_teacher(sets, tmp_path, monkeypatch):
    monkeypatch.setattr("fixloop.holdout._ONE_IN", 2)
    recipe, tasks = load_recipe(str(sets / "recipe.toml")), TaskSet(sets / "ab")
    recipe = with_keys(recipe, {"validation_tasks": 1})
    with open_output(
        tmp_path / "data", "trajectories", {"tasks": tasks.digest, "source": "guided"}
    ):
        assert _split(recipe, tasks, TaskSet(sets / "c"), tmp_path) == (tasks, None)
        assert choose_teacher(recipe, tasks, tmp_path) == Teaching(kind="guided")


def test_a_resumed_run_takes_its_toolset_only_from_a_policy_that_has_none(tmp_path):
    recipe = Recipe(model="m", policies=[{"name": "own", "tools": "compact"}, {"name": "plain"}])
    for name, tools in {"own": "full", "plain": "compact"}.items():
        with open_output(tmp_path / name, "run", {"episode": {"tools": "compact"}}):
            episode = _as_begun(recipe, tmp_path).episode
        assert (episode.tools, "tools" in episode.model_fields_set) == (tools, tools == "compact")


def test_the_example_is_never_tried_on_a_function_that_is_scored(sets, tmp_path):
    two, one = TaskSet(sets / "ab"), TaskSet(sets / "c")
    assert _trial_tasks([two, one], two, tmp_path).entries == one.entries
    assert len(_trial_tasks([None, two], one, tmp_path).entries) == 1


@pytest.mark.parametrize(
    ("scores", "best", "words"),
    [
        ([(1, 1), (1, 0.9), (3, 0.1), (2, 1)], "1.5", "3 clean resolved and the base 1"),
        ([(2, 0.5), (2, 0.5), (2, 0.5), (2, 0.6)], "2.1", "reproducers decide, at 60% to 50%"),
        ([(1, 0.5), (2, 0.5), (2, 0.5), (2, 0.5)], "1.5", "chosen adapter is 1.5"),
        ([(3, 0.1), (2, 1), (2, 1), (0, 1)], "0.0", "The base wins: use it"),
        ([(0, None), (0, 0), (0, 0), (0, 0)], "0.0", "The base wins on a tie"),
    ],
)
def test_an_adapter_must_beat_the_base(scores, best, words):
    candidates = [
        Candidate(
            name=f"{number}.{step}",
            adapter=f"{number}.{step}" if number else None,
            round=number,
            step=step,
            clean_resolved=clean,
            reproducer_validity=valid,
        )
        for (number, step), (clean, valid) in zip(
            [(0, 0), (1, 2), (1, 5), (2, 1)], scores, strict=True
        )
    ]
    choice = Choice.among(candidates, 5, {})
    assert (choice.best, choice.base_wins) == (best, best == "0.0")
    assert words in choice.verdict
    shipped = Tuning(validation=choice, checkpoint="it").evaluated([], []).adapter
    assert shipped == (None if "use it" in words else "it")


@pytest.mark.parametrize(
    ("findings", "is_worse"),
    [
        ([("base", "tuned", "worse")], True),
        ([("tuned", "base", "better"), ("other", "tuned", "better")], True),
        ([("base", "tuned", "cannot_tell"), ("other", "tuned", "worse")], False),
        ([("base", "tuned", "better"), ("base", "tuned-react", "worse")], False),
    ],
)
def test_the_last_line_never_offers_an_adapter_that_evaluation_found_worse(findings, is_worse):
    tuned = [{"name": name, "tuned": True} for name in ("tuned", "tuned-react")]
    recipe = Recipe(model="m", policies=[{"name": "base"}, {"name": "other", "model": "x"}, *tuned])
    pairs = [Pair.model_construct(baseline=a, run=b, finding=found) for a, b, found in findings]
    tuning = Tuning(checkpoint="adapter").evaluated(pairs, recipe.policies)
    assert tuning.worse_than_base == tuning.describe()[-1].endswith("use the base.") == is_worse
    assert tuning.adapter == (None if is_worse else "adapter")


def test_a_task_that_grpo_would_refuse_stops_the_run_before_sft(sets, tmp_path):
    import_tasks(task_folder(tmp_path / "d", {"repo/calc.py.v1": FIXED}), tmp_path / "leaking")
    keys = stages("sft", "grpo") | {"train_tasks": tmp_path / "leaking", "teacher": "guided"}
    with pytest.raises(api.FixloopError, match="In 1 of 1 tasks, the agent could read"):
        api.run(sets / "recipe.toml", output=tmp_path / "run", **keys)
    assert not (tmp_path / "run/data").exists()


def test_a_plot_averages_a_long_curve_and_holds_negative_values():
    plot = Plot("Reward", [Line("a", [(step, step - 50.5) for step in range(1, 201)], 1)])
    shown = plot.lines[0].shown
    assert (len(shown), shown[0], shown[-1]) == (100, (2, -49), (200, 149))
    assert (plot.y(-49), plot.y(149), plot.x(100)) == (100, 0, 50)


def stages(*methods, **train):
    return {"stages": [{"method": method, "train": train} for method in methods]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"validation_tasks": "c"}, "validates on .* also evaluates on"),
        ({"validation_tasks": "a"}, "trains on .* also validates on"),
        ({"validation_tasks": "bench50"}, "never on a benchmark"),
        ({"validation_tasks": True}, "validation_tasks: .* integer"),
        (
            {"validation_tasks": {"sources": ["x"], "cont": 1}},
            r"validation_tasks\.cont: .* count\?",
        ),
        ({"validation_tasks": ["a", {"sources": ["x"], "cont": 1}]}, r"cont: .* count\?"),
        ({"teacher": {"model": "m", "base_ulr": "x"}}, r"teacher\.base_ulr: .* base_url\?"),
        ({"teacher": "a"}, "a is not a model"),
        ({"teacher": "self", "generate": {"perfect": True}}, "need the guided teacher"),
        ({"teacher": "self"} | stages("grpo"), "only an sft stage has a teacher"),
        ({"rounds": 2} | stages("sft"), "not both"),
        (stages("sft", "sft"), "only the first"),
        (stages("sft", "grpo", "corrections"), "would discard grpo"),
        (stages("sft", "dpo", rank=4), "Round 2 .* keeps its rank"),
        (stages("sft", "grpo") | {"eval": {"turn_tokens": 16384}}, "Round 2, .* leaves no room"),
        (stages("sft", epoch=2), r"Round 1, train: epoch: .* epochs\?"),
    ],
)
def test_a_wrong_recipe_is_refused_before_any_rollout(sets, tmp_path, monkeypatch, keys, message):
    monkeypatch.chdir(sets)
    with pytest.raises(BadInput, match=message):
        api.run("recipe.toml", output=tmp_path, **keys)
    assert not (tmp_path / "data").exists()


def test_rounds_are_short_for_stages_of_corrections():
    listed = Recipe(model="m", **stages("sft", "corrections", "corrections"))
    assert Recipe(model="m", rounds=3).plan() == listed.plan()


@pytest.mark.model
def test_a_stage_after_a_skipped_one_keeps_the_rank_of_the_adapter_before(
    sets, tmp_path, monkeypatch
):
    def collect(recipe, number, *_):
        if number == 2:
            raise NothingKept("Nothing is new.")
        return SimpleNamespace(kept=1, describe=str)

    def train(data, model, adapter, settings, start=None):
        settings = Parent.open(start).inherited(settings) if start else settings
        with open_output(adapter, "adapter", {"train": settings.identity()}) as output:
            output.finish({})
        return SimpleNamespace(no_signal=None, describe=str)

    monkeypatch.setattr("fixloop.rounds._collect", collect)
    monkeypatch.setattr("fixloop.rounds.train", train)
    monkeypatch.setattr("fixloop.train.parent.adapter_digest", str)
    ranks = {"sft": {"rank": 4}, "corrections": {"rank": 8}, "dpo": {}}
    listed = [{"method": method, "train": keys} for method, keys in ranks.items()]
    recipe = Recipe(model="m", train={"rank": 2}, stages=listed)
    made = run_rounds(recipe, TaskSet(sets / "a"), tmp_path)
    assert [manifest(Path(each.adapter))["settings"]["train"]["rank"] for each in made] == [4, 4]


@pytest.mark.model
def test_a_later_dpo_stage_with_no_pairs_is_skipped(sets, tmp_path, monkeypatch, capsys):
    def train(data, model, adapter, settings, start=None):
        if settings.method == "dpo":
            tokenize_pairs([], None, settings.max_tokens)
        return SimpleNamespace(no_signal=None, describe=str)

    monkeypatch.setattr("fixloop.rounds._collect", lambda *_: SimpleNamespace(kept=1, describe=str))
    monkeypatch.setattr("fixloop.rounds.train", train)
    recipe = Recipe(model="m", stages=[{"method": "sft"}, {"method": "dpo"}])
    assert [each.method for each in run_rounds(recipe, TaskSet(sets / "a"), tmp_path)] == ["sft"]
    assert "Round 2 is skipped" in capsys.readouterr().err
    with pytest.raises(BadInput, match="nothing to train on"):
        run_rounds(Recipe(model="m", stages=[{"method": "dpo"}]), TaskSet(sets / "a"), tmp_path)


def test_a_task_cannot_be_joined_twice(sets, tmp_path):
    with pytest.raises(BadInput, match="more than one"):
        join([TaskSet(sets / "a")] * 2, tmp_path)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"train": {"max_tokens": 900}}, (900, "m")),
        (stages("sft", max_tokens=800), (800, "m")),
        ({"generate": {"max_tokens": 700, "tokenizer": "t"}}, (700, "t")),
        ({"train": {"too_long": "split"}}, (None, None)),
    ],
)
def test_episode_plans_are_held_to_the_length_that_training_keeps(given, expected):
    settings = Recipe(model="m", **given).generation()
    assert (settings.max_tokens, settings.tokenizer) == expected
