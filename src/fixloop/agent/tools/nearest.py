"""Finds the lines of a file that an agent most likely meant by a text that is not in it."""

import re
from difflib import SequenceMatcher, get_close_matches

_COMPARED = 200
"""The characters of a line that count. Comparing takes quadratic time."""
_LINES, _PLACES = 40, 50


def nearest(lines: list[str], text: str) -> range | None:
    """The numbers of the run of lines that is most like the text, if any is close."""
    wanted = [_bare(re.sub(r"^ *\d+:", "", line)) for line in text.strip("\n").split("\n")[:_LINES]]
    bare = [*map(_bare, lines)]
    anchor = max(wanted, key=len)
    if not anchor:
        return None
    alike = get_close_matches(anchor, {*bare}, n=5) + [line for line in bare if anchor in line][:5]
    # The likest first, so that the limit on places drops the least likely.
    places = [at for line in dict.fromkeys(alike) for at, own in enumerate(bare) if own == line]
    starts = [max(at - wanted.index(anchor), 0) for at in places[:_PLACES]]

    def likeness(start: int) -> float:
        pairs = zip(wanted, bare[start : start + len(wanted)], strict=False)
        return sum(SequenceMatcher(None, a, b, autojunk=False).ratio() for a, b in pairs)

    if not starts:
        return None
    start = max(starts, key=likeness)
    return range(start + 1, min(start + len(wanted), len(lines)) + 1)


def _bare(line: str) -> str:
    return line.strip()[:_COMPARED]
