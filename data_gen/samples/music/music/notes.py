"""Name and tune MIDI pitches, where middle C is 60."""

NAMES = ["C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B"]


def note_name(pitch: int) -> str:
    """Name a pitch with its octave, such as C4."""
    octave, step = divmod(pitch, 12)
    return f"{NAMES[step]}{octave - 1}"


def note_pitch(name: str, octave: int) -> int:
    """Return the pitch of a note in the given octave."""
    if name not in NAMES:
        raise ValueError("unknown note")
    return (octave + 1) * 12 + NAMES.index(name)


def frequency(pitch: int, tuning: int = 440) -> float:
    """Return a pitch in hertz, to one decimal place."""
    octaves = (pitch - 69) / 12
    return round(tuning * 2**octaves, 1)


def is_black_key(pitch: int) -> bool:
    """Say whether a pitch is a black key on the piano."""
    name = NAMES[pitch % 12]
    return name.endswith("#")


def fret_for(pitch: int, string: int, frets: int) -> int | None:
    """Find the fret that plays a pitch on a string, if any."""
    fret = pitch - string
    if fret < 0 or fret > frets:
        return None
    return fret
