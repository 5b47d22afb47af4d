import pytest

from music.rhythm import (
    click_track,
    closing_rest,
    dotted_length,
    is_compound_time,
    tap_tempo,
)


def test_dotted_length():
    assert dotted_length(2, 1) == 3
    assert dotted_length(1, 2) == 1.75
    assert dotted_length(2, 0) == 2


def test_is_compound_time():
    assert is_compound_time("6/8") is True
    assert is_compound_time("3/4") is False
    assert is_compound_time("4/4") is False


def test_closing_rest():
    assert closing_rest([2, 2, 1.5], 4) == 2.5
    assert closing_rest([1, 2], 3) == 0


def test_tap_tempo():
    assert tap_tempo([100, 590, 1100]) == 120
    assert tap_tempo([0, 1000]) == 60
    with pytest.raises(ValueError):
        tap_tempo([100])


def test_click_track():
    assert click_track(2, 3) == "Xxx|Xxx"
    assert click_track(1, 1) == "X"
    assert click_track(0, 4) == ""
