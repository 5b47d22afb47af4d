import pytest

from music.notes import (
    frequency,
    fret_for,
    is_black_key,
    note_name,
    note_pitch,
)


def test_note_name():
    assert note_name(60) == "C4"
    assert note_name(59) == "B3"
    assert note_name(0) == "C-1"


def test_note_pitch():
    assert note_pitch("A", 4) == 69
    assert note_pitch("C", -1) == 0
    with pytest.raises(ValueError):
        note_pitch("H", 4)


def test_frequency():
    assert frequency(69) == 440
    assert frequency(60) == 261.6
    assert frequency(81, 415) == 830


def test_is_black_key():
    assert is_black_key(61) is True
    assert is_black_key(60) is False


@pytest.mark.parametrize(
    "pitch, expected",
    [(39, None), (40, 0), (52, 12), (53, None)],
)
def test_fret_for(pitch, expected):
    assert fret_for(pitch, 40, 12) == expected
