"""The tool that checks the agent's change: its reproducer, then the tests near the change."""

from functools import partial

from fixloop.agent.tools.create_reproducer import require_failing_script
from fixloop.agent.tools.state import CORRECTIONS, ToolState
from fixloop.agent.tools.tool import Tool
from fixloop.agent.tools.verify import check_nearby_tests

SPENT = "No corrections are left."
_UNCHANGED = "You have not changed any file yet. View the suspect code, and then edit it."


def _handle(state: ToolState) -> str:
    require_failing_script(state)
    state.loops += state.edited_since_verify
    state.edited_since_verify = False
    state.verified, report = _checks(state)
    if state.is_full and not state.verified and state.workspace.tree == state.workspace.task.tree:
        report += f"\n{_UNCHANGED}"
    if state.enforces_order and not state.verified and state.loops > CORRECTIONS:
        state.spent, report = True, f"{report}\n{SPENT}"
    return f"{'PASSED' if state.verified else 'FAILED'}: {report}"


def _checks(state: ToolState) -> tuple[bool, str]:
    reported = [defect.test for defect in state.defects]
    check = partial(check_nearby_tests, state.workspace, reported, tracebacks=state.is_full)
    if state.reproducer is None:
        return check()
    run = state.run(state.reproducer, state.workspace.tree)
    if not run.passed:
        return False, f"the script {run.status}.\n{state.bounds.output(run.output)}".strip()
    passed, report = check()
    return passed, f"the script exits 0; {report}"


VERIFY_FIX = Tool(
    name="verify_fix",
    kind="verify",
    description="Run the reproducer, then the tests near the change.",
    handler=_handle,
)
