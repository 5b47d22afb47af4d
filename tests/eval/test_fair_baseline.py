"""The untuned model plays at its best, and a tuned one as it was trained."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
import torch

from fixloop import api
from fixloop.agent.policy import ContextFull
from fixloop.cli.compare import show_comparison
from fixloop.cli.flags import settings_of
from fixloop.config import EpisodeSettings, EvalSettings, GenerateSettings
from fixloop.config.eval import TURN_TOKENS, Decoding, ModelChoice, PolicyConfig
from fixloop.data_gen.dataset.collect import NothingKept
from fixloop.data_gen.generate import generate
from fixloop.data_gen.sets.join import join
from fixloop.errors import BadInput
from fixloop.eval.matrix import needs_trial, run_matrix
from fixloop.eval.report.write import write_report
from fixloop.eval.results import few_shot
from fixloop.eval.results.strip import strip
from fixloop.eval.stats.compare import compare
from fixloop.models.chat import Style
from fixloop.models.factory import as_trained
from fixloop.models.local import loading
from fixloop.models.local.model import LocalModel
from fixloop.models.local.precision import default_precision
from fixloop.storage.store import begun_with
from fixloop.train.export.exporting import ExportSettings, export
from support.models import conversation, save_family
from support.runs import episode, scored, store
from support.servers import completion, playing, serving

V1 = Path(__file__).parents[1] / "stored" / "v1"
SHORT = {"tools": "compact", "max_turns": 1, "turn_tokens": 2}


@pytest.fixture(scope="module")
def one(tasks, tmp_path_factory):
    return join([tasks], tmp_path_factory.mktemp("one"), only=[min(tasks.entries)])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The version 1 adapter and export, as if trained under react with a view of 17 lines."""
    folder = tmp_path_factory.mktemp("trained")
    shutil.copytree(V1 / "pipeline/adapter", folder / "adapter")
    shutil.copytree(V1 / "export", folder / "export")
    for file in (folder / "adapter/fixloop.json", folder / "export/README.md"):
        text = file.read_text().replace('"tfd"', '"react"').replace("`40`", "`17`")
        file.write_text(text.replace('"view_lines": 40', '"view_lines": 17'))
    return folder


@pytest.mark.parametrize(
    ("settings", "prompt", "room"),
    [
        ({}, 10**6, TURN_TOKENS),
        ({"context_tokens": 10**6}, 100, TURN_TOKENS),
        ({"context_tokens": 500}, 100, 400),
        ({"context_tokens": 500}, 600, 0),
        ({"context_tokens": 500, "turn_tokens": 400}, 100, 400),
        ({"context_tokens": 500, "turn_tokens": 400}, 101, 0),
    ],
)
def test_a_turn_has_room_to_think_unless_a_limit_is_set(settings, prompt, room):
    assert Decoding(**settings).room(prompt) == room


@pytest.mark.model
def test_a_local_turn_ends_at_its_limit_or_at_the_models_own_context(tmp_path):
    base = save_family("smollm2", tmp_path, max_position_embeddings=200)
    with closing(LocalModel(base, None, Decoding(turn_tokens=3))) as local:
        assert local.policy().act(conversation()[:2]).cut_off
    with closing(LocalModel(base, None, Decoding())) as local:
        local.check(conversation()[:2])
        assert local.about()["context"] == 200
        with pytest.raises(ContextFull):  # Random weights never end a turn.
            local.policy().act(conversation()[:2])


@pytest.mark.model
def test_a_greedy_local_model_gives_another_turn_at_each_draw(tmp_path):
    base = save_family("smollm2", tmp_path)
    with closing(LocalModel(base, None, Decoding(turn_tokens=8))) as local:
        policy = local.policy()
        turns = [policy.act(conversation()[:2], draw).thought for draw in (0, 1, 2, 0, 1)]
    assert len({*turns}) == 3 and turns[:2] == turns[3:]


@pytest.mark.model
def test_the_published_precision_is_used_where_it_fits_the_card(monkeypatch):
    size = 2 * loading._parameters(V1 / "base")
    monkeypatch.setattr(loading, "device_and_dtype", lambda: (torch.device("cuda"), torch.bfloat16))

    def chosen(card, weights=V1 / "base", adapter=None):
        monkeypatch.setattr("torch.cuda.mem_get_info", lambda: (0, card * size))
        return default_precision(weights, adapter)

    assert (chosen(2), chosen(1.1)) == ("full", "nf4")
    assert chosen(2, adapter=V1 / "pipeline/adapter") == "nf4"
    assert chosen(1.1, weights=V1 / "export") == "full"


@pytest.mark.model
def test_each_side_runs_on_its_own_terms_and_resumes_on_them(one, trained, tmp_path, monkeypatch):
    def played(name, **settings):
        api.evaluate(one.folder, model=V1 / "base", output=tmp_path / name, **SHORT, **settings)
        return begun_with(tmp_path / name)

    assert played("untuned", view_lines=17)["weights"] == "full"
    tuned = played("tuned", adapter=trained / "adapter")
    assert (tuned["weights"], tuned["episode"]["protocol"]) == ("nf4", "react")
    caveats = api.compare(tmp_path / "untuned", tmp_path / "tuned")["caveats"]
    assert [caveat for caveat in caveats if "cut off" not in caveat] == []

    with monkeypatch.context() as on_a_small_card:
        on_a_small_card.setattr(loading, "fits_unquantised", lambda _: False)
        assert played("untuned", view_lines=17)["weights"] == "full"
        assert played("small")["weights"] == "nf4"
    assert played("small")["weights"] == "nf4"
    caveats = api.compare(tmp_path / "small", tmp_path / "tuned")["caveats"]
    assert "small ran in NF4, not at its published precision, which does not fit" in str(caveats)

    played("asked", precision="nf4")
    with pytest.raises(BadInput, match="weights: 'nf4', then 'full'"):
        played("asked")


@pytest.mark.parametrize("folder", ["adapter", "export"])
def test_a_tuned_model_brings_its_protocol_and_view_unless_one_is_given(trained, folder):
    path = str(trained / folder)
    local = {"model": "m", "adapter": path} if folder == "adapter" else {"model": path}
    for flags in (local, {"model": "m", "base_url": "http://localhost/v1", "style": path}):
        own = EpisodeSettings(protocol="react", tools="compact", view_lines=17, max_turns=3)
        assert settings_of(flags | {"recipe": None, "max_turns": 3})[2] == own
        given = as_trained(EpisodeSettings(protocol="tfd"), ModelChoice(**flags))
        assert (given.protocol, given.view_lines, given.max_turns) == ("tfd", 17, 24)
        assert as_trained(EpisodeSettings(tools="full"), ModelChoice(**flags)).tools == "full"


def test_an_adapter_that_learnt_with_suspects_gets_them(trained, tmp_path):
    manifest = shutil.copytree(trained / "adapter", tmp_path / "adapter") / "fixloop.json"
    flags = {"model": "m", "adapter": str(manifest.parent), "recipe": None}
    assert not settings_of(flags)[2].lists_suspects
    text = manifest.read_text().replace('"view_lines"', '"suspects": true, "view_lines"')
    manifest.write_text(text)
    assert settings_of(flags)[2].lists_suspects
    assert not settings_of(flags | {"suspects": False})[2].lists_suspects


@pytest.mark.model
def test_an_export_records_its_adapters_protocol_and_view(trained, tmp_path):
    export(trained / "adapter", tmp_path, ExportSettings(), str(V1 / "base"))
    (tmp_path / "README.md").unlink()
    own = as_trained(EpisodeSettings(), ModelChoice(model=str(tmp_path)))
    assert (own.protocol, own.tools, own.view_lines) == ("react", "compact", 17)


def test_a_served_reply_that_was_cut_off_is_a_caveat_even_when_stripped(one, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def thinking(request):
        reply = completion(request, {"content": "Let me think."}, finish_reason="length")
        return reply | {"usage": reply["usage"] | {"completion_tokens": request["max_tokens"]}}

    with serving(thinking) as server:
        api.evaluate(one.folder, model="m", base_url=server.url, output=tmp_path / "run")
    assert server.requests[0]["max_tokens"] == TURN_TOKENS
    [caveat] = compare([strip(tmp_path / "run", tmp_path / "kept")]).caveats
    assert "token limit cut off a reply (3 in all)" in caveat


def test_a_served_episode_that_ran_out_of_time_is_a_caveat(tmp_path):
    failed = episode("t00", False)
    play = failed.facts.play.model_copy(update={"limit": "time"})
    late = failed.model_copy(update={"facts": failed.facts.model_copy(update={"play": play})})
    run = store(tmp_path, [late, episode("t01", False)], server="http://localhost/v1")
    [caveat] = compare([run]).caveats
    assert "1 of its 2 failed episodes ran out of --max-seconds" in caveat


@pytest.mark.parametrize(
    ("cut", "later", "finding", "decisive"),
    [
        (1, "1 " * 10, "better", ()),
        (5, "1 " * 10, "better", ("old",)),
        (5, "0 " * 10, "cannot_tell", ()),
        (6, "0 " * 10, "cannot_tell", ("old",)),
    ],
)
def test_a_verdict_says_when_cut_off_turns_could_have_decided_it(
    tmp_path, cut, later, finding, decisive
):
    budgets = {"turn_tokens": 50}  # What each of these turns takes.
    failed = [episode(f"t{n:02}", False, turns=["no_call" if n < cut else None]) for n in range(10)]
    old = store(tmp_path / "old", failed, budgets=budgets)
    [pair] = compare([old, scored(tmp_path / "new", later, budgets=budgets)]).pairs
    assert (pair.finding, pair.cut_off) == (finding, decisive)
    assert ("A token limit could have decided this" in pair.verdict) == bool(decisive)


def test_run_scores_the_better_prompt_and_says_which(tasks, one, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    others = join([tasks], tmp_path / "others", only=[max(tasks.entries)])

    def reply(request):
        is_shown = "width * height" in json.dumps(request["messages"])
        fixes = is_shown and request["model"] == "helped"
        return playing(None if fixes else [("give_up", {"reason": "No."})])(request)

    with serving(reply) as server:
        seats = [
            PolicyConfig(name=name, model=name, base_url=server.url) for name in ("tied", "helped")
        ]
        job = one, seats, tmp_path, "", None, EvalSettings(), EpisodeSettings(), others
        matrix, asked = run_matrix(*job), len(server.requests)
        shutil.rmtree(tmp_path / "example-trial")
        assert run_matrix(*job) == matrix and len(server.requests) == asked
    comparison = matrix.compare()
    assert [run.clean_resolved for run in comparison.runs] == [0, 1]
    assert [trial.example for trial in comparison.example_trials.values()] == [False, True]
    show_comparison(comparison, None, as_json=False)
    shown = [capsys.readouterr().out]
    for report in (tmp_path / "report.html", tmp_path / "report.md"):
        write_report(comparison, matrix.runs, report)
        shown.append(report.read_text())
    for text in shown:
        assert "helped is scored with the few-shot" in text and "tied is scored without" in text
    assert "not checked: a served model with no --style" in shown[1]


@pytest.mark.model
@pytest.mark.parametrize("better", ["native", "text", None])
def test_the_untuned_base_is_not_held_to_the_adapters_call_style(
    one, tmp_path, monkeypatch, better
):
    def trial(_, choice, *terms):
        score = {"reproducer_validity": None, "tool_call_validity": None}
        return few_shot.decide(1, few_shot.Score(clean_resolved=choice.calls == better, **score))

    monkeypatch.setattr("fixloop.eval.matrix._trial", trial)
    base = str(save_family("qwen2_5", tmp_path / "base"))
    Style(calls="text").save(tmp_path)
    terms = (
        EvalSettings(turn_tokens=2),
        EpisodeSettings(tools="compact", max_turns=1),
        one if better else None,
    )
    [run] = run_matrix(one, [PolicyConfig(name="untuned")], tmp_path, base, tmp_path, *terms).runs
    assert run.identity["calls"] == (better or "native")
    if better:
        assert f"best with {better} calls" in few_shot.trial_of(run).describe("untuned")


@pytest.mark.model
def test_generate_records_its_teachers_precision(one, tmp_path):
    teacher = ModelChoice(model=str(V1 / "base"))
    job = one, tmp_path, GenerateSettings(), EpisodeSettings(tools="compact", max_turns=1), teacher
    with pytest.raises(NothingKept):
        generate(*job, EvalSettings(turn_tokens=2))
    assert json.loads((tmp_path / "fixloop.json").read_text())["settings"]["weights"] == "full"


@pytest.mark.parametrize(
    ("seat", "settings", "is_tried"),
    [
        ({}, {}, True),
        ({"example": False}, {}, False),
        ({}, {"example": False}, False),
        ({"tuned": True}, {}, False),
        ({"model": str(V1 / "export")}, {}, False),
        ({"model": "m", "base_url": "http://localhost/v1", "adapter": "tuned"}, {}, False),
    ],
)
def test_only_an_untuned_model_whose_prompt_is_left_open_is_tried(seat, settings, is_tried):
    assert needs_trial(PolicyConfig(name="a", **seat), "m", EvalSettings(**settings)) == is_tried
