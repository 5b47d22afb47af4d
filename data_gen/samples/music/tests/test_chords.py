from music.chords import (
    arpeggio,
    chord_quality,
    in_major_key,
    invert_chord,
    triad,
)


def test_triad():
    assert triad(60, False) == [60, 64, 67]
    assert triad(57, True) == [57, 60, 64]


def test_invert_chord():
    assert invert_chord([60, 64, 67]) == [64, 67, 72]
    assert invert_chord([76, 60]) == [72, 76]
    assert invert_chord([60]) == [72]


def test_chord_quality():
    assert chord_quality([60, 64, 67]) == "major"
    assert chord_quality([64, 57, 60]) == "minor"
    assert chord_quality([59, 62, 65]) == "diminished"
    assert chord_quality([60, 62, 67]) == "other"


def test_in_major_key():
    assert in_major_key([62, 66, 69], 67) is True
    assert in_major_key([62, 66, 69], 60) is False
    assert in_major_key([], 60) is True


def test_arpeggio():
    assert arpeggio([60, 67], 2) == [60, 67, 72, 79]
    assert arpeggio([60, 67], 0) == []
