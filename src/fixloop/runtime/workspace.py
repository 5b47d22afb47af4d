"""An agent's private copy of a task. It lives in memory, and each run gets a copy of that."""

import re
from dataclasses import replace

from fixloop.console.escaping import printable
from fixloop.runtime import environment
from fixloop.runtime.environment import Environment
from fixloop.sandbox import SUPPORT, WORK, Owner
from fixloop.source.patch import diff
from fixloop.source.tree import File
from fixloop.tasks.history import git_folder
from fixloop.tasks.task import Task

_DURATION = re.compile(
    r"((?:tests?|ran|passed|failed|skipped|deselected|errors?|warnings?) in) \d+\.\d+s\b"
    r"(?: \(\d+:\d\d:\d\d\))?"
)


class Workspace:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.environment = replace(environment.build(task.environment), owner=Owner())
        # Before any edit: a build may run the project's Python, and other tasks share its result.
        environment.built_files(task.environment, task.tree)
        if task.history:
            self.environment = replace(self.environment, history=git_folder(task.history))
        self.tree: dict[str, File] = dict(task.tree)

    def patch(self) -> str:
        return diff(self.task.tree, self.tree)


def stable(text: str, environment: Environment) -> str:
    """Removes what differs between machines or runs from a program's output."""
    text = text.replace(f"{environment.base}/lib/python{environment.lock.python}/", "<stdlib>/")
    text = re.sub(rf"(?<![\w/.])({WORK}|{SUPPORT})/", "", text)
    text = re.sub(r"\bat 0x[0-9a-f]{6,}", "at 0x...", text)
    text = re.sub(r"/tmp/tmp\w{8}", "/tmp/tmp...", text)
    text = re.sub(r"\bid='\d{9,}'>", "id='...'>", text)
    text = _DURATION.sub(r"\1 ...", text)
    return printable(text)
