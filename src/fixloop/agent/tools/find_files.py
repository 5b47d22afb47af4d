"""The tool that lists the paths that match a glob."""

from fixloop.agent.tools.files import matches
from fixloop.agent.tools.output import COMPACT_BOUNDS, first
from fixloop.agent.tools.state import ToolState
from fixloop.agent.tools.tool import Tool
from fixloop.source.tree import Tree


def find_files(tree: Tree, pattern: str, most: int = COMPACT_BOUNDS.paths) -> str:
    return first([path for path in sorted(tree) if matches(path, pattern)], most) or "No files."


def _handle(state: ToolState, pattern: str) -> str:
    return find_files(state.workspace.tree, pattern, state.bounds.paths)


FIND_FILES = Tool(
    name="find_files",
    kind="read",
    description="List the paths that match a glob.",
    handler=_handle,
    required={"pattern": str},
)
