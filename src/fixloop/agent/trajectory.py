"""The record of one episode."""

import json
from typing import Any, Literal, Self

from pydantic import Field

from fixloop.storage.store import Record

Ending = Literal["submitted", "gave_up", "stalled", "out_of_budget", "context_full"]
Budget = Literal["turns", "tokens", "time", "corrections"]
Quirk = Literal["call_in_content", "arguments_recoded", "ran_past_end", "no_usage"]
Source = Literal["guided", "model", "correction", "user"]
Invalid = Literal["no_call", "broken_json", "unknown_tool", "invented_argument", "bad_arguments"]


class Function(Record):
    name: str
    arguments: str
    """The arguments as JSON text: Arrow would pad an object with every other tool's keys."""


class Call(Record):
    """A tool call, in the format of OpenAI's chat API."""

    type: Literal["function"] = "function"
    function: Function

    @classmethod
    def of(cls, tool: str, arguments: dict[str, Any]) -> Self:
        text = json.dumps(arguments, ensure_ascii=False)
        return cls(function=Function(name=tool, arguments=text))

    @property
    def tool(self) -> str:
        return self.function.name

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(json.loads(self.function.arguments))


class Message(Record):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    """For an assistant: its thought, or the whole turn if no call could be read from it."""
    tool_calls: tuple[Call, ...] = ()
    loss: bool = False
    """Whether training learns from this message."""


class Turn(Record):
    """What was measured about one assistant message."""

    invalid: Invalid | None = None
    prompt_tokens: int = 0
    tokens: int = 0
    quirks: tuple[Quirk, ...] = ()
    """Server faults in relaying the turn. They do not count against the model."""
    cut_off: bool = False
    """Whether the turn's token limit ended it."""
    discarded: tuple[int, ...] = Field(default=(), exclude_if=lambda tokens: not tokens)
    """The tokens of each sample of this turn that was discarded as futile."""

    @property
    def written(self) -> int:
        return self.tokens + sum(self.discarded)

    @property
    def billed(self) -> int:
        """The tokens read and written, for every sample."""
        return self.prompt_tokens * (1 + len(self.discarded)) + self.written


class Defect(Record):
    test: str
    evidence: str


class Trajectory(Record):
    task_id: str
    messages: tuple[Message, ...]
    turns: tuple[Turn, ...]
    ending: Ending
    patch: str
    reproducer: str | None
    verified: bool
    """Whether the final patch passed the agent's own verification."""
    defects: tuple[Defect, ...]
    reproduced: bool = False
    """Whether any reproducer of the agent's failed on the unedited tree."""
    limit: Budget | None = None
    """The budget that ran out, if one did."""


class Preference(Record):
    """Two turns that could follow the first `at` messages: the teacher's, and the student's."""

    at: int
    chosen: Message
    rejected: Message


class Demonstration(Record):
    """A trajectory that was kept for training: one row of a data folder."""

    task_id: str
    project: str
    bug_class: str
    messages: tuple[Message, ...]
    functions: tuple[str, ...] = ()
    """The functions that the task's fix changes, which an evaluation should not overlap."""
    tools: tuple[dict[str, Any], ...] = ()
    """The functions on offer, as OpenAI's `tools` field has them."""
    source: Source = "guided"
    recovery: tuple[str, ...] = ()
    """The kinds of error, injected or the model's own, that the trajectory recovers from."""
    drill: str | None = None
    """For a drill, its kind. Only its last turn has loss, and the others are not mistakes."""
    preferences: tuple[Preference, ...] = ()
    """In a correction, what the teacher would have done in place of the student's mistake."""


DEMONSTRATIONS = "train.jsonl"
