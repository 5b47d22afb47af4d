import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixloop.data_gen.teachers.edits import differences, replacement
from fixloop.data_gen.teachers.guided.causes import cause
from fixloop.data_gen.teachers.guided.thoughts import reason, suggestion, symptom
from fixloop.source.tree import File


@pytest.mark.parametrize(
    ("before", "after", "old", "new"),
    [
        ("  return totl * 2", "  return total * 2", "return totl * 2", "return total * 2"),
        ("  for name in name:", "  for name in names:", "for name in name:", "for name in names:"),
        ('  if kind == "a":', '  if kind != "a":', 'if kind == "a":', 'if kind != "a":'),
        ('  a == "x"\n  a == "y"', '  a == "x"\n  a != "y"', 'a == "y"', 'a != "y"'),
        ("  x = a or b", "  x = a and b", "x = a or b", "x = a and b"),
        ("  if key in seen:", "  if key not in seen:", "if key in seen:", "if key not in seen:"),
        ("  f(a)", "  return f(a)", "f(a)", "return f(a)"),
        ("  a = 1\n  b = a", "  a = 1\n  b = c", "b = a", "b = c"),
        ("  a.sort()", "  a.sort()\n  return a", "a.sort()", "a.sort()\n  return a"),
        ("x\n  y\nz\n  y", "x\n  y\nz\n  w", "z\n  y", "z\n  w"),
        ("if a:\n  b\n  c", "if a:\n  b\nc", "  c", "c"),
    ],
)
def test_an_edit_quotes_whole_lines_and_matches_once(before, after, old, new):
    current = File(before.encode())
    assert replacement(current, differences(current, File(after.encode()))[0], before) == (
        old,
        new,
    )
    assert before.replace(old, new) == after


def test_no_edit_quotes_text_that_was_not_shown():
    current = File(b"x = totl")
    assert replacement(current, differences(current, File(b"x = total"))[0], "y = 1") is None


@pytest.mark.parametrize(
    ("old", "new", "thought"),
    [
        ("a < b", "a > b", "Look at `a < b`. The test is the wrong way round: `<` should be `>`."),
        ("a < b", "a <= b", "The boundary is left out: "),
        ("a - b", "a + b", "It subtracts by mistake: "),
        ("a or b", "a and b", "Both must hold: "),
        ("n + 2", "n + 1", "It is off by one: "),
        ("f(n)", "f(n - 1)", "It is off by one: "),
        ("f(a)", "return f(a)", "The value is not returned: `return` is missing."),
        ("if not a: b", "if a: b", "The test is the wrong way round: `not` does not belong."),
        ("raise KeyError()", "raise TypeError()", "It raises the wrong error: "),
        ("f(a, b)", "f(b, a)", "The order is swapped: "),
        ("return totl", "return total", "The name is misspelt: "),
        ("return min_size", "return max_size", "It uses the wrong value: "),
        ("return a is None", "return a is not None", "The test is the wrong way round: "),
        ("a.sort()", "a.sort()\nreturn a", "Look at `a.sort()`. `return a` is missing."),
        ("x = 1", "if a:\n  return\nx = 1", "A case is not handled: `if a:` is missing."),
    ],
)
def test_the_thought_says_why_the_line_is_wrong(old, new, thought):
    assert thought in reason(old, new, cause(old, new))


def test_a_line_that_is_only_out_of_place_is_not_called_missing():
    thought = reason("f(", "f(\n  a,", near=["f(", "  b,", "  a,"])
    assert thought == "Look at `f(`. `a,` belongs here."


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a == b", "a <= b"),
        ("a + b", "a += b"),
        ("a / b", "a // b"),
        ("f(a)", "f(-a)"),
        ("a  # is set", "a  # is not set"),
        ("for a in b: break", "for a in b: continue"),
        ("try: a\nexcept A: b", "try: a\nexcept (A, B): b"),
    ],
)
def test_no_cause_is_named_for_a_change_that_only_looks_like_one(old, new):
    assert cause(old, new) == ""


@pytest.mark.parametrize(
    ("left", "error", "thought"),
    [
        ("f()", "AssertionError: got None", "It returns None."),
        ("len(f())", "AssertionError: got 2", "The check gets 2."),
        ("f().code", "AssertionError: got 2", "The check gets 2."),
        ("f()", "AssertionError: got a\nKeyError: b", "The result is wrong."),
        ("f()", "a.py:3: x\nNameError: name 'totl' is not defined", "`totl` does not exist."),
        ("f()", "AttributeError: 'int' object has no attribute 'b'", "That object has no `b`."),
        ("f()", "KeyError: \"name 'a' is not defined\"", "It raises KeyError."),
        ("f()", "AssertionError", ""),
    ],
)
def test_the_thought_starts_from_what_the_run_showed(left, error, thought):
    output = f"The script exits 1.\nreproducer.py:1\n{error}"
    assert symptom(output, f"assert {left} == 1") == thought


@pytest.mark.parametrize(
    ("last", "thought"),
    [
        ("NameError: name 'totl' is not defined. Did you mean: 'total'?", "`totl` may be `total`."),
        ("AttributeError: 'A' object has no attribute 'b'. Did you mean: 'c'?", "`b` may be `c`."),
        ("NameError: name 'totl' is not defined", ""),
    ],
)
def test_the_thought_repeats_pythons_suggestion(last, thought):
    assert suggestion(f"a.py:3: x\n{last}") == thought


@settings(derandomize=True, max_examples=200, deadline=None)
@given(*[st.lists(st.sampled_from(["a = 1", "b", "  b", "f(a, b)", ""]), max_size=7)] * 2)
def test_the_differences_turn_one_file_into_the_other(before, after):
    current, wanted = (File("".join(f"{line}\n" for line in x).encode()) for x in (before, after))
    lines = current.lines
    for found in reversed(differences(current, wanted)):
        lines[found.start : found.end] = found.lines
    assert lines == wanted.lines
