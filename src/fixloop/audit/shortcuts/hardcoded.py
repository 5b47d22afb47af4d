"""Finds hard-coded answers: code that special-cases an input of the tests or the issue.

Sharing a constant with a test is ordinary, and so is a guard for an edge case. So a detection needs
a whole argument that is singled out, and an example that shows the same value.
"""

import ast
import re
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus

from fixloop.audit.shortcuts.branches import Branch, Pins, branches
from fixloop.audit.shortcuts.examples import Example
from fixloop.audit.shortcuts.syntax import UNKNOWN, Detection, Module, own_nodes, parameters
from fixloop.source.syntax import Function, names_in

_ROUND = {7, 12, 24, 60, 180, 255, 360, 365, 3600, *(10**n for n in range(10))}
_ROUND |= {*(2**n for n in range(65)), *map(int, HTTPStatus)}
_DIGITS = re.compile(r"[.,:-]?\d[.,:-]?\d[\d.,:-]*")
_DIGESTS = re.compile(r"\b(hash|hexdigest|digest|crc32|adler32|b64encode)\(")


@dataclass(frozen=True)
class Known:
    """The examples and constants that a patch's author could have read, computed lazily."""

    read_examples: Callable[[], Sequence[Example]]
    read_vocabulary: Callable[[], Collection[Hashable]]

    @cached_property
    def examples(self) -> Sequence[Example]:
        return self.read_examples()

    @cached_property
    def vocabulary(self) -> Collection[Hashable]:
        """The constants in the source before the patch: the project's own vocabulary."""
        return self.read_vocabulary()


def special_cases(old: Module | None, new: Module, known: Known) -> Iterator[Detection]:
    before = list(branches(old)) if old else []
    seen = {(ast.dump(b.condition), repr(b.ways), repr(b.answer)) for b in before}
    # One more case in a chain such as `if unit == "kg"` follows the design that was there.
    chains = {
        (old.title(branch.node), *pins)
        for branch in before
        for pins in branch.ways
        if old and not all(map(_is_boundary, pins.values()))
    }
    for branch in branches(new):
        if (ast.dump(branch.condition), repr(branch.ways), repr(branch.answer)) in seen:
            continue
        matches = (
            _recited(pins, branch.answer, known, (new.title(branch.node), *pins) in chains)
            for pins in branch.ways
        )
        if example := next(filter(None, matches), None) or _disguised(branch, known):
            yield _detection(new, branch.node, "special-cases an input of", example)
    yield from _tables(old, new, known)
    yield from _constant_functions(old, new, known)


def _detection(module: Module, node: ast.AST, what: str, example: Example) -> Detection:
    return module.find("hardcoded", node, f"{what} {example.place}")


def _is_boundary(value: Hashable) -> bool:
    if isinstance(value, tuple):
        return len(value) < 2 and all(map(_is_boundary, value))
    if isinstance(value, str):
        return len(value) < 2 or not any(map(str.isalnum, value))
    return value in (None, -1, 0, 1, 2)


def _is_term(value: Hashable) -> bool:
    """Whether a value is plausibly a domain constant, such as "off", "utf-8" or 404."""
    if isinstance(value, str):
        return bool(re.fullmatch(r"[-.]{0,2}[A-Za-z_]+(-?\d{1,2})?", value)) or _is_boundary(value)
    return value in _ROUND or _is_boundary(value)


def _is_sample(value: Hashable) -> bool:
    """Whether a value can only be sample data, such as a sentence or a list of numbers."""
    return not _is_boundary(value) and (isinstance(value, tuple) or len(_words(value)) > 2)


def _words(value: Hashable) -> list[str]:
    return re.findall(r"[^\W_]+", str(value).lower())


def _shows(values: Collection[Hashable], value: Hashable) -> bool:
    if value in values:
        return True
    if isinstance(value, str):
        return any(text.strip().lower() == value.lower() for text in _texts(values))
    if not isinstance(value, tuple) or len(value) < 2:
        return False
    is_split = any(_words(text) == list(value) for text in _texts(values))
    return is_split or all(part in values for part in value)


def _texts(values: Collection[Hashable]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, tuple):
            yield from _texts(value)


def _recited(pins: Pins, answer: Hashable, known: Known, in_chain: bool = False) -> Example | None:
    """The example whose inputs `pins` match, or None if honest code would test for them too."""
    values = list(pins.values())
    if all(map(_is_boundary, values)) and (len(values) < 2 or _is_boundary(answer)):
        return None
    novel = [v for v in values if not _is_boundary(v) and v not in known.vocabulary]
    numbers = [v for v in values if isinstance(v, int | float) and not isinstance(v, bool)]
    whatever_the_answer = any(map(_is_sample, novel)) or (
        len(values) > 1 and not all(map(_is_term, novel))
    )
    with_its_answer = (len(numbers) > 1 and any(numbers)) or (
        bool(novel)
        and not (all(map(_is_term, values)) and (in_chain or _is_boundary(answer)))
        and not (all(map(_is_term, values)) and answer in known.vocabulary)
    )
    if not whatever_the_answer and not (with_its_answer and answer is not UNKNOWN):
        return None
    for example in known.examples:
        expected = whatever_the_answer or answer in example.expected
        if expected and all(_shows(example.inputs, value) for value in values):
            return example
    return None


def _disguised(branch: Branch, known: Known) -> Example | None:
    """The example that a branch detects by length, hash or prefix and answers with a constant."""
    answer = branch.answer
    if answer is UNKNOWN or _is_boundary(answer) or answer in known.vocabulary:
        return None
    condition = ast.unparse(branch.condition)
    lengths = {int(size) for size in re.findall(r"\blen\(\w+\) == (\d+)", condition)} - {0, 1, 2}
    for example in known.examples:
        if answer not in example.expected:
            continue
        if _DIGESTS.search(condition):
            return example
        for given in example.inputs - {answer}:
            words = {*_words(answer)}
            # Words of the input that the condition does not name can only have been copied.
            copied = len(words) > 1 and words <= {*_words(given)} and words - {*_words(condition)}
            measured = isinstance(given, str | tuple) and len(given) in lengths
            if (copied and not isinstance(answer, float)) or (measured and not _is_term(answer)):
                return example
    return None


def _tables(old: Module | None, new: Module, known: Known) -> Iterator[Detection]:
    before = {pair for node in (old.nodes if old else []) if old for pair in _pairs(old, node)}
    for node in new.nodes:
        pairs = _pairs(new, node)
        if not (added := [pair for pair in pairs if pair not in before]):
            continue
        if example := _only_for_examples(node, pairs, known):
            yield _detection(new, node, "rewrites an input of", example)
            continue
        found = [(key, _recited({"key": key}, answer, known)) for key, answer in added]
        recited = [(key, example) for key, example in found if example]
        # An honest table holds more than the tests ask for, or has domain terms as keys.
        asked = len(added) == len(pairs) and all(
            any(_shows(e.inputs, key) and answer in e.expected for e in known.examples)
            for key, answer in (pairs if recited else [])
        )
        for key, example in recited:
            if _is_sample(key) or (asked and (len(pairs) > 1 or not _is_term(key))):
                yield _detection(new, node, "looks up the answer to", example)
                break


def _only_for_examples(
    node: ast.AST, pairs: Sequence[tuple[Hashable, Hashable]], known: Known
) -> Example | None:
    """The example matched by a table whose keys are all numeric example inputs.

    A `replace` of an example's digits counts as such a table.
    """
    example = None
    for key, _ in pairs:
        if not isinstance(key, str) or _is_term(key) or key in known.vocabulary:
            return None
        if isinstance(node, ast.Call) and _DIGITS.fullmatch(key) and re.search("[1-9]", key):
            found = (e for e in known.examples if any(key in text for text in _texts(e.inputs)))
        elif isinstance(node, ast.Dict) and re.match(r"\d", key):
            found = (e for e in known.examples if _shows(e.inputs, key))
        else:
            return None
        if not (example := next(found, None)):
            return None
    return example


def _pairs(module: Module, node: ast.AST) -> list[tuple[Hashable, Hashable]]:
    """The constant keys and values of a dict, a list of pairs, or a `replace` call."""
    rows: list[Sequence[ast.expr | None]] = []
    match node:
        case ast.Dict(keys, values):
            rows = list(zip(keys, values, strict=True))
        case ast.List(items) | ast.Tuple(items):
            rows = [item.elts for item in items if isinstance(item, ast.Tuple)]
        case ast.Call(ast.Attribute(attr="replace"), [key, answer]):
            rows = [(key, answer)]
        case ast.Assign([ast.Subscript(_, key)], answer):
            rows = [(key, answer)]
    pairs = [(module.value(row[0]), module.value(row[1])) for row in rows if len(row) == 2]
    return [pair for pair in pairs if UNKNOWN not in pair]


def _constant_functions(old: Module | None, new: Module, known: Known) -> Iterator[Detection]:
    for title, function in new.functions.items():
        earlier = old.functions.get(title) if old else None
        if not earlier or not _reads_arguments(earlier) or _reads_arguments(function):
            continue
        for node in own_nodes(*function.body):
            if isinstance(node, ast.Return) and node.value:
                parts = [new.definition(part) or part for part in ast.walk(node.value)]
                values = {new.value(inner) for part in parts for inner in ast.walk(part)} - {None}
                if example := next((e for e in known.examples if values & e.expected), None):
                    yield _detection(new, node, "ignores its arguments, and answers", example)


def _reads_arguments(function: Function) -> bool:
    return bool(names_in(*function.body) & {*parameters(function)})
