"""Encodes messages as tokens, and parses a model's tokens into its tool call.

A prompt is always what the model's own chat template renders, as on a server. Training uses those
same prompts, each followed by its turn, joined into one sequence for as long as each prompt
continues the last. So no template can make training differ from inference.
"""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from fixloop.agent.policy import Unreadable
from fixloop.agent.tools.toolsets import SHELL, STRUCTURED
from fixloop.agent.trajectory import Call, Message
from fixloop.config.eval import Calls
from fixloop.errors import BadInput
from fixloop.models.chat.probe import native_dialect, text_dialect
from fixloop.models.chat.style import Tools
from fixloop.models.chat.syntax import SCHEMAS, read_native, read_written
from fixloop.models.chat.template import Template
from fixloop.storage.store import digest

_DIGESTED = [tool.schema for tool in (*STRUCTURED, *SHELL)]
"""The compact tools. `full`'s are in the system prompt's own digest."""


@dataclass(frozen=True)
class Tokens:
    ids: list[int]
    turns: list[range]
    """The spans with loss: each good turn and its end token. The last ends the sequence."""

    @property
    def loss(self) -> list[bool]:
        mask = [False] * len(self.ids)
        for turn in self.turns:
            mask[turn.start : turn.stop] = [True] * len(turn)
        return mask


class Chat:
    def __init__(self, tokenizer: Any, calls: Calls = "auto") -> None:
        self._template = template = Template(tokenizer)
        self._vocabulary = template.vocabulary
        self._text = text_dialect(template, "xml" if calls == "xml" else "text")
        is_written = calls in ("text", "xml")
        self._dialect = (None if is_written else native_dialect(template)) or self._text
        if calls == "native" and self._dialect is self._text:
            raise BadInput(
                f"The chat template of {template.name} has no tool calls that fixloop can read. "
                "Use --calls text."
            )
        self.tools: Tools = ()
        self.style, self.template = self._dialect.style, template.source
        self.calls = self.style.calls
        self.end_of_turn = self._vocabulary.controls[self._dialect.end]
        # Gemma 4 ends a call with one token, and a plain answer with another.
        self.stop_tokens = {self.end_of_turn, self._vocabulary.controls[self._text.end]}

    @property
    def digest(self) -> str:
        """A hash of all that decides a prompt, other than the messages."""
        is_native = self.calls == "native"
        told = json.dumps([*self.tools, *_DIGESTED]) if is_native else self.style.instruction
        return digest(self.template, self.style.model_dump_json(), told)

    def with_tools(self, tools: Tools) -> Self:
        """A copy that offers these schemas where the system prompt does not list its own."""
        other = copy.copy(self)
        other.tools = tools
        return other

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        """The conversation's tokens, up to where the agent's next turn begins."""
        sent = self._template.prepare(self.style, messages, self.tools)
        tools = self.style.tools(messages, self.tools)
        return self._vocabulary.encode(self._template.render(self.style, sent, tools))

    def sequences(self, messages: Sequence[Message]) -> list[Tokens]:
        """The training sequences: one, and another each time the template rewrites history."""
        sent = self._template.prepare(self.style, messages, self.tools)
        tools = self.style.tools(messages, self.tools)
        places = [at for at, message in enumerate(sent) if message["role"] == "assistant"]
        turns = [message for message in messages if message.role == "assistant"]
        found: list[Tokens] = []
        for at, message in zip(places, turns, strict=True):
            if not message.loss:
                continue
            text = self._template.render(self.style, sent[:at], tools)
            if self.calls == "native":
                turn = self._template.turn(self.style, sent[: at + 1], tools, text)
            else:
                turn = sent[at]["content"] + self._text.end
            prompt = self._vocabulary.encode(text)
            ids = prompt + self._vocabulary.encode(turn)
            continues = found and prompt[: len(found[-1].ids)] == found[-1].ids
            earlier = found.pop().turns if continues else []
            found.append(Tokens(ids, [*earlier, range(len(prompt), len(ids))]))
        return found

    def read(self, written: Sequence[int]) -> tuple[str, Call | Unreadable]:
        """The thought and the call in what the model wrote."""
        ids = [token for token in written if token not in self.stop_tokens]
        if self._dialect.syntax is None:
            return read_written(self.decode(ids), self.calls)
        text = self._vocabulary.decode_escaped(ids)
        syntax, thinks = self._dialect.syntax, self._dialect.thinks
        return read_native(text, self.tools or SCHEMAS, thinks, [syntax])

    def question(self, instructions: str, text: str) -> list[int]:
        """The prompt for a plain question: a system message and a user message, with no tools."""
        sent = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
        style = self._text.style
        escaped = self._vocabulary.escape(style.opened(sent))
        return self._vocabulary.encode(self._template.render(style, escaped, ()))

    def decode(self, ids: Sequence[int]) -> str:
        return self._vocabulary.decode(ids)
