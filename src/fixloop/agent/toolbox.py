"""Carries out one episode's tool calls."""

from fixloop.agent.protocols import protocol_of
from fixloop.agent.tools.give_up import GIVE_UP
from fixloop.agent.tools.output import Refusal
from fixloop.agent.tools.state import ToolState
from fixloop.agent.tools.toolsets import TOOLS
from fixloop.agent.trajectory import Call
from fixloop.config import EpisodeSettings
from fixloop.console.escaping import printable
from fixloop.runtime.workspace import Workspace


class Toolbox(ToolState):
    """An episode's tool state, with the protocol that it runs under."""

    def __init__(self, workspace: Workspace, settings: EpisodeSettings) -> None:
        self.protocol = protocol_of(settings)
        replies = settings.tools == "full", settings.lists_suspects
        super().__init__(workspace, settings.view_lines, self.protocol.enforces_order, *replies)

    def call(self, call: Call) -> str:
        """Carries out a call that the protocol has accepted, and returns the observation."""
        tool = TOOLS[call.tool]
        if self.spent and tool is not GIVE_UP:
            self.ending = "out_of_budget"
            return "Error: no corrections are left."
        try:
            reply = tool.handler(self, **call.arguments)
        except Refusal as refusal:
            reply = f"Error: {refusal}"
        return printable(reply)  # A file name may not be UTF-8.
