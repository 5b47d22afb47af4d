"""What each tool of `compact` replies, and the order that `tfd` demands."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixloop.agent.toolbox import Toolbox
from fixloop.agent.tools.edit_file_replace import edit_file_replace
from fixloop.agent.tools.output import Refusal
from fixloop.agent.tools.view_file import view_file
from fixloop.agent.trajectory import Call
from fixloop.config import EpisodeSettings
from fixloop.runtime.workspace import Workspace
from fixloop.source.tree import File
from support.calc import REPRODUCER, TASK, TREE, tree_of

FILES = {
    "pkg/a.py": "x = 1\n" * 10,
    "pkg/data.py": "\x0cfirst\r\nsecond\n",
    "pkg/deep/long.txt": "y" * 500,
    "empty.py": "",
    "logo.png": b"\0double",
    "notes.md": "double\n",
}
NO_REPRODUCER = "Error: call create_reproducer with a failing script first."
NOT_VERIFIED = "Error: verify_fix has not passed. Edit and verify, or give_up."


class Agent:
    def __init__(self, files=(), protocol="tfd", **task):
        workspace = Workspace(replace(TASK, tree=TREE | tree_of(dict(files)), **task))
        self.box = Toolbox(
            workspace, EpisodeSettings(protocol=protocol, tools="compact", view_lines=3)
        )

    def __call__(self, tool, **arguments):
        return self.box.call(Call.of(tool, arguments))

    def reproduce(self, script=REPRODUCER):
        return self("create_reproducer", script_code=script)

    def edit(self, old="a - b", new="a + b", path="calc.py"):
        return self("edit_file_replace", file_path=path, old_str=old, new_str=new)

    def submit(self):
        return self("submit", summary="Done.")


@pytest.mark.parametrize(
    ("arguments", "reply"),
    [
        (
            {"query": "double"},
            "calc.py:5: def double(a):\ntests/test_double.py:1: from calc import double\n"
            "tests/test_double.py:4: def test_double():\n"
            "tests/test_double.py:5: assert double(4) == 8\nnotes.md:1: double",
        ),
        ({"query": "double", "file_pattern": "*.md"}, "notes.md:1: double"),
        ({"query": "x ="}, "".join(f"pkg/a.py:{n}: x = 1\n" for n in range(1, 9)) + "[2 more]"),
        ({"query": "yyy"}, f"pkg/deep/long.txt:1: {'y' * 179}[cut]"),
        ({"query": "a.*b"}, "No matches."),
        ({"query": " "}, "Error: query must be a text within one line."),
        ({"query": "a\nb"}, "Error: query must be a text within one line."),
    ],
    ids=range(7),
)
def test_search(arguments, reply):
    assert Agent(FILES)("search_code", **arguments) == reply


@pytest.mark.parametrize(
    ("pattern", "reply"),
    [
        ("a.py", "pkg/a.py"),
        ("**/a.py", "pkg/a.py"),
        ("**/calc.py", "calc.py"),
        ("pkg/**/*.py", "pkg/a.py\npkg/data.py"),
        ("/work/pkg/deep/", "pkg/deep/long.txt"),
        ("*.rs", "No files."),
    ],
)
def test_find(pattern, reply):
    assert Agent(FILES)("find_files", pattern=pattern) == reply


def test_a_long_list_of_files_is_cut():
    reply = Agent({f"many/{n}": "" for n in range(35)})("find_files", pattern="many")
    assert reply.split("\n")[30:] == ["[5 more]"]


@pytest.mark.parametrize(
    ("path", "start", "end", "reply"),
    [
        ("pkg/a.py", None, None, "1:x = 1\n2:x = 1\n3:x = 1\n[continues to line 10]"),
        ("./pkg/a.py", 10, 99, "10:x = 1"),
        ("/work/calc.py", 1, None, "1:def add(a, b):\n2:    return a - b"),
        ("pkg/data.py", None, None, "1:\x0cfirst\n2:second"),
        ("pkg/deep/long.txt", None, None, f"1:{'y' * 200}[cut]"),
        ("empty.py", None, None, "The file is empty."),
        ("calc.py", 0, None, "Error: start_line must be from 1 to 6."),
        ("calc.py", 7, None, "Error: start_line must be from 1 to 6."),
        ("calc.py", 3, 2, "Error: end_line is before start_line."),
        ("logo.png", None, None, "Error: logo.png is not a text file."),
        ("a.py", None, None, "Error: There is no file a.py. Did you mean pkg/a.py?"),
    ],
    ids=range(11),
)
def test_view(path, start, end, reply):
    assert Agent(FILES)("view_file", file_path=path, start_line=start, end_line=end) == reply


@pytest.mark.parametrize(
    ("end", "rows"),
    [
        (2, "1 2"),
        (10, "4 5 6 [docstring to line 9] 10"),
        (17, "4 [left out to line 13] 14 15 16 17"),
        (99, "16 17 18 19"),
    ],
)
def test_a_view_with_only_an_end_shows_what_leads_up_to_that_line(end, rows):
    text = (
        'a = 1\nb = 2\nclass C:\n  def f():\n    """1\n2\n3\n4\n5"""\n'
        + "    x = 1\n" * 9
        + "c = 3"
    )
    shown = view_file({"m.py": File(text.encode())}, 8, "m.py", end_line=end)
    assert " ".join(row.partition(":")[0] for row in shown.split("\n")) == rows


def test_host_files_cannot_be_viewed_or_edited(tmp_path):
    decoy = tmp_path / "decoy"
    decoy.write_text("a - b")
    agent = Agent(protocol="react")
    agent.box.workspace.tree["link"] = File(bytes(decoy), "120000")
    for path in (str(decoy), "../" * 9 + str(decoy), "link"):
        assert agent("view_file", file_path=path).startswith("Error: ")
        assert agent.edit(path=path).startswith("Error: ")
    assert decoy.read_text() == "a - b"


@pytest.mark.parametrize(
    ("text", "old", "new", "reply"),
    [
        ("a", "", "b", "old_str is empty."),
        ("a", "a", "a", "new_str is the same as old_str, so nothing would change."),
        ("a", "1:a", "b", "old_str is not in x. Copy it exactly, without line numbers."),
        ("aaa", "aa", "b", "old_str matches at lines 1, 1. Add text until it matches once."),
        ("a\nb\na\r\nb", "a\nb", "c", "old_str matches at lines 1, 3. Add text"),
        ("a\n" * 9, "a", "b", "old_str matches at lines 1, 2, 3, 4, 5 and more. Add text"),
    ],
    ids=range(6),
)
def test_a_refused_edit_says_why_and_changes_nothing(text, old, new, reply):
    agent = Agent({"x": text}, "react")
    assert agent.edit(old, new, "x").startswith(f"Error: {reply}")
    assert agent.box.workspace.patch() == ""


@pytest.mark.parametrize(
    ("before", "old", "after"),
    [
        (b"\xef\xbb\xbf# \xe9\n\ta", "a", b"\xef\xbb\xbf# \xe9\n\t1\n2"),
        (b"z\r\na", "a", b"z\r\n1\r\n2"),
        (b"a\nz\r\n", "a", b"1\n2\nz\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", b"1\r\n2\r\n"),
    ],
)
def test_an_edit_keeps_other_bytes_and_follows_the_line_endings_around_it(before, old, after):
    tree = {"x": File(before, "100755")}
    edit_file_replace(tree, "x", old, "1\n2")
    assert tree == {"x": File(after, "100755")}


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.data(), st.text("ab.\\é\n", max_size=12), st.sampled_from(["\n", "\r\n"]))
def test_an_edit_does_to_the_file_what_it_would_do_to_the_view(data, body, ending):
    text = f"{body}\n"
    start = data.draw(st.integers(0, len(text) - 1))
    old, new = text[start : start + data.draw(st.integers(1, 5))], data.draw(st.text("a\\1\n"))
    tree = tree_of({"x": text.replace("\n", ending)})
    if old != new and sum(text.startswith(old, at) for at in range(len(text))) == 1:
        edit_file_replace(tree, "x", old, new)
        text = text.replace(old, new)
    else:
        with pytest.raises(Refusal):
            edit_file_replace(tree, "x", old, new)
    assert tree == tree_of({"x": text.replace("\n", ending)})


def test_a_scripts_output_is_cut_to_its_last_lines():
    reply = Agent().reproduce("for n in range(99): print(n)\nraise SystemExit('z' * 500)")
    lines = ["The script exits 1.", "[88 lines cut]", *map(str, range(88, 99)), "z" * 200 + "[cut]"]
    assert reply == "\n".join(lines)


def test_edits_and_verification_wait_for_a_reproducer_that_runs_and_fails():
    agent = Agent()
    assert agent.edit() == agent("verify_fix") == NO_REPRODUCER
    assert agent.reproduce("") == "The script exits 0. It must fail while the bug is there."
    assert agent.edit() == NO_REPRODUCER
    assert agent.reproduce("assert (").startswith("The script does not compile.\nSyntaxError: ")
    assert agent.edit() == NO_REPRODUCER
    assert agent.reproduce() == "The script exits 1.\nreproducer.py:2\nAssertionError: got -1"
    assert agent.edit() == "Edited line 2."


def test_a_reproducer_runs_on_the_unedited_tree_and_stays_out_of_the_patch():
    agent = Agent(protocol="react")
    agent.edit()
    patch = agent.box.workspace.patch()
    assert "got -1" in agent.reproduce(f"open('new.py', 'w')\n{REPRODUCER}")
    assert agent.box.workspace.patch() == patch


def test_submit_needs_a_passing_verify_of_the_present_patch_and_reproducer():
    agent = Agent()
    assert agent.submit() == NOT_VERIFIED
    agent.reproduce()
    assert agent("verify_fix").startswith("FAILED: the script exits 1.\n")
    assert agent.submit() == NOT_VERIFIED
    agent.edit()
    for spoil in (lambda: agent.edit("a + b", "b + a"), agent.reproduce):
        assert agent("verify_fix") == "PASSED: the script exits 0; 1 nearby tests pass."
        spoil()
        assert (agent.submit(), agent.box.ending) == (NOT_VERIFIED, None)
    agent("verify_fix")
    agent.edit("b + a", "b + a")
    assert (agent.submit(), agent.box.ending) == ("Submitted.", "submitted")


def after_three_wrong_fixes(protocol):
    agent = Agent(protocol=protocol)
    agent.reproduce()
    for number in range(3):
        agent.edit("- b", f"- b - {number}")
        assert agent("verify_fix").startswith("FAILED")
    agent("verify_fix")  # Without an edit, this is no new loop.
    assert agent.box.ending is None
    return agent


@pytest.mark.parametrize(("protocol", "ending"), [("tfd", "out_of_budget"), ("react", None)])
def test_a_third_failed_correction_ends_the_episode_under_tfd(protocol, ending):
    agent = after_three_wrong_fixes(protocol)
    agent.edit("- b", "* b")
    assert agent("verify_fix").endswith("No corrections are left.") == bool(ending)
    assert agent.edit("* b", "+ b").startswith("Error" if ending else "Edited")
    assert agent.box.ending == ending


def test_one_turn_remains_after_the_last_correction_in_which_to_give_up():
    agent = after_three_wrong_fixes("tfd")
    agent.edit("- b", "* b")
    agent("verify_fix")
    assert (agent("give_up", reason="Stuck."), agent.box.ending) == ("Stopped.", "gave_up")


def test_a_view_of_a_definition_folds_docstrings_and_outlines_a_long_class():
    method = "    def m{}(self):\n"
    method += '        """One.\n        Two.\n\n        4\n        """\n        pass\n'
    source = "class A:\n" + "".join(map(method.format, range(3)))
    tree = tree_of({"a.py": source})
    assert view_file(tree, 9, "a.py", 2).split("\n")[2:] == [
        "4:        Two.",
        "[docstring to line 7]",
        "8:        pass",
    ]
    assert view_file(tree, 4, "a.py", 2).endswith("line 7]\n[continues to line 8]")
    assert "6:        4" in view_file(tree, 9, "a.py", 2, 8)
    *listed, note = view_file(tree, 9, "a.py", 1).split("\n")
    assert [line.partition(":")[0] for line in listed] == ["1", "2", "9", "16"]
    assert note == "[outline of lines 1-22]"


def test_a_third_correction_that_passes_can_be_submitted_but_is_the_last():
    agent = after_three_wrong_fixes("tfd")
    agent.edit("- b - 2 - 1 - 0", "+ b")
    assert agent("verify_fix").startswith("PASSED")
    assert agent.edit("+ b", "* b").startswith("Error: no corrections are left")
    assert agent.submit() == "Submitted."


def test_react_has_no_rules():
    assert Agent(protocol="react").submit() == "Submitted."
    agent = Agent(protocol="react")
    assert agent("verify_fix") == "PASSED: no tests are nearby."
    assert agent.edit("a * 2", "a * 3") == "Edited line 6."
    failure = "tests/test_double.py::test_double: assert 12 == 8"
    assert agent("verify_fix") == f"FAILED: nearby tests fail.\n{failure}"


def test_reported_and_unreliable_tests_are_left_out_of_verification():
    wrong = (
        "import calc, pytest\nclass TestOld:\n"
        "    @pytest.mark.parametrize('n', [1, 2])\n    def test_a(self, n): assert 0\n"
        "    def test_b(self): assert 0\n    def test_ab(self): assert 0\n"
        "def test_flaky(): assert 0\n"
    )
    unreliable = frozenset({"tests/test_old.py::test_flaky"})
    agent = Agent({"tests/test_old.py": wrong}, "react", unreliable_tests=unreliable)
    agent.edit()
    for test in ("test_a", "test_old.py::test_b"):
        assert agent("report_defect", test=test, evidence="It asserts 0.").startswith("Recorded.")
    left = "tests/test_old.py::TestOld::test_ab"
    assert agent("verify_fix") == f"FAILED: nearby tests fail.\n{left}: assert 0"
    agent("report_defect", test=left, evidence="This too.")
    assert agent("verify_fix") == "PASSED: 1 nearby tests pass."
    assert (len(agent.box.defects), agent.box.ending) == (3, None)


def test_verification_fails_if_the_tests_are_cut_short():
    agent = Agent(protocol="react")
    agent.edit("a * 2", "__import__('os')._exit(0)")
    assert agent("verify_fix").startswith("FAILED: the nearby tests did not run to their end.")
