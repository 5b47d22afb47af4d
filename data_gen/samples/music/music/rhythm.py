"""Work with beats, bars and tempo."""


def dotted_length(beats: float, dots: int) -> float:
    """Lengthen a note, each dot adding half of the last part."""
    length = beats
    for _ in range(dots):
        beats /= 2
        length += beats
    return length


def is_compound_time(signature: str) -> bool:
    """Say whether a signature such as 6/8 has beats in threes."""
    count = int(signature.split("/")[0])
    return count > 3 and count % 3 == 0


def closing_rest(notes: list[float], per_bar: int) -> float:
    """Return the beats of silence that complete the last bar."""
    played = sum(notes) % per_bar
    return per_bar - played if played else 0


def tap_tempo(taps: list[int]) -> int:
    """Turn the times of taps, in milliseconds, into a tempo."""
    if len(taps) < 2:
        raise ValueError("tap at least twice")
    elapsed = taps[-1] - taps[0]
    return round(60000 * (len(taps) - 1) / elapsed)


def click_track(bars: int, per_bar: int) -> str:
    """Draw a metronome's clicks, stressing each first beat."""
    bar = "X" + "x" * (per_bar - 1)
    return "|".join([bar] * bars)
