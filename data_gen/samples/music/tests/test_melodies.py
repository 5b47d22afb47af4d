import pytest

from music.melodies import (
    can_sing,
    contour,
    count_leaps,
    tie_notes,
    transpose,
)


def test_transpose():
    assert transpose([60, 64], -2) == [58, 62]
    assert transpose([0, 127], 0) == [0, 127]
    with pytest.raises(ValueError):
        transpose([60, 127], 1)


def test_can_sing():
    assert can_sing([60, 72], 60, 72) is True
    assert can_sing([59, 65], 60, 72) is False
    assert can_sing([65, 73], 60, 72) is False
    assert can_sing([], 60, 72) is True


def test_contour():
    assert contour([60, 60, 67, 65]) == "rud"
    assert contour([60]) == ""


def test_count_leaps():
    assert count_leaps([60, 63, 56]) == 2
    assert count_leaps([60, 62, 61]) == 0


def test_tie_notes():
    assert tie_notes([60, 60, 62, 60]) == [(60, 2), (62, 1), (60, 1)]
    assert tie_notes([]) == []
