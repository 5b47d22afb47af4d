"""The tool that runs Python on the edited tree, and keeps nothing."""

import re

from fixloop.agent.tools.state import ToolState
from fixloop.agent.tools.tool import Tool


def _handle(state: ToolState, code: str) -> str:
    run = state.run(code, state.workspace.tree)
    # A traceback would otherwise call this code the reproducer.
    output = re.sub(r"(?m)^reproducer\.py(?=:\d+$)", "<code>", run.output)
    return f"The code {run.status}.\n{state.bounds.output(output) or 'It printed nothing.'}"


RUN_CODE = Tool(
    name="run_code",
    kind="run",
    description="Run Python code on the edited project.",
    handler=_handle,
    required={"code": str},
)
