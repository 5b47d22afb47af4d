"""Which changes to a test only add to it."""

import pytest

from fixloop.judge.additions import extends
from fixloop.source.parsing import parse_python

TEST = "def test_a():\n    assert f(1) == 2\n"


@pytest.mark.parametrize(
    ("added", "is_addition"),
    [
        ("assert f(2) == 3", True),
        ("def rows(): yield 1", True),
        ("yield", False),
        ("yield from ()", False),
        ("if False: yield", False),
    ],
)
def test_a_line_that_makes_the_test_a_generator_is_no_addition(added, is_addition):
    old, new = (parse_python(source).body for source in (TEST, f"{TEST}    {added}\n"))
    assert extends(old, new) == is_addition
