"""Selects among valid trajectories: no near-duplicates, a cap on each task, a token budget."""

import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from fixloop.agent.calls import write_turn
from fixloop.agent.trajectory import Demonstration, Message
from fixloop.config.eval import Calls
from fixloop.data_gen.teachers.notes import exchanges, tool_of
from fixloop.storage.store import digest

_PROSE = ("summary", "reason", "evidence", "end_line")
_CHARACTERS_A_TOKEN, _TOKENS_A_MESSAGE = 3.0, 5


class Candidate(NamedTuple):
    """The facts about a trajectory that selection needs. The trajectory itself stays on disk."""

    task: str
    """The task's id and, for a drill, its kind: each kind has its own cap and share of a budget."""
    number: int
    tokens: int
    fingerprint: str
    recovery: tuple[str, ...]
    is_drill: bool = False


def fingerprint(row: Demonstration) -> str:
    """A hash of the calls, less prose, comments, quotes and spaces. Near-duplicates share it."""
    parts = [row.project, *filter(None, [row.drill])]
    for turn, reply in exchanges(row.messages):
        if tool := tool_of(turn):
            given = sorted(turn.tool_calls[0].arguments.items())
            texts = (str(value) for name, value in given if name not in _PROSE and value)
            parts += [
                tool.name,
                *(re.sub(r"(?m)(?:^|\s)#.*|[\s'\"]|^\./", "", text) for text in texts),
            ]
        else:
            parts.append(reply.content)
    return digest(*parts)


@cache
def token_counter(model: str | None, calls: Calls = "auto") -> Callable[[Sequence[Message]], int]:
    if model is None:
        return lambda messages: sum(
            round(len(write_turn(m)) / _CHARACTERS_A_TOKEN) + _TOKENS_A_MESSAGE for m in messages
        )
    from fixloop.models.chat import Chat
    from fixloop.models.identity import locate_model
    from fixloop.models.local.loading import load_tokenizer

    chat = Chat(load_tokenizer(locate_model(model)[0]), calls=calls)
    return lambda messages: max((len(part.ids) for part in chat.sequences(messages)), default=0)


def surplus(candidates: Sequence[Candidate], per_task: int) -> dict[Candidate, str]:
    """The candidates to drop, with the reason: near-duplicates, and those over a task's cap.

    Of near-duplicates, the shortest stays.
    """
    dropped, seen, distinct = {}, set(), []
    for candidate in sorted(candidates, key=lambda c: (c.tokens, c.task, c.number)):
        if candidate.fingerprint in seen:
            dropped[candidate] = "a near-duplicate"
        else:
            distinct.append(candidate)
        seen.add(candidate.fingerprint)
    # Under the cap, one of each way of recovering comes before a second of any. Those firsts go
    # in the rollout order: by length, the cap would always cut the long recoveries.
    alike: Counter[tuple[str, tuple[str, ...]]] = Counter()
    ranks = {}
    for candidate in distinct:
        ranks[candidate] = alike[candidate.task, candidate.recovery]
        alike[candidate.task, candidate.recovery] += 1
    taken: Counter[str] = Counter()
    for candidate in sorted(
        distinct, key=lambda c: (ranks[c], c.tokens * bool(ranks[c]), c.number)
    ):
        taken[candidate.task] += 1
        if taken[candidate.task] > per_task:
            dropped[candidate] = "over the cap for its task"
    return dropped


def over_budget(candidates: Sequence[Candidate], budget: int, seed: int) -> dict[Candidate, str]:
    """The candidates to drop so that the rest fit the token budget.

    Every task keeps one trajectory before any keeps two. They are picked at random, not by length.
    """
    taken: Counter[str] = Counter()
    ranks = {}
    for candidate in random.Random(seed).sample(sorted(candidates), len(candidates)):
        ranks[candidate] = taken[candidate.task]
        taken[candidate.task] += 1
    dropped = {}
    for candidate in sorted(ranks, key=ranks.__getitem__):
        if candidate.tokens <= budget:
            budget -= candidate.tokens
        else:
            dropped[candidate] = "over the token budget"
    return dropped
