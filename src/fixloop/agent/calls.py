"""A turn as text: a short thought, then `{"tool": ..., "arguments": {...}}` or the call in XML."""

import json
import re
from typing import Any

from fixloop.agent.policy import SEVERAL_CALLS, Unreadable
from fixloop.agent.trajectory import Call, Message

_FORM = '{"tool": "name", "arguments": {...}}'
_OPENING = re.compile(r'\{\s*["\']?(tool|arguments)\b')


def write_turn(message: Message) -> str:
    calls = [
        f'{{"tool": {json.dumps(call.tool)}, "arguments": {call.function.arguments}}}'
        for call in message.tool_calls
    ]
    return "\n".join(filter(None, [message.content, *calls]))


def write_xml_turn(message: Message) -> str:
    """The turn with each value unescaped and on lines of its own, so code keeps its tokens."""
    lines = [message.content] if message.content else []
    for call in message.tool_calls:
        lines.append(f"<function={call.tool}>")
        for name, value in as_object(call.function.arguments).items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            lines += [f"<parameter={name}>", text, "</parameter>"]
        lines.append("</function>")
    return "\n".join(lines)


def as_object(text: str) -> dict[str, Any]:
    """Parses a call's arguments. Any that are no JSON object are wrapped in one."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"arguments": text}


def read_turn(text: str) -> tuple[str, Call | Unreadable]:
    """Parses a turn into its thought and call, with no repair. With no call, all is thought."""
    opening = _OPENING.search(text)
    if not opening:
        return text, Unreadable("no_call", f"no call found. Write {_FORM}.")
    try:
        value, end = json.JSONDecoder().raw_decode(text, opening.start())
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it holds a value that is not allowed").removesuffix(" at")
        return text, Unreadable("broken_json", f"the call is not valid JSON: {cause}.")
    if _OPENING.search(text, end):
        return text, SEVERAL_CALLS
    match value:
        case {"tool": str(tool), "arguments": dict(arguments), **rest} if not rest:
            return text[: opening.start()].strip(), Call.of(tool, arguments)
    return text, Unreadable("broken_json", f"a call has exactly this form: {_FORM}.")
