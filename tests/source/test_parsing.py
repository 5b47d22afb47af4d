"""Source that fixloop's own Python cannot parse: newer syntax, or too deep a nesting."""

import ast
import subprocess

import pytest

from fixloop.data_gen.injection.mutation import mutations
from fixloop.judge.tamper import tampering
from fixloop.runtime.pytest_modules import is_pytest_module
from fixloop.source.parsing import parse_python
from fixloop.source.pythons import installed, minor
from fixloop.source.syntax import parse
from fixloop.tasks.task import AnswerKey
from support.calc import tree_of

NEWEST = max(installed(), key=minor)
SOURCE = r'''"""Doc."""
from __future__ import annotations
type Json[V] = V | list[Json[V]]
class Box[T, *Ts]:
    def first[U, **P](self, rows: list[U]) -> U:
        return rows[0] if len(rows) > 1 else T.__name__
def label(row):
    return f"{row["é"]!r:>{2 + 3}} {"\n".join(row)}" + f"{row["é"]}" * (1 + 1)
def test_it():
    print(label({"é": 1, "b": 2j}), Box[int, str]().first([]), Json.__value__, b"\0", ...)
'''
needs_newer = pytest.mark.skipif(minor(NEWEST) < 12, reason="No Python 3.12 or later is installed.")


@needs_newer
def test_its_tree_unparses_to_code_that_does_the_same():
    before, after = (
        subprocess.check_output([installed()[NEWEST], "-c", f"{text}\ntest_it()"])
        for text in (SOURCE, ast.unparse(parse_python(SOURCE)))
    )
    assert before == after and b" T " in before


@needs_newer
def test_it_gets_bugs_is_run_by_pytest_and_may_gain_a_test():
    bugs = {bug.apply(SOURCE.encode()).decode() for bug in mutations(SOURCE.encode(), 0)}
    assert {SOURCE.replace("> 1", ">= 1"), SOURCE.replace("(1 + 1)", "(1 - 1)")} <= bugs
    assert is_pytest_module(SOURCE)
    old, new = (tree_of({"test_a.py": SOURCE + more}) for more in ("", "def test_b(): label({})"))
    assert not tampering(old, new, AnswerKey("", {}, (), ()), ())


def test_what_no_python_parses_is_a_syntax_error():
    with pytest.raises(SyntaxError, match="never closed"):
        parse_python("x = (")


def test_source_that_fills_the_parsers_stack_is_a_syntax_error():
    assert parse("x = " + "-" * 6000 + "1") is None
    with pytest.raises(SyntaxError):
        parse_python("x = " + "[1," * 190 + "1 1" + "]" * 190)
