import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixloop.agent.calls import read_turn, write_turn, write_xml_turn
from fixloop.agent.policy import Unreadable
from fixloop.agent.trajectory import Call, Function, Message


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(), st.text(), st.dictionaries(st.text(), st.text() | st.integers()))
def test_a_written_turn_reads_back(thought, tool, arguments):
    call = Call.of(tool, arguments)
    text = write_turn(Message(role="assistant", content=thought, tool_calls=(call,)))
    assert read_turn(text) == (thought.strip(), call)


@pytest.mark.parametrize("arguments", ['{"query": ', "7"])
def test_arguments_that_are_no_object_are_kept_whole_in_xml(arguments):
    call = Call(function=Function(name="search_code", arguments=arguments))
    text = write_xml_turn(Message(role="assistant", content="", tool_calls=(call,)))
    assert f"<parameter=arguments>\n{arguments}\n</parameter>" in text


def test_a_call_may_hold_the_text_of_another_and_sit_in_a_fence():
    call = Call.of("submit", {"summary": '{"tool": "x"}'})
    text = write_turn(Message(role="assistant", content="{a} ```json", tool_calls=(call,)))
    assert read_turn(f"{text}\n```")[1] == call


@pytest.mark.parametrize(
    ("text", "cause", "advice"),
    [
        ("I think the bug is in add.", "no_call", "no call found"),
        ('{"tool": "submit", "arguments": {"summary": "x', "broken_json", "Unterminated string"),
        ("{'tool': 'submit', 'arguments': {}}", "broken_json", "double quotes"),
        ('{"tool": "verify_fix"}', "broken_json", "exactly this form"),
        ('{"tool": "submit", "arguments": "{}"}', "broken_json", "exactly this form"),
        (
            '{"tool": "a", "arguments": {}} {"tool": "b", "arguments": {}}',
            "broken_json",
            "one call",
        ),
        ('{"tool": "a", "arguments": {"x": "\\ud800"}}', "broken_json", "not allowed"),
        ('{"tool": "a", "arguments": {"x": NaN}}', "broken_json", "not allowed"),
        pytest.param('{"tool": ' + "[" * 100_000, "broken_json", "not valid JSON", id="deep"),
    ],
)
def test_an_unreadable_turn_is_told_what_was_wrong(text, cause, advice):
    thought, call = read_turn(text)
    assert thought == text
    assert isinstance(call, Unreadable) and call.cause == cause and advice in call.advice
