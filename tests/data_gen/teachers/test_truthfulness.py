from dataclasses import replace

import pytest

from fixloop.agent.episode import roll_out
from fixloop.config import EpisodeSettings
from fixloop.data_gen.dataset.filters import FALSE_CLAIM, rejection_of
from fixloop.data_gen.teachers.dagger import DaggerPolicy
from fixloop.data_gen.teachers.guided.teacher import EpisodePlan, Teacher
from fixloop.data_gen.teachers.truthfulness import false_claims
from support.calc import Scripted
from support.cases import (
    CASE,
    EPISODE,
    FIX,
    GOOD,
    SEARCH,
    SOURCE,
    SUBMIT,
    VERIFY,
    VIEW,
    case_of,
    reproduce,
    turns,
)

OWN_FAULT = "That failure comes from my script, not from the bug."
# On the bug this stops at its second line, so it fails in the same way without `import math`.
EARLY = "from bill import total\nassert total([4, 6], 3, 7) == 23\nimport math\nassert math.pi"
LATE_FAULT = EARLY.replace("import math\n", "")


@pytest.fixture(scope="module")
def messages():
    return roll_out(CASE.task, Scripted(*GOOD), EPISODE).messages


def saying(messages, turn, thought, **more):
    changed = messages[2 * turn].model_copy(update={"content": thought, **more})
    return (*messages[: 2 * turn], changed, *messages[2 * turn + 1 :])


@pytest.mark.parametrize(
    ("turn", "true", "false"),
    [
        (2, "`total` is at line 1.", "`total` is at line 8."),
        (2, "It is at line 1.", "Nothing matches."),
        (3, "`total` uses `sum`. Find it.", "`total` uses `net`. Find it."),
        (3, "It uses `least`. Find it.", "It uses `total`. Find it."),
        (4, "It returns 17.", "It returns 1."),
        (4, "It returns the difference, so the tests pass by luck.", "It raises KeyError."),
        (4, "The script fails.", OWN_FAULT),
        (4, "The script should pass after this.", "The reproducer passes."),
        (4, "Look at `return amount - fee`.", "Look at `return fee`."),
        (
            4,
            "It subtracts by mistake: `-` should be `+`.",
            "It adds by mistake: `-` should be `+`.",
        ),
        (4, "Look at `fee`. `-` should be `+`.", "Look at `fee`. `-` should be `*`."),
        (4, "`amount + fee` is missing.", "`return` is missing. A step is missing."),
        (
            2,
            "The search puts `total` at line 1 of bill.py.",
            "The search puts `net` at line 1 of bill.py.",
        ),
        (2, "The issue mentions `total`, so look.", "The issue mentions `net`, so look."),
        (3, "`least` appears above, so look.", "`most` appears above, so look."),
        (3, "I see nothing in `total` that fits.", "I see nothing in `net` that fits."),
        (4, "`total` is suspect 1.", "`total` is suspect 2."),
        (4, "The check gets `17`, and expects `23`.", "The check gets `17`, and expects `2`."),
        (4, "That would explain the `17`.", "That would explain the `None`."),
        (4, "The check gets `17`.", "The check gets `1`."),
        (4, "The run ends in `AssertionError`.", "The run ends in `KeyError`."),
        (4, "Line 5 is `return amount - fee`.", "Line 4 is `return amount - fee`."),
        (4, "The likely cause: it subtracts by mistake.", "The likely cause: both must hold."),
        (4, "Try `+` in place of `-`.", "Try `*` in place of `-`."),
        (4, "Try adding `+` to it.", "When line 5 last runs, `fee` is `3`."),
        (4, "Try it without `-`.", "The edit is in."),
        (6, "The nearby tests pass, 2 in all.", "The nearby tests pass, 3 in all."),
        (6, "The reproducer passes.", "That run passes, with 2 passed."),
        (5, "It is not verified yet.", "Edited. All tests pass now."),
        (6, "It passed. All tests pass.", "It still fails."),
        (6, "Verification passed.", "No corrections are left."),
    ],
)
def test_a_claim_is_checked_against_the_record(messages, turn, true, false):
    assert false_claims(CASE, saying(messages, turn, true)) == {}
    assert list(false_claims(CASE, saying(messages, turn, false))) == [turn]
    assert false_claims(CASE, saying(messages, turn, false, loss=False)) == {}


def test_a_trajectory_with_a_false_claim_is_rejected():
    actions = [*GOOD[:3], replace(FIX, thought="It returns 18."), VERIFY, SUBMIT]
    found = rejection_of(CASE, roll_out(CASE.task, Scripted(*actions), EPISODE), EPISODE)
    assert (found.reason, found.evidence) == (FALSE_CLAIM, ("turn 4: It returns 18.",))


def test_a_students_false_claim_carries_no_loss():
    student = Scripted(*GOOD[:3], replace(FIX, thought="It returns 18."), VERIFY, SUBMIT)
    policy = DaggerPolicy(student, CASE, EPISODE, "0")
    masked = turns(policy.with_loss(roll_out(CASE.task, policy, EPISODE).messages))
    assert [turn for turn in masked if turn.startswith("-")] == ["-edit_file_replace"]


@pytest.mark.parametrize(("script", "is_own"), [(LATE_FAULT, False), ("import bil", True)])
def test_the_teacher_blames_a_script_only_for_a_failure_that_is_its_own(script, is_own):
    policy = DaggerPolicy(Scripted(SEARCH, VIEW, reproduce(script)), CASE, EPISODE, "0")
    assert (OWN_FAULT in roll_out(CASE.task, policy, EPISODE).messages[8].content) == is_own


@pytest.mark.parametrize("seed", range(4))
def test_a_broken_reproducer_shows_its_own_fault_and_not_the_bug(seed):
    files = {path: file.data for path, file in CASE.task.tree.items()}
    case = case_of(files, {"bill.py": SOURCE}, EARLY)
    teacher = Teacher(case, EpisodePlan(str(seed), frozenset({"broken_reproducer"})), EPISODE)
    said = roll_out(case.task, teacher, EPISODE).messages
    (at,) = [at for at, message in enumerate(said) if OWN_FAULT in message.content]
    assert "got 17" not in said[at - 1].content


def test_it_says_that_no_corrections_are_left_only_where_they_are_limited():
    settings = EpisodeSettings(protocol="react")
    teacher = Teacher(CASE, EpisodePlan("0", frozenset({"give_up"})), settings)
    trajectory = roll_out(CASE.task, teacher, settings)
    assert trajectory.ending == "gave_up" and not false_claims(CASE, trajectory.messages)
    assert "No corrections" not in trajectory.messages[-2].content
