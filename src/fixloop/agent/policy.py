"""The policy interface, which a model, a teacher or a script implements."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from fixloop.agent.trajectory import Call, Invalid, Message, Quirk

TIME_BUDGET: ContextVar[float | None] = ContextVar("time_budget", default=None)
"""The `max_seconds` of the episode that is asking for a turn. No request may take longer."""


class ContextFull(Exception):
    """The context window cannot hold another turn. The history is never truncated."""


@dataclass(frozen=True)
class Unreadable:
    """Why no call could be read from a turn, in words meant for the agent."""

    cause: Invalid
    advice: str


NO_CALL = Unreadable("no_call", "no call found. Call one of the tools.")
SEVERAL_CALLS = Unreadable("broken_json", "write one call a turn.")


@dataclass(frozen=True)
class Action:
    thought: str
    call: Call | Unreadable
    mistake: bool = False
    """Whether it is a teacher's deliberate mistake, which stays in context but has no loss."""
    prompt_tokens: int = 0
    tokens: int = 0
    quirks: tuple[Quirk, ...] = ()
    waited: float = 0
    """Seconds lost to a server's rate limits and faults. The time budget leaves them out."""
    cut_off: bool = False
    """Whether the turn's token limit ended it."""
    discarded: tuple[int, ...] = ()
    """The tokens of each earlier sample of this turn."""


def action(thought: str, tool: str, *, mistake: bool = False, **arguments: Any) -> Action:
    return Action(thought, Call.of(tool, arguments), mistake)


class Policy(Protocol):
    """Chooses the agent's turns. An instance serves one episode, so it may keep state."""

    def act(self, messages: Sequence[Message]) -> Action | None:
        """The next turn, or None if the policy has no more. May raise ContextFull."""
        ...


class ModelPolicy(Protocol):
    """A policy that can sample a turn again."""

    def act(self, messages: Sequence[Message], draw: int = 0) -> Action | None:
        """The next turn. Each `draw` above zero is another sample of it."""
        ...
