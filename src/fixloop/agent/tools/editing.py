"""What the edit tools share: the rules of order, and the check that a file still compiles."""

from fixloop.agent.tools.create_reproducer import require_failing_script
from fixloop.agent.tools.give_up import GIVE_UP
from fixloop.agent.tools.output import Refusal, clip
from fixloop.agent.tools.state import CORRECTIONS, ToolState
from fixloop.agent.tools.syntax import compile_errors
from fixloop.source.tree import File


def require_right_to_edit(state: ToolState) -> None:
    require_failing_script(state)
    state.require(
        state.loops <= CORRECTIONS, f"no corrections are left. Submit, or {GIVE_UP.name}."
    )


def write(state: ToolState, path: str, file: File) -> None:
    """Puts the file in the tree. Under `full`, it must compile, unless it did not before."""
    workspace = state.workspace
    if state.is_full and (errors := compile_errors(workspace, {path: file})):
        before = workspace.tree.get(path)
        if before is None or not compile_errors(workspace, {path: before}):
            number = errors[0].removeprefix(f"{path}:").partition(":")[0]
            at = int(number) if number.isdecimal() else 0
            quoted = [f"That line would be: {line}" for line in file.lines[at - 1 : at]]
            lines = ["the file would not compile, so nothing was changed.", errors[0], *quoted]
            raise Refusal("\n".join(clip(line, state.bounds.width) for line in lines))
    workspace.tree[path] = file
    state.edited_since_verify, state.verified = True, False
