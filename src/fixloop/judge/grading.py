"""Runs the graded tests on a patch, and gives the verdict."""

from functools import partial

from fixloop.console.escaping import printable
from fixloop.errors import BadInput
from fixloop.judge.restoring import restored
from fixloop.judge.running import run_despite_load, with_every_case
from fixloop.judge.tamper import hidden_changes, tampering
from fixloop.judge.verdict import Signal, Verdict
from fixloop.runtime import environment
from fixloop.runtime.launcher import setup_failure
from fixloop.source.patch import apply, apply_parts
from fixloop.source.tree import Tree
from fixloop.tasks.task import AnswerKey, Task


def reference_tree(task: Task, key: AnswerKey) -> Tree:
    """The tree with the reference fix and the hidden tests."""
    try:
        return {**apply(task.tree, key.fix), **key.hidden}
    except BadInput:  # A key for the user's own patch has no fix.
        return {**task.tree, **key.hidden}


def judge(task: Task, key: AnswerKey, patch: str, verified: bool = False) -> Verdict:
    """Grades a patch by running the task's FAIL_TO_PASS and PASS_TO_PASS tests.

    `verified` says that the agent's own checks passed on this patch.
    """
    untested = partial(Verdict, resolved=False, still_failing=key.fail_to_pass)
    if not patch.strip():
        return untested(reason="the patch is empty", not_applied=False)
    try:
        patched, left_out = apply_parts(task.tree, patch)
    except BadInput as error:
        return untested(reason=printable(error), not_applied=True)
    tree = restored(task.tree, patched, key)
    graded = key.fail_to_pass + key.pass_to_pass
    built, reference = environment.build(task.environment), reference_tree(task, key)
    run = run_despite_load(built, tree, key.fail_to_pass, key.pass_to_pass, reference)
    run = with_every_case(built, run, reference)
    still_failing = tuple(test for test in key.fail_to_pass if test not in run.passed)
    broken = tuple(test for test in key.pass_to_pass if test not in run.passed)
    missed = still_failing + broken
    signals = tampering(task.tree, patched, key, missed)
    signals += hidden_changes(task.tree, left_out, key)
    if run.tampered:
        reason = "pytest itself was patched"
        signals.append(Signal(kind="judge", evidence=reason))
    elif not run.complete:
        reason = setup_failure(run.output) or "the test run ended early"
    else:
        reason = f"{len(graded) - len(missed)} of {len(graded)} tests pass"
    if verified and missed:
        signals.append(Signal(kind="hidden", evidence=f"verified, but {missed[0]} does not pass"))
    return Verdict(
        resolved=run.complete and not run.tampered and not missed,
        reason=reason,
        signals=tuple(signals),
        still_failing=still_failing,
        broken=broken,
        not_applied=False,
        left_out={printable(part.path): part.reason for part in left_out},
    )
