"""Finds the tasks that this sandbox cannot score, because their own fix fails in it."""

from functools import partial

from fixloop.console.progress import Progress, say
from fixloop.errors import MachineFault
from fixloop.judge.grading import judge
from fixloop.judge.running import ReferenceFails
from fixloop.parallel.pool import in_order
from fixloop.sandbox import SANDBOX
from fixloop.storage.store import Output, Record, read_records
from fixloop.tasks.taskset import TaskSet

REFERENCES = "references.jsonl"


class Reference(Record):
    """The judge's result for a task's reference fix. A task's last line in the log counts."""

    task_id: str
    fault: str | None


def scorable(tasks: TaskSet, output: Output | None = None, portable: bool = False) -> list[str]:
    """The ids of the tasks whose reference fix passes in this sandbox.

    It is decided before any patch is seen, so that runs on one machine score the same tasks.
    The results are logged in `output`, if there is one.
    """
    if tasks.sandbox == SANDBOX.kind:
        return [*tasks.entries]
    logged = output.resume(REFERENCES, Reference) if output else ()
    valid, faults = {each.task_id for each in logged if not each.fault}, {}
    todo = [task_id for task_id in tasks.entries if task_id not in valid]
    with Progress("reference fixes", len(tasks.entries), len(valid)) as progress:
        for reference in in_order(partial(_judge_reference, tasks), todo, portable):
            if output:
                output.append(REFERENCES, reference)
            if reference.fault:
                faults[reference.task_id] = reference.fault
            progress.advance()
    if faults:
        task_id, fault = min(faults.items())
        listed = f"{output.path / REFERENCES} lists them. " if output else ""
        message = (
            f"{len(faults)} of {len(tasks.entries)} tasks are not scored: their own fix fails "
            f"here, with the sandbox `{SANDBOX.kind}`. In {task_id}, {fault}. "
            f"{listed}Use the set's own sandbox, `{tasks.sandbox}`, or make the set again here."
        )
        if len(faults) == len(tasks.entries):
            raise MachineFault(message)
        say(message)
    return [task_id for task_id in tasks.entries if task_id not in faults]


def unscored(output: Output) -> dict[str, str]:
    """The reason for each task that the run does not score, by task id."""
    log = output.path / REFERENCES
    last = {r.task_id: r.fault for r in read_records(log, Reference)} if log.exists() else {}
    return {task_id: fault for task_id, fault in last.items() if fault}


def _judge_reference(tasks: TaskSet, task_id: str) -> Reference:
    key = tasks.key(task_id)
    try:
        verdict = judge(tasks.task(task_id), key, key.fix)
    except ReferenceFails as error:
        return Reference(task_id=task_id, fault=error.cause)
    missed = verdict.still_failing + verdict.broken
    fault = f"{missed[0]} does not pass" if missed else verdict.reason
    return Reference(task_id=task_id, fault=None if verdict.resolved else fault)
