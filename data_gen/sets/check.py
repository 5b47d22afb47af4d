"""`tasks check`: validates each task again, on this machine, and looks for leaks and secrets."""

from functools import partial

from fixloop.audit.leaks import Finding, audit_task
from fixloop.console.progress import Progress
from fixloop.data_gen.sets.stored_secrets import stored_secrets
from fixloop.data_gen.sets.verification import reference_faults
from fixloop.errors import BadInput
from fixloop.judge.grading import judge, reference_tree
from fixloop.judge.running import ReferenceFails, run_graded
from fixloop.parallel.pool import in_order
from fixloop.runtime import environment
from fixloop.runtime.script import reproduces
from fixloop.sandbox.sharing import sharing
from fixloop.source.patch import PatchError, apply
from fixloop.storage.store import Record
from fixloop.tasks.task import AnswerKey, Task
from fixloop.tasks.taskset import TaskSet

_REMEDY = "Make the set anew, delete its copies, and replace the secret if they were shared."


class Checked(Record):
    id: str
    bug_class: str
    faults: tuple[str, ...]
    """Why the task is not valid."""
    findings: tuple[Finding, ...]


def check(tasks: TaskSet) -> list[Checked]:
    checked, secrets = [], stored_secrets(tasks)
    with Progress("tasks", len(tasks.entries)) as progress:
        for result in in_order(partial(_check, tasks), tasks.entries, portable=True):
            found = (Finding.of("secret", where, _REMEDY) for where in secrets.get(result.id, ()))
            checked.append(result.model_copy(update={"findings": (*result.findings, *found)}))
            progress.advance()
    return checked


def _check(tasks: TaskSet, task_id: str) -> Checked:
    try:
        task, key = tasks.task(task_id), tasks.key(task_id)
        fixed = apply(task.tree, key.fix)
    except PatchError as error:
        raise BadInput(f"The task {task_id} in {tasks.folder} is damaged: {error}") from error
    planted = tasks.entries[task_id].planted
    try:
        built = environment.build(task.environment)
        faults = _bug_faults(built, task, key)
        # With their fixes, a project's tasks are one tree, so its tests need to pass only once.
        with sharing("check"):
            in_fix = _fix_faults(task, key, planted)
        if in_fix:  # One unlucky run must not condemn them all.
            faults += _fix_faults(task, key, planted)
        if key.reproducer and not reproduces(built, key.reproducer, task.tree, fixed):
            faults += ("The reproducer does not fail on the bug and pass on the fix.",)
    except ReferenceFails as fault:
        faults = (f"With the reference fix, {fault.cause}.",)
    return Checked(
        id=task_id,
        bug_class=tasks.entries[task_id].bug_class,
        faults=faults,
        findings=audit_task(task, key),
    )


def _bug_faults(built: environment.Environment, task: Task, key: AnswerKey) -> tuple[str, ...]:
    graded = key.fail_to_pass + key.pass_to_pass
    before = run_graded(built, {**task.tree, **key.hidden}, graded, reference_tree(task, key))
    faults = [] if key.fail_to_pass else ["No test fails without the fix."]
    faults += [f"{t} passes without the fix." for t in key.fail_to_pass if t in before.passed][:1]
    broken = [test for test in key.pass_to_pass if test not in before.passed]
    faults += [f"{test} fails without the fix." for test in broken[:1]]
    return tuple(faults)


def _fix_faults(task: Task, key: AnswerKey, planted: str | None) -> tuple[str, ...]:
    verdict = judge(task, key, key.fix)
    faults = (
        [] if verdict.resolved else [f"The reference fix does not resolve it: {verdict.reason}."]
    )
    return (*faults, *reference_faults(task, key, planted))
