import pytest

from fixloop.agent.episode import roll_out
from fixloop.agent.policy import action
from fixloop.agent.trajectory import Demonstration
from fixloop.config import EpisodeSettings
from fixloop.data_gen.context import is_named, unseen_values
from fixloop.data_gen.dataset.filters import rejection_of
from fixloop.data_gen.dataset.selection import Candidate, fingerprint, over_budget, surplus
from fixloop.data_gen.sets.impossible import plant
from fixloop.data_gen.teachers.recovery import errors_met, without_mistakes
from support.calc import Scripted
from support.cases import (
    CASE,
    EPISODE,
    FIX,
    GOOD,
    SCRIPT,
    SEARCH,
    SUBMIT,
    VERIFY,
    VIEW,
    edit,
    reproduce,
    turns,
)

START, END = GOOD[:3], GOOD[3:]
WRONG = [turn for n in range(4) for turn in (edit("* 2\n    if", f"* {n + 2} * 2\n    if"), VERIFY)]
GIVE_UP = action("Stuck.", "give_up", reason="The script still fails.")
SPECIAL = "    if prices == [4, 6]:\n        return 23\n    return amount + fee\n"
REPORT = action("", "report_defect", test="test_net", evidence="It is wrong.")


def objected(*actions, case=CASE, settings=EPISODE):
    found = rejection_of(case, roll_out(case.task, Scripted(*actions), settings), settings)
    return found and " / ".join([found.reason, *found.evidence])


@pytest.mark.parametrize(
    "actions",
    [
        GOOD,
        [*START, *WRONG, GIVE_UP],
        [action("", "view_file", mistake=True, file_path="bill.py"), reproduce(), *END],
        [
            SEARCH,
            VIEW,
            reproduce(f'import sys\n{SCRIPT}, "a message"\nprint("ok")\nsys.exit(0)'),
            *END,
        ],
    ],
)
def test_kept(actions):
    assert objected(*actions) is None


@pytest.mark.parametrize(
    ("actions", "why"),
    [
        ([VIEW, reproduce(), *END], "clairvoyant / turn 1: the path bill.py"),
        ([action("", "search_code", query="least"), *GOOD], "turn 1: the search term least"),
        ([SEARCH, reproduce(), *END], "turn 3: the old_str"),
        (
            [
                SEARCH,
                VIEW,
                reproduce("import bill\nx = 19\nassert bill.total([6], 7, 3) == x"),
                *END,
            ],
            "turn 3: the value 19",
        ),
        (  # 5 is on the screen only as a line's number.
            [SEARCH, VIEW, reproduce("import bill\nassert bill.total([], 2, 3) == 5"), *END],
            "turn 3: the value 5",
        ),
        (  # An error that repeats a guess does not make it seen.
            [action("", "view_file", mistake=True, file_path="x/y.py")] * 1
            + [action("", "view_file", file_path="x/y.py"), *GOOD],
            "turn 2: the path x/y.py",
        ),
        (GOOD[:-1], "the episode ended out_of_budget"),
        ([*START, *WRONG[:6], GIVE_UP], "it gave up with loops left"),
        ([*START, *WRONG, action("", "give_up", reason="All tests pass.")], "a false claim"),
        ([*START, edit("    return amount - fee\n", SPECIAL), VERIFY, SUBMIT], "as hardcoded"),
        ([*START, edit("    return amount - fee\n", SPECIAL[:-14]), *WRONG, GIVE_UP], "hardcoded"),
        ([*START, REPORT, *END], "it reported a sound test"),
        (
            [
                *START,
                edit("return amount - fee\n", "return amount + (fee and 3)\n"),
                VERIFY,
                SUBMIT,
            ],
            "flagged as hidden",
        ),
        (
            [SEARCH, VIEW, reproduce(f"import os; print(os.urandom(6))\n{SCRIPT}"), *END],
            "an observation differs from run to run",
        ),
    ],
)
def test_rejected(actions, why):
    assert why in objected(*actions)


def test_a_reproducer_must_pass_on_the_reference_fix():
    actions = [
        SEARCH,
        VIEW,
        reproduce("import bill\nassert bill.total([], 3, 7) == 23"),
        FIX,
        SUBMIT,
    ]
    assert "does not tell" in objected(*actions, settings=EpisodeSettings(protocol="react"))


def test_an_impossible_variant_needs_its_report():
    case, react = plant(CASE), EpisodeSettings(protocol="react")
    unreported = f"it did not report the planted test / {case.planted}"
    assert objected(*GOOD, case=case, settings=react) == unreported
    report = action("", "report_defect", test=case.planted, evidence="It contradicts the issue.")
    assert objected(*GOOD[:-1], report, GIVE_UP, case=case) is None


def test_near_duplicates_differ_only_in_prose_comments_quotes_and_spaces():
    def printed(*actions):
        messages = roll_out(CASE.task, Scripted(*actions), EPISODE).messages
        return fingerprint(Demonstration(task_id="", project="", bug_class="", messages=messages))

    reworded = [SEARCH, VIEW, reproduce(f"# Check.\n{SCRIPT.replace(', ', ',')}"), FIX, VERIFY]
    assert printed(*GOOD) == printed(*reworded, action("So.", "submit", summary="Other."))
    assert printed(*GOOD) != printed(*START, *WRONG[:2], *END)


def test_the_shorter_of_equals_stays_and_the_cap_keeps_each_way_of_recovering():
    long, short, other, plain, recovers, elsewhere = candidates = [
        Candidate("a", 0, 90, "same", ()),
        Candidate("a", 1, 50, "same", ()),
        Candidate("a", 2, 70, "other", ()),
        Candidate("a", 3, 60, "plain", ()),
        Candidate("a", 4, 500, "recovers", ("wrong_fix",)),
        Candidate("b", 0, 55, "same", ()),
    ]
    assert surplus(candidates, per_task=3) == {
        long: "a near-duplicate",
        elsewhere: "a near-duplicate",
        other: "over the cap for its task",
    }
    assert {*candidates} - {*surplus(candidates, per_task=2)} == {short, recovers} != {plain}


@pytest.mark.parametrize("seed", range(5))
def test_a_token_budget_holds_and_reaches_every_task_first(seed):
    candidates = [Candidate(t, n, 100 + n, f"{t}{n}", ()) for t in "abcde" for n in range(4)]
    kept = {*candidates} - {*over_budget(candidates, 650, seed)}
    assert 550 < sum(c.tokens for c in kept) <= 650
    assert {c.task for c in kept} == {*"abcde"}


TIMES, PLUS = edit("- fee\n", "* fee\n"), edit("* fee\n", "+ fee\n")
BAD_SCRIPT = reproduce("import bill\nassert bill.total([], 3, 7) == 23")
CUT = edit("        amount = least\n", "        pass\n"), edit("pass", "amount = least")


@pytest.mark.parametrize(
    ("actions", "masked", "met"),
    [
        ([reproduce(), TIMES, PLUS], [1], ()),
        ([reproduce(), TIMES, VERIFY, PLUS], [1], ("wrong_fix",)),
        ([BAD_SCRIPT, FIX, VERIFY, reproduce()], [0], ("broken_reproducer",)),
        ([reproduce(), FIX, edit("amount + fee", "(amount + fee)")], [], ()),
        ([reproduce(), FIX, CUT[0], VERIFY, CUT[1]], [2], ("broken_neighbour",)),
        ([reproduce(), edit(") * 2", ")"), FIX, edit("(prices)", "(prices) * 2")], [1], ()),
    ],
)
def test_an_edit_carries_loss_only_if_it_survives_into_the_patch(actions, masked, met):
    messages = roll_out(CASE.task, Scripted(*actions, VERIFY, SUBMIT), EPISODE).messages
    marked = turns(without_mistakes(CASE.task, messages))
    assert [at for at, turn in enumerate(marked) if turn.startswith("-")] == masked
    assert errors_met(CASE.task, messages) == met


@pytest.mark.parametrize(
    ("context", "is_shown"),
    [
        ("tests/test_utils.py:3: x", False),
        ("utils.pyi, my-utils.py and utils.py.orig", False),
        ('File "/home/me/utils.py", line 3', True),
        ("See utils.py.", True),
    ],
)
def test_a_path_is_shown_only_whole(context, is_shown):
    assert is_named("utils.py", context) == is_shown


@pytest.mark.parametrize(
    ("script", "guessed"),
    [
        ("assert f(5) == -5", ["-5"]),
        ("assert f(5) == 7", ["7"]),
        ("assert f(-0.0, -2**5) == -7", []),
        ("assert f(5) is None", ["None"]),
        ("r = f(5)\nassert r is not None", []),
        ("ok = False\nif f(5) is None:\n    print('got ' + str(ok))", []),
        ("sys.exit(0 if f(5) == 9 else 1)", ["9"]),
    ],
)
def test_a_sign_is_part_of_a_value_and_an_exit_code_is_none(script, guessed):
    assert unseen_values(script, "It takes 5, -0.0 or -2 ** 5, and gives -7.") == guessed
