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
from fixloop.data_gen.teachers.truthfulness import false_claims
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


def taught(case, *wanted, seed="0", twice=False, episode=EPISODE, terse=False):
    teacher = Teacher(case, EpisodePlan(seed, frozenset(wanted), twice, terse), episode)
    return roll_out(case.task, teacher, episode)


def test_compact_tools_list_suspects_when_asked_and_the_teacher_follows_them():
    plain = taught(CASE, episode=COMPACT, terse=True).messages
    assert "search_code" in turns(plain) and not any("suspect" in m.content for m in plain)
    episode = EpisodeSettings(tools="compact", suspects=True)
    messages = taught(CASE, episode=episode, terse=True).messages
    assert turns(messages)[:3] == ["create_reproducer", "view_file", "edit_file_replace"]
    assert messages[4].content == "`total` is suspect 1. Read it."
    assert not ungrounded_turns(CASE.task, messages) and not false_claims(CASE, messages)


def test_a_perfect_episode_reads_before_it_edits_and_says_why():
    messages = taught(CASE).messages
    assert turns(messages)[:4] == [
        "create_reproducer",
        "view_file",
        "run_code",
        "edit_file_replace",
    ]
    assert "The check gets `17`, and expects `23`. `total` is suspect 1" in messages[4].content
    assert messages[8].content.startswith(
        "When line 5 last runs, `amount` is `20` and `fee` is `3`."
    )
    assert messages[8].content.endswith("subtracts by mistake. Try `+` in place of `-`.")
    messages = taught(CASE, episode=COMPACT, terse=True).messages
    assert sorted(turns(messages)[:3]) == ["create_reproducer", "search_code", "view_file"]
    assert turns(messages)[3:] == ["edit_file_replace", "verify_fix", "submit"]
    assert messages[8].content.startswith(
        "Try a fix. It returns 17. Look at `return amount - fee`. It subtracts"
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
            ours.loss == judged.loss or "Undo that" in ours.content or "lines again" in ours.content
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


def calls_of(case):
    """Each call's tool and first argument, in an episode that is verified, grounded and true."""
    trajectory = taught(case)
    assert trajectory.patch == case.key.fix and trajectory.verified
    assert not ungrounded_turns(case.task, trajectory.messages)
    assert not false_claims(case, trajectory.messages)
    calls = (call for message in trajectory.messages for call in message.tool_calls)
    return [(call.tool, *[*call.arguments.values()][:1]) for call in calls]


def test_it_reads_the_higher_suspects_first_and_tries_one_fix_before_it_seeks_the_next():
    busy = "import y, z\ndef run():\n    n = 0\n    n += y.one()\n    return n + z.two()\n"
    fixed = {"y.py": "def one():\n    return 1\n", "z.py": "def two():\n    return 2\n"}
    files = {path: text.replace("return ", "return -") for path, text in fixed.items()}
    calls = calls_of(case_of(files | {"a.py": busy}, fixed, "import a\nassert a.run() == 3"))
    assert [call if call[0] != "run_code" else "try" for call in calls[1:7]] == [
        ("view_file", "a.py"),
        ("view_file", "y.py"),
        ("edit_file_replace", "y.py"),
        "try",
        ("view_file", "z.py"),
        ("edit_file_replace", "z.py"),
    ]


def test_it_creates_a_file_imports_it_and_joins_hunks_that_only_compile_together():
    head = '"""Prices."""\n' + "\n" * 30
    body = "def price(text):\n    text = text.strip()\n    return int(text)\n"
    guarded = body.replace("    return", "    try:\n        pass\n        return")
    guarded = guarded.replace("        pass\n", "        text = clean(text)\n\n")
    files = {"shop.py": head + body.replace("    return", "\n    return")}
    fixed = {
        "shop.py": head.replace("\n", "\nfrom tidy import clean\n", 1)
        + f"{guarded}    except ValueError:\n        return 0\n",
        "tidy.py": "def clean(text):\n    return text.lstrip('$')\n",
    }
    files["tests/test_shop.py"] = "import shop\ndef test_one():\n    assert shop.price('1') == 1\n"
    case = case_of(files, fixed, "from shop import price\nassert price('$4') == 4")
    calls = calls_of(case)
    assert ("create_file", "tidy.py") in calls and ("run_tests", ["tests/test_shop.py"]) in calls
    assert calls.count(("edit_file_replace", "shop.py")) == 2
    with pytest.raises(CannotTeach, match="which the compact tools cannot"):
        taught(case, episode=COMPACT)


def test_it_reads_what_a_missing_body_needs_and_reproduces_with_a_pytest_module():
    source = "RATE = 7\n" + "\n" * 30 + "def tax(n):\n    return n * RATE\n"
    files = {"m.py": source.replace("return n * RATE", "raise NotImplementedError")}
    module = "import m\ndef test_tax(tmp_path):\n    assert m.tax(2) == 14"
    tools = [call[0] for call in calls_of(case_of(files, {"m.py": source}, module))]
    assert tools[:4] == ["create_reproducer", "view_file", "view_file", "edit_file_replace"]


def test_it_searches_for_a_shared_name_when_no_call_leads_to_the_fault():
    files = {"run.py": "import api\ndef most():\n"}
    files["run.py"] += "    import zz\n    return api.LIMITS['most']\n"
    files |= {"api.py": "LIMITS = {}\n", "zz/__init__.py": "import api\napi.LIMITS['most'] = 4\n"}
    fixed = {"zz/__init__.py": files["zz/__init__.py"].replace("4", "5")}
    calls = calls_of(case_of(files, fixed, "import run\nassert run.most() == 5"))
    assert calls[2:4] == [("search_code", r"\bLIMITS\b"), ("view_file", "zz/__init__.py")]


@pytest.mark.parametrize("seed", "0123")
def test_every_failed_fix_is_undone_before_the_next(seed):
    messages = taught(CASE, "wrong_fix", seed=seed, twice=True, episode=COMPACT).messages
    edits = [c.arguments for m in messages for c in m.tool_calls if "old_str" in c.arguments]
    texts = [CASE.task.tree[edits[0]["file_path"]].text]
    for edit in edits:
        texts.append(texts[-1].replace(edit["old_str"], edit["new_str"]))
    assert [text == texts[0] for text in texts] == [True, False] * 3
