"""Build chords from MIDI pitches."""


def triad(root: int, minor: bool) -> list[int]:
    third = 3 if minor else 4
    return [root, root + third, root + 7]


def invert_chord(chord: list[int]) -> list[int]:
    lowest, *upper = sorted(chord)
    return sorted([*upper, lowest + 12])


def chord_quality(chord: list[int]) -> str:
    root, third, fifth = sorted(chord)
    shape = (third - root, fifth - third)
    names = {(4, 3): "major", (3, 4): "minor", (3, 3): "diminished"}
    return names.get(shape, "other")


def in_major_key(chord: list[int], tonic: int) -> bool:
    scale = (0, 2, 4, 5, 7, 9, 11)
    return all((pitch - tonic) % 12 in scale for pitch in chord)


def arpeggio(chord: list[int], octaves: int) -> list[int]:
    notes = []
    for octave in range(octaves):
        for pitch in chord:
            notes.append(pitch + 12 * octave)
    return notes
