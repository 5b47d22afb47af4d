"""A model's own chat template, applied as a server applies it."""

from collections.abc import Sequence
from typing import Any

import jinja2

from fixloop.agent.calls import as_object
from fixloop.agent.trajectory import Message
from fixloop.errors import BadInput
from fixloop.models.chat.style import Style, Tools, is_unreadable
from fixloop.models.chat.vocabulary import Vocabulary

Sent = list[dict[str, Any]]


class Template:
    def __init__(self, tokenizer: Any) -> None:
        self.name: str = tokenizer.name_or_path
        if not tokenizer.chat_template:
            raise BadInput(f"{self.name} has no chat template. Use an instruct model.")
        self._tokenizer = tokenizer
        self.source: str = tokenizer.get_chat_template(tools=[])
        self.vocabulary = Vocabulary(tokenizer, self.source)

    def prepare(self, style: Style, messages: Sequence[Message], tools: Tools) -> Sent:
        """The messages as a client would send them, with arguments as objects and data escaped."""
        turns = (message for message in messages if message.role == "assistant")
        prepared = []
        for sent in style.messages(messages, tools):
            for call in sent.get("tool_calls", ()):
                call["function"]["arguments"] = as_object(call["function"]["arguments"])
            # The control tokens in a broken call were real ones when the model wrote them.
            raw = sent["role"] == "assistant" and is_unreadable(next(turns))
            prepared.append(
                sent if raw and style.calls == "native" else self.vocabulary.escape(sent)
            )
        return prepared

    def render(self, style: Style, sent: Sent, tools: Tools, *, prompt: bool = True) -> str:
        offered = self.vocabulary.escape(tools) if tools and style.calls == "native" else None
        try:
            text: str = self._tokenizer.apply_chat_template(
                sent,
                tools=offered,
                chat_template=self.source,
                add_generation_prompt=prompt,
                tokenize=False,
                **style.options,
            )
        except (jinja2.TemplateError, TypeError, ValueError, LookupError) as error:
            raise BadInput(
                f"The chat template of {self.name} refuses these messages: {error}"
            ) from error
        return text

    def turn(self, style: Style, sent: Sent, tools: Tools, prompt: str) -> str:
        """What the model writes after `prompt` for the last message, with its end token."""
        text = self.render(style, sent, tools, prompt=False)
        ends = list(self.vocabulary.control.finditer(text, len(prompt)))
        if not (text.startswith(prompt) and ends) or text[ends[-1].end() :].strip():
            raise BadInput(
                f"The chat template of {self.name} does not render a turn as the continuation "
                "of its own prompt. Use --calls text."
            )
        return text[len(prompt) : ends[-1].end()]
