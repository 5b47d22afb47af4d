"""Build chords from MIDI pitches."""


def triad(root: int, minor: bool) -> list[int]:
    """Build a major or minor chord on a root."""
    third = 3 if minor else 4
    return [root, root + third, root + 7]


def invert_chord(chord: list[int]) -> list[int]:
    """Move the lowest note up an octave."""
    lowest, *upper = sorted(chord)
    return sorted([*upper, lowest + 12])


def chord_quality(chord: list[int]) -> str:
    """Name the kind of a triad in root position."""
    root, third, fifth = sorted(chord)
    shape = (third - root, fifth - third)
    names = {(4, 3): "major", (3, 4): "minor", (3, 3): "diminished"}
    return names.get(shape, "other")


def in_major_key(chord: list[int], tonic: int) -> bool:
    """Say whether every note belongs to a major scale."""
    scale = (0, 2, 4, 5, 7, 9, 11)
    return all((pitch - tonic) % 12 in scale for pitch in chord)


def arpeggio(chord: list[int], octaves: int) -> list[int]:
    """Play a chord note by note, rising through the octaves."""
    notes = []
    for octave in range(octaves):
        for pitch in chord:
            notes.append(pitch + 12 * octave)
    return notes
