"""The list of suspect functions that follows a failing reproducer's output."""

from fixloop.agent.suspects.evidence import Executed, Spectrum, spectrum, trace
from fixloop.agent.suspects.ranking import ranked
from fixloop.agent.tools.impact import module_name
from fixloop.agent.tools.output import first
from fixloop.runtime.workspace import Workspace

HEADING = "Functions that it ran, the most suspect first:"
SHOWN = 5


def gather(workspace: Workspace, script: str) -> tuple[list[Executed], Spectrum]:
    """The project functions that a failing script runs, and the passing tests' coverage."""
    executed = trace(workspace, script)
    if len(executed) <= SHOWN:  # All are shown, so the tests are not worth their time.
        return executed, {}
    modules = {module_name(function.path) for function in ranked(executed, {})[:SHOWN]}
    return executed, spectrum(workspace, modules)


def suspects_report(workspace: Workspace, script: str) -> str:
    """The lines for the agent, or nothing if the script runs no function of the project."""
    lines = [f"{f.path}:{f.line}: {f.name}" for f in ranked(*gather(workspace, script))[:SHOWN]]
    return f"{HEADING}\n{first(lines, SHOWN)}" if lines else ""
