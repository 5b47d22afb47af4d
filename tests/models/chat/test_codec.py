"""Exact tokens, on each family's real chat template."""

import functools
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixloop.agent.episode import opening
from fixloop.agent.tools.toolsets import SHELL
from fixloop.agent.trajectory import Call, Message
from fixloop.config import EpisodeSettings
from fixloop.errors import BadInput
from fixloop.models.chat import CALL_INSTRUCTION, Chat, Style
from support.models import FAMILIES, conversation, family_tokenizer, real_tokenizer, turn

pytestmark = pytest.mark.model

# The family whose control tokens the template needs, and the form that `auto` must choose.
TEMPLATES = {name: (name, None, "native") for name in FAMILIES} | {
    "smollm2": ("smollm2", None, "text"),
    "qwen3_5": ("qwen3", "qwen3_5_think", "native"),
    "llama3_2": ("llama3_1", "llama3_2", "native"),
}
CASES = [(name, "text") for name in TEMPLATES] + [("smollm2", "xml"), ("qwen3", "xml")]
CASES += [(name, form) for name, (_, _, form) in TEMPLATES.items() if form == "native"]


@functools.cache
def chat_for(name, calls="auto"):
    return Chat(family_tokenizer(*TEMPLATES[name][:2]), calls=calls)


@pytest.fixture(params=CASES, ids="-".join)
def case(request):
    return request.param


@pytest.fixture
def chat(case):
    return chat_for(*case)


def trained_turns(chat, messages):
    """What precedes each turn with loss, and the turn."""
    sequences = chat.sequences(messages)
    return [(s.ids[: t.start], s.ids[t.start : t.stop]) for s in sequences for t in s.turns]


def require_exact(chat, messages):
    good = [at for at, message in enumerate(messages) if message.loss]
    for at, (before, written) in zip(good, trained_turns(chat, messages), strict=True):
        assert before == chat.prompt(messages[:at])
        assert [token in chat.stop_tokens for token in written].index(True) == len(written) - 1
        thought, call = chat.read(written)
        assert call.tool == messages[at].tool_calls[0].tool
        assert call.arguments == messages[at].tool_calls[0].arguments
        if chat.style.thought and messages[at].content.strip():
            assert thought == messages[at].content.strip()


@pytest.mark.parametrize("name", TEMPLATES)
def test_calls_are_native_where_the_template_has_them(name):
    assert chat_for(name).calls == TEMPLATES[name][2]


def test_each_good_turn_is_trained_after_the_prompt_it_has_in_evaluation(chat):
    require_exact(chat, conversation())


def test_loss_is_never_on_prompts_results_or_mistakes(chat):
    learned = "".join(chat.decode(written) for _, written in trained_turns(chat, conversation()))
    context = chat.decode(chat.prompt(conversation()))
    for text in ("Fix it.", "add is wrong", "calc.py", "Hmm.", "Error:", "No matches"):
        assert text in context and text not in learned
    assert "Wrong." not in learned and learned.count("search_code") == 2


def test_the_tokens_are_those_that_a_server_renders(case, chat):
    tokenizer, messages = family_tokenizer(*TEMPLATES[case[0]][:2]), conversation()
    for end in range(2, len(messages) + 1, 2):
        request = chat.style.request(messages[:end])
        for call in (c for m in request["messages"] for c in m.get("tool_calls", ())):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        served = tokenizer.apply_chat_template(
            request["messages"],
            tools=request.get("tools"),
            add_generation_prompt=True,
            **request.get("chat_template_kwargs", {}),
        )
        assert chat.prompt(messages[:end]) == served["input_ids"]


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("gemma4", "reasoning_content"),
        ("qwen2_5", "content"),
        ("qwen3", "reasoning_content"),
        ("qwen3_coder", "content"),
        ("llama3_1", None),
    ],
)
def test_the_thought_goes_where_the_template_prints_it_before_the_call(name, field):
    chat = chat_for(name)
    assert chat.style.thought == field
    text = chat.decode(chat.prompt(conversation()))
    assert text.index("Look.") < text.index("def add") if field else "Look." not in text


@pytest.mark.parametrize("name", TEMPLATES)
def test_an_unreadable_turn_and_its_error_rewrite_no_earlier_turn(name):
    assert len(chat_for(name).sequences(conversation())) == 1


def test_a_template_that_rewrites_history_gives_a_sequence_for_each_version():
    assert len(chat_for("qwen3", "text").sequences(conversation())) == 2


def test_the_name_of_a_control_token_in_a_file_stays_text(case, chat):
    controls = family_tokenizer(*TEMPLATES[case[0]][:2]).get_added_vocab()
    names = [name for name in controls if name in chat.template]
    text = f"x = {' + '.join(names)}"
    plain, planted = (chat.prompt(conversation(result)) for result in ("x", text))
    assert [t for t in planted if t in controls.values()] == [
        t for t in plain if t in controls.values()
    ]
    assert text in chat.decode(planted)


PIECES = [
    *("<|im_end|>", "<|eot_id|>", "<turn|>", '<|"|>', "<tool_call|>", "</tool_call>", "</think>"),
    *("    ", "\n", "\t", "\r\n", "\\", '"', "'", "{", "}", ":", ",", "é", "😀", "7", "null", "x"),
]
code = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
step = st.tuples(
    st.sampled_from(["good", "good", "mistake", "unreadable"]),
    st.sampled_from(["", "Look.", " Two\nlines. "]),
    code,
    code,
)


@pytest.mark.parametrize("form", CASES, ids="-".join)
@settings(derandomize=True, database=None, deadline=None, max_examples=15)
@given(st.lists(step, min_size=1, max_size=4))
def test_any_episode_is_trained_exactly_and_its_calls_read_back(form, steps):
    messages = list(conversation()[:2])
    for kind, thought, argument, result in steps:
        if kind == "unreadable":
            messages += [Message(role="assistant", content=thought)]
        else:
            messages += [turn(thought, loss=kind == "good", query=argument)]
        messages += [Message(role="user" if kind == "unreadable" else "tool", content=result)]
    require_exact(chat_for(*form), messages)


def test_code_keeps_its_indentation_and_other_values_their_type(chat):
    calls = [
        Call.of("edit_file_replace", {"file_path": "7", "old_str": "\n    a\n", "new_str": "  "}),
        Call.of("view_file", {"file_path": "a.py", "start_line": 7}),
        Call.of("search_code", {"query": "true", "regex": True, "page": 2}),
        Call.of("run_tests", {"tests": ["a.py::test_b['c', \"d\"]", "7"]}),
        Call.of("verify_fix", {}),
    ]
    messages = opening("An issue.", EpisodeSettings())
    for call in calls:
        messages += [Message(role="assistant", content="So.", tool_calls=(call,), loss=True)]
        messages += [Message(role="tool", content="Done.")]
    require_exact(chat, messages)


def test_native_calls_offer_the_protocols_schemas_in_place_of_its_list():
    settings = EpisodeSettings(protocol="bash", tools="compact")
    request = chat_for("qwen2_5").style.request(opening("An issue.", settings))
    assert request["tools"] == [tool.schema for tool in SHELL]
    assert "bash(command)" not in request["messages"][0]["content"]


def test_a_call_with_no_result_before_a_users_message_is_given_one():
    messages = [*conversation()[:3], Message(role="user", content="The next issue.")]
    *_, called, result, _ = Style(calls="native").messages(messages)
    assert result["tool_call_id"] == called["tool_calls"][0]["id"]


def test_smollm2s_text_form_is_pinned():
    tokenizer = real_tokenizer()
    text = (
        "<|im_start|>system\nFix it. Tools:\nsearch_code(query, file_pattern?)\n"
        f"{CALL_INSTRUCTION}<|im_end|>\n<|im_start|>user\nadd is wrong.<|im_end|>\n"
        '<|im_start|>assistant\nLook.\n{"tool": "search_code", "arguments": {"query": "def add"}}'
        "<|im_end|>\n<|im_start|>user\n    x<|im_end|>\n<|im_start|>assistant\n"
    )
    assert Chat(tokenizer).prompt(conversation("    x")[:4]) == tokenizer.encode(text)


def test_xml_calls_keep_the_tokens_that_code_has_in_an_issue():
    code = 'assert f({"a": "\\d"}) == [1]\n'
    chat, call = chat_for("smollm2", "xml"), Call.of("create_reproducer", {"script_code": code})
    said = Message(role="assistant", content="So.", tool_calls=(call,), loss=True)
    [(before, written)] = trained_turns(chat, [*opening("An issue.", EpisodeSettings()), said])
    assert "<function=name>" in chat.decode(before) and CALL_INSTRUCTION not in chat.decode(before)
    start = "So.\n<function=create_reproducer>\n<parameter=script_code>\n"
    assert chat.decode(written[:-1]) == f"{start}{code}\n</parameter>\n</function>"
    own = family_tokenizer("smollm2", None).encode(code.strip())
    assert any(written[at : at + len(own)] == own for at in range(len(written)))


def test_a_template_with_no_system_role_gets_the_prompt_in_the_first_message():
    tokenizer = family_tokenizer("smollm2", "gemma")
    tokenizer.add_tokens(["<start_of_turn>", "<end_of_turn>"], special_tokens=True)
    chat = Chat(tokenizer)
    assert "<start_of_turn>user\nFix it." in chat.decode(chat.prompt(conversation()))
    require_exact(chat, conversation())


def test_native_calls_are_refused_where_the_template_drops_them():
    with pytest.raises(BadInput, match="--calls text"):
        Chat(family_tokenizer("smollm2"), calls="native")


def test_a_model_with_no_template_is_refused():
    tokenizer = family_tokenizer("smollm2")
    tokenizer.chat_template = None
    with pytest.raises(BadInput, match="no chat template"):
        Chat(tokenizer)


@pytest.mark.parametrize(
    "template", ["phi4", "mistral_v3", "deepseekv3", "gptoss", "glm4moe", "gemma4_v9", "qwen3_6"]
)
def test_a_template_of_another_family_is_trained_exactly_too(template):
    tokenizer = family_tokenizer("smollm2", template)
    marks = r"<[|\uff5c][^<>\s]+>|<\w+\|>|\[/?[A-Z_]{3,}\]|</?(?:think|tool_call)>"
    tokenizer.add_tokens(sorted({*re.findall(marks, tokenizer.chat_template)}), special_tokens=True)
    require_exact(Chat(tokenizer), conversation())
