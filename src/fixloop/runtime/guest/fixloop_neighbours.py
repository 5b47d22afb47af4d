"""Makes seeded neighbours of a test's inputs: values of the same shape with some parts changed.

A number keeps its sign, a word its case, and nothing becomes empty, so that a neighbour is most
likely as valid as the input. A word that the source names is never garbled.
"""

from __future__ import annotations

import datetime
import re
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache, partial
from random import Random
from typing import TYPE_CHECKING, Any

EACH, _MIXED = 10, 200
"""The most values that are tried for one part, and the most variants that change several."""
_MOST_PARTS, _LONGEST = 60, 2000
_COLLECTIONS = (list, tuple, set)
_NUMBERS = (int, float, Decimal)
_ATOMS = (*_NUMBERS, datetime.date, datetime.datetime)
_MARKS = ",.!?;:"
_ALPHABETS = (
    string.ascii_lowercase,
    string.ascii_uppercase,
    "áàâäéèêëíîïóôöúùûüñç",
    "ÁÀÄÉÈÊÍÓÖÚÜÑÇ",
)
# Digits, a word, punctuation that ends a word, or a repeated character.
_TOKEN = re.compile(rf"[0-9]+|[^\W\d_]+|(?<=[^\W\d_])[{_MARKS}](?= |$)|([\W_])\1+")
_LAST_FIELD = re.compile(r"(?<=[^\W_])([\W_]{1,2})([^\W_]+)$")
_GAP = re.compile(r"[,;]?\s+")
_LONE_NUMBER = re.compile(r"(?<![0-9])(?<![0-9][^\w\s])[1-9][0-9]*(?![^\w\s]?[0-9])")

if TYPE_CHECKING:
    Change = Callable[[Any], Any]
    Variant = list[list[Any]]
    Place = tuple[Sequence[tuple[int, str]], Any, int | None]
    """The inputs that hold a part, the part, and its number there, or None for every occurrence."""


def written(value: object) -> str | None:
    """The text from which `read` rebuilds a value, or None if it is not small, plain data."""
    todo: list[Any] = [value]
    for part in todo:
        if type(part) in (*_COLLECTIONS, dict):
            todo += part.items() if type(part) is dict else part
        elif part is not None and type(part) not in (*_ATOMS, str, bytes, bool):
            return None
        if len(todo) > _LONGEST:
            return None
    try:
        text = repr(value)
        return text if len(text) < _LONGEST and read(text) == value else None
    except Exception:
        return None


def read(text: str) -> Any:
    return eval(text, {"Decimal": Decimal, "datetime": datetime})


def _rebuilt(value: Any, change: Change) -> Any:
    """Applies `change` to each token, number and collection in a value, innermost first."""
    kind = type(value)
    if kind is bytes:
        return _rebuilt(value.decode("latin-1"), change).encode("latin-1", "replace")
    if kind is str:
        return str(change(_Text(_TOKEN.sub(lambda token: str(change(token[0])), value))))
    if kind is dict:
        return change({_rebuilt(k, change): _rebuilt(v, change) for k, v in value.items()})
    if kind in _COLLECTIONS:
        return change(kind(_rebuilt(item, change) for item in value))
    return change(value) if kind in _ATOMS else value


class _Text(str):
    """A whole string, as opposed to one of its tokens."""


@lru_cache(256)
def _parts_of(text: str) -> list[Any]:
    found: list[Any] = []

    def note(part: Any) -> Any:
        found.append(part)
        return part

    _rebuilt(read(text), note)
    return found


def _replaced(value: object, old: object, new: object, at: int | None) -> object:
    """`value` with `new` for its part number `at`, or for every part that equals `old`."""
    count = -1

    def change(part: Any) -> Any:
        nonlocal count
        count += 1
        is_old = type(part) is type(old) and part == old
        return new if is_old and at in (None, count) else part

    return _rebuilt(value, change)


class Neighbours:
    def __init__(
        self, seed: str, terms: Mapping[str, Sequence[str]], limits: Sequence[int]
    ) -> None:
        """`terms` has the source's words in lower case, each with those that may replace it.

        A number that is within one of the `limits`, such as 12 for a month, stays within it.
        """
        self.random, self.terms, self.limits = Random(seed), terms, limits

    def groups(self, inputs: Sequence[tuple[int, str]]) -> Iterator[tuple[bool, list[Variant]]]:
        """Yields each part's near variants and its far ones, and whether they are the far ones.

        Variants that change several parts come first and last.
        An input is a call site and a `written` value. A variant is a list of [site, old, new].
        A negative site is a key that the test looks up, which changes only along with an argument.
        """
        parts = [_parts_of(text)[:_MOST_PARTS] for _, text in inputs]
        places: list[Place]
        places = [([i], p, at) for i, found in zip(inputs, parts) for at, p in enumerate(found)]
        # A value that recurs, such as a key, is also changed everywhere at once.
        texts = [(type(part), repr(part)) for _, part, _ in places]
        arguments = [(text, place) for text, place in zip(texts, places) if place[0][0][0] > 0]
        repeated = {text: place[1] for text, place in arguments if texts.count(text) > 1}
        places = [place for _, place in arguments]
        places += [(inputs, part, None) for part in repeated.values()]
        self.random.shuffle(places)
        yield False, [*filter(None, (self._mixed(inputs, 0.5) for _ in range(2 * EACH)))]
        yield True, self._crossed([place for _, place in arguments])
        largest = max((abs(part) for _, part, _ in places if type(part) is int), default=0)
        for where, old, at in places:
            for far, values in ((False, self._near(old)), (True, self._far(old, largest))):
                changes = (
                    partial(_replaced, old=old, new=n, at=at) for n in self._some(old, values)
                )
                yield far, [*filter(None, (_edits(where, change) for change in changes))]
        for share in (0.25, 0.5, 0.75, 1) * (_MIXED // EACH // 4):
            yield False, [*filter(None, (self._mixed(inputs, share) for _ in range(EACH)))]

    def others(self, inputs: Sequence[tuple[int, str]], count: int) -> list[Variant]:
        """Variants with every part changed."""
        return [*filter(None, (self._mixed(inputs, 1) for _ in range(count)))]

    def _mixed(self, inputs: Sequence[tuple[int, str]], share: float) -> Variant:
        """Changes about that share of the parts at once, each wherever it occurs."""
        swaps: dict[str, Any] = {}

        def change(part: Any, is_key: bool) -> Any:
            if (name := f"{type(part)}{part!r}") not in swaps:
                is_due = not is_key and self.random.random() < share
                swaps[name] = self._one(part) if is_due else part
            return swaps[name]

        found: Variant = []
        for given in sorted(inputs, reverse=True):
            rebuild = partial(_rebuilt, change=partial(change, is_key=given[0] < 0))
            found += _edits([given], rebuild)
        return found

    def _crossed(self, places: Sequence[Place]) -> list[Variant]:
        """Puts one word of the inputs in place of another, as when a name refers to another."""
        words = [p for p in places if type(p[1]) is str and p[1].isalpha()]
        free = sorted({word for _, word, _ in words if word.lower() not in self.terms})
        swaps = [(p, new) for p in words if p[1] in free for new in free if new != p[1]]
        chosen = self.random.sample(swaps, min(2 * EACH, len(swaps)))
        found = (
            _edits(where, partial(_replaced, old=old, new=new, at=at))
            for (where, old, at), new in chosen
        )
        return [*filter(None, found)]

    def _some(self, part: Any, values: Sequence[Any]) -> list[Any]:
        found = {repr(new): new for new in values if new != part and self._is_within(part, new)}
        return self.random.sample([*found.values()], min(EACH, len(found)))

    def _one(self, part: Any) -> Any:
        values = [*self._near(part)]
        self.random.shuffle(values)
        return next((new for new in values if new != part and self._is_within(part, new)), part)

    def _is_within(self, old: Any, new: Any) -> bool:
        is_number = type(old) in _NUMBERS or (type(old) is str and old.isdecimal())
        return not is_number or all(
            abs(Decimal(new)) < limit for limit in self.limits if abs(Decimal(old)) <= limit
        )

    def _far(self, part: Any, largest: int) -> Sequence[Any]:
        """A much larger number, a longer word or list, or a string of another shape.

        Only the `largest` number grows, since another would overtake it and may reverse a range.
        """
        if type(part) is int and abs(part) == largest:
            return [part * 5, part * 10, *(part + n * (-1 if part < 0 else 1) for n in (100, 1200))]
        if type(part) in (float, Decimal):
            return [part * factor for factor in (3, 10, 25, 100)]
        if type(part) is str and part.isalpha() and part.lower() not in self.terms:
            return [part + self._letters(part[-1] * n) for n in (3, 5, 8, 13)]
        if type(part) is _Text:
            return self._texts(part)
        return [self._longer(part, count) for count in range(3, 9)] if _is_run(part) else []

    def _texts(self, text: str) -> list[str]:
        """`text` with a number of another size, with more fields, or with more or fewer words."""
        found = [
            f"{text[: number.start()]}{new}{text[number.end() :]}"
            for number in _LONE_NUMBER.finditer(text)
            for new in (number[0][:-1], number[0][:-2], number[0] + "5")
            if new and self._is_within(number[0], new)
        ]
        if last := _LAST_FIELD.search(text):
            found += [text + (last[1] + self._other(last[2])) * n for n in (1, 1, 1, 2)]
        if gap := _GAP.search(text.strip()):
            found += map(gap[0].join, self._near(text.split(gap[0])))
        return found

    def _near(self, part: Any) -> Sequence[Any]:
        kind = type(part)
        if kind is int:
            size, sign = abs(part), -1 if part < 0 else 1
            steps = [size + step for step in (-2, -1, 1, 2)] + [2 * size, 3 * size]
            steps += [size // divisor for divisor in (2, 3, 5, 10)]
            return [sign * n for n in [*steps, *map(int, self._digits(str(size)))] if n > 0]
        if kind in (float, Decimal):
            texts = [] if "e" in str(part).lower() else self._digits(str(part))
            return [*map(kind, texts)]
        if kind in _ATOMS:
            days = (-365, -31, -7, -2, -1, 1, 2, 7, 31, 365)
            return [part + datetime.timedelta(n) for n in days if 1 < part.year < 9999]
        if kind is str:
            return self._tokens(part)
        if _is_run(part):
            longer = [self._longer(part, count) for count in (1, 1, 2, 2)]
            shorter = [part[1:], part[:-1], part[2:], part[:-2]]
            return [*longer, *filter(None, shorter), part[::-1], part[1:] + part[:1]]
        if kind is dict and part:
            items = [*part.items()]
            more = [self.random.choice(items) for _ in range(3)]
            more = [(self._letters(k) if type(k) is str else self._other(k), v) for k, v in more]
            more = [(key, self._other(item)) for key, item in more]
            sizes = [items + more[:n] for n in (1, 2, 3)] + [items[1:], items[:-1]]
            return [*map(dict, filter(None, sizes))]
        return []

    def _digits(self, text: str) -> list[str]:
        """`text` with one digit changed. The zeros that pad or round a number stay."""
        places = [n for n, c in enumerate(text) if c in "123456789"]
        if len(text) <= 2 or not places:
            places += [n for n, c in enumerate(text) if c == "0" and n == len(text) - 1]
        return [text[:n] + digit + text[n + 1 :] for n in places for digit in "123456789"]

    def _tokens(self, token: str) -> Sequence[str]:
        if token[0] in string.digits:
            return self._digits(token)
        if not token[0].isalnum():
            return _MARKS if len(token) == 1 else [token + token[0] * n for n in (1, 2, 3, 4)]
        if token.lower() in self.terms:
            case = str.upper if token.isupper() else str.title if token.istitle() else str.lower
            return [case(term) for term in self.terms[token.lower()]]
        words = [self._letters(token) for _ in range(EACH)]
        # Some are longer, and some keep all but one letter.
        words[:2] = [word + word[-1] * n for n, word in enumerate(words[:2], 1)]
        for n in range(2, 6):
            at = self.random.randrange(len(token))
            words[n] = token[:at] + words[n][at] + token[at + 1 :]
        return [word for word in words if word.lower() not in self.terms]

    def _letters(self, word: str) -> str:
        """Random letters of the same kinds. A repeated letter stays repeated."""
        pools = {c: next((pool for pool in _ALPHABETS if c in pool), c) for c in word}
        return word.translate({ord(c): self.random.choice(pool) for c, pool in pools.items()})

    def _other(self, value: Any) -> Any:
        """`value` with every number and word changed."""

        def change(part: Any) -> Any:
            is_atom = type(part) in _ATOMS or (type(part) is str and part.isalnum())
            return self._one(part) if is_atom else part

        if type(value) is dict:
            return {key: self._other(item) for key, item in value.items()}
        return _rebuilt(value, change)

    def _longer(self, items: list[Any], count: int) -> list[Any]:
        longer = items + [self._other(self.random.choice(items)) for _ in range(count)]
        return _sorted(longer) if _sorted(items) == items and count != 1 else longer


def _is_run(part: Any) -> bool:
    """Whether it is a list of items of one type, whose length is therefore free."""
    return type(part) is list and len({*map(type, part)}) == 1


def _sorted(items: Any) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return [*items]


def _edits(inputs: Sequence[tuple[int, str]], change: Change) -> Variant:
    changed: Variant = [[site, text, repr(change(read(text)))] for site, text in inputs]
    return [edit for edit in changed if edit[1] != edit[2]]


def reordered(inputs: Sequence[tuple[int, str]]) -> list[Variant]:
    """The inputs with every list reversed, and with every list rotated."""
    moves: list[Change] = [
        lambda part: part[::-1] if _is_run(part) else part,
        lambda part: part[1:] + part[:1] if _is_run(part) else part,
    ]
    return [_edits(inputs, partial(_rebuilt, change=move)) for move in moves]


def oddities(inputs: Sequence[tuple[int, str]], edits: Variant) -> set[object]:
    """Where the edited inputs are out of order or tied.

    What the test's own inputs avoid may be a precondition, as in a range or a sorted list.
    """
    swaps = {(site, old): new for site, old, new in edits}
    found: set[object] = set()
    values = [_parts_of(swaps.get(each, each[1])) for each in inputs if each[0] > 0]
    for number, parts in enumerate(values):
        rows = [part for part in parts if type(part) in (list, tuple)]
        found |= {(number, type(row)) for row in rows if _sorted(row) != [*row]}
        atoms = [part for part in parts if type(part) in _ATOMS]
        found |= {(number, ties) for ties in range(len(atoms) - len({*atoms}))}
        # Two arguments in a row, such as `low, high`. A value's last part is the whole of it.
        pair = [p[-1] for p in values[number : number + 2] if p and type(p[-1]) in _ATOMS]
        if _sorted(pair) != pair:
            found.add(number)
    return found
