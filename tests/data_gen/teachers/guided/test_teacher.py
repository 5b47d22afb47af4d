import pytest

from fixloop.agent.episode import roll_out
from fixloop.config import EpisodeSettings
from fixloop.config.generate import INJECTED_ERRORS
from fixloop.data_gen.dataset.filters import rejection_of
from fixloop.data_gen.sets.impossible import plant
from fixloop.data_gen.teachers.grounding import ungrounded_turns
from fixloop.data_gen.teachers.guided.moves import CannotTeach
from fixloop.data_gen.teachers.guided.teacher import EpisodePlan, Teacher
from fixloop.data_gen.teachers.recovery import errors_met, without_mistakes
from support.cases import CASE, EPISODE, case_of, turns

COMPACT = EpisodeSettings(tools="compact")  # Small views, and no list of suspects to follow.
REPLIES = {
    "empty_search": "No matches.",
    "passing_reproducer": "The script exits 0",
    "broken_reproducer": "The script ",
    "malformed_call": "Error: ",
    "edit_nowhere": "Error: old_str is not in",
    "edit_twice": "Error: old_str matches at",
    "empty_edit": "Error: new_str is the same",
    "wrong_fix": "Edited",
    "broken_neighbour": "Edited",
    "give_up": "Edited",
}


def taught(case, *wanted, seed="0", twice=False, episode=EPISODE):
    teacher = Teacher(case, EpisodePlan(seed, frozenset(wanted), twice), episode.view_lines)
    return roll_out(case.task, teacher, episode)


def test_a_perfect_episode_reads_before_it_edits_and_says_why():
    assert turns(taught(CASE).messages)[:3] == [
        "create_reproducer",
        "view_file",
        "edit_file_replace",
    ]
    messages = taught(CASE, episode=COMPACT).messages
    assert sorted(turns(messages)[:3]) == ["create_reproducer", "search_code", "view_file"]
    assert turns(messages)[3:] == ["edit_file_replace", "verify_fix", "submit"]
    assert messages[8].content.startswith(
        "It returns 17. Look at `return amount - fee`. It subtracts"
    )


@pytest.mark.parametrize("error", INJECTED_ERRORS)
def test_each_injected_error_really_happens_carries_no_loss_and_is_accepted(error):
    case = plant(CASE) if error == "report_defect" else CASE
    trajectory = taught(case, error)
    messages = trajectory.messages
    assert errors_met(case.task, messages) == (error,)
    assert rejection_of(case, trajectory, EPISODE) is None
    assert trajectory.ending == ("gave_up" if error == "give_up" else "submitted")
    replies = [r.content for t, r in zip(messages[2::2], messages[3::2], strict=True) if not t.loss]
    assert replies[-1].startswith(REPLIES[error]) if error in REPLIES else not replies


@pytest.mark.parametrize("seed", range(4))
def test_many_errors_at_once_make_a_long_episode_with_no_loss_on_a_refusal(seed):
    wanted = INJECTED_ERRORS[:8]
    trajectory = taught(CASE, *wanted, seed=str(seed), twice=True)
    assert errors_met(CASE.task, trajectory.messages) == wanted
    assert rejection_of(CASE, trajectory, EPISODE) is None
    for ours, judged in zip(
        trajectory.messages, without_mistakes(CASE.task, trajectory.messages), strict=True
    ):
        assert (
            ours.loss == judged.loss or "Undo it" in ours.content or ours.content.endswith("again.")
        )


def views(case, **plan):
    trajectory = taught(case, **plan, episode=COMPACT)
    assert trajectory.verified and not ungrounded_turns(case.task, trajectory.messages)
    calls = [call for message in trajectory.messages for call in message.tool_calls]
    return [c.arguments for c in calls if c.tool == "view_file"]


def test_it_follows_a_traceback_from_the_deepest_frame_to_the_faulty_one():
    outer = "from inner import share\n" + "\n" * 20 + "def each(a):\n    return share(a, len(a))\n"
    files = {
        "outer.py": outer.replace("len(a)", "len(a) - 1"),
        "inner.py": "def share(a, n):\n    return sum(a) / n\n",
    }
    case = case_of(files, {"outer.py": outer}, "from outer import each\nassert each([4]) == 4")
    assert views(case) == [
        {"file_path": "inner.py", "end_line": 2},
        {"file_path": "outer.py", "end_line": 23},
    ]


def test_it_reads_above_a_frame_when_the_fault_is_further_up():
    fixed = "def mean(a):\n    n = len(a)\n" + "    a = a\n" * 20 + "    return sum(a) / n\n"
    files = {"m.py": fixed.replace("len(a)", "len(a) - 1")}
    case = case_of(files, {"m.py": fixed}, "from m import mean\nassert mean([4]) == 4")
    *_, last = ends = [view["end_line"] for view in views(case)]
    assert ends[0] == 23 and last < 23 and ends == sorted(ends, reverse=True)


def test_it_reaches_an_unnamed_method_of_a_base_class_through_an_outline():
    filler = "".join(f"    def m{n}(self):\n        return {n}\n\n" for n in range(30))
    base = f"class Base:\n{filler}    def __len__(self):\n        return 1 + 2\n"
    files = {"base.py": base.replace("1 + 2", "1 * 2")}
    files["box.py"] = "from base import Base\nclass Box(Base):\n    pass\n"
    case = case_of(files, {"base.py": base}, "from box import Box\nassert len(Box()) == 3")
    assert [view["start_line"] for view in views(case)] == [2, 1, 92]


def test_it_follows_a_long_chain_of_calls():
    files = {f"m{n:02}.py": "" for n in range(40)} | {"z7.py": "def hop7():\n    return 1\n"}
    for n in range(7):
        call = f"from z{n + 1} import hop{n + 1}\ndef hop{n}():\n    return hop{n + 1}()\n"
        files[f"z{n}.py"] = call
    fixed = {"z7.py": "def hop7():\n    return 2\n"}
    case = case_of(files, fixed, "from z0 import hop0\nassert hop0() == 2")
    assert [view["file_path"] for view in views(case)] == [f"z{n}.py" for n in range(8)]


def test_its_searches_vary():
    found = set()
    for seed in range(12):
        messages = taught(CASE, seed=str(seed), episode=COMPACT).messages
        calls = (call for m in messages for call in m.tool_calls)
        found |= {call.function.arguments for call in calls if call.tool == "search_code"}
    assert len(found) >= 3


def test_it_refuses_a_bug_that_nothing_in_the_context_leads_to():
    files = {f"m{n:02}.py": "" for n in range(40)} | {"zz.py": "def go():\n    return 1\n"}
    files["a.py"] = "def run():\n    return getattr(__import__('z' * 2), 'og'[::-1])()\n"
    case = case_of(files, {"zz.py": "def go():\n    return 2\n"}, "import a\nassert a.run() == 2")
    with pytest.raises(CannotTeach, match="no short way"):
        taught(case, episode=EPISODE.model_copy(update={"tools": "compact"}))
