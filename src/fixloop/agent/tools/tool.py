"""The record that defines a tool: its name, kind, schema and handler."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from fixloop.agent.policy import Action, action
from fixloop.agent.trajectory import Call, Invalid

Kind = Literal["read", "run", "test", "reproduce", "edit", "verify", "report", "end", "shell"]
"""What a tool is for. Code that reads trajectories goes by this, and never by a tool's name."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_TYPES: dict[type, tuple[str, dict[str, Any]]] = {
    str: ("a string", {"type": "string"}),
    int: ("an integer", {"type": "integer"}),
    bool: ("true or false", {"type": "boolean"}),
    list: ("a list of strings", {"type": "array", "items": {"type": "string"}}),
}
"""Each type of argument: its name in an error, and its JSON schema."""


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    kind: Kind
    description: str
    handler: Callable[..., str]
    """Takes the episode's `ToolState` and the call's arguments. Replies, or raises `Refusal`."""
    required: dict[str, type] = field(default_factory=dict)
    optional: dict[str, type] = field(default_factory=dict)
    apply: Callable[..., None] | None = None
    """For an edit tool: takes a tree and the call's arguments, and makes the edit in that tree."""
    is_explained: bool = False
    """Whether the system prompt has its description too, for a model that is shown no schemas."""

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join([*self.required, *(f'{key}?' for key in self.optional)])})"

    @property
    def listing(self) -> str:
        """The tool's line in a system prompt."""
        return f"{self.signature}: {self.description}" if self.is_explained else self.signature

    @property
    def schema(self) -> dict[str, Any]:
        """The tool as OpenAI's `tools` field and chat templates take it."""
        types = self.required | self.optional
        properties = {key: dict(_TYPES[expected][1]) for key, expected in types.items()}
        parameters = {"type": "object", "properties": properties, "required": list(self.required)}
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    def call(self, **arguments: Any) -> Call:
        return Call.of(self.name, arguments)

    def action(self, thought: str, *, mistake: bool = False, **arguments: Any) -> Action:
        return action(thought, self.name, mistake=mistake, **arguments)

    def check(self, call: Call) -> tuple[Invalid, str] | None:
        """The cause and the reply, if the call's arguments do not fit the schema."""
        try:
            arguments = json.loads(call.function.arguments)
        except (ValueError, RecursionError):
            return "broken_json", f"the arguments are not JSON. Use {self.signature}."
        if not isinstance(arguments, dict):
            return "bad_arguments", f"the arguments must be an object. Use {self.signature}."
        types = self.required | self.optional
        faults = [f"{name} is missing" for name in self.required if name not in arguments]
        for name, value in arguments.items():
            parts = value if isinstance(value, list) else [value]
            if name not in types:
                faults.append(f"{_SURROGATE.sub('?', name[:60])} is not an argument")
            elif not _is_a(types[name], value) and not (value is None and name in self.optional):
                faults.append(f"{name} must be {_TYPES[types[name]][0]}")
            elif any(isinstance(part, str) and _SURROGATE.search(part) for part in parts):
                faults.append(f"{name} is not valid Unicode")
        if faults:
            cause: Invalid = "invented_argument" if arguments.keys() - types else "bad_arguments"
            return cause, f"{'; '.join(faults[:4])}. Use {self.signature}."
        return None


def _is_a(expected: type, value: object) -> bool:
    items = value if isinstance(value, list) else ()
    return type(value) is expected and all(isinstance(item, str) for item in items)
