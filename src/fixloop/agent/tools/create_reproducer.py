"""The tool that runs the agent's script on the unedited code, and keeps it as the reproducer."""

import re

from fixloop.agent.suspects.report import HEADING, suspects_report
from fixloop.agent.tools.state import ToolState
from fixloop.agent.tools.tool import Tool


def require_failing_script(state: ToolState) -> None:
    advice = f"call {CREATE_REPRODUCER.name} with a failing script first."
    state.require(state.reproduced, advice)


def shows_failure(reply: str) -> bool:
    """Whether this tool's reply says that the script ran and failed."""
    return bool(re.match(r"The script (exits (?!0\.)|hits the )", reply))


def without_suspects(reply: str) -> str:
    return reply.partition(f"\n\n{HEADING}")[0]


def _handle(state: ToolState, script_code: str) -> str:
    run = state.run(script_code, state.workspace.task.tree)
    is_kept = run.failed or not state.reproduced
    if is_kept:
        state.reproducer, state.reproduced, state.verified = script_code, run.failed, False
    advice = " It must fail while the bug is there." if run.passed else ""
    if state.is_full and not is_kept:
        advice = " Your earlier, failing script is still the reproducer."
    reply = f"The script {run.status}.{advice}\n{state.bounds.output(run.output)}".strip()
    suspects = state.lists_suspects and run.failed and suspects_report(state.workspace, script_code)
    return f"{reply}\n\n{suspects}" if suspects else reply


CREATE_REPRODUCER = Tool(
    name="create_reproducer",
    kind="reproduce",
    description="Run a Python script on the unedited code.",
    handler=_handle,
    required={"script_code": str},
)
