"""Writes an Ollama Modelfile that restates the model's chat template.

Ollama before 0.30 ignores a GGUF's template. Later versions can use it, but pass it no earlier
reasoning. So the template renders a short conversation, and the text that it puts around each part
is written out again as the Go template that Ollama takes.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from fixloop.agent.trajectory import Call, Message
from fixloop.models.chat import Chat

MODELFILE = "Modelfile"

_TOOLS = [{"type": "function", "function": {"name": name}} for name in ("@tool", "@tool")]
_SYSTEM, _ISSUE = Message(role="system", content="@system"), Message(role="user", content="@issue")
_CALLED = Message(
    role="assistant", content="@thought", tool_calls=(Call.of("@name", {}),), loss=True
)
_RESULT = Message(role="tool", content="@result")
_ANSWER = Message(role="assistant", content="@answer", loss=True)
_REPLY = Message(role="user", content="@reply")
_TOOL = r'\{\s*"type": "function",\s*"function": \{\s*"name": "@tool"\s*\}\s*\}'
# Calls that are not JSON need one of the renderers and parsers that are built into Ollama.
_BUILT_IN = [
    (("<|tool_call>",), "gemma4"),
    (("<function=", "<think>"), "qwen3.5"),
    (("<function=",), "qwen3-coder"),
]


def modelfile(file: str, chat: Chat, start_token: str = "") -> str:
    """Renders the Modelfile.

    `start_token` is the BOS text, which Ollama adds as the tokenizer does.
    """
    found = (name for marks, name in _BUILT_IN if all(mark in chat.template for mark in marks))
    built_in = next(found, None) if chat.calls == "native" else None
    pieces = {} if built_in else _pieces(chat, start_token)
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent.parent / "templates"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        variable_start_string="[[",
        variable_end_string="]]",
    )
    return pages.get_template("Modelfile.jinja").render(
        file=file,
        built_in=built_in,
        around={name: text.replace("{{", '{{ "{{" }}') for name, text in pieces.items()},
        thought={"content": ".Content", "reasoning_content": ".Thinking"}.get(
            chat.style.thought or ""
        ),
        stops=[chat.decode([token]) for token in sorted(chat.stop_tokens)],
    )


def _pieces(chat: Chat, start_token: str) -> dict[str, str]:
    """Extracts the template's text around each message part. Empty if their order is unexpected."""

    def text(messages: Sequence[Message], chat: Chat = chat) -> str:
        prompt = chat.decode(chat.prompt(messages)).removeprefix(start_token)
        return prompt.replace(f"@system\n{chat.style.instruction}", "@system")

    wanted = [
        (
            "(?P<start>.*)@system(?P<opening>.*)@issue(?P<ask>.*)@answer(?P<back>.*)@reply"
            "(?P<last>.*)",
            text([_SYSTEM, _ISSUE, _ANSWER, _REPLY]),
        )
    ]
    if chat.calls == "native":
        offering, end = chat.with_tools(_TOOLS), re.escape(chat.decode([chat.end_of_turn]))
        first = text([_SYSTEM, _ISSUE], offering)
        second = text([_SYSTEM, _ISSUE, _CALLED, _RESULT], offering)
        wanted += [
            (
                f"(?P<start_with_tools>.*)@system(?P<tools>.*){_TOOL}(?P<between>.*){_TOOL}"
                "(?P<after_tools>.*)@issue.*",
                first,
            ),
            (
                r"(?:(?P<thought>.*)@thought(?P<after_thought>.*?))?"
                r"(?P<call>(?:<tool_call>|\{).*)@name(?P<arguments>.*)\{\}"
                f"(?P<after_call>.*?)(?P<result>{end}.*?)"
                r'(?P<quote>"?)@result(?P=quote)(?P<after_result>.*)',
                second.removeprefix(first),
            ),
        ]
    pieces: dict[str, str] = {}
    for pattern, rendered in wanted:
        if not (found := re.fullmatch(pattern, rendered, re.DOTALL)):
            return {}
        pieces |= found.groupdict("")
    return pieces
