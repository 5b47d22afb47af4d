"""Name and tune MIDI pitches, where middle C is 60."""

NAMES = ["C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B"]


def note_name(pitch: int) -> str:
    octave, step = divmod(pitch, 12)
    return f"{NAMES[step]}{octave - 1}"


def note_pitch(name: str, octave: int) -> int:
    if name not in NAMES:
        raise ValueError("unknown note")
    return (octave + 1) * 12 + NAMES.index(name)


def frequency(pitch: int, tuning: int = 440) -> float:
    octaves = (pitch - 69) / 12
    return round(tuning * 2**octaves, 1)


def is_black_key(pitch: int) -> bool:
    name = NAMES[pitch % 12]
    return name.endswith("#")


def fret_for(pitch: int, string: int, frets: int) -> int | None:
    fret = pitch - string
    if fret < 0 or fret > frets:
        return None
    return fret
