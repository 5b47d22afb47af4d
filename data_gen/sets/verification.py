"""Runs a task's reference fix through `verify_fix`, as an agent would."""

from fixloop.agent.toolbox import Toolbox
from fixloop.agent.tools.report_defect import REPORT_DEFECT
from fixloop.agent.tools.verify_fix import VERIFY_FIX
from fixloop.config import EpisodeSettings
from fixloop.runtime.workspace import Workspace
from fixloop.source.patch import apply
from fixloop.tasks.task import AnswerKey, Task


def reference_faults(task: Task, key: AnswerKey, planted: str | None = None) -> list[str]:
    """Why `verify_fix` rejects the reference fix, if it does. A planted test is reported first."""
    workspace = Workspace(task)
    workspace.tree = dict(apply(task.tree, key.fix))
    toolbox = Toolbox(workspace, EpisodeSettings(protocol="react", tools="compact"))
    if planted:
        toolbox.call(REPORT_DEFECT.call(test=planted, evidence="It was planted."))
    reply = toolbox.call(VERIFY_FIX.call())
    said = " ".join(reply.removeprefix("FAILED: ").split())
    return [] if toolbox.verified else [f"The reference fix fails {VERIFY_FIX.name}: {said}"]
