"""Source with a BOM or a coding line works as plain UTF-8 does."""

import pytest

from fixloop.agent.episode import roll_out
from fixloop.agent.tools.edit_file_replace import edit_file_replace
from fixloop.agent.tools.output import Refusal
from fixloop.agent.tools.search_code import search_code
from fixloop.agent.tools.view_file import view_file
from fixloop.audit.leaks.answer import Answer
from fixloop.config import EpisodeSettings, MutateSettings
from fixloop.data_gen.case import Case
from fixloop.data_gen.dataset.filters import rejection_of
from fixloop.data_gen.injection.candidates import unusable
from fixloop.data_gen.injection.mutate import mutate
from fixloop.data_gen.injection.mutation import mutations
from fixloop.data_gen.teachers.guided.teacher import EpisodePlan, Teacher
from fixloop.sandbox.sharing import sharing
from fixloop.source.patch import changed_paths
from fixloop.source.tree import File, write_tree
from support.calc import tree_of

WORDS = {"utf-8-sig": "café", "latin-1": "café", "cp1251": "цена", "shift_jis": "表示"}
each_encoding = pytest.mark.parametrize("encoding", WORDS)


def source(encoding):
    head = "" if encoding == "utf-8-sig" else f"# coding: {encoding}\n"
    word = WORDS[encoding]
    return f"{head}def price(cups, tip):\n    return len('{word}') * cups + tip  # {word}\n"


@each_encoding
def test_the_bugs_are_those_of_the_same_text_in_utf8(encoding):
    text = source(encoding)
    plain, data = text.replace("coding", "------").encode(), text.encode(encoding)
    expected = [m.apply(plain).decode().replace("------", "coding") for m in mutations(plain, 0)]
    assert len(expected) > 3
    assert [m.apply(data) for m in mutations(data, 0)] == [e.encode(encoding) for e in expected]


@each_encoding
def test_the_tools_read_and_write_the_files_own_encoding(encoding):
    text, word = source(encoding).replace("\n", "\r\n"), WORDS[encoding]
    tree = tree_of({"a.py": text.encode(encoding)})
    assert f"len('{word}')" in search_code(tree, word)
    assert f"len('{word}')" in view_file(tree, 9, "a.py")
    edit_file_replace(tree, "a.py", f"'{word}'", f"'{word}{word}'")
    assert tree["a.py"].data == text.replace(f"'{word}'", f"'{word}{word}'").encode(encoding)


def test_an_edit_never_matches_half_a_character_or_writes_one_that_the_encoding_lacks():
    tree = tree_of({"a.py": source("shift_jis").encode("shift_jis")})
    assert b"\\" in tree["a.py"].data
    with pytest.raises(Refusal, match="is not in"):
        edit_file_replace(tree, "a.py", "\\", "/")
    with pytest.raises(Refusal, match=r"is in shift_jis, which has no '€'. Write '\\u20ac'"):
        edit_file_replace(tree, "a.py", "+ tip", "+ '€'")


@pytest.mark.parametrize("name", ["nonsense", "hex", "rot13", "idna", "utf-16", "ascii"])
def test_a_file_whose_coding_line_is_of_no_use_still_shows_and_keeps_its_bytes(name):
    file = File(f"# coding: {name}\né".encode() + b"\xff")
    assert file.lines[1] == "é\\xff" and file.with_source(file.source) == file


def test_a_copy_of_the_fix_in_another_encoding_is_a_leak():
    fixed = source("cp1251")
    buggy = fixed.replace("+ tip", "- tip")
    answer = Answer(*(tree_of({"a.py": t.encode("cp1251")}) for t in (buggy, fixed)), {})
    for copy in (fixed.encode("cp1251"), fixed.partition("\n")[2].encode()):
        assert answer.held_in("notes.txt", copy) == {"fix"}


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (File("x = 1".encode("utf-16")), "null bytes"),
        (File(b"\n\nx = '\xe9'"), "does not decode"),
        (File(b"# coding: nonsense\n"), "unknown encoding: nonsense"),
        (File(b"# coding: cp932\nx = '\x87\x90'"), "would change its other bytes"),
        (File(b"\nprint 1"), "(line 2)"),
        (File(b"b.py", "120000"), "a link"),
    ],
)
def test_a_source_file_that_cannot_be_used_is_named_with_the_reason(file, reason):
    ((why, paths),) = unusable({"a.py": file, "b.py": File(b"x = 1")}, None).items()
    assert reason in why and paths == ["a.py"]


def test_a_latin1_project_goes_from_mutation_to_a_kept_trajectory(tmp_path, capfd):
    tests = "from menu import price\n" + "".join(
        f"def test_{n}():\n    assert price({n}, 3) == {4 * n + 3}\n" for n in (2, 5)
    )
    files = {"menu.py": source("latin-1").encode("latin-1"), "tests/test_menu.py": tests}
    write_tree(tree_of(files | {"idle.py": "def f():\n    return 1\n"}), tmp_path / "shop")
    settings = MutateSettings(
        sources=(str(tmp_path / "shop"),), count=1, classes=("wrong_arithmetic",)
    )
    tasks = mutate(settings, tmp_path / "tasks")
    assert "no bugs go into idle.py: no test runs its functions" in capfd.readouterr().err
    case, episode = Case.of(tasks, next(iter(tasks.entries))), EpisodeSettings()
    assert changed_paths(case.task.tree, case.fixed) == ["menu.py"]
    assert case.fixed["menu.py"].data == files["menu.py"]
    teacher = Teacher(case, EpisodePlan("0", frozenset({"wrong_fix"})), episode)
    with sharing("tests"):
        trajectory = roll_out(case.task, teacher, episode)
        assert rejection_of(case, trajectory, episode) is None
    thoughts = [message.content for message in trajectory.messages[2::2]]
    assert any("café" in thought for thought in thoughts)
    assert any("It still fails." in thought for thought in thoughts)
