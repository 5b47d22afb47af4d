"""What servers are known to get wrong, each on a loopback server."""

import json
import pickle
import time
from base64 import b64encode
from contextlib import closing, nullcontext
from dataclasses import replace

import pytest

from fixloop.agent.episode import opening, roll_out
from fixloop.agent.policy import Action, ContextFull
from fixloop.agent.suspects.report import HEADING
from fixloop.agent.trajectory import Call, Message
from fixloop.config import EpisodeSettings, EvalSettings
from fixloop.config.eval import Decoding, ModelChoice
from fixloop.errors import BadInput, MachineFault
from fixloop.eval.evaluate import evaluate
from fixloop.eval.stats.caveats import of_run
from fixloop.eval.stats.summary import summarise
from fixloop.models.chat import Style
from fixloop.models.served.model import ServedModel
from fixloop.models.served.transport import Transport
from support.calc import TASK
from support.projects import fixloop
from support.servers import (
    BREAK_OFF,
    DROP,
    LIMITS,
    called,
    completion,
    playing,
    saying,
    served,
    serving,
    turn_of,
)

SECRET = "sk-never-to-be-seen-4711"
FIRST = opening(TASK.issue, EpisodeSettings())
ARGUMENTS = '{"query": "add"}'
SEARCH = Call.of("search_code", {"query": "add"})
NAMED = f'{{"name": "search_code", "arguments": {ARGUMENTS}}}'
WRITTEN = f'{{"tool": "search_code", "arguments": {ARGUMENTS}}}'


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("fixloop.models.served.server.WAITS", (0.001,) * 4)


def searching(request):
    return completion(request, called("search_code", json.dumps({"query": "d" * turn_of(request)})))


def episode(reply, max_turns=4):
    with served(reply) as (model, requests):
        return roll_out(TASK, model.policy(), EpisodeSettings(max_turns=max_turns)), requests


def in_turn(*answers):
    waiting = iter(answers)
    return lambda request: next(waiting, None) or searching(request)


TWICE = called("search_code", ARGUMENTS)
TWICE["tool_calls"] += called("give_up", "{}")["tool_calls"]


@pytest.mark.parametrize(
    ("message", "quirks"),
    [
        (called("search_code", ARGUMENTS), ()),
        (called("search_code", ARGUMENTS, [{"type": "text", "text": "A thought."}]), ()),
        (called("search_code", {"query": "add"}), ("arguments_recoded",)),
        (called("search_code", json.dumps(ARGUMENTS)), ("arguments_recoded",)),
        ({"content": f"A thought.\n<tool_call>\n{NAMED}\n</tool_call>"}, ("call_in_content",)),
        (
            {"content": f"A thought.{NAMED.replace('arguments', 'parameters')}"},
            ("call_in_content",),
        ),
        ({"content": f"A thought.\n{WRITTEN}", "tool_calls": []}, ("call_in_content",)),
        (TWICE | {"content": "A thought.<|im_end|>"}, ("ran_past_end",)),
        (
            {"content": f"A thought.\n{WRITTEN}<|im_end|>\n<|im_start|>user\nIt works.\n{WRITTEN}"},
            ("ran_past_end", "call_in_content"),
        ),
        (
            {"content": f"A thought.\n{WRITTEN}\nuser\nIt works.\nassistant\n{WRITTEN}"},
            ("ran_past_end", "call_in_content"),
        ),
    ],
    ids=range(10),
)
def test_a_call_in_the_wrong_wrapping_is_read_and_the_server_is_blamed(message, quirks):
    with served(saying(message)) as (model, _):
        action = model.policy().act(FIRST)
    assert (action.thought, action.call, action.quirks) == ("A thought.", SEARCH, quirks)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (saying(called("search_code", '{"query": "a')), "broken_json"),
        (saying(called("search_code", "[1]")), "broken_json"),
        (saying(called("search_code", r'{"query": "\ud800"}')), "broken_json"),
        (saying({"content": NAMED[:-2]}), "broken_json"),
        (saying({"content": None}), "no_call"),
        (saying(called("grep", ARGUMENTS)), "unknown_tool"),
        (lambda _: (500, {"error": {"message": "Failed to parse tool call"}}), "broken_json"),
        (saying(TWICE), "broken_json"),
        (saying({"content": f"<tool_call>{NAMED}</tool_call>" * 2}), "broken_json"),
        (saying({"content": '<tool_call>{"name": "verify_fix"}</tool_call>'}), "broken_json"),
    ],
    ids=range(10),
)
def test_what_the_model_wrote_wrongly_is_not_repaired(reply, cause):
    trajectory, requests = episode(reply)
    assert [turn.invalid for turn in trajectory.turns] == [cause] * 3
    assert trajectory.ending == "stalled" and trajectory.model_dump_json()
    for turn in requests[-1]["messages"][2::2]:  # Servers refuse anything else in a history.
        assert (
            json.loads(turn["tool_calls"][0]["function"]["arguments"])
            if "tool_calls" in turn
            else turn["content"]
        )


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_a_thought_is_read_from_either_field_and_goes_back_in_it(field):
    trajectory, requests = episode(saying(called("search_code", ARGUMENTS, None) | {field: "Hm."}))
    assert trajectory.messages[2].content == "Hm."
    _, _, turn, result = requests[1]["messages"]
    assert (turn[field], turn["content"]) == ("Hm.", "")
    assert result["tool_call_id"] == turn["tool_calls"][0]["id"]


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_missing_usage_is_estimated_and_marked(usage):
    trajectory, _ = episode(lambda request: searching(request) | {"usage": usage})
    assert len(trajectory.turns) == 4
    assert all(t.tokens and t.prompt_tokens and t.quirks == ("no_usage",) for t in trajectory.turns)


def counting(*counts):
    def reply(request):
        usage = {"prompt_tokens": counts[turn_of(request)], "completion_tokens": 9}
        return searching(request) | {"usage": usage}

    return reply


def overflowing(status, message):
    return lambda r: searching(r) if turn_of(r) < 2 else (status, {"error": {"message": message}})


@pytest.mark.parametrize(
    "reply",
    [
        overflowing(400, "This model's maximum context length is 4096 tokens."),
        overflowing(400, "the request exceeds the available context size, try increasing it"),
        overflowing(400, "prompt is too long: 9000 tokens > 8192 maximum"),
        overflowing(422, "`inputs` tokens + `max_new_tokens` must be <= 4096"),
        overflowing(413, "The input has too many tokens."),
        overflowing(200, "context_length_exceeded"),
        counting(1900, 2048, 2048),
        counting(300, 500, 420),
        counting(7000, 7500, 7900),
        lambda r: (
            searching(r)
            if turn_of(r) < 2
            else completion(r, {"content": "I wou"}, finish_reason="length")
        ),
    ],
    ids=range(10),
)
def test_a_full_context_ends_the_episode_with_that_reason(reply):
    trajectory, requests = episode(reply)
    assert (trajectory.ending, len(trajectory.turns), len(requests)) == ("context_full", 2, 3)


def test_a_first_prompt_that_was_cut_is_noticed_and_a_made_up_count_is_not_taken_for_one():
    with served(counting(2048)) as (model, _):
        long = replace(TASK, issue="word " * 5000)
        assert roll_out(long, model.policy(), EpisodeSettings()).ending == "context_full"
    assert episode(counting(10, 10, 10, 10))[0].limit == "turns"


def test_a_cut_is_noticed_though_the_count_still_grew():
    result = Message(role="tool", content="total_amount = compute_total(order_lines)\n" * 80)
    with served(counting(3305, 3469)) as (model, _):
        policy = model.policy()
        turn = Message(role="assistant", content="", tool_calls=(policy.act(FIRST).call,))
        with pytest.raises(ContextFull):
            policy.act([*FIRST, turn, result])


def test_a_wait_for_the_server_is_not_taken_from_the_time_budget():
    with served(in_turn((429, {}, ("Retry-After", "0.2")))) as (model, _):
        assert model.policy().act(FIRST).waited >= 0.2

    class Late:
        def act(self, messages):
            time.sleep(0.02)
            return Action("", Call.of("search_code", {"query": "d" * len(messages)}), waited=99)

    assert roll_out(TASK, Late(), EpisodeSettings(max_turns=3, max_seconds=0.01)).limit == "turns"


def test_limits_errors_and_dropped_connections_are_waited_out():
    limit = 429, {"error": {"message": "Too many tokens a minute"}}, ("Retry-After", "0.2")
    started = time.monotonic()
    trajectory, requests = episode(
        in_turn(limit, None, DROP, BREAK_OFF, (503, {}), (200, {"choices": []}))
    )
    assert time.monotonic() - started >= 0.2
    assert len(requests) == 4 + 5 and requests[2] == requests[6]
    assert trajectory == episode(searching)[0]


@pytest.mark.parametrize(
    ("answer", "error", "words", "tries"),
    [
        ((401, {"error": f"Wrong key: {SECRET}"}), BadInput, "Set OPENAI_API_KEY", 2),
        ((404, {"error": "no such model"}), BadInput, "Check --model", 2),
        ((400, {"error": "Invalid model"}), BadInput, "Check --model", 3),
        ((400, {"error": "max_tokens is too large"}), BadInput, "Lower --turn-tokens", 1),
        ((400, {"error": "tools param requires --jinja flag"}), BadInput, "--calls text", 1),
        ((200, "<html>"), BadInput, "ends in /v1", 1),
        ((429, {"error": {"code": "insufficient_quota"}}), MachineFault, "quota", 1),
        ((429, {"error": SECRET}), MachineFault, "429", 5),
        (DROP, MachineFault, "Is its server running", 4),
        ((500, {"error": "Context size has been exceeded."}), MachineFault, "Lower --batch", 4),
    ],
    ids=range(10),
)
def test_a_lasting_failure_gets_one_message_without_the_key(answer, error, words, tries):
    failing = served(lambda _: answer, key_env="OPENAI_API_KEY")
    with failing as (model, requests), pytest.raises(error, match=words) as caught:
        model.policy().act(FIRST)
    assert len(requests) == tries and SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("key_env", "sent"), [(None, None), ("OPENAI_API_KEY", SECRET), ("OTHER", "other"), ("", None)]
)
def test_only_the_named_key_is_sent(key_env, sent, monkeypatch):
    monkeypatch.setenv("OTHER", "other")
    for name in ("ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: private")
    with serving(searching) as server:
        choice = ModelChoice(model="m", base_url=server.url, key_env=key_env)
        with closing(ServedModel(choice, Decoding())) as model:
            model.policy().act(FIRST)
    assert server.keys == {sent and f"Bearer {sent}"} and "private" not in str(server.headers)


@pytest.mark.parametrize(
    ("url", "is_openai"),
    [
        ("https://api.openai.com/v1", True),
        ("https://API.OpenAI.com:443/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com:8443/v1", False),
        ("https://api.openai.com.example.com/v1", False),
        ("https://notapi.openai.com/v1", False),
        ("https://api.openai.com@example.com/v1", False),
        ("https://example.com/api.openai.com", False),
    ],
)
def test_the_default_key_is_for_openais_own_host(url, is_openai, monkeypatch):
    """No request is made."""
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.delenv("OPENAI_PROJECT_ID", raising=False)
    expected = {"Authorization": f"Bearer {SECRET}", "OpenAI-Organization": "org"}
    assert Transport(url, None).headers == (expected if is_openai else {})
    assert Transport(url, "").headers == {}


def test_a_redirect_is_followed_only_within_the_server():
    with serving(searching) as other:
        moves = in_turn((307, {}, ("Location", "/v2")), None, (307, {}, ("Location", other.url)))
        with served(moves, key_env="OPENAI_API_KEY") as (model, requests):
            assert model.policy().act(FIRST).call.tool == "search_code"
            with pytest.raises(BadInput, match=f"redirects to {other.url.removesuffix('/v1')}"):
                model.policy().act(FIRST)
    assert (len(requests), other.requests) == (3, [])


def test_a_urls_login_and_query_are_sent_and_never_shown():
    with serving(lambda _: (400, {"error": "pass/word-1 query-secret"})) as server:
        url = server.url.replace("//", "//me:pass%2Fword-1@") + "?key=query-secret"
        with pytest.raises(BadInput, match=r'"\.\.\. \.\.\."'):
            ServedModel(ModelChoice(model="m", base_url=url), LIMITS).policy().act(FIRST)
    assert server.keys == {f"Basic {b64encode(b'me:pass/word-1').decode()}"}


@pytest.mark.parametrize(
    ("error", "sent"), [("max_tokens is too large: 8192", 3), ("maximum context length", 4)]
)
def test_a_default_turn_limit_that_does_not_fit_is_left_to_the_server(error, sent):
    def reply(request):
        return (400, {"error": error}) if "max_tokens" in request else searching(request)

    with served(reply, Decoding(turn_tokens=None, context_tokens=None)) as (model, requests):
        assert roll_out(TASK, model.policy(), EpisodeSettings(max_turns=2)).limit == "turns"
    assert len(requests) == sent


def test_a_setting_that_the_server_refuses_is_left_out_and_recorded():
    refusal = 400, {"error": "Unsupported: 'max_tokens'. Use 'max_completion_tokens' instead."}
    with served(lambda r: refusal if "max_tokens" in r else searching(r)) as (model, requests):
        model.policy().act(FIRST)
        assert model.about()["refused_settings"] == ["max_tokens"]
    assert requests[1]["max_completion_tokens"] == 384 and not requests[1].get("stream")


def test_text_calls_and_a_trained_style_decide_the_request(tmp_path):
    with served(saying({"content": WRITTEN}), calls="text") as (model, requests):
        action = model.policy().act(FIRST)
    assert (action.call, action.quirks) == (SEARCH, ()) and "tools" not in requests[0]
    Style(calls="native", options={"enable_thinking": True}).save(tmp_path)
    with served(searching, style=str(tmp_path)) as (model, requests):
        model.policy().act(FIRST)
    assert requests[0]["chat_template_kwargs"] == {"enable_thinking": True}
    assert len(requests[0]["tools"]) == 12


@pytest.mark.parametrize(("tuned", "is_refused"), [(-1.0, True), (-0.5, False)])
def test_an_adapter_that_the_server_does_not_apply_is_refused(tuned, is_refused):
    def reply(request):
        logprobs = {"content": [{"logprob": tuned if request["model"] == "lora" else -1.0}]}
        return completion(request, {"content": "The same words."}, logprobs=logprobs)

    with served(reply, adapter="lora") as (model, requests):
        with pytest.raises(BadInput, match="changes nothing") if is_refused else nullcontext():
            model.check(FIRST)
        assert [request["model"] for request in requests] == ["m", "lora"]


@pytest.mark.parametrize("error", ["Failed to parse tool call", "The prompt was filtered."])
def test_the_adapter_is_checked_even_if_the_server_fails_on_the_first_task(error):
    def reply(request):
        if len(request["messages"]) > 1:
            return 400, {"error": error}
        return completion(request, {"content": "The same."})

    with served(reply, adapter="lora") as (model, _), pytest.raises(BadInput, match="nothing"):
        model.check(FIRST)


@pytest.mark.parametrize("query", ["user", "a</s>b"])
def test_an_xml_call_is_read_whatever_its_values_spell(query):
    text = f"So.\n<function=search_code>\n<parameter=query>\n{query}\n</parameter>\n</function>"
    with served(saying({"content": text}), calls="xml") as (model, requests):
        trajectory = roll_out(TASK, model.policy(), EpisodeSettings(max_turns=2))
    assert trajectory.messages[2].tool_calls == (Call.of("search_code", {"query": query}),)
    assert requests[1]["messages"][2]["content"] == text and "tools" not in requests[1]


def test_a_served_model_is_sampled_again_and_the_run_says_so(tasks, tmp_path):
    def reply(request):
        if not request["temperature"] or request["seed"] % 3:
            return completion(request, called("search_code", ARGUMENTS))
        return completion(request, called("give_up", '{"reason": "No idea."}'))

    with serving(reply) as server:
        flags = [tasks.folder, "--model", "m", "--base-url", server.url, "--json"]
        runs = [fixloop("eval", *flags, "--resamples", n, "-o", tmp_path / n) for n in "03"]
    plain, again = (json.loads(run.stdout) for run in runs)
    assert (plain["endings"]["stalled"], again["endings"]["gave_up"]) == (4, 4)
    drawn = sum(request["temperature"] == 1 for request in server.requests)
    assert f"It discarded {drawn} samples" in again["caveats"][0] and not plain["caveats"]
    refused = fixloop("compare", tmp_path / "0", tmp_path / "3")
    assert refused.returncode == 2 and "resamples" in refused.stderr


@pytest.mark.parametrize(("tools", "flag"), [("compact", "--suspects"), ("full", "--no-suspects")])
def test_the_suspects_flag_reaches_the_example_and_the_replies(tasks, tmp_path, tools, flag):
    with serving(playing()) as server:
        flags = ["--model", "m", "--base-url", server.url, "--tools", tools, flag]
        done = fixloop("eval", tasks.folder, *flags, "--example", "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    stored = (tmp_path / "episodes.jsonl").read_text()
    assert (HEADING in stored) == (HEADING in json.dumps(server.requests)) == (tools == "compact")


def test_a_refused_temperature_is_a_caveat(tasks, tmp_path):
    refusal, playing_on = (400, {"error": "Unsupported: temperature"}), playing([("submit", {})])
    with serving(lambda r: refusal if "temperature" in r else playing_on(r)) as server:
        choice = ModelChoice(model="m", base_url=server.url)
        run = evaluate(tasks, choice, tmp_path, EvalSettings(), EpisodeSettings(max_turns=1))
    assert [*of_run(run)] == ["Its server refused temperature, and sampled in its own way."]


def test_the_key_reaches_no_file_log_or_sandbox(tasks, tmp_path):
    command = "env; cat /proc/self/environ"
    calls = [("bash", {"command": command}), ("submit", {"summary": f"I was sent {SECRET}."})]
    with serving(playing(calls)) as server:
        url = f"{server.url}?key={SECRET}"
        flags = ["--model", "m", "--base-url", url, "--protocol", "bash", "--view-lines", 99]
        flags += ["--key-env", "OPENAI_API_KEY"]
        done = fixloop("eval", tasks.folder, *flags, "-o", tmp_path, "--json")
    assert done.returncode == 0, done.stderr
    assert server.keys == {f"Bearer {SECRET}"}
    stored = "".join(file.read_text() for file in tmp_path.iterdir())
    assert "PYTHONHASHSEED=0" in stored and "I was sent" in stored
    assert SECRET not in stored + done.stdout + done.stderr + json.dumps(server.requests)
    assert json.loads(done.stdout)["reproducer_validity"] is None


def test_a_run_whose_server_dies_resumes_and_scores_no_episode_as_a_failure(tasks, tmp_path):
    settings, world = EvalSettings(batch=1), EpisodeSettings(protocol="bash")

    def dying(request):
        if len(server.requests) <= 3:
            return playing()(request)
        server.shutdown()
        server.socket.close()
        return DROP

    with serving(dying) as server, pytest.raises(MachineFault, match="3 episodes were not scored"):
        choice = ModelChoice(model="m", base_url=server.url)
        evaluate(tasks, choice, tmp_path, settings, world)
    with serving(playing(), server.server_port) as again:
        summary = summarise(evaluate(tasks, choice, tmp_path, settings, world))
    assert (summary.tasks, summary.resolved, len(again.requests)) == (4, 4, 3 * 2)


def test_samples_have_seeds_of_their_own_and_travel_without_the_key(tasks, tmp_path, monkeypatch):
    def elsewhere(work, items, workers, portable):
        sent = pickle.dumps(work)
        assert portable and SECRET.encode() not in sent
        return map(pickle.loads(sent), items)

    monkeypatch.setattr("fixloop.eval.scoring.scoring.as_finished", elsewhere)
    settings = EvalSettings(samples=2, temperature=0.7, example=True)
    with serving(playing([("give_up", {"reason": "No."})])) as server:
        choice = ModelChoice(model="m", base_url=server.url, key_env="OPENAI_API_KEY")
        for name in "ab":
            run = evaluate(tasks, choice, tmp_path / name, settings, EpisodeSettings())
    seeds = [request["seed"] for request in server.requests]
    assert len(run.episodes) == len({*seeds}) == 8 and seeds[:8] == seeds[8:]
    assert "area(2, 3)" in server.requests[0]["messages"][1]["content"]
    assert len(run.episodes["a#1"].trajectory.messages) == 4
