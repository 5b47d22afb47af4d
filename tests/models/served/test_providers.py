"""Requests against each provider's own rules, and the replies that each is known to send."""

import gc
import json

import pytest

from fixloop.agent.episode import opening, roll_out
from fixloop.agent.few_shot import FewShotPolicy
from fixloop.agent.trajectory import Call
from fixloop.config import EpisodeSettings
from fixloop.config.eval import Decoding
from fixloop.errors import BadInput, Refused
from fixloop.models.chat import Chat, Style
from fixloop.models.served.server import _queued
from support.calc import TASK
from support.models import family_tokenizer
from support.providers import VLLM, Anthropic, DeepSeek, Gemini, Ollama, OpenAI, OpenRouter
from support.servers import called, completion, saying, served, turn_of

SEARCHES = [("search_code", {"query": query}) for query in ("add", "def", "return")]
FIRST = opening(TASK.issue, EpisodeSettings())
GREEDY, SAMPLED = Decoding(), Decoding(temperature=0.7)
ARGUMENTS = '{"query": "add"}'
NAMED = f'{{"name": "search_code", "arguments": {ARGUMENTS}}}'
SEARCH = Call.of("search_code", {"query": "add"})


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def play(policy, turns=3):
    return roll_out(TASK, policy, EpisodeSettings(max_turns=turns))


@pytest.mark.parametrize("kind", [OpenAI, Anthropic, Gemini, DeepSeek, OpenRouter, VLLM, Ollama])
@pytest.mark.parametrize("is_few_shot", [False, True])
def test_each_provider_accepts_an_episode_and_gets_its_reasoning_back(kind, is_few_shot):
    provider = kind(SEARCHES)
    with served(provider, SAMPLED if is_few_shot else GREEDY) as (model, requests):
        policy = FewShotPolicy(model.policy(), EpisodeSettings()) if is_few_shot else model.policy()
        trajectory = play(policy)
    assert [turn.invalid for turn in trajectory.turns] == [None] * 3
    assert provider.shown == [True, True]
    assert [turn_of(request) for request in requests[-3:]] == [0, 1, 2]  # Rules are learnt once.
    assert ("temperature" in provider.sampled) == (kind is not OpenAI)


def test_a_thought_is_the_reasoning_and_then_the_content():
    with served(OpenRouter(SEARCHES)) as (model, _):
        assert model.policy().act(FIRST).thought == "Thinking 0.\nStep 0."


def test_signatures_outlast_a_resampled_turn_and_not_the_trajectory():
    class Resampling:
        def act(self, messages):
            self.policy.act(messages)
            self.policy = model.policy(len(messages))
            return self.policy.act(messages)

    provider, teacher = Gemini(SEARCHES), Resampling()
    with served(provider) as (model, _):
        teacher.policy = model.policy()
        trajectory = play(teacher)
    assert provider.shown == [True, True] and len(model.history._replies) == 2
    del trajectory
    gc.collect()
    assert not model.history._replies


def test_a_call_that_gemini_did_not_sign_gets_the_stand_in():
    gemini = Gemini(SEARCHES)

    def reply(request):
        return gemini(request) if turn_of(request) else completion(request, {"content": NAMED})

    with served(reply) as (model, _):
        assert len(play(model.policy()).turns) == 3
    assert gemini.shown == [True]


def test_several_calls_go_back_as_text_with_no_signature():
    message = called("search_code", ARGUMENTS) | {"reasoning": "Hm.", "reasoning_details": ["sig"]}
    message["tool_calls"] = [message["tool_calls"][0] | {"extra_content": "sig"}] * 2
    with served(saying(message)) as (model, requests):
        trajectory = play(model.policy(), 2)
    turn = requests[1]["messages"][2]
    assert turn["reasoning"] == "Hm." and turn["content"].count("search_code") == 2
    assert "sig" not in json.dumps(turn) + trajectory.messages[2].content


@pytest.mark.parametrize("reasoning", ["", "Hm \ud800"])
def test_text_calls_go_back_with_their_reasoning_apart(reasoning):
    text = f'So.\n{{"tool": "search_code", "arguments": {ARGUMENTS}}}'
    reply = saying({"content": text, "reasoning_content": reasoning})
    with served(reply, calls="text") as (model, requests):
        play(model.policy(), 2)
    turn = requests[1]["messages"][2]
    assert (turn["content"], turn["reasoning_content"]) == (text, reasoning.replace("\ud800", "?"))


def test_reasoning_is_left_out_for_a_server_that_refuses_its_own():
    def reply(request):
        if any("reasoning" in message for message in request["messages"]):
            return 400, {"error": "messages.2: property 'reasoning' is unsupported"}
        return completion(request, called("search_code", ARGUMENTS) | {"reasoning": "Hm."})

    with served(reply) as (model, _):
        assert len(play(model.policy(), 2).turns) == 2
    assert model.about()["refused_settings"] == ["reasoning"]


def test_a_tuned_model_on_ollama_thinks_only_as_it_was_trained_to(tmp_path):
    Style(calls="native", thought="reasoning_content").save(tmp_path)
    with served(Ollama(SEARCHES), style=str(tmp_path)) as (model, requests):
        thought = play(model.policy(), 2).messages[2].content
    turn = requests[1]["messages"][2]
    assert (turn["reasoning"], turn["content"]) == (thought, "") and "Thinking" in thought
    Style(calls="native", options={"enable_thinking": False}).save(tmp_path)
    with served(Ollama(SEARCHES), style=str(tmp_path)) as (model, _):
        assert model.policy().act(FIRST).thought == "Step 0."


def test_a_models_generation_config_does_not_change_the_sampling():
    with served(vllm := VLLM(SEARCHES), SAMPLED) as (model, _):
        model.policy().act(FIRST)
    assert vllm.samplers() == {"repetition_penalty": 1, "top_k": -1, "top_p": 1}
    assert vllm.sampled["parallel_tool_calls"] is False


def test_a_gateway_that_does_not_name_the_setting_it_refuses_still_works():
    def reply(request):
        return (400, {"error": "Bad request"}) if "min_p" in request else vllm(request)

    vllm = VLLM(SEARCHES)
    with served(reply, SAMPLED) as (model, requests):
        assert len(play(model.policy(), 2).turns) == 2
    assert "min_p" in model.about()["refused_settings"] and requests[-1]["temperature"] == 0.7


def test_a_model_that_cannot_reason_with_tools_is_not_run_without_reasoning():
    error = "Function tools with reasoning_effort are not supported for m in /v1/chat/completions."
    with served(lambda _: (400, {"error": error})) as (model, _):  # noqa: SIM117
        with pytest.raises(BadInput, match="Pass --calls text"):
            model.policy().act(FIRST)


@pytest.mark.parametrize(
    "answer",
    [
        (400, {"error": "Could not finish: max_tokens or model output limit was reached."}),
        {
            "choices": [{"message": {"content": "I"}, "finish_reason": "length"}],
            "usage": {"prompt_tokens": 900, "completion_tokens": 1, "total_tokens": 1000},
        },
    ],
    ids=["openai", "gemini"],
)
def test_a_turn_spent_on_hidden_reasoning_is_cut_off_and_not_a_full_context(answer):
    with served(lambda _: answer, Decoding(turn_tokens=100)) as (model, _):
        action = model.policy().act(FIRST)
    assert (action.cut_off, action.tokens, action.call.cause) == (True, 100, "no_call")


def test_geminis_own_finish_reasons_are_understood():
    malformed = saying(None, finish_reason="function_call_filter: MALFORMED_FUNCTION_CALL")
    with served(malformed) as (model, _):
        assert model.policy().act(FIRST).call.cause == "broken_json"
    filtered = saying({}, finish_reason="content_filter: RECITATION")
    with served(filtered) as (model, _), pytest.raises(BadInput, match="RECITATION"):
        model.policy().act(FIRST)


@pytest.mark.parametrize(
    "answer",
    [(413, ""), (413, "<h1>413 Request Entity Too Large</h1>"), (400, "Request body is too large")],
)
def test_a_proxys_limit_on_body_size_is_not_scored_as_a_full_context(answer):
    def reply(request):
        return answer if len(request["messages"]) > 1 else completion(request, {"content": "OK."})

    with served(reply) as (model, _), pytest.raises(Refused, match="limit on body size"):
        play(model.policy())


@pytest.mark.parametrize(
    ("reply", "queued"),
    [
        ({"metrics": {"queue_time_ms": 7000.0}}, 7),
        ({"metrics": {"queue_time_ms": 99000}}, 10),
        ({"metrics": {"queue_time_ms": None}}, 0),
        ({"timings": {"prompt_ms": 1000.0, "predicted_ms": 3000.0}}, 6),
        ({"timings": {"prompt_ms": 1000.0, "predicted_ms": 30000.0}}, 0),
    ],
)
def test_the_time_in_a_queue_is_read_from_the_reply(reply, queued):
    assert _queued(reply, 10) == queued


def test_the_time_in_a_queue_is_left_out_of_the_budget():
    def reply(request):
        return completion(request, {"content": NAMED}) | {"metrics": {"queue_time_ms": 0.5}}

    with served(reply) as (model, _):
        assert model.policy().act(FIRST).waited >= 0.0005


TURNS = {
    f"So.\n{NAMED}": SEARCH,
    f"So.\n```json\n{NAMED}\n```": SEARCH,
    f"So.\n```\n{NAMED.replace('arguments', 'parameters')}\n```": SEARCH,
    f"So.\n{NAMED.replace('name', 'tool')}": SEARCH,
    f"So.\n```json\n{NAMED[:-1]}\n```": "broken_json",
    f"{NAMED}\n{NAMED}": "broken_json",
    '{"name": "verify_fix"}': "broken_json",
    'It returns {"type": "sum"}.': "no_call",
}


@pytest.mark.parametrize("family", ["qwen2_5", "qwen3_coder", "llama3_1", "gemma4"])
def test_an_untagged_call_gets_the_same_verdict_locally_and_served(family):
    tokenizer = family_tokenizer(family)
    chat, waiting = Chat(tokenizer, calls="native"), iter(TURNS)
    with served(lambda request: completion(request, {"content": next(waiting)})) as (model, _):
        for text, expected in TURNS.items():
            action = model.policy().act(FIRST)
            thought, call = chat.read(tokenizer.encode(text, add_special_tokens=False))
            assert [getattr(c, "cause", c) for c in (call, action.call)] == [expected] * 2
            assert thought == action.thought == ("So." if expected == SEARCH else text)
