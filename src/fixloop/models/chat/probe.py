"""Probes a chat template to learn how it renders thoughts, tool calls and errors."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

from fixloop.agent.trajectory import Call, Message
from fixloop.config.eval import CallFormat
from fixloop.errors import BadInput
from fixloop.models.chat.style import Style
from fixloop.models.chat.syntax import SYNTAXES, THOUGHT_END, Syntax
from fixloop.models.chat.template import Template

_KINDS = {"code": {"type": "string"}, "line": {"type": "integer"}}
_SCHEMA = {"type": "object", "properties": _KINDS, "required": ["code"]}
_TOOLS = [
    {
        "type": "function",
        "function": {"name": "tool", "description": "Use-0", "parameters": _SCHEMA},
    }
]
_CALL = Call.of("tool", {"code": '    x = "\\n"\n', "line": 7})
_EPISODE = (
    Message(role="system", content="System-0"),
    Message(role="user", content="Issue-1"),
    Message(role="assistant", content="Thought-2", tool_calls=(_CALL,), loss=True),
    Message(role="tool", content="Result-3"),
    Message(role="assistant", content="Thought-4", tool_calls=(_CALL,), loss=True),
    Message(role="tool", content="Result-5"),
    Message(role="assistant", content="Unreadable-6"),
    Message(role="user", content="Error-7"),
)
# Llama's default date. Llama 3.2 and llama.cpp would use today's, and change the prompt daily.
_FIXED = {"date_string": "26 Jul 2024"}
_THINKING = {"enable_thinking": True, "preserve_thinking": True}


@dataclass(frozen=True)
class Dialect:
    style: Style
    end: str
    """The token that ends a turn with a call."""
    syntax: Syntax | None = None
    thinks: bool = False
    """Whether a control token closes the model's thinking."""


def text_dialect(template: Template, calls: CallFormat) -> Dialect:
    options = _options(template, enable_thinking=False)
    for system_role in (True, False):
        style = Style(calls=calls, system_role=system_role, options=options)
        with suppress(BadInput):
            text = template.render(style, template.prepare(style, _EPISODE, ()), ())
            after = text.partition("Unreadable-6")[2].partition("Error-7")[0]
            if "System-0" in text and (end := template.vocabulary.control.search(after)):
                return Dialect(style, end[0])
    raise BadInput(f"The chat template of {template.name} has no turn-end token.")


def native_dialect(template: Template) -> Dialect | None:
    """The template's own tool-call format, or None if no style's calls can be parsed back.

    It prefers a style in which the template leaves earlier turns unchanged.
    """
    rewriting = None
    for style in _styles(template):
        with suppress(BadInput):
            dialect, keeps_history = _try(template, style)
            if dialect and keeps_history:
                return dialect
            rewriting = rewriting or dialect
    return rewriting


def _styles(template: Template) -> Iterator[Style]:
    # A model that thinks anyway is given our thought as its thinking.
    thinks = "enable_thinking" in template.source
    fields = ("reasoning_content", "content") if thinks else ("content", "reasoning_content")
    for thought, role in product((*fields, None), ("user", "tool")):
        options = _options(template, **(_THINKING if thought == "reasoning_content" else {}))
        yield Style.model_validate(
            {"calls": "native", "thought": thought, "error_role": role, "options": options}
        )


def _options(template: Template, **wanted: Any) -> dict[str, bool | str]:
    return {name: value for name, value in (_FIXED | wanted).items() if name in template.source}


def _try(template: Template, style: Style) -> tuple[Dialect | None, bool]:
    sent = template.prepare(style, _EPISODE, _TOOLS)
    first, second, third, last = (template.render(style, sent[:n], _TOOLS) for n in (2, 4, 6, 8))
    turn = template.turn(style, sent[:3], _TOOLS, first)
    next_turn = template.turn(style, sent[:5], _TOOLS, second)
    shown = ("Use-0", "System-0", "Issue-1", "Result-5", "Unreadable-6", "Error-7")
    if not (all(text in last for text in shown) and third.startswith(second + next_turn)):
        return None, False
    if style.thought is None and any(
        "Thought-2" in template.render(other, template.prepare(other, _EPISODE[:4], _TOOLS), _TOOLS)
        for other in _styles(template)
    ):
        return None, False  # Thoughts are dropped only where the template can hold none.
    end = template.vocabulary.control.findall(turn)[-1]
    wanted = ("Thought-2" if style.thought else "", _CALL)
    thinks = any(map(THOUGHT_END.fullmatch, template.vocabulary.controls))
    written = turn.removesuffix(end)
    syntax = next((s for s in SYNTAXES if s.read(written, _TOOLS, thinks) == wanted), None)
    dialect = Dialect(style, end, syntax, thinks) if syntax else None
    return dialect, last.startswith(second + next_turn)
