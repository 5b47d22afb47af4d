"""Reads a call in XML, or in the syntax of a model's own template. Nothing is repaired or trimmed.

transformers' `parse_response` is not used: it strips the indentation of code in an argument, and
takes a malformed call for plain content.
"""

import ast
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from fixloop.agent.calls import read_turn
from fixloop.agent.policy import NO_CALL, SEVERAL_CALLS, Unreadable
from fixloop.agent.tools.toolsets import FULL_SHELL, FULL_STRUCTURED
from fixloop.agent.trajectory import Call
from fixloop.config.eval import CallFormat
from fixloop.models.chat.style import Tools
from fixloop.models.chat.vocabulary import unescape
from fixloop.source.parsing import parse_python

_Parsed = tuple[str, dict[str, Any], int]
"""The tool, its arguments, and where the call ends."""

SCHEMAS = [tool.schema for tool in (*FULL_STRUCTURED, *FULL_SHELL)]
"""The type of every argument of every toolset, for a syntax whose values are bare text."""
THOUGHT_END = re.compile(r"</think>|<channel\|>")
_THOUGHT_MARK = re.compile(r"\s*(?:</?think>|<\|channel>thought\n|<channel\|>|<\|python_tag\|>)\s*")


@dataclass(frozen=True)
class Syntax:
    opening: re.Pattern[str]
    parse: Callable[[str, int, Tools], _Parsed]
    form: str
    """The format, for error replies. It names no control token: that would arrive as text."""
    is_tagged: bool = True
    """Whether a control token opens the call."""

    def read(self, text: str, tools: Tools, thinks: bool) -> tuple[str, Call | Unreadable]:
        """Parses a turn into its thought and call. With no call, all the text is thought."""
        # A call that the model writes while thinking does not count.
        thought_end = THOUGHT_END.search(text) if thinks else None
        opening = self.opening.search(text, thought_end.end() if thought_end else 0)
        if not opening:
            return _thought(text), NO_CALL
        try:
            tool, arguments, end = self.parse(text, opening.end(), tools)
            written = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
            call = Call.of(unescape(tool), json.loads(unescape(written).encode()))
            (call.tool + call.function.arguments).encode()
        except (ValueError, RecursionError) as error:
            cause = f" ({error.msg.removesuffix(' at')})" if hasattr(error, "msg") else ""
            advice = f"the call cannot be read{cause}. It must hold {self.form}."
            return _thought(text), Unreadable("broken_json", advice)
        if self.opening.search(text, end):
            return _thought(text), SEVERAL_CALLS
        return _thought(text[: opening.start()]), call


def _thought(text: str) -> str:
    return unescape(_THOUGHT_MARK.sub("\n", text)).strip()


def _expect(pattern: str, text: str, at: int) -> re.Match[str]:
    if found := re.compile(pattern, re.DOTALL).match(text, at):
        return found
    raise ValueError(pattern)


def _json_call(
    closing: str, *keys: str, names: tuple[str, ...] = ("name",)
) -> Callable[[str, int, Tools], _Parsed]:
    """The parser of a JSON call, whose arguments are under one of `keys`."""

    def parse(text: str, at: int, tools: Tools) -> _Parsed:
        value, end = json.JSONDecoder().raw_decode(text, at)
        # Other keys are allowed: Llama often adds "type": "function", and servers let it.
        for name, key in product(names, keys) if isinstance(value, dict) else ():
            # Granite often writes the arguments as JSON text, which its servers' parsers decode.
            given = value.get(key)
            arguments = json.loads(given) if isinstance(given, str) else given
            if isinstance(value.get(name), str) and isinstance(arguments, dict):
                return value[name], arguments, _expect(closing, text, end).end()
        raise ValueError(keys)

    return parse


_PARAMETER = r"\s*<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>"


def _xml_call(closing: str, text: str, at: int, tools: Tools) -> _Parsed:
    """Parses an XML call. Values are bare text, so the schema tells 7 from the string "7"."""
    # A value ends only at a closing tag that the next parameter, or the call's end, follows.
    pattern = re.compile(rf"{_PARAMETER}(?=\s*(?:<parameter=|{closing}))", re.DOTALL)
    found = _expect(r"<function=([^>\n]+)>", text, at)
    tool, arguments = found[1], {}
    schemas = [t["function"].get("parameters") for t in tools if t["function"]["name"] == tool]
    properties = (schemas and schemas[0] and schemas[0].get("properties")) or {}
    while parameter := pattern.match(text, found.end()):
        found, name, value = parameter, parameter[1], parameter[2]
        if "string" not in properties.get(name, {}).get("type", "string"):
            value = _typed(value)
        arguments[name] = value
    return tool, arguments, _expect(rf"\s*{closing}", text, found.end()).end()


def _typed(text: str) -> Any:
    """A value in JSON or, as some templates print a flag or a list, in Python.

    Any other stays a string, which the tool then refuses.
    """
    with suppress(ValueError):
        return json.loads(text)
    with suppress(SyntaxError, ValueError, TypeError, MemoryError):
        match parse_python(text.strip()).body:
            case [ast.Expr(ast.List() | ast.Dict() | ast.Constant(True | False | None) as value)]:
                return json.loads(json.dumps(ast.literal_eval(value)))
    return text


_GEMMA_ATOM = re.compile(r'<\|"\|>(.*?)<\|"\|>|([\w.$-]+)(?=\s*:)|(<tool_call\|>)', re.DOTALL)


def _gemma_call(text: str, at: int, tools: Tools) -> _Parsed:
    """Parses Gemma's call: JSON with bare keys, and unescaped strings between control tokens."""
    name = _expect(r"call:([^{\s]+)(?=\{)", text, at)
    parts, at = [], name.end()
    for atom in _GEMMA_ATOM.finditer(text, at):
        parts.append(text[at : atom.start()])
        if atom[3]:
            return name[1], json.loads("".join(parts)), atom.end()
        parts.append(json.dumps(atom[2] or atom[1]))
        at = atom.end()
    raise ValueError("unclosed")


_TAG = re.compile(r"<tool_call>\s*")
_XML = Syntax(
    re.compile("(?=<function=)"),
    partial(_xml_call, "</function>"),
    "<function=name><parameter=key>value</parameter></function>",
)
SYNTAXES = (
    Syntax(_TAG, _json_call(r"\s*</tool_call>", "arguments"), '{"name": ..., "arguments": {...}}'),
    Syntax(_TAG, partial(_xml_call, r"</function>\s*</tool_call>"), _XML.form),
    Syntax(re.compile(r"<\|tool_call>"), _gemma_call, "call:name{key:value}"),
    Syntax(
        re.compile(r'(?=\{\s*["\']?(?:name|type|parameters)["\']?\s*:)'),
        _json_call("", "parameters"),
        '{"name": ..., "parameters": {...}}',
        is_tagged=False,
    ),
)
_UNTAGGED = Syntax(
    re.compile(
        r"(?:```\w*\s*)?"
        r"""(?=\{\s*(?:"type"\s*:\s*"function"|["']?(?:name|tool|arguments|parameters)["']?\s*:))"""
    ),
    _json_call("", "arguments", "parameters", names=("name", "tool")),
    SYNTAXES[0].form,
    is_tagged=False,
)


def read_written(text: str, calls: CallFormat) -> tuple[str, Call | Unreadable]:
    """Parses a turn of a model that was asked to write its calls in its text."""
    return _XML.read(text, SCHEMAS, thinks=False) if calls == "xml" else read_turn(text)


def read_native(
    text: str, tools: Tools, thinks: bool, syntaxes: Sequence[Syntax] = SYNTAXES
) -> tuple[str, Call | Unreadable]:
    """Parses a turn of a model with native calls, local or served, into its thought and call.

    `syntaxes` are those that the model may use. A turn with no tag may hold its call as JSON, bare
    or in a code fence: a server can hide the tag, and some servers' own parsers take both.
    """
    readings = [syntax.read(text, tools, thinks) for syntax in syntaxes if syntax.is_tagged]
    if tagged := [reading for reading in readings if reading[1] != NO_CALL]:
        return next((reading for reading in tagged if isinstance(reading[1], Call)), tagged[0])
    return replace(_UNTAGGED, form=syntaxes[0].form).read(text, tools, thinks)
