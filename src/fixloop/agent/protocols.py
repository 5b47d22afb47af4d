"""The agent protocols: the tools, prompt, few-shot example and rules of each, in each toolset."""

from dataclasses import dataclass

from fixloop.agent.tools.state import CORRECTIONS
from fixloop.agent.tools.tool import Kind, Tool
from fixloop.agent.tools.toolsets import FULL_SHELL, FULL_STRUCTURED, PROMPTS, SHELL, STRUCTURED
from fixloop.agent.trajectory import Call, Invalid
from fixloop.config.episode import EpisodeSettings, ProtocolName, Toolset


@dataclass(frozen=True)
class AgentProtocol:
    tools: tuple[Tool, ...]
    prompt: str
    """The system prompt's template, in `PROMPTS`. Its `{tools}` becomes a line for each tool."""
    example: str
    """The table of example.toml that holds the few-shot example's turns."""
    enforces_order: bool = False
    """Whether the agent must reproduce, edit, verify and submit in order, in limited loops."""

    def offers(self, kind: Kind) -> bool:
        return any(tool.kind == kind for tool in self.tools)

    def system_prompt(self) -> str:
        template = (PROMPTS / self.prompt).read_text().strip()
        tools = "\n".join(tool.listing for tool in self.tools)
        return template.format(tools=tools, loops=CORRECTIONS + 1)

    def check(self, call: Call) -> tuple[Invalid, str] | None:
        """The cause and the reply, if the call names no tool on offer or has bad arguments."""
        if call.tool not in (tools := {tool.name: tool for tool in self.tools}):
            return "unknown_tool", f"There is no tool {call.tool[:60]!r}. Use: {', '.join(tools)}."
        return tools[call.tool].check(call)


_PROTOCOLS: dict[tuple[Toolset, ProtocolName], AgentProtocol] = {
    ("full", "tfd"): AgentProtocol(FULL_STRUCTURED, "full/tfd.txt", "full", enforces_order=True),
    ("full", "react"): AgentProtocol(FULL_STRUCTURED, "full/react.txt", "full"),
    ("full", "bash"): AgentProtocol(FULL_SHELL, "full/bash.txt", "bash"),
    ("compact", "tfd"): AgentProtocol(STRUCTURED, "tfd.txt", "structured", enforces_order=True),
    ("compact", "react"): AgentProtocol(STRUCTURED, "react.txt", "structured"),
    ("compact", "bash"): AgentProtocol(SHELL, "bash.txt", "bash"),
}


def protocol_of(settings: EpisodeSettings) -> AgentProtocol:
    """The protocol that the settings name, with the tools of their toolset."""
    return _PROTOCOLS[settings.tools, settings.protocol]
