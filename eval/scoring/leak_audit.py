"""The leak audit before a run."""

from collections.abc import Mapping

from fixloop.audit.leaks import Finding, audit_task
from fixloop.console.progress import Progress
from fixloop.errors import FixloopError
from fixloop.tasks.taskset import TaskSet

FINDINGS_SHOWN = 10

Leaks = Mapping[str, tuple[Finding, ...]]
"""The findings of each task that has any."""


class Leaking(FixloopError):
    """An agent could read the answer to a task."""

    exit_code = 1


def audit_tasks(tasks: TaskSet, allow_leaks: bool) -> Leaks:
    """Audits each task for leaks. Raises `Leaking` on any finding, unless `allow_leaks`."""
    leaks = {}
    with Progress("leak audit", len(tasks.entries)) as progress:
        for task_id in tasks.entries:
            if findings := audit_task(tasks.task(task_id), tasks.key(task_id)):
                leaks[task_id] = findings
            progress.advance()
    if leaks and not allow_leaks:
        raise Leaking(_refusal(leaks, len(tasks.entries)))
    return leaks


def _refusal(leaks: Leaks, tasks: int) -> str:
    lines = [f"  {task}: {finding}" for task, findings in leaks.items() for finding in findings]
    if rest := lines[FINDINGS_SHOWN:]:
        lines[FINDINGS_SHOWN:] = [f"  and {len(rest)} more, which `fixloop tasks check` lists"]
    opening = f"In {len(leaks)} of {tasks} tasks, the agent could read the answer:"
    closing = "Remove the leaks. To measure what a policy does with them, `eval` has --allow-leaks."
    return "\n".join([opening, *lines, closing])
