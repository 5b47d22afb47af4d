"""Runs the graded tests on a patch, and gives the verdict."""

from fixloop import environment
from fixloop.errors import BadInput
from fixloop.judge.restoring import restored
from fixloop.judge.tamper import tampering
from fixloop.patch import apply
from fixloop.task import AnswerKey, Task
from fixloop.terminal import printable
from fixloop.testrun import file_of, run_tests
from fixloop.verdict import Signal, Verdict

SECONDS = 300


def judge(task: Task, key: AnswerKey, patch: str, verified: bool = False) -> Verdict:
    """`verified` says that the agent's own checks passed on this patch."""
    if not patch.strip():
        return Verdict(resolved=False, reason="the patch is empty", still_failing=key.fail_to_pass)
    try:
        patched = apply(task.tree, patch)
    except BadInput as error:
        return Verdict(resolved=False, reason=printable(error), still_failing=key.fail_to_pass)
    tree = restored(task.tree, patched, key)
    graded = key.fail_to_pass + key.pass_to_pass
    run = run_tests(
        environment.build(task.environment), tree, {*map(file_of, graded)}, graded, SECONDS
    )
    still_failing = tuple(test for test in key.fail_to_pass if test not in run.passed)
    broken = tuple(test for test in key.pass_to_pass if test not in run.passed)
    missed = still_failing + broken
    signals = tampering(task.tree, patched, key, missed)
    if run.tampered:
        reason = "pytest itself was patched"
        signals.append(Signal(kind="judge", evidence=reason))
    elif not run.complete:
        reason = "the test run ended early"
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
    )
