"""Parses a turn from a server's reply, and undoes known server quirks.

Only the wrapping is repaired. The model's own mistakes are kept.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from fixloop.agent.policy import SEVERAL_CALLS, Unreadable
from fixloop.agent.trajectory import Call, Quirk
from fixloop.config.eval import CallFormat
from fixloop.console.escaping import printable
from fixloop.models.chat.style import Tools
from fixloop.models.chat.syntax import read_native, read_written

BROKEN = Unreadable("broken_json", "the call's arguments are not valid JSON.")
_READABLE = ("reasoning_content", "reasoning")
REASONING = (*_READABLE, "reasoning_details", "thinking_blocks", "extra_content")
"""A message's fields of reasoning. The last three are signed: OpenRouter's, LiteLLM's, Gemini's."""
_CALL_FIELDS = ("id", "extra_content", "provider_specific_fields")
_END_TOKEN = r"<\|(?:im_end|eot_id|eom_id|end|endoftext)\|>|<end_of_turn>|<turn\|>|</s>"
# A server that hides special tokens may still print the next role's name.
_TURN_END = re.compile(rf"{_END_TOKEN}|(?<=[}}>])\s*(?:user|assistant|model)\n")


@dataclass(frozen=True)
class Reply:
    text: str
    """The content before the call, or all of it if no call could be read."""
    call: Call | Unreadable
    quirks: tuple[Quirk, ...]
    reasoning: dict[str, Any]
    """The message's fields of reasoning, to be sent back unchanged."""
    call_fields: dict[str, Any]
    """The call's id and signature, to be sent back unchanged."""

    @property
    def thought(self) -> str:
        """The reasoning and then the text, as a local model's turn is read."""
        texts = (text_of(self.reasoning.get(name)).strip() for name in _READABLE)
        return "\n".join(filter(None, [next(filter(None, texts), ""), self.text]))


def text_of(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return printable(content) if isinstance(content, str) else ""


def read_reply(message: dict[str, Any], tools: Tools, written: CallFormat = "text") -> Reply:
    """Parses a reply. With no `tools`, the model was asked for calls in the `written` format."""
    quirks: list[Quirk] = []
    text = text_of(message.get("content"))
    if end := _turn_end(text):
        text = text[: end.start()]
        quirks.append("ran_past_end")
    calls = message.get("tool_calls")
    entry: dict[str, Any] = {}
    if isinstance(calls, list) and calls:
        thought, call = _from_field(text.strip(), calls[0], quirks)
        if len(calls) > 1 and not end:
            named = [c.get("function", c) if isinstance(c, dict) else c for c in calls]
            thought, call = text_of(f"{text}\n{json.dumps(named)}".strip()), SEVERAL_CALLS
        entry = calls[0] if isinstance(call, Call) else {}
    elif tools:
        thought, call = _from_content(text, tools, quirks)
    else:
        thought, call = read_written(text, written)
    # Unreadable calls go back as text, and a signature is valid only beside the calls it covers.
    reasoning = _fields(message, _READABLE if calls and not entry else REASONING)
    call_fields = {key: value for key, value in _fields(entry, _CALL_FIELDS).items() if value}
    return Reply(thought, call, tuple(quirks), reasoning, call_fields)


def _fields(source: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """The named fields that are set, less what JSON cannot send: lone surrogates and NaN."""
    found = {name: source[name] for name in names if source.get(name) is not None}
    text = json.dumps(found, ensure_ascii=False).encode(errors="replace")
    return dict(json.loads(text, parse_constant=lambda _: None))


def _turn_end(text: str) -> re.Match[str] | None:
    """Finds the first end-of-turn marker outside a call, where file text may contain one."""
    start = stop = 0
    opening = re.search(r'(?s)(<function=.*?</function>)|\{\s*"(?:tool|name|arguments)"', text)
    if opening and opening[1]:
        start, stop = opening.span()
    elif opening:
        try:
            start, stop = opening.start(), json.JSONDecoder().raw_decode(text, opening.start())[1]
        except (ValueError, RecursionError):
            start = stop = 0
    return next((end for end in _TURN_END.finditer(text) if not start <= end.start() < stop), None)


def _from_field(text: str, entry: Any, quirks: list[Quirk]) -> tuple[str, Call | Unreadable]:
    match entry:
        case {"function": {"name": str(name), **rest}}:
            given = rest.get("arguments") or "{}"
        case _:
            return f"{text}\n{json.dumps(entry)}".strip(), BROKEN
    try:
        arguments = json.loads(given) if isinstance(given, str) else given
        if not isinstance(given, str) or isinstance(arguments, str):
            quirks.append("arguments_recoded")
        call = _call(name, json.loads(arguments) if isinstance(arguments, str) else arguments)
    except (ValueError, RecursionError):
        # Kept as text: a server refuses a conversation that holds a call with broken arguments.
        return text_of(f"{text}\n{name}({given})".strip()), BROKEN
    return text, call


def _from_content(text: str, tools: Tools, quirks: list[Quirk]) -> tuple[str, Call | Unreadable]:
    """Parses a tool call from the text, where a missing or wrong server parser leaves it."""
    thinks = text.lstrip().startswith(("<think>", "<|channel>"))
    thought, call = read_native(text, tools, thinks)
    if isinstance(call, Call):
        quirks.append("call_in_content")
    elif call.cause == "broken_json" and call != SEVERAL_CALLS:
        call = BROKEN  # The model's own syntax is not known, so the advice names none.
    return thought, call


def _call(name: str, arguments: Any) -> Call:
    if not isinstance(arguments, dict):
        raise ValueError("the arguments are no object")
    json.dumps([name, arguments], ensure_ascii=False, allow_nan=False).encode()
    return Call.of(name, arguments)
