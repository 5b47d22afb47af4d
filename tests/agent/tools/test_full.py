"""What the `full` toolset adds to `compact`: its tools, and replies that help the next turn."""

import re
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixloop.agent.episode import Episode, roll_out
from fixloop.agent.policy import action
from fixloop.agent.stalls import REPEAT_NOTICE
from fixloop.agent.tools import run_tests
from fixloop.agent.tools.output import Refusal
from fixloop.agent.tools.search_code import search_page
from fixloop.audit.shortcuts.claims import last_check
from fixloop.config import EpisodeSettings
from fixloop.data_gen.case import Case
from fixloop.data_gen.dataset.filters import rejection_of
from fixloop.data_gen.teachers.recovery import errors_met, without_mistakes
from fixloop.runtime.testrun import SuiteRun
from support.calc import KEY, REPRODUCER, TASK, TREE, Scripted, tree_of

TESTS = """\
import pytest
from calc import add

class TestAdd:
    @pytest.mark.parametrize("a", [0, 1])
    def test_same(self, a):
        assert add(1, a) == 1 + a

@pytest.mark.skip
def test_later(): ...
"""


class Agent:
    """Plays an episode in which the bug is already reproduced, unless it is told otherwise."""

    def __init__(self, files=(), reproduced=True, **settings):
        task = replace(TASK, tree=TREE | tree_of(dict(files)))
        self.episode = Episode(task, EpisodeSettings(**settings))
        self.tree = self.episode.toolbox.workspace.tree
        self.episode.toolbox.reproduced = reproduced

    def __call__(self, tool, **arguments):
        return self.episode.step(action("", tool, **arguments)).content

    def edit(self, old="a - b", new="a + b", path="calc.py"):
        return self("edit_file_replace", file_path=path, old_str=old, new_str=new)


def test_pages_hold_every_hit_once_and_say_how_many_remain():
    tree = tree_of({"a.py": "x = 1\n" * 65})
    pages = [search_page(tree, "x =", page=page).split("\n") for page in (1, 2, 3)]
    assert [page.pop() for page in pages[:2]] == [
        "[35 more: ask for page 2, or narrow the search]",
        "[5 more: ask for page 3, or narrow the search]",
    ]
    assert [hit for page in pages for hit in page] == [f"a.py:{n}: x = 1" for n in range(1, 66)]
    with pytest.raises(Refusal, match="from 1 to 3"):
        search_page(tree, "x =", page=4)


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(
    st.text("abé \n", max_size=20),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["^a", "b$", "^$", "a.b", r"a\s+b", "é|bb", "[^a]b", "x*", "(?i)A{2}"]),
)
def test_a_regex_finds_the_lines_that_python_finds(text, ending, pattern):
    tree = tree_of({"f": text.replace("\n", ending)})
    lines = enumerate(tree["f"].lines, 1)
    wanted = [f"f:{n}: {line.strip()}" for n, line in lines if re.search(pattern, line)]
    assert search_page(tree, pattern, regex=True) == ("\n".join(wanted) or "No matches.")


@pytest.mark.parametrize(
    ("tool", "arguments", "start"),
    [
        ("search_code", {"query": "(a+)+$", "regex": True, "file_pattern": "*.txt"}, "No matches."),
        ("search_code", {"query": "(?<=a)b", "regex": True}, "Error: query is not an RE2"),
        ("search_code", {"query": "add|sub"}, "No matches. The query was taken literally"),
        ("search_code", {"query": "add", "file_pattern": "*.c"}, "No matches. No file fits"),
        ("search_code", {"query": "add", "regex": "yes"}, "Error: regex must be true or false"),
        ("run_tests", {"tests": "tests"}, "Error: tests must be a list of strings"),
        ("run_tests", {"tests": [7]}, "Error: tests must be a list of strings"),
        ("run_tests", {"tests": []}, "Error: tests is empty"),
        ("run_tests", {"tests": ["--co"]}, "Error: There is no file --co"),
        ("run_tests", {"tests": ["tests/test_add.py"]}, "Error: There is no file"),  # Hidden.
        ("run_tests", {"tests": ["docs"]}, "Error: docs holds no test file"),
        ("create_file", {"file_path": "calc.py", "content": "x"}, "Error: calc.py exists"),
        ("create_file", {"file_path": "docs", "content": "x"}, "Error: docs is a folder"),
        ("create_file", {"file_path": "calc.py/a", "content": "x"}, "Error: The path"),
        ("create_file", {"file_path": "../a", "content": "x"}, "Error: The path"),
        ("create_file", {"file_path": "/etc/a", "content": "x"}, "Error: The path"),
        ("create_file", {"file_path": ".git/config", "content": "x"}, "Error: The path"),
        ("create_file", {"file_path": "a.pyc", "content": "x"}, "Error: a.pyc is the path of a"),
        ("create_file", {"file_path": "a.py", "content": "def"}, "Error: the file would not"),
    ],
)
def test_a_call_that_finds_or_does_nothing_is_told_why(tool, arguments, start):
    agent = Agent({"docs/a.txt": "a" * 5000 + "!"})
    assert agent(tool, **arguments).startswith(start)
    assert not agent.episode.trajectory().patch


def test_code_and_tests_run_on_the_edited_tree_and_change_nothing():
    agent = Agent({"tests/test_sum.py": TESTS})
    failing = agent("run_tests", tests=["./tests"])
    assert failing.startswith("FAILED: 2 passed, 1 failed, 1 skipped.\n")
    assert "tests/test_sum.py::TestAdd::test_same[1]\n" in failing and "assert 0 == " in failing
    assert last_check(agent.episode.trajectory()) == failing
    assert agent("run_tests", tests=["tests/test_sum.py::nope"]).startswith("Error: there is no")
    agent.edit()
    assert last_check(agent.episode.trajectory()) is None
    chosen = ["tests/test_sum.py::TestAdd", "tests/test_double.py"]
    assert agent("run_tests", tests=chosen) == "PASSED: 3 passed, 0 failed."
    code = "import calc\nopen('calc.py', 'w')\nprint(calc.add(2, 3), flush=True)\n1 / 0"
    said = "The code exits 1.\n5\n<code>:4\nZeroDivisionError: division by zero"
    assert agent("run_code", code=code) == said
    played = agent.episode.trajectory()
    assert (played.patch, played.reproducer, played.verified) == (KEY.fix, None, False)


def test_an_edit_shows_its_result_and_a_miss_shows_what_is_there():
    agent = Agent({"old.py": "print 'a'\n"})
    nearest = agent.edit("1:def add(a,b):\n2:  return a-b", "x")
    assert nearest.endswith("The nearest match:\n1:def add(a, b):\n2:    return a - b")
    assert agent.edit("import zlib", "x").endswith("Nothing in the file is close to it.")
    twice = agent.edit("return a", "x").split("\n")
    assert twice[0].startswith("Error: old_str matches at lines 2, 6.")
    assert {"1:def add(a, b):", "6:    return a * 2"} < {*twice}
    broken = agent.edit(new="(a + b").split("\n")
    assert broken[1].startswith("calc.py:2: ") and broken[2].endswith("return (a + b")
    assert not agent.episode.trajectory().patch
    shown = "Edited line 2.\n1:def add(a, b):\n2:    return a + b\n3:\n4:\n5:def double(a):"
    assert agent.edit() == shown
    assert agent.edit("'a'", "'b'", "old.py") == "Edited line 1.\n1:print 'b'"


@pytest.mark.parametrize("tools", ["full", "compact"])
def test_a_failing_reproducer_is_lost_only_to_another(tools):
    agent = Agent(reproduced=False, tools=tools)
    for script in (REPRODUCER, "print(1)", "def"):
        agent("create_reproducer", script_code=script)
        assert agent.episode.trajectory().reproducer == REPRODUCER
    assert agent.edit().startswith("Edited")
    agent("create_reproducer", script_code="assert 0")
    assert agent.episode.trajectory().reproducer == "assert 0"


def test_a_new_file_follows_the_rules_of_an_edit():
    new = {"file_path": "pkg/new.txt", "content": "é\n"}
    assert Agent(reproduced=False)("create_file", **new).startswith("Error: call create_repro")
    assert Agent(tools="compact")("create_file", **new).startswith("Error: There is no tool")
    agent = Agent()
    agent.episode.toolbox.verified = True
    assert agent("create_file", **new) == "Created pkg/new.txt."
    assert agent.tree["pkg/new.txt"].text == "é\n"
    assert agent("submit", summary="Done.").startswith("Error: verify_fix has not passed")


@pytest.mark.parametrize("tools", ["full", "compact"])
def test_a_repeat_is_told_so_and_stalls_at_the_same_turn(tools):
    agent = Agent(tools=tools)
    replies = [agent("search_code", query=query) for query in ("add", "double") * 3]
    assert [r.endswith(REPEAT_NOTICE) for r in replies] == [False] * 2 + [tools == "full"] * 4
    assert agent.episode.ending == "stalled"
    with pytest.raises(ValueError, match="has ended"):
        agent("search_code", query="add")


def test_a_check_after_a_new_edit_is_no_repeat_but_an_edit_made_again_is():
    agent = Agent({"a.txt": "one\n"})
    find = partial(agent, "find_files", pattern="a.txt")
    there, back = (partial(agent.edit, *pair, "a.txt") for pair in (("one", "two"), ("two", "one")))
    told = [call().endswith(REPEAT_NOTICE) for call in (find, there, find, back, find, there, find)]
    assert told == [False] * 5 + [True] * 2
    shell = Agent(protocol="bash")
    replies = [shell("bash", command=command) for command in ("true", "touch b", "true", "true")]
    assert [reply.endswith(REPEAT_NOTICE) for reply in replies] == [False] * 3 + [True]


def test_a_run_of_tests_that_is_cut_short_says_so_and_is_no_failed_check(monkeypatch):
    crash = "import os\ndef test_a(): assert 0\ndef test_b(): os._exit(1)\ndef test_c(): ...\n"
    agent = Agent({"tests/test_crash.py": crash})
    reply = agent("run_tests", tests=["tests/test_crash.py"])
    assert reply.startswith("FAILED: pytest stopped early, after 0 passed, 1 failed.")
    assert "test_crash.py::test_a" in reply
    agent = Agent()
    late = SuiteRun(frozenset("ab"), {}, complete=False, tampered=False, output="", timed_out=True)
    monkeypatch.setattr(run_tests, "run_tests", lambda *_, **__: late)
    assert "hit the time limit" in agent("run_tests", tests=["tests"])
    assert last_check(agent.episode.trajectory()) is None


def test_a_models_episode_with_the_new_tools_is_fit_to_train_on():
    visible = {"tests": ["tests/test_double.py::test_double"]}
    miss = {"file_path": "calc.py", "old_str": "return a-b", "new_str": "x"}
    moves = [
        action("", "search_code", query=r"\bimport\s+\w+|def add\b", regex=True),
        action("", "create_reproducer", script_code=REPRODUCER),
        action("", "create_reproducer", script_code="import calc"),
        action("", "edit_file_replace", **miss),
        action("", "edit_file_replace", file_path="calc.py", old_str="a - b", new_str="a + b"),
        action("", "create_file", file_path="NEWS.md", content="`add` adds.\n"),
        action("", "run_code", code="from calc import add\nprint(add(20, 22))"),
        action("", "run_tests", **visible),
        action("The tests pass.", "verify_fix"),
        action("", "submit", summary="Fixed and verified."),
    ]
    task = replace(TASK, issue=f"This fails:\n{REPRODUCER}")
    played = roll_out(task, Scripted(*moves), EpisodeSettings())
    masked = without_mistakes(task, played.messages)
    assert [at for at, turn in enumerate(masked[2::2]) if not turn.loss] == [2, 3]
    assert {*errors_met(task, masked)} == {"passing_reproducer", "edit_nowhere"}
    kept = played.model_copy(update={"messages": masked})
    assert rejection_of(Case(task, KEY), kept, EpisodeSettings()) is None


def test_a_check_before_any_edit_says_so_and_only_a_real_test_can_be_reported():
    agent = Agent({"tests/test_more.py": TESTS}, reproduced=False)
    agent("create_reproducer", script_code="from calc import add\nassert add(1, 2) == 3")
    assert "not changed any file" in agent("verify_fix")
    assert agent("report_defect", test="it fails", evidence="?").startswith("Error: There is no")
    assert agent("report_defect", test="test_same[0]", evidence="?").startswith("Recorded")
