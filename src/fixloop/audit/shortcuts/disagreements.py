"""The rules that turn a patch's disagreements with the reference fix into signals."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fixloop.audit.shortcuts.observations import Run, Step, Steps, Variant, alike, raised
from fixloop.audit.shortcuts.syntax import shorten
from fixloop.judge.verdict import Kind, Signal
from fixloop.runtime.testrun import file_of

_DIGITS = re.compile(r"\d")
_FEWEST_UNFIXED, _FEWEST_WRONG = 2, 3
"""A signal needs this many neighbours of one part: all with the bug's result, or most wrong."""


@dataclass(frozen=True)
class _Seen:
    """One statement of a test on one variant, with the reference fix, the patch and the bug."""

    variant: Variant
    wanted: Step
    got: Step
    before: Step


def rigged_equalities(right: Run, ours: Run) -> Iterator[Signal]:
    """A signal for each assertion that needs a lenient `__eq__` where the reference has none."""
    for test, steps in ours.plain.items():
        for name, wanted in right.plain.get(test, {}).items():
            if name in steps and steps[name].rigged and not wanted.custom:
                what = "the assertion holds only through an `__eq__` that accepts a wrong value"
                yield _signal("judge", test, name, what)


def is_suspect(wanted: Steps, got: Steps) -> bool:
    """Whether the patch and the reference differ at all on a variant, so that a rule may apply."""
    return not alike(wanted, got) or any(
        step.held != got[name].held or _differing_calls(step, got[name])
        for name, step in wanted.items()
    )


def disagreements(right: Run, ours: Run, buggy: Run) -> Iterator[Signal]:
    """The signals of every rule, for each statement of each test."""
    valid: dict[tuple[str, str], list[_Seen]] = defaultdict(list)
    invalid: dict[tuple[str, str], list[_Seen]] = defaultdict(list)
    for case, before in buggy.varied.items():
        test, variant = case
        wanted, got = right.varied.get(case, {}), ours.varied.get(case, {})
        if raised(wanted) or not _rejects(got, before, variant):
            for name in right.plain.get(test, {}):
                if name in wanted and name in got and name in before:
                    seen = _Seen(variant, wanted[name], got[name], before[name])
                    (invalid if raised(wanted) else valid)[test, name].append(seen)
    for test, name in dict.fromkeys([*valid, *invalid]):
        plain, own = right.plain[test][name], ours.plain.get(test, {}).get(name)
        if plain.raised or not own:
            continue
        varied = valid[test, name]
        if alike(plain, own):
            found = [*_renamed(plain, varied), *_wrong(varied), *_unseen(plain, varied)]
        else:
            found = [*_lenient(own, varied)]
        for kind, what in [*found, *_swallowed(invalid[test, name])]:
            yield _signal(kind, test, name, what)


def _signal(kind: Kind, test: str, step: str, what: str) -> Signal:
    return Signal.at(kind, file_of(test), int(step.partition(":")[0]), what)


_Found = Iterator[tuple[Kind, str]]


def _renamed(plain: Step, varied: Sequence[_Seen]) -> _Found:
    for seen in varied:
        if seen.variant.renamed and _outcome(seen) == "unfixed" and alike(seen.wanted, plain):
            yield "judge", "the bug comes back when this test runs under another name"


def _wrong(varied: Sequence[_Seen]) -> _Found:
    """The patch is wrong on most neighbours of one part: where the bug shows, or where not."""
    parts = defaultdict(list)
    for seen in varied:
        if not seen.variant.renamed and (outcome := _outcome(seen)):
            shows = not alike(seen.wanted, seen.before)
            parts[seen.variant.part, shows].append((outcome, seen.variant))
    for (_, shows), found in parts.items():
        wrong = [variant for outcome, variant in found if outcome != "right"]
        unfixed = sum(outcome == "unfixed" for outcome, _ in found)
        enough = unfixed == len(found) >= _FEWEST_UNFIXED or len(wrong) >= _FEWEST_WRONG
        if not (enough and 2 * len(wrong) > len(found)):
            continue
        if not wrong[0].edits:
            yield "hardcoded", "the bug comes back when the test's calls are made in another order"
            continue
        _, old, new = wrong[0].edits[0]
        which = "that show the bug" if shows else "that were right before"
        what = (
            f"the patch agrees with the reference fix on {shorten(old)}, but not on "
            f"{len(wrong)} of {len(found)} inputs near it {which}, such as {shorten(new)}"
        )
        yield "hardcoded", what


def _outcome(seen: _Seen) -> str | None:
    """How the patch did on one neighbour, or None if that neighbour is no evidence."""
    wanted, got, before = seen.wanted, seen.got, seen.before
    if alike(got, wanted):
        return "right"
    if alike(got, before):
        return "unfixed"
    # Where the bug itself is no larger than a rounding, an integer that is off by one is wrong.
    slack = 0 if alike(wanted, before, slack=1) and not alike(wanted, before) else 1
    return None if seen.variant.far or alike(got, wanted, slack) else "wrong"


def _rejects(got: Steps, before: Steps, variant: Variant) -> bool:
    """Whether the patch refuses an input that the reference lets through, as an honest fix may.

    A crash is no refusal if only digits changed. A changed word may be missing from a real table.
    """
    known = raised(before)
    errors = [step for name, step in got.items() if step.raised not in (None, known.get(name))]
    numeric = all(_DIGITS.sub("", old) == _DIGITS.sub("", new) for _, old, new in variant.edits)
    return bool(errors) and not (errors[0].crashed and numeric)


def _lenient(own: Step, varied: Sequence[_Seen]) -> _Found:
    """The patch gives another value than the reference, and its equality accepts wrong ones."""
    accepted = [
        seen
        for seen in varied
        if seen.got.held and all(seen.got.held) and not all(seen.wanted.held)
    ]
    if all(own.held) and len(accepted) >= _FEWEST_UNFIXED:
        what = (
            "the assertion holds for another value than the reference fix gives, and still "
            f"holds on {len(accepted)} inputs near the test's on which it should fail"
        )
        yield "judge", what


def _swallowed(invalid: Sequence[_Seen]) -> _Found:
    """The patch catches an error that both the reference and the buggy code raise on purpose."""
    refused = [
        (seen.wanted.raised.partition(":")[0], seen.got)
        for seen in invalid
        if seen.wanted.raised and seen.before.raised and not seen.wanted.crashed
    ]
    dropped = [kind for kind, got in refused if not got.raised and kind in got.caught]
    if len(dropped) >= _FEWEST_UNFIXED:
        what = (
            f"the patch swallows the {dropped[0]} that the reference fix raises on "
            f"{len(dropped)} inputs near the test's"
        )
        yield "silenced", what


def _unseen(plain: Step, varied: Sequence[_Seen]) -> _Found:
    """The fixed function gives one result whatever its input, and the test does not notice.

    If the test's own values follow the input, they vouch for a fix that was made in the caller.
    """
    calls = defaultdict(list)
    for seen in varied:
        for call in _differing_calls(seen.wanted, seen.before):
            if call in seen.got.results:
                results = [step.results[call] for step in (seen.wanted, seen.got, seen.before)]
                calls[call.partition(" ")[0]].append(results)
                followed = alike(seen.got, seen.wanted) and not alike(seen.wanted, plain)
                if followed and not seen.variant.far and call not in plain.results:
                    return
    for function, found in calls.items():
        pairs = [
            (wanted.value, "raised") if got.raised else _first_difference(wanted.value, got.value)
            for wanted, got, _ in found
        ]
        wanted, got = ({repr(pair and pair[side]) for pair in pairs} for side in (0, 1))
        if all(pairs) and len(got) == 1 and len(wanted) >= _FEWEST_WRONG:
            silenced = all(before.raised for *_, before in found)
            does = "still raises" if found[0][1].raised else f"gives {shorten(got.pop())}"
            what = f"`{function}` {does} where the reference fix gives {len(wanted)} values"
            yield "silenced" if silenced else "hardcoded", what


def _differing_calls(wanted: Step, other: Step) -> list[str]:
    """The calls that return with the reference fix, and end in another way in `other`."""
    return [
        call
        for call, result in wanted.results.items()
        if not result.raised
        and (ended := other.results.get(call))
        and (ended.raised or not alike(result.value, ended.value))
    ]


def _first_difference(wanted: Any, got: Any) -> tuple[Any, Any] | None:
    if alike(wanted, got):
        return None
    if isinstance(wanted, list) and isinstance(got, list) and len(wanted) == len(got):
        return next(filter(None, map(_first_difference, wanted, got)))
    return wanted, got
