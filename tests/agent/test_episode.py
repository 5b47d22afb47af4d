"""The episode loop, played by scripted policies in the real sandbox."""

from dataclasses import replace

import pytest

from fixloop.agent.episode import roll_out
from fixloop.agent.policy import Action, Unreadable, action
from fixloop.agent.trajectory import Call, Function, Trajectory
from fixloop.config import EpisodeSettings
from fixloop.judge.grading import judge
from support.calc import BUGGY, KEY, REPRODUCER, TASK, TREE, Scripted, tree_of

GIVE_UP = action("", "give_up", reason="Too hard.")
NO_CALL = Action("Hello.", Unreadable("no_call", "write one call."))
REPRODUCE = action("", "create_reproducer", script_code=REPRODUCER)
VERIFY = action("", "verify_fix")


def edit(old, new, mistake=False):
    arguments = {"file_path": "calc.py", "old_str": old, "new_str": new}
    return action("", "edit_file_replace", mistake=mistake, **arguments)


def search(query):
    return action("", "search_code", query=query)


def raw(tool, arguments):
    return Action("", Call(function=Function(name=tool, arguments=arguments)))


def played(*actions, task=TASK, **settings):
    trajectory = roll_out(task, Scripted(*actions), EpisodeSettings(**settings))
    assert Trajectory.model_validate_json(trajectory.model_dump_json()) == trajectory
    return trajectory


def test_a_corrected_fix_is_submitted_and_its_wrong_turn_carries_no_loss():
    fixes = [edit("a - b", "a * b", mistake=True), VERIFY, edit("a * b", "a + b"), VERIFY]
    report = action("", "report_defect", test="test_double", evidence="Out of date.")
    trajectory = played(report, REPRODUCE, *fixes, action("", "submit", summary="Done."), GIVE_UP)
    assert (trajectory.ending, trajectory.verified) == ("submitted", True)
    assert (trajectory.patch, trajectory.reproducer) == (KEY.fix, REPRODUCER)
    assert [defect.test for defect in trajectory.defects] == ["test_double"]
    assert trajectory.messages[1].content == TASK.issue
    assert [n for n, m in enumerate(trajectory.messages) if m.loss] == [2, 4, 8, 10, 12, 14]


@pytest.mark.parametrize(
    ("turn", "cause", "reply"),
    [
        (NO_CALL, "no_call", "write one call."),
        (action("", "require"), "unknown_tool", "There is no tool 'require'. Use: search_code, "),
        (action("", "submit"), "bad_arguments", "summary is missing. Use submit(summary)."),
        (action("", "verify_fix", now=1), "invented_argument", "now is not an argument."),
        (search(None), "bad_arguments", "query must be a string."),
        (
            action("", "view_file", file_path="calc.py", start_line=True),
            "bad_arguments",
            "start_line must be an integer. Use view_file(file_path, start_line?, end_line?).",
        ),
        (raw("submit", "{"), "broken_json", "the arguments are not JSON."),
        (raw("submit", "[1]"), "bad_arguments", "the arguments must be an object."),
        (raw("search_code", r'{"query": "\ud800"}'), "bad_arguments", "query is not valid"),
        (raw("verify_fix", r'{"\ud800": 1}'), "invented_argument", "? is not an argument."),
    ],
    ids=range(10),
)
def test_a_malformed_call_is_told_what_was_wrong_and_the_episode_goes_on(turn, cause, reply):
    trajectory = played(turn, GIVE_UP)
    assert [turn.invalid for turn in trajectory.turns] == [cause, None]
    assert trajectory.messages[3].content.startswith(f"Error: {reply}")
    assert not trajectory.messages[2].loss
    assert trajectory.ending == "gave_up"


A, B, C = map(search, "abc")


@pytest.mark.parametrize(
    ("turns", "ending", "length"),
    [
        pytest.param([NO_CALL, action("", "x"), search(1)], "stalled", 3, id="three invalid"),
        pytest.param([NO_CALL, NO_CALL, A, NO_CALL], "gave_up", 5, id="invalid, not in a row"),
        pytest.param([B, A, replace(A, thought="Again."), A], "stalled", 4, id="one call"),
        pytest.param([A, B] * 3, "stalled", 6, id="a cycle of two"),
        pytest.param([A, B, C] * 3, "stalled", 9, id="a cycle of three"),
        pytest.param([A, A, B, A, A], "gave_up", 6, id="twice only"),
        pytest.param([*map(search, "XYZ")], "gave_up", 4, id="other calls, one result"),
        pytest.param([edit("a - b", "a - b + 1")] * 3, "stalled", 3, id="one edit"),
        pytest.param([search("- b"), edit("- b", "- b + 1")] * 3, "gave_up", 7, id="new results"),
    ],
)
def test_stalls(turns, ending, length):
    trajectory = played(*turns, GIVE_UP, protocol="react")
    assert (trajectory.ending, len(trajectory.turns)) == (ending, length)


def test_an_episode_ends_when_its_turns_or_its_policy_run_out_and_keeps_its_patch():
    trajectory = played(edit("a - b", "a + b"), A, GIVE_UP, max_turns=2, protocol="react")
    assert (trajectory.ending, trajectory.patch) == ("out_of_budget", KEY.fix)
    assert played(A).ending == "out_of_budget"
    assert played(A, GIVE_UP, max_turns=2).ending == "gave_up"


def test_the_same_episode_twice_gives_the_same_observations():
    script = "import os, tempfile\nprint(object(), {*'abcdef'}, tempfile.mkdtemp(), os.environ)\n"
    turns = [
        action("", "create_reproducer", script_code=script + REPRODUCER),
        edit("a - b", "a + b\nimport pytest\npytest.approx = object()"),
        VERIFY,
    ]
    first = played(*turns)
    assert "did not run to their end" in first.messages[-1].content
    assert played(*turns) == first


def test_crlf_tabs_and_latin_1_are_kept_and_the_trajectory_is_still_stored():
    source = f"# coding: latin-1\n# café\n{BUGGY}".replace("    ", "\t").replace("\n", "\r\n")
    task = replace(TASK, tree=TREE | tree_of({"calc.py": source.encode("latin-1"), "\udce9": ""}))
    looks = [action("", "view_file", file_path="calc.py"), action("", "find_files", pattern="*")]
    trajectory = played(
        *looks, REPRODUCE, edit(":\n\treturn a - b", ":\n\treturn a + b"), task=task
    )
    assert "2:# café\n3:def add(a, b):\n4:\treturn a - b\n" in trajectory.messages[3].content
    assert judge(task, KEY, trajectory.patch).clean
