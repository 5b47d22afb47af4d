"""Converts a trajectory to OpenAI's messages, which a chat template or a server renders."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationError

from fixloop.agent.calls import write_turn, write_xml_turn
from fixloop.agent.tools.toolsets import PROMPTS, offered
from fixloop.agent.trajectory import Message
from fixloop.config.eval import CallFormat
from fixloop.errors import BadInput
from fixloop.storage.store import Record, write_record
from fixloop.storage.textfiles import read_text
from fixloop.storage.validation import explain

Tools = Sequence[Mapping[str, Any]]
"""OpenAI's schemas: {"type": "function", "function": {"name", "description", "parameters"}}."""

CALL_INSTRUCTION = (PROMPTS / "text_calls.txt").read_text().strip()
_XML_INSTRUCTION = (PROMPTS / "xml_calls.txt").read_text().strip()
STYLE = "chat_style.json"
# Stands in for an empty thought.
# A template leaves an empty thought out of the history, though its prompt had opened one.
NO_THOUGHT = "..."
_NO_RESULT = "Done."


class Style(Record):
    calls: CallFormat = "text"
    thought: Literal["content", "reasoning_content"] | None = "content"
    """The field that the template prints before a call. Some print neither."""
    error_role: Literal["user", "tool"] = "user"
    """The role of the error reply to a turn with no readable call."""
    system_role: bool = True
    """Whether the template has a system role. If not, that prompt opens the first message."""
    options: dict[str, bool | str] = {}  # noqa: RUF012  (pydantic copies it)
    """The template's variables, which a server takes as `chat_template_kwargs`."""

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """The style that an adapter or an export was trained in, if it records one."""
        if not (folder / STYLE).is_file():
            return None
        try:
            return cls.model_validate_json(read_text(folder / STYLE))
        except ValidationError as error:
            raise BadInput(f"{folder / STYLE} is damaged: {explain(error, cls)}") from error

    def save(self, folder: Path) -> None:
        write_record(folder / STYLE, self)

    @property
    def instruction(self) -> str:
        """The end of the system prompt, unless calls are native."""
        return _XML_INSTRUCTION if self.calls == "xml" else CALL_INSTRUCTION

    def request(self, messages: Sequence[Message], tools: Tools = ()) -> dict[str, Any]:
        """The fields from which a server renders the prompt that the model was trained on."""
        fields = {"tools": self.tools(messages, tools), "chat_template_kwargs": self.options}
        return {"messages": self.messages(messages, tools)} | {k: v for k, v in fields.items() if v}

    def tools(self, messages: Sequence[Message], tools: Tools = ()) -> Tools:
        """The tool schemas to render: `tools`, or else those that the system prompt lists."""
        if self.calls != "native":
            return ()
        return tools or (offered(messages[0].content)[1] if _has_system(messages) else ())

    def messages(self, messages: Sequence[Message], tools: Tools = ()) -> list[dict[str, Any]]:
        is_native = self.calls == "native"
        return self.opened(self._native(messages) if is_native else _as_text(self, messages, tools))

    def opened(self, sent: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if self.system_role or len(sent) < 2 or sent[0]["role"] != "system":
            return sent
        system, first, *rest = sent
        return [first | {"content": f"{system['content']}\n\n{first['content']}"}, *rest]

    def _native(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        sent: list[dict[str, Any]] = []
        waiting: list[str] = []
        unreadable = False
        for place, message in enumerate(messages):
            if message.role == "assistant":
                sent.append(self._turn(message, place))
                waiting = [call["id"] for call in sent[-1].get("tool_calls", ())]
            elif message.role == "system":
                sent.append({"role": "system", "content": offered(message.content)[0]})
            else:
                role = self.error_role if unreadable else message.role
                while role == "user" and waiting:  # Servers insist that each call has a result.
                    result = {"role": "tool", "content": _NO_RESULT}
                    sent.append(result | {"tool_call_id": waiting.pop(0)})
                sent.append({"role": role, "content": message.content})
                if role == "tool":
                    sent[-1]["tool_call_id"] = waiting.pop(0) if waiting else _call_id(place, 0)
            unreadable = is_unreadable(message)
        return sent

    def _turn(self, message: Message, place: int) -> dict[str, Any]:
        # Templates and servers disagree on whether to trim, and a leading newline would merge
        # with the prompt's last token.
        text = message.content.strip()
        is_content = self.thought == "content" or not message.tool_calls
        turn: dict[str, Any] = {"role": "assistant", "content": text if is_content else ""}
        if not (text or message.tool_calls):
            turn["content"] = NO_THOUGHT  # Several servers refuse an empty turn.
        if self.thought == "reasoning_content":
            turn["reasoning_content"] = text if text and not is_content else NO_THOUGHT
        if message.tool_calls:
            turn["tool_calls"] = [
                {"id": _call_id(place, number), **call.model_dump()}
                for number, call in enumerate(message.tool_calls)
            ]
        return turn


def is_unreadable(message: Message) -> bool:
    """Whether it is a turn whose call could not be parsed.

    A turn with no call that carries loss is not: it is a plain answer, from a user's own data.
    """
    return message.role == "assistant" and not (message.tool_calls or message.loss)


def _has_system(messages: Sequence[Message]) -> bool:
    return bool(messages) and messages[0].role == "system"


def _call_id(place: int, number: int) -> str:
    """A tool call's id: nine letters and digits, the only form that Mistral's servers accept."""
    return f"c{place:05d}{number:03d}"


def _as_text(style: Style, messages: Sequence[Message], tools: Tools) -> list[dict[str, Any]]:
    has_system = _has_system(messages)
    system = messages[0].content if has_system else ""
    # The protocols' prompts list their tools. A user's own may leave that to the template.
    unlisted = [_signature(t["function"]) for t in tools if t["function"]["name"] not in system]
    # A user's own data may be a plain chat, or write its calls in a format of its own.
    is_plain = any(m.loss for m in messages) and not any(m.tool_calls for m in messages)
    has_calls = tools or offered(system)[1] or not is_plain
    system = "\n".join(filter(None, [system, *unlisted, style.instruction if has_calls else ""]))
    sent = [{"role": "system", "content": system}] if system else []
    write = write_xml_turn if style.calls == "xml" else write_turn
    for message in messages[has_system:]:
        if message.role == "assistant":
            sent.append({"role": "assistant", "content": write(message)})
        elif sent and sent[-1]["role"] == "user":  # Many templates insist that roles alternate.
            sent[-1]["content"] += f"\n\n{message.content}"
        else:
            sent.append({"role": "user", "content": message.content})
    return sent


def _signature(function: Mapping[str, Any]) -> str:
    schema = function.get("parameters") or {}
    required = schema.get("required") or ()
    names = [name if name in required else f"{name}?" for name in schema.get("properties") or ()]
    return f"{function['name']}({', '.join(names)})"
