"""A recipe's seats: local ones with tiny weights, served ones on loopback, and absent ones."""

import json
import shutil
import socket
from types import SimpleNamespace

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from fixloop.config import EpisodeSettings, EvalSettings, load_recipe
from fixloop.config.changes import changed
from fixloop.config.eval import PolicyConfig
from fixloop.errors import BadInput, Unavailable
from fixloop.eval.evaluate import first_turn
from fixloop.eval.matrix import run_matrix
from fixloop.models.chat import Chat
from fixloop.models.local import loading
from fixloop.models.local.adapters import adapted
from fixloop.models.local.base_cache import BaseModelCache
from support.models import FAMILIES, family_model, family_tokenizer, save_family
from support.servers import DROP, playing, serving

pytestmark = pytest.mark.model

SETTINGS, EPISODE = EvalSettings(turn_tokens=6), EpisodeSettings(tools="compact", max_turns=4)
GIVE_UP = "give_up", {"reason": "No."}
WEIGHTS = "adapter_model.safetensors"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A base, and an adapter that some other trainer might have made for it."""
    folder = tmp_path_factory.mktemp("tiny")
    lora = peft.LoraConfig(r=4, target_modules=["q_proj", "down_proj"], init_lora_weights=False)
    peft.get_peft_model(family_model("smollm2"), lora).save_pretrained(folder / "adapter")
    return save_family("smollm2", folder / "base"), folder / "adapter"


def test_policies_share_one_base_and_an_absent_one_gets_no_figure(
    tasks, tiny, tmp_path, monkeypatch
):
    loads, load = [], loading.load_base
    monkeypatch.setattr(loading, "load_base", lambda *a, **k: loads.append(a) or load(*a, **k))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("ABSENT_KEY", raising=False)
    with serving(playing()) as server, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        seats = [
            PolicyConfig(name="base"),
            PolicyConfig(name="served", model="m", base_url=server.url, protocol="bash"),
            PolicyConfig(name="tuned", tuned=True),
            PolicyConfig(name="keyless", model="paid", base_url=server.url, key_env="ABSENT_KEY"),
            PolicyConfig(
                name="down", model="m", base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}"
            ),
            PolicyConfig(name="again"),
        ]
        matrix = run_matrix(tasks, seats, tmp_path, str(tiny[0]), tiny[1], SETTINGS, EPISODE)
    assert len(loads) == 1 and {request["model"] for request in server.requests} == {"m"}
    base, _, tuned, again = matrix.runs
    assert base.episodes == again.episodes != tuned.episodes
    assert base.identity["precision"] == tuned.identity["precision"]
    comparison = matrix.compare([("base", "served"), ("base", "down")])
    assert [(pair.run, pair.difference) for pair in comparison.pairs] == [("served", 1)]
    assert [run.name for run in comparison.runs] == ["base", "served", "tuned", "again"]
    assert comparison.not_run["keyless"] == "paid: ABSENT_KEY is not set."
    assert "Is its server running?" in comparison.not_run["down"]


def test_a_server_that_dies_costs_the_other_policies_nothing(tasks, tmp_path, monkeypatch):
    monkeypatch.setattr("fixloop.models.served.server.WAITS", ())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(lambda r: DROP if r["model"] == "dying" else playing([GIVE_UP])(r)) as server:
        seats = [
            PolicyConfig(name=name, model=name, base_url=server.url) for name in ("dying", "well")
        ]
        matrix = run_matrix(tasks, seats, tmp_path, "", None, SETTINGS, EPISODE)
    assert "4 episodes were not scored" in matrix.not_run["dying"]
    assert json.loads((tmp_path / "well/fixloop.json").read_text())["result"]["name"] == "well"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda name, weight: (name, weight * ("lora_A" in name)), "changes nothing"),
        (lambda name, weight: (name.replace("layers", "text.layers"), weight), "name no layer"),
        (lambda name, weight: (name, weight.repeat(2, 2)), "does not fit"),
        (lambda name, weight: (name, weight * torch.nan), "not numbers"),
    ],
    ids=["untrained", "saved from a wrapper", "another size", "diverged"],
)
def test_an_adapter_that_changes_nothing_or_does_not_fit_is_refused(tiny, tmp_path, spoil, message):
    shutil.copy(tiny[1] / "adapter_config.json", tmp_path)
    weights = load_file(tiny[1] / WEIGHTS)
    save_file(dict(spoil(*pair) for pair in weights.items()), tmp_path / WEIGHTS)
    with pytest.raises(BadInput, match=message):
        adapted(loading.load_base(tiny[0]), tmp_path)


def test_a_model_that_would_exhaust_the_memory_is_not_loaded(tiny, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=500_000))
    with pytest.raises(Unavailable, match="use --base-url"):
        BaseModelCache().base(tiny[0], quantized=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_template_renders_the_few_shot_example_before_the_issue(family):
    chat = Chat(family_tokenizer(family))
    text = chat.decode(chat.prompt(first_turn("THE ISSUE", EvalSettings(example=True), EPISODE)))
    assert text.index("returns 5") < text.index("width * height") < text.index("THE ISSUE")


def test_the_shipped_recipes_hold_what_they_promise():
    def seated(name):
        recipe = load_recipe(name)
        return {(seat.model or recipe.model, seat.tuned, seat.protocol) for seat in recipe.policies}

    gemma = "google/gemma-4-31B-it"
    assert seated("2x2") == {(gemma, t, p) for t in (True, False) for p in ("tfd", "react")}
    assert seated("leaderboard") == {
        (gemma, True, "tfd"),
        (gemma, False, "react"),
        ("meta-llama/Llama-3.1-70B-Instruct", False, "bash"),
        ("Qwen/Qwen2.5-Coder-32B-Instruct", False, "react"),
        ("gpt-4o-mini", False, "react"),
    }
    base, tuned = load_recipe("headline").policies
    assert (base.name, base.tuned, base.calls, base.example) == ("untuned", False, "native", False)
    assert (tuned.name, tuned.tuned) == ("tuned", True)
    assert load_recipe("2x2").train == load_recipe("gemma-4-31b").train


def test_a_change_keeps_every_models_url_whole_and_its_folder_beside_the_recipe(tmp_path):
    url = "https://me:secret@host.invalid/v1?api-version=1"
    served = f'{{ model = "m", base_url = "{url}" }}'
    (tmp_path / "writer").mkdir()
    (tmp_path / "recipe.toml").write_text(
        f'model = "m"\nteacher = {served}\n'
        f'train_tasks = [{{ sources = ["sample:bank"], rewrite = {served} }}]\n'
        'eval_tasks = { sources = ["sample:shop"], bug_model = { model = "writer" } }\n'
    )
    recipe = changed(load_recipe(str(tmp_path / "recipe.toml")), keys=["eval.seed=1"])
    assert recipe.teacher.base_url == recipe.train_tasks[0].rewrite.base_url == url
    assert recipe.eval_tasks.bug_model.model == str(tmp_path / "writer")
    assert "secret" not in recipe.model_dump_json()


def test_a_swapped_policy_keeps_its_protocol_and_loses_the_old_models_key():
    recipe = changed(
        load_recipe("leaderboard"),
        ["hosted-react=org/m@v2@http://localhost:1/v1"],
        ["model=org/small", "eval.batch=2", "policies.hosted-react.calls=text"],
    )
    assert (recipe.model, recipe.eval.batch, recipe.train.max_tokens) == ("org/small", 2, 16384)
    assert recipe.policies[-1] == PolicyConfig(
        name="hosted-react",
        model="org/m@v2",
        base_url="http://localhost:1/v1",
        calls="text",
        key_env="",
        protocol="react",
    )


@pytest.mark.parametrize(
    ("seats", "keys", "message"),
    [
        (["nobody=m"], [], "Its policies are base-react, "),
        (["base-tfd"], [], "NAME=MODEL"),
        (["tuned-tfd=m"], [], "--set model=m"),
        ([], ["eval.sample=2"], "Did you mean samples"),
        ([], ["eval.samples=2"], "greedy samples"),
        ([], ["policies.base-tfd.name=data"], "another stage"),
        ([], ["policies.base-tfd.name=fixloop.json"], "another stage"),
        ([], ["policies.base-tfd.name=validation-runs"], "another stage"),
        ([], ["rounds=2", "policies.base-tfd.name=round-2"], "another stage"),
        ([], ["eval_tasks=['a', 'b']", "eval_tasks.count=5"], "eval_tasks is a list"),
        ([], ["policies.base-tfd.name=x"], "must be two of"),
        ([], ["policies.tuned-tfd.model=m"], "`tuned` means"),
    ],
)
def test_a_wrong_change_is_refused(seats, keys, message):
    with pytest.raises(BadInput, match=message):
        changed(load_recipe("2x2"), seats, keys)
