"""The readers of native calls, on what a model can get wrong."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixloop.agent.calls import read_turn
from fixloop.agent.policy import Unreadable
from fixloop.agent.tools.toolsets import FULL_STRUCTURED
from fixloop.agent.trajectory import Call
from fixloop.models.chat.syntax import SYNTAXES, read_written

CALL = Call.of("view_file", {"file_path": " 7", "start_line": 7})
WRITTEN = {
    "hermes": f'<tool_call>\n{{"name": "view_file", "arguments": {CALL.function.arguments}}}\n'
    "</tool_call>",
    "xml": "<tool_call>\n<function=view_file>\n<parameter=file_path>\n 7\n</parameter>\n"
    "<parameter=start_line>\n7\n</parameter>\n</function>\n</tool_call>",
    "gemma": '<|tool_call>call:view_file{file_path:<|"|> 7<|"|>,start_line:7}<tool_call|>',
    "llama": f'{{"name": "view_file", "parameters": {CALL.function.arguments}}}',
    "text": f'{{"tool": "view_file", "arguments": {CALL.function.arguments}}}',
}
NATIVE = dict(zip(WRITTEN, SYNTAXES, strict=False))


def read(form, text):
    return (
        NATIVE[form].read(text, [tool.schema for tool in FULL_STRUCTURED], True)
        if form in NATIVE
        else read_turn(text)
    )


@pytest.mark.parametrize("form", WRITTEN)
def test_a_call_that_is_cut_anywhere_is_never_read_as_a_call(form):
    text = WRITTEN[form]
    assert read(form, f"So.\n{text}") == ("So.", CALL)
    causes = [read(form, text[:end])[1].cause for end in range(len(text))]
    assert causes[0] == "no_call" and set(causes[14:]) == {"broken_json"}


def test_an_xml_call_in_the_text_needs_its_closing_tag_and_no_other():
    text = WRITTEN["xml"].removeprefix("<tool_call>\n").removesuffix("\n</tool_call>")
    assert read_written(f"So.\n{text}", "xml") == ("So.", CALL)
    causes = [read_written(text[:end], "xml")[1].cause for end in range(len(text))]
    assert causes[0] == "no_call" and set(causes[10:]) == {"broken_json"}
    assert "one call a turn" in read_written(text * 2, "xml")[1].advice
    assert read_written(WRITTEN["text"], "xml")[1].cause == "no_call"


@pytest.mark.parametrize("form", WRITTEN)
def test_a_second_call_is_an_error_and_not_ignored(form):
    assert "one call a turn" in read(form, WRITTEN[form] * 2)[1].advice


@pytest.mark.parametrize("form", NATIVE)
def test_a_call_that_is_only_drafted_while_thinking_is_none(form):
    draft = f"<think>{WRITTEN[form].replace('7', '8')}</think>"
    assert read(form, draft)[1].cause == "no_call"
    assert read(form, draft + WRITTEN[form])[1] == CALL


@pytest.mark.parametrize(
    ("tool", "name", "written", "value"),
    [
        ("run_tests", "tests", '["a.py", "b.py"]', ["a.py", "b.py"]),
        ("run_tests", "tests", str(["a.py", "b.py::t[it's]"]), ["a.py", "b.py::t[it's]"]),
        ("run_tests", "tests", "[b'a', {1}]", "[b'a', {1}]"),
        ("run_tests", "tests", "tests/a.py", "tests/a.py"),
        ("search_code", "regex", "True", True),
        ("search_code", "page", "0x2", "0x2"),
        ("search_code", "query", "['a']", "['a']"),
    ],
)
def test_a_bare_value_has_its_schemas_type_as_json_or_as_python(tool, name, written, value):
    text = f"<function={tool}>\n<parameter={name}>\n{written}\n</parameter>\n</function>"
    assert read("xml", f"<tool_call>\n{text}\n</tool_call>")[1] == Call.of(tool, {name: value})


def test_gemma_writes_a_list_with_its_own_quotes():
    text = '<|tool_call>call:run_tests{tests:[<|"|>a.py::t<|"|>,<|"|>b<|"|>]}<tool_call|>'
    assert read("gemma", text)[1].arguments == {"tests": ["a.py::t", "b"]}


NOISE = [
    *("", "{", "}", "[", '"', "\\", ":", ",", "\n", "NaN", "1e999", "\\ud800", "9" * 5000, "null"),
    *('<|"|>', "<tool_call|>", "</tool_call>", "</parameter>", "<parameter=", "[" * 3000, "\0"),
]
edit = st.tuples(
    st.integers(0, 150), st.integers(0, 6), st.sampled_from(NOISE) | st.text(max_size=3)
)


@pytest.mark.parametrize("form", WRITTEN)
@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(edit, min_size=1, max_size=3))
def test_a_damaged_call_gives_a_call_that_can_be_stored_or_advice(form, edits):
    text = WRITTEN[form]
    for at, removed, added in edits:
        at %= len(text) + 1
        text = text[:at] + added + text[at + removed :]
    _, call = read(form, text)
    if isinstance(call, Unreadable):
        assert call.cause in ("no_call", "broken_json") and len(call.advice) < 200
    else:
        assert Call.model_validate_json(call.model_dump_json()) == call
        assert json.dumps(call.arguments, allow_nan=False).startswith("{")


@pytest.mark.parametrize(("text", "is_call"), [(CALL.function.arguments, True), ("[]", False)])
def test_arguments_may_be_the_json_text_of_an_object(text, is_call):
    written = json.dumps({"name": "view_file", "arguments": text})
    found = read("hermes", f"<tool_call>\n{written}\n</tool_call>")[1]
    assert found == CALL if is_call else found.cause == "broken_json"
