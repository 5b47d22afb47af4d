"""The state that one episode's tools share."""

from dataclasses import dataclass, field

from fixloop.agent.tools.output import COMPACT_BOUNDS, FULL_BOUNDS, Bounds, Refusal
from fixloop.agent.trajectory import Defect, Ending
from fixloop.runtime.script import ScriptRun, run_script
from fixloop.runtime.workspace import Workspace
from fixloop.source.tree import Tree

CORRECTIONS = 3
"""How many edit-and-verify loops may follow the first, where the order is enforced."""


@dataclass
class ToolState:
    workspace: Workspace
    view_lines: int
    enforces_order: bool
    """Whether the agent must reproduce, edit, verify and submit in that order."""
    is_full: bool = False
    """Whether the toolset is `full`, whose replies say more than those of `compact`."""
    lists_suspects: bool = False
    reproducer: str | None = None
    """The agent's latest failing script or, if none has failed, its latest."""
    reproduced: bool = False
    """Whether that script fails on the unedited tree."""
    verified: bool = False
    edited_since_verify: bool = False
    loops: int = 0
    """The edit-and-verify loops so far."""
    spent: bool = False
    """Whether the last correction has failed. One turn remains, in which to give up."""
    defects: list[Defect] = field(default_factory=list)
    ending: Ending | None = None

    @property
    def bounds(self) -> Bounds:
        return FULL_BOUNDS if self.is_full else COMPACT_BOUNDS

    def require(self, condition: bool, otherwise: str) -> None:
        """Refuses a call that is out of order, if the protocol enforces the order."""
        if self.enforces_order and not condition:
            raise Refusal(otherwise)

    def run(self, script: str, tree: Tree) -> ScriptRun:
        workspace = self.workspace
        return run_script(workspace.environment, tree, script, pristine=workspace.task.tree)
