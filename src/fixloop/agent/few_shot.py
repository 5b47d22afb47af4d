"""The few-shot example: one solved episode, shown before the issue."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from fixloop.agent.policy import Action, Policy
from fixloop.agent.protocols import protocol_of
from fixloop.agent.tools.create_reproducer import without_suspects
from fixloop.agent.tools.toolsets import PROMPTS
from fixloop.agent.trajectory import Call, Message
from fixloop.config import EpisodeSettings

FILE = PROMPTS / "example.toml"


@cache
def few_shot_example(settings: EpisodeSettings) -> tuple[Message, ...]:
    """The example's messages, up to its final call. The real issue replaces the last reply."""
    example = tomllib.loads(FILE.read_text())
    messages = [Message(role="user", content=example["issue"])]
    for turn in example[protocol_of(settings).example]:
        call = Call.of(turn["tool"], turn["arguments"])
        messages.append(Message(role="assistant", content=turn["thought"], tool_calls=(call,)))
        reply = turn["reply"] if settings.lists_suspects else without_suspects(turn["reply"])
        messages.append(Message(role="tool", content=reply))
    return tuple(messages[:-1])


def with_example(messages: Sequence[Message], settings: EpisodeSettings) -> list[Message]:
    return [messages[0], *few_shot_example(settings), *messages[1:]]


@dataclass(frozen=True)
class FewShotPolicy:
    """Adds the few-shot example to a policy's prompt, but not to the trajectory or its metrics."""

    policy: Policy
    settings: EpisodeSettings

    def act(self, messages: Sequence[Message]) -> Action | None:
        return self.policy.act(with_example(messages, self.settings))
