"""Checks a server's log-probabilities against the local model's.

A server may load an adapter and skip a part of it, or scale it wrongly, and say nothing.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from fixloop.errors import BadInput

QUESTION = "You fix bugs in Python code.", "`def add(a, b): return a - b` is wrong. Say what to do."
PLACES = 8
"""How many of the question's last tokens are compared."""
_BASE_ERROR = 0.5
"""The largest error without an adapter that is put down to rounding, in nats."""
_NOISE, _EFFECT, _FLOOR = 3, 0.1, 0.02

Scores = Sequence[Sequence[float]]
"""The log-probability of every token, at each of the places."""


def require_parity(
    engine: str,
    likeliest: Callable[[Sequence[int], bool], Mapping[int, float]],
    question: Sequence[int],
    base: Scores,
    tuned: Scores | None,
) -> None:
    """Raises unless the server's error with the adapter is about as small as without it."""
    prompts = [question[: len(question) - back] for back in reversed(range(PLACES))]
    plain = [likeliest(prompt, False) for prompt in prompts]
    noise = _distance(plain, base)
    if not noise <= _BASE_ERROR:
        raise _refusal(engine, "this model", noise)
    if tuned is not None:
        served = [likeliest(prompt, True) for prompt in prompts]
        local = [{t: row[t] for t in tokens} for tokens, row in zip(served, tuned, strict=True)]
        effect = _distance(local, base)
        # Rounding cannot excuse a server that answers exactly as it does without the adapter.
        is_ignored = served == plain and effect > _FLOOR
        error = _distance(served, tuned)
        if is_ignored or not error <= _NOISE * noise + _EFFECT * effect + _FLOOR:
            raise _refusal(engine, "this adapter", error)


def _distance(some: Sequence[Mapping[int, float]], scores: Scores) -> float:
    """The root mean square difference, or NaN if there is nothing to compare."""
    pairs = zip(some, scores, strict=True)
    squares = [(score - row[token]) ** 2 for found, row in pairs for token, score in found.items()]
    return math.sqrt(fmean(squares or [math.nan]))


def _refusal(engine: str, what: str, error: float) -> BadInput:
    return BadInput(
        f"{engine} does not compute {what} as Transformers does: its log-probabilities are off by "
        f"{error:.2f}. Update it, or use --engine builtin."
    )
