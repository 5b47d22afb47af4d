import builtins
import textwrap
from pathlib import Path

import pytest

from fixloop.config import BUG_CLASSES
from fixloop.data_gen.injection.mutation import mutations
from fixloop.data_gen.project.sources import SAMPLES
from fixloop.source.syntax import parse


def mutants(body, bug_class, newline="\n"):
    head = "def f(a, b):\n"
    source = (head + textwrap.indent(body, "    ") + "\n").replace("\n", newline).encode()
    changed = (m.apply(source).decode() for m in mutations(source, 0) if m.bug_class == bug_class)
    return [textwrap.dedent(text.split(newline, 1)[1]).strip() for text in changed]


@pytest.mark.parametrize(
    ("bug_class", "before", "after"),
    [
        ("off_by_one", "return a < b", "return a <= b"),
        ("off_by_one", "return a[0]", "return a[1]"),
        ("wrong_comparison", "return (a)  is not  b  # é", "return (a)  is  b  # é"),
        ("wrong_arithmetic", "return 'é', a+b", "return 'é', a-b"),
        ("wrong_arithmetic", "a += b", "a -= b"),
        ("wrong_boolean_logic", "return a and b", "return a or b"),
        ("wrong_boolean_logic", "return not a", "return a"),
        ("missing_return", "return a.pop()", "a.pop()"),
        ("missing_return", "a.sort()\nreturn a", "a.sort()"),
        ("dropped_statement", "a.sort()\nreturn a", "return a"),
        ("dropped_guard", "if not a:\n    return 0\nreturn b", "return b"),
        ("swapped_arguments", "return divmod(a, b)", "return divmod(b, a)"),
        ("wrong_name", "return a", "return b"),
        ("wrong_arithmetic", "return a**b", "return a * b"),
        ("wrong_boolean_logic", "return not (a in b)", "return a in b"),
        ("dropped_guard", "return a.get(b, 5)", "return a[b]"),
        ("dropped_statement", "a.sort()  # Why.\nreturn a", "return a"),
        ("dropped_guard", "c = 5\n\n# Why.\nif a:\n    return 7\n\nreturn b", "c = 5\n\nreturn b"),
    ],
)
def test_each_operator_changes_one_thing_and_keeps_the_formatting(bug_class, before, after):
    assert mutants(before, bug_class) == [after]


def test_a_wrong_exception_is_another_exception():
    (mutant,) = mutants("raise ValueError('no')", "wrong_exception_handling")
    assert mutant.endswith("Error('no')") and "ValueError" not in mutant


def test_line_endings_are_kept():
    assert mutants("c = 5\nreturn a + b", "wrong_arithmetic", "\r\n") == ["c = 5\r\nreturn a - b"]


def test_the_only_statement_of_a_block_is_not_dropped():
    assert mutants("if a:\n    b.sort()", "dropped_statement") == []


@pytest.mark.parametrize("source", [b"def f(:", b"def f(a):\n  return '\xe9'+a"])
def test_a_file_that_cannot_be_spliced_safely_is_left_alone(source):
    assert list(mutations(source, 0)) == []


def test_the_samples_give_every_class_and_only_mutants_that_parse():
    classes = set()
    for path in SAMPLES.glob("s*/s*/*.py"):
        source = path.read_bytes()
        for mutation in mutations(source, 0):
            assert mutation.apply(source) != source
            assert parse(mutation.apply(source)), (path, mutation)
            classes.add(mutation.bug_class)
    assert classes == set(BUG_CLASSES)


@pytest.mark.parametrize(
    ("aim", "bug_class", "body", "arguments"),
    [
        ("ZeroDivisionError", "off_by_one", "return a / len(b)", (4, [1])),
        ("ZeroDivisionError", "wrong_arithmetic", "return a * b", (4, 0)),
        ("ZeroDivisionError", "wrong_arithmetic", "return a % b", (0, 3)),
        ("ZeroDivisionError", "dropped_guard", "return a / b if b else 0", (4, 0)),
        ("ZeroDivisionError", "wrong_boolean_logic", "return a / (b or 5)", (4, 0)),
        ("IndexError", "off_by_one", "return a[len(a) - 1]", ([1], 0)),
        ("IndexError", "dropped_guard", "return a and a[0]", ([], 0)),
        ("KeyError", "dropped_guard", "return a.pop(b, None)", ({}, 0)),
        ("StopIteration", "dropped_guard", "return next(a, b)", (iter([]), 0)),
        ("UnboundLocalError", "dropped_statement", "c = 0\nif a:\n    c = b\nreturn c", (0, 0)),
        ("RecursionError", "dropped_guard", "if not a:\n    return b\nreturn f(a - 1, b)", (1, 0)),
        (
            "ValueError",
            "wrong_exception_handling",
            "try:\n    return int(a)\nexcept ValueError:\n    return b",
            ("x", 0),
        ),
    ],
)
def test_an_aimed_bug_causes_its_symptom(aim, bug_class, body, arguments):
    def call(source):
        exec(source, names := {})
        return names["f"](*arguments)

    source = f"def f(a, b):\n{textwrap.indent(body, '    ')}\n".encode()
    call(source)
    aimed = [m for m in mutations(source, 0) if (m.bug_class, m.aim) == (bug_class, aim)]
    with pytest.raises(getattr(builtins, aim)):
        call(aimed[0].apply(source))


@pytest.mark.parametrize(
    ("source", "bug_class"),
    [
        ("import log\ndef f(a):\n    log.note(a)\n    return a\n", "dropped_statement"),
        ("def f(a):\n    return g(a,\n             a)\n", "missing_return"),
        (f"def f(a):\n    return {'a' * 62} in a\n", "wrong_comparison"),
        ('def f(a):\n    """Sorts."""\n    a.sort()\n', "dropped_statement"),
    ],
    ids=["an unused import", "a lost alignment", "the longest line", "an empty function"],
)
def test_a_bug_that_would_leave_a_tell_is_not_offered(source, bug_class):
    assert bug_class not in {m.bug_class for m in mutations(source.encode(), 0)}


def test_no_bug_in_a_real_module_adds_blank_lines_or_trailing_space():
    source = Path(textwrap.__file__).read_bytes()
    found = list(mutations(source, 1))
    assert len(found) > 200
    for mutation in found:
        changed = mutation.apply(source)
        assert parse(changed), mutation
        for tell in (b" \n", b"\n\n\n", b":\n\n"):
            assert changed.count(tell) <= source.count(tell), mutation
