"""The agent protocols: the tools, prompt, few-shot example and rules of each."""

from dataclasses import dataclass
from pathlib import Path

from fixloop.agent.tools.tool import Kind, Tool
from fixloop.agent.tools.toolsets import SHELL, STRUCTURED, TOOLS
from fixloop.agent.trajectory import Call, Invalid
from fixloop.config import EpisodeSettings

PROMPTS = Path(__file__).parents[1] / "prompts"


@dataclass(frozen=True)
class AgentProtocol:
    tools: tuple[Tool, ...]
    prompt: str
    """The system prompt's template, in `PROMPTS`. Its `{tools}` becomes the tools' signatures."""
    example: str
    """The table of example.toml that holds the few-shot example's turns."""
    enforces_order: bool = False
    """Whether the agent must reproduce, edit, verify and submit in order, in limited loops."""

    def offers(self, kind: Kind) -> bool:
        return any(tool.kind == kind for tool in self.tools)

    def system_prompt(self) -> str:
        template = (PROMPTS / self.prompt).read_text().strip()
        return template.format(tools="\n".join(tool.signature for tool in self.tools))

    def check(self, call: Call) -> tuple[Invalid, str] | None:
        """The cause and the reply, if the call names no tool on offer or has bad arguments."""
        if call.tool not in (names := [tool.name for tool in self.tools]):
            return "unknown_tool", f"There is no tool {call.tool[:60]!r}. Use: {', '.join(names)}."
        return TOOLS[call.tool].check(call)


TFD = AgentProtocol(STRUCTURED, prompt="tfd.txt", example="structured", enforces_order=True)
PROTOCOLS: dict[str, AgentProtocol] = {
    "tfd": TFD,
    "react": AgentProtocol(STRUCTURED, prompt="react.txt", example="structured"),
    "bash": AgentProtocol(SHELL, prompt="bash.txt", example="bash"),
}


def protocol_of(settings: EpisodeSettings) -> AgentProtocol:
    """The protocol that the settings name, with the tools of their toolset."""
    return PROTOCOLS[settings if isinstance(settings, str) else settings.protocol]
