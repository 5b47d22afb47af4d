"""Detects a stuck agent. The episode loop ends on a stall, and the reports explain it."""

import re
from collections.abc import Sequence
from itertools import pairwise

from fixloop.agent.calls import as_object
from fixloop.agent.trajectory import Invalid, Message, Turn

REPEATS = 3
_LONGEST_CYCLE = 3
EDITED = re.compile(r"Edited line |Created |(?:Exit|Stopped) .*\. Changed ")
"""The start of a reply to a call that changed the tree."""
REPEAT_NOTICE = (
    "\n[Repeated call: you made it before, with the same result. Repeating calls ends the episode.]"
)
"""Under `full`, this ends the reply to a repeated call. It is no part of the call's result."""


def is_stalled(turns: Sequence[Turn], messages: Sequence[Message]) -> bool:
    return ends_invalid([turn.invalid for turn in turns]) or cycle_length(turns, messages) > 0


def ends_invalid(causes: Sequence[Invalid | None]) -> bool:
    """Whether the last three turns were all invalid."""
    return len(causes) >= REPEATS and all(causes[-REPEATS:])


def cycle_length(turns: Sequence[Turn], messages: Sequence[Message]) -> int:
    """The length of the cycle of calls just made three times with the same results, or 0."""
    steps = signatures(turns, messages)
    sizes = range(1, _LONGEST_CYCLE + 1)
    return next((n for n in sizes if steps[-n * REPEATS :] == steps[-n:] * REPEATS and steps), 0)


def is_repeat(messages: Sequence[Message]) -> bool:
    """Whether an episode's last turn made an earlier turn's call, and got the same result.

    To look or to check again after a new edit is no repeat. To make an edit again is one.
    """
    if not messages[-2].tool_calls:
        return False
    turns, replies = zip(*(p for p in pairwise(messages) if p[0].role == "assistant"), strict=True)
    *earlier, step = steps = [*map(_signature, turns, replies)]
    edits = [at for at, reply in enumerate(replies) if EDITED.match(reply.content)]
    if len(earlier) in edits:
        return step in earlier
    newest = max((at for at in edits if steps[at] not in steps[:at]), default=0)
    return step in earlier[newest:]


def result_of(reply: Message) -> str:
    """A reply without the notice that its call was a repeat."""
    return reply.content.partition(REPEAT_NOTICE)[0]


def _outcome(reply: Message) -> str:
    """A result, less the lines that an edit shows: they differ when one edit is piled up."""
    result = result_of(reply)
    return result.partition("\n")[0] if result.startswith("Edited line ") else result


def signatures(turns: Sequence[Turn], messages: Sequence[Message]) -> list[object]:
    """Each turn's call and result. A turn repeats another if their signatures are equal."""
    exchanges = messages[len(messages) - 2 * len(turns) :]
    causes = (turn.invalid for turn in turns)
    return [*map(_signature, exchanges[::2], exchanges[1::2], causes)]


def _signature(turn: Message, reply: Message, invalid: Invalid | None = None) -> object:
    calls = [(call.tool, invalid or as_object(call.function.arguments)) for call in turn.tool_calls]
    return calls, _outcome(reply)
