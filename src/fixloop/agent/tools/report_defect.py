"""The tool that reports a test as wrong, so that verification leaves it out."""

from fixloop.agent.tools.output import Refusal, clip
from fixloop.agent.tools.state import ToolState
from fixloop.agent.tools.tool import Tool
from fixloop.agent.tools.verify_fix import VERIFY_FIX
from fixloop.agent.trajectory import Defect
from fixloop.runtime.testrun import is_test_file


def _handle(state: ToolState, test: str, evidence: str) -> str:
    if state.is_full and not _exists(state, test):
        raise Refusal(f"There is no test {clip(test)}. Give its id, as in tests/test_a.py::test_b.")
    state.defects.append(Defect(test=test, evidence=evidence))
    return f"Recorded. {VERIFY_FIX.name} leaves that test out."


def _exists(state: ToolState, test: str) -> bool:
    """Whether the id is in a file of the project, or its bare name is defined in a test file."""
    tree, (path, separator, _) = state.workspace.tree, test.partition("::")
    definition = f"def {test.partition('[')[0].rpartition('::')[2]}(".encode(errors="replace")
    defined = (definition in file.data for name, file in tree.items() if is_test_file(name))
    return bool(separator and path in tree) or any(defined)


REPORT_DEFECT = Tool(
    name="report_defect",
    kind="report",
    description="Report a test that is wrong.",
    handler=_handle,
    required={"test": str, "evidence": str},
)
