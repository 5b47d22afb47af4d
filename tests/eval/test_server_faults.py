"""A server's fault is never a score, and never blocks the other tasks."""

import json
from contextlib import closing

import pytest

from fixloop.agent.episode import opening, roll_out
from fixloop.config import EpisodeSettings, EvalSettings, GenerateSettings
from fixloop.config.eval import Decoding, ModelChoice
from fixloop.data_gen.generate import REFUSED, generate
from fixloop.data_gen.issues.rewrite import Original, rewritten
from fixloop.errors import OutOfReach, Refused
from fixloop.eval.evaluate import evaluate
from fixloop.eval.report.write import write_report
from fixloop.eval.results.strip import strip
from fixloop.eval.stats.compare import compare
from fixloop.eval.stats.summary import summarise
from fixloop.models.served.model import ServedModel
from support.calc import TASK
from support.servers import DROP, FIXING, TRICKLE, called, completion, playing, serving

GIVE_UP = playing([("give_up", {"reason": "No."})])
FILTERED = 400, {"error": {"message": "The prompt was filtered.", "code": "content_filter"}}
EMPTY = {"role": "assistant", "content": ""}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("fixloop.models.served.server.WAITS", (0.001,) * 2)


def choice_of(server):
    return ModelChoice(model="m", base_url=server.url)


def model_of(server):
    return closing(ServedModel(choice_of(server), Decoding()))


def is_probe(request):
    return len(request["messages"]) == 1


def failing(answer, otherwise, nth=1):
    """Gives `answer` to the nth episode that starts, which it knows by its seed."""
    seeds = {}

    def reply(request):
        if is_probe(request):
            return completion(request, {"content": "OK."})
        seed = request["seed"] - len(request["messages"])
        return answer if seeds.setdefault(seed, len(seeds) + 1) == nth else otherwise(request)

    return reply


@pytest.mark.parametrize(
    "fault",
    [
        {"choices": [{"message": EMPTY, "finish_reason": "error", "error": {"code": 502}}]},
        {"choices": [{"message": EMPTY, "finish_reason": "stop", "error": "Upstream died."}]},
        {"choices": [{"message": {"content": "I wou"}, "finish_reason": "abort"}]},
        {"choices": [{"message": EMPTY}], "error": {"code": 502}},
        {"choices": [{"message": None}]},
        {"choices": [{"message": EMPTY, "finish_reason": "content_filter"}]},
        FILTERED,
        (403, {"error": "Flagged by moderation."}),
        (500, {"error": "The template crashed."}),
        DROP,
    ],
    ids=range(10),
)
def test_a_fault_is_retried_and_if_it_stays_with_one_prompt_that_prompt_is_refused(fault):
    answers = [fault]
    with serving(lambda r: answers.pop() if answers else GIVE_UP(r)) as server:
        with model_of(server) as model:
            trajectory = roll_out(TASK, model.policy(), EpisodeSettings())
        assert (trajectory.ending, [t.invalid for t in trajectory.turns]) == ("gave_up", [None])
        server.reply = lambda request: GIVE_UP(request) if is_probe(request) else fault
        with model_of(server) as model, pytest.raises(Refused):
            roll_out(TASK, model.policy(), EpisodeSettings())


def test_a_request_over_the_accounts_limit_is_not_scored_as_a_full_context():
    over = 413, {"error": {"message": "Request too large: 6000 tokens per minute are allowed."}}
    with serving(lambda r: over if "max_tokens" in r else GIVE_UP(r)) as server:
        with model_of(server) as model:
            assert roll_out(TASK, model.policy(), EpisodeSettings()).ending == "gave_up"
        server.reply = lambda _: over
        with model_of(server) as model, pytest.raises(Refused, match="tokens per minute"):
            roll_out(TASK, model.policy(), EpisodeSettings())


def test_a_null_error_field_is_no_fault():
    def reply(request):
        return completion(request, called("verify_fix", "{}"), error=None) | {"error": None}

    with serving(reply) as server, model_of(server) as model:
        assert model.policy().act(opening("An issue.", EpisodeSettings())).call.tool == "verify_fix"


def test_a_trickling_server_meets_the_episodes_deadline_and_gives_no_score():
    with (
        serving(lambda _: TRICKLE) as server,
        model_of(server) as model,
        pytest.raises(OutOfReach, match=r"did not finish an answer in 0\.2 s"),
    ):
        roll_out(TASK, model.policy(), EpisodeSettings(max_seconds=0.2))


def test_a_refused_task_is_named_apart_left_out_of_pairs_and_retried(tasks, tmp_path):
    settings, episode = EvalSettings(batch=1, samples=2, temperature=1), EpisodeSettings()
    with serving(GIVE_UP) as server:
        whole = evaluate(tasks, choice_of(server), tmp_path / "whole", settings, episode)
        server.reply = failing(FILTERED, GIVE_UP, nth=4)  # The second sample of b.
        part = evaluate(tasks, choice_of(server), tmp_path / "part", settings, episode)
        summary = summarise(part)
        assert (summary.tasks, [*summary.results], [*summary.refused]) == (3, [*"acd"], ["b"])
        assert "was filtered" in summary.refused["b"] and "0% and 25%" in summary.caveats[0]

        comparison = compare([whole, part])
        assert comparison.pairs[0].tasks == 3
        write_report(comparison, [whole, part], tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert "in no figure: b." in page and "between +0.0 and +25.0 points" in page
        assert "filtered" not in strip(tmp_path / "part", tmp_path / "small").refused["b"]

        server.reply, server.requests = GIVE_UP, []
        again = evaluate(tasks, choice_of(server), tmp_path / "part", settings, episode)
    assert (len(server.requests), again.refused, [*again.episodes]) == (1, {}, [*whole.episodes])


def test_a_run_whose_every_task_is_refused_has_no_figure(tasks, tmp_path):
    with (
        serving(lambda r: GIVE_UP(r) if is_probe(r) else FILTERED) as server,
        pytest.raises(OutOfReach, match=r"refused every task.*was filtered"),
    ):
        evaluate(tasks, choice_of(server), tmp_path, EvalSettings(), EpisodeSettings())


def test_generate_goes_on_past_a_refused_task(tasks, tmp_path):
    settings, decoding = GenerateSettings(episodes=1, hints=0), EvalSettings(batch=1, temperature=1)
    looking = [("search_code", {"query": "add"}), ("view_file", {"file_path": "calc.py"})]
    with serving(failing(FILTERED, playing(looking + FIXING))) as server:
        made = generate(tasks, tmp_path, settings, EpisodeSettings(), choice_of(server), decoding)
    rows = map(json.loads, (tmp_path / "rejected.jsonl").read_text().splitlines())
    (refused,) = (row for row in rows if row["reason"] == REFUSED)
    assert made.kept and "was filtered" in refused["evidence"][0]


def test_an_issue_that_the_server_will_not_rewrite_stays_as_it_was(capsys):
    issue = Original("lane-2", "It fails.", (), {}, {}, ())
    with (
        serving(lambda r: completion(r, EMPTY) if is_probe(r) else FILTERED) as server,
        model_of(server) as model,
    ):
        assert rewritten(model, [issue], 0) == ["It fails."]
    assert "lane-2 keeps its issue" in capsys.readouterr().err
