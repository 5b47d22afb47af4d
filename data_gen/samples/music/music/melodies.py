"""Change and describe lists of MIDI pitches."""

from itertools import pairwise


def transpose(melody: list[int], semitones: int) -> list[int]:
    shifted = [pitch + semitones for pitch in melody]
    if any(not 0 <= pitch <= 127 for pitch in shifted):
        raise ValueError("pitch out of range")
    return shifted


def can_sing(melody: list[int], low: int, high: int) -> bool:
    if not melody:
        return True
    return min(melody) >= low and max(melody) <= high


def contour(melody: list[int]) -> str:
    moves = ""
    for before, after in pairwise(melody):
        if after == before:
            moves += "r"
        else:
            moves += "u" if after > before else "d"
    return moves


def count_leaps(melody: list[int]) -> int:
    return sum(abs(after - before) > 2 for before, after in pairwise(melody))


def tie_notes(melody: list[int]) -> list[tuple]:
    tied = []
    for pitch in melody:
        if tied and tied[-1][0] == pitch:
            tied[-1] = (pitch, tied[-1][1] + 1)
        else:
            tied.append((pitch, 1))
    return tied
