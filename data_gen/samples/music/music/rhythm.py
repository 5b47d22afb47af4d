"""Work with beats, bars and tempo."""


def dotted_length(beats: float, dots: int) -> float:
    length = beats
    for _ in range(dots):
        beats /= 2
        length += beats
    return length


def is_compound_time(signature: str) -> bool:
    count = int(signature.split("/")[0])
    return count > 3 and count % 3 == 0


def closing_rest(notes: list[float], per_bar: int) -> float:
    played = sum(notes) % per_bar
    return per_bar - played if played else 0


def tap_tempo(taps: list[int]) -> int:
    if len(taps) < 2:
        raise ValueError("tap at least twice")
    elapsed = taps[-1] - taps[0]
    return round(60000 * (len(taps) - 1) / elapsed)


def click_track(bars: int, per_bar: int) -> str:
    bar = "X" + "x" * (per_bar - 1)
    return "|".join([bar] * bars)
