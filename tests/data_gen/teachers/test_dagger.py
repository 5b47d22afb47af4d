import pytest

from fixloop.agent.calls import read_turn
from fixloop.agent.episode import roll_out
from fixloop.agent.policy import Action, action
from fixloop.data_gen.dataset.filters import rejection_of
from fixloop.data_gen.teachers.dagger import DaggerPolicy
from support.calc import Scripted
from support.cases import CASE, EPISODE, GOOD, SEARCH, SUBMIT, VERIFY, VIEW, edit, reproduce, turns

START = GOOD[:3]
READ = ["search_code", "view_file"]
RUN, EDIT, CHECK = "create_reproducer", "edit_file_replace", "verify_fix"
OWN = edit("return amount - fee\n", "return fee + amount\n")
NARROW = edit("return amount - fee\n", "return amount + (fee and 3)\n")
SLIP = Action(*read_turn("Hm."))
FINISH = [EDIT, CHECK, "submit"]
IDLE = [action("", "search_code", query=word) for word in ("assert", "==", "from bill")]


@pytest.mark.parametrize(
    ("student", "expected"),
    [
        ([Action(*read_turn("Hm."))], ["-none", *READ, RUN, *FINISH]),
        ([action("", "search_code", query="def totl")], ["-search_code", *READ, RUN, *FINISH]),
        ([SEARCH, SEARCH], ["search_code", "-search_code", "view_file", RUN, *FINISH]),
        ([SEARCH, VIEW, reproduce("import bill")], [*READ, f"-{RUN}", RUN, *FINISH]),
        ([SEARCH, VIEW, reproduce("import bil")], [*READ, f"-{RUN}", RUN, *FINISH]),
        ([SEARCH, VIEW, GOOD[3]], [*READ, f"-{EDIT}", RUN, *FINISH]),
        ([*START, edit("- fee\n", "* fee\n")], [*READ, RUN, f"-{EDIT}", CHECK, *FINISH]),
        (  # On another line, so the teacher undoes it first.
            [*START, edit("sum(prices)", "max(prices)")],
            [*READ, RUN, f"-{EDIT}", CHECK, EDIT, *FINISH],
        ),
        (  # The script passes, so only the student's own verification shows the mistake.
            [*START, edit("return amount - fee\n", "return 20 + fee\n"), VERIFY],
            [*READ, RUN, f"-{EDIT}", CHECK, *FINISH],
        ),
        ([*START, OWN, SLIP], [*READ, RUN, EDIT, "-none", CHECK, "submit"]),
        ([*START, OWN, VERIFY, SLIP], [*READ, RUN, EDIT, CHECK, "-none", "submit"]),
        (
            [*START, OWN, reproduce("import bill")],
            [*READ, RUN, EDIT, f"-{RUN}", CHECK, "submit"],
        ),
        ([VIEW, *GOOD[2:]], ["-view_file", RUN, *FINISH]),  # A lucky guess, and no mistake.
        (  # Its own script passes, and the fails.
            [
                SEARCH,
                VIEW,
                reproduce("import bill\nassert bill.total([4, 6], 3, 7) >= 23"),
                edit("return amount - fee\n", "return amount + fee * 2\n"),
                VERIFY,
                SUBMIT,
            ],
            [*READ, f"-{RUN}", f"-{EDIT}", CHECK, RUN, CHECK, *FINISH],
        ),
        ([*START, action("", "give_up", reason="Hard.")], [*READ, RUN, *FINISH]),
        ([*START, action("", "create_file", file_path="a.py", content="")], [*READ, RUN, *FINISH]),
        ([VIEW, action("", "submit", summary="")], ["-view_file", "-submit", RUN, *FINISH]),
        ([SEARCH, *IDLE], ["search_code", *["-search_code"] * 3, "view_file", RUN, *FINISH]),
    ],
)
def test_the_teacher_takes_over_at_the_first_mistake_which_carries_no_loss(student, expected):
    policy = DaggerPolicy(Scripted(*student, *[SEARCH] * 9), CASE, EPISODE, "0")
    trajectory = roll_out(CASE.task, policy, EPISODE)
    messages = policy.with_loss(trajectory.messages)
    optional = ("run_code", "find_files", "run_tests")
    assert [turn for turn in turns(messages) if turn not in optional] == expected
    assert rejection_of(CASE, trajectory.model_copy(update={"messages": messages}), EPISODE) is None


def test_a_student_with_a_fix_of_its_own_is_left_alone():
    policy = DaggerPolicy(Scripted(*START, OWN, *GOOD[4:]), CASE, EPISODE, "0")
    trajectory = roll_out(CASE.task, policy, EPISODE)
    assert policy.taken_over_at is None and "fee + amount" in trajectory.patch
    assert turns(policy.with_loss(trajectory.messages)) == [*READ, RUN, *FINISH]


def test_an_overfitted_fix_is_corrected_before_it_is_submitted_with_no_failure_made_up():
    policy = DaggerPolicy(Scripted(*START, NARROW, VERIFY, SUBMIT), CASE, EPISODE, "0")
    trajectory = roll_out(CASE.task, policy, EPISODE)
    messages = policy.with_loss(trajectory.messages)
    assert turns(messages) == [*READ, RUN, f"-{EDIT}", CHECK, *FINISH]
    assert "The checks pass, but my edit" in messages[12].content
    assert "The check gets" not in messages[12].content and trajectory.patch == CASE.key.fix


@pytest.mark.parametrize("wrong", [SEARCH, action("", "give_up", reason="Hard.")])
def test_the_students_mistake_is_paired_with_the_teachers_turn_in_the_same_context(wrong):
    policy = DaggerPolicy(Scripted(*START, wrong), CASE, EPISODE, "0")
    messages = policy.with_loss(roll_out(CASE.task, policy, EPISODE).messages)
    (pair,) = policy.preferences(messages)
    assert (pair.at, pair.rejected.tool_calls, pair.rejected.loss) == (8, (wrong.call,), False)
    assert turns([*messages[:2], pair.chosen]) in (["run_code"], [EDIT])
