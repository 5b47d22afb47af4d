"""Audits a task: its issue, its tree, its history, and all that its sandbox can read."""

from collections.abc import Iterator
from dataclasses import replace

from fixloop.audit.finding import Finding
from fixloop.audit.leaks.answer import Answer
from fixloop.audit.leaks.cached import cached_findings
from fixloop.audit.leaks.history import search_history
from fixloop.audit.leaks.library import search_library
from fixloop.judge.grading import judge
from fixloop.runtime import environment
from fixloop.source.patch import apply
from fixloop.tasks.history import git_folder
from fixloop.tasks.task import AnswerKey, Task


def audit_task(task: Task, key: AnswerKey) -> tuple[Finding, ...]:
    """The task's leaks. They are cached until the task, its environment or the audit changes."""
    return cached_findings(task, key, _search)


def _search(task: Task, key: AnswerKey) -> tuple[Finding, ...]:
    answer = answer_of(task, key)
    in_tree = [finding for found in tree_leaks(task, answer).values() for finding in found]
    return (*in_tree, *history_leaks(task, answer), *_other_leaks(task, answer))


def isolate(task: Task, key: AnswerKey) -> Task | None:
    """The task with its leaking files or history removed.

    None if the reference fix needs those files to pass, or if a leak remains elsewhere.
    """
    answer = answer_of(task, key)
    if any(_other_leaks(task, answer)):
        return None
    if history_leaks(task, answer):
        task = replace(task, history=None)
    leaking = tree_leaks(task, answer)
    if not leaking:
        return task
    isolated = replace(task, tree={p: file for p, file in task.tree.items() if p not in leaking})
    return isolated if judge(isolated, key, key.fix).resolved else None


def answer_of(task: Task, key: AnswerKey) -> Answer:
    return Answer(task.tree, apply(task.tree, key.fix), key.hidden, key.fail_to_pass)


def tree_leaks(task: Task, answer: Answer) -> dict[str, list[Finding]]:
    found: dict[str, list[Finding]] = {}
    for path, file in task.tree.items():
        for kind, where in answer.search(path, file.data):
            remedy = (
                f"Remove {path} from the project, or that text from it, and make the task anew."
            )
            found.setdefault(path, []).append(Finding.of(kind, where, remedy))
    return found


def history_leaks(task: Task, answer: Answer) -> list[Finding]:
    """The leaks in a task's history. It searches the same git folder that the agent is shown."""
    if task.history is None:
        return []
    remedy = "Mine the task anew, which leaves out a history that holds the answer."
    found = search_history(answer, git_folder(task.history), ".git", is_own=True)
    return [Finding.of(finding.kind, finding.where, remedy) for finding in found]


def _other_leaks(task: Task, answer: Answer) -> Iterator[Finding]:
    # An issue may well quote a test: that is how it shows the bug.
    if "fix" in answer.held_in("", task.issue.encode(errors="replace")):
        yield Finding.of("fix", "the issue", "Describe the symptom, and leave the code out.")
    built = environment.build(task.environment)
    for exposure in built.exposed():
        remedy = (
            "Drop the requirement that installs it, or pin a version without the fix."
            if exposure.folder == built.folder
            else "Every sandbox can read this folder. Uninstall that copy, or use another machine."
        )
        for kind, where in search_library(answer, exposure):
            yield Finding.of(kind, where, remedy)
