"""The tool that runs a shell command. Only the project's files outlast a command."""

import json

from fixloop.agent.tools.output import Refusal, both_ends
from fixloop.agent.tools.state import ToolState
from fixloop.agent.tools.tool import Tool
from fixloop.errors import BadInput
from fixloop.runtime.workspace import Workspace, stable
from fixloop.sandbox import Result
from fixloop.source.patch import changed_paths
from fixloop.source.tree import CLUTTER, MAX_BYTES, File, Tree, check_paths, unpack

SECONDS = 60
_SECONDS_TO_REPORT = 15
_PATHS = 5


def _handle(state: ToolState, command: str) -> str:
    """Runs the command. The reply begins with how it ended, and the files that it changed."""
    workspace = state.workspace
    if "\0" in command:
        raise Refusal("command holds a null character.")
    result = _run(workspace, command, SECONDS)
    outcome = _read(result.channel, workspace.tree)
    if outcome and outcome[0] is None and result.waited > SECONDS / 5:
        # The command's timer goes by the wall clock, and other work had the cores.
        share = max(1 - result.waited / SECONDS, 0.1)
        result = _run(workspace, command, 2 * SECONDS / share)
        outcome = _read(result.channel, workspace.tree)
    printed = stable(result.output, workspace.environment).rstrip()
    output = both_ends(printed, state.view_lines, state.bounds.width)
    if result.exceeded or not outcome:
        cause = f"at the {result.exceeded} limit" if result.exceeded else "abnormally"
        return f"Stopped {cause}. No change was kept.\n{output}".rstrip()
    exit_code, tree = outcome
    status = f"Stopped after {SECONDS} seconds." if exit_code is None else f"Exit {exit_code}."
    if changed := changed_paths(workspace.tree, tree):
        more = f" and {len(changed) - _PATHS} more" if len(changed) > _PATHS else ""
        status += f" Changed {', '.join(changed[:_PATHS])}{more}."
    workspace.tree = tree
    return f"{status}\n{output}".rstrip()


def _run(workspace: Workspace, command: str, seconds: float) -> Result:
    request = json.dumps({"command": command, "seconds": seconds, "clutter": sorted(CLUTTER)})
    return workspace.environment.run(
        "fixloop_shell", workspace.tree, {"request.json": request}, seconds + _SECONDS_TO_REPORT
    )


def _read(channel: bytes, before: Tree) -> tuple[int | None, dict[str, File]] | None:
    """Reads the exit code and new tree. Both are validated: the command can write here too."""
    head, _, archive = channel.partition(b"\n")
    try:
        match json.loads(head):
            case {"exit_code": int() | None as exit_code, "deleted": list(deleted)}:
                gone = set(map(str, deleted))
                tree = {path: file for path, file in before.items() if path not in gone}
                tree |= unpack(archive)
                check_paths(tree)
                if sum(len(file.data) for file in tree.values()) <= MAX_BYTES:
                    return exit_code, dict(sorted(tree.items()))
    except (ValueError, RecursionError, BadInput):
        pass
    return None


BASH = Tool(
    name="bash",
    kind="shell",
    description="Run a shell command in the project's folder.",
    handler=_handle,
    required={"command": str},
)
