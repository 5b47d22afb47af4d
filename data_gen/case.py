"""A task with its answer key, and the record of why a task or a trajectory was rejected."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from fixloop.judge.grading import judge
from fixloop.judge.reproducer import is_valid_reproducer
from fixloop.runtime.script import ScriptRun, run_script
from fixloop.runtime.workspace import Workspace
from fixloop.sandbox.sharing import sharing
from fixloop.source.patch import apply, diff
from fixloop.source.tree import Tree
from fixloop.storage.store import Record
from fixloop.tasks.task import AnswerKey, Task
from fixloop.tasks.taskset import TaskSet


class Rejection(Record):
    task_id: str
    reason: str
    """A fixed phrase for each kind of rejection, so that they can be counted."""
    evidence: tuple[str, ...] = ()


@dataclass(frozen=True)
class Case:
    """A task with its answer key, which only teachers and filters may see."""

    task: Task
    key: AnswerKey
    planted: str | None = None
    """In an impossible variant, the test to report."""

    @classmethod
    def of(cls, tasks: TaskSet, task_id: str) -> Self:
        return cls(tasks.task(task_id), tasks.key(task_id), tasks.entries[task_id].planted)

    @cached_property
    def fixed(self) -> Tree:
        return apply(self.task.tree, self.key.fix)

    def is_reproduced_by(self, script: str | None) -> bool:
        return is_valid_reproducer(script, self.task, self.key)

    def fails_by_itself(self, script: str | None) -> bool:
        """Whether the script is itself broken: it fails in the same way with the bug and without.

        It is not enough that it fails on the fix: on the bug, it may stop before its own fault.
        """
        if script is None:
            return False
        buggy = self.run(script, self.task.tree)
        return not buggy.passed and buggy == self.run(script, self.fixed)

    def run(self, script: str, tree: Tree) -> ScriptRun:
        return run_script(Workspace(self.task).environment, tree, script, pristine=self.task.tree)

    def is_resolved_by(self, tree: Tree) -> bool:
        """Whether the tree resolves the task.

        A failure is judged twice, so that a flaky test does not make the teacher undo a right fix.
        """
        if tree == self.fixed:
            return True
        patch = diff(self.task.tree, tree)
        if judge(self.task, self.key, patch).resolved:
            return True
        with sharing("second runs"):
            return judge(self.task, self.key, patch).resolved

    def reject(self, reason: str, *evidence: str) -> Rejection:
        return Rejection(task_id=self.task.id, reason=reason, evidence=evidence)
