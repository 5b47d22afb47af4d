"""Runs a real bug's tests: which fail before the fix, and which old ones the fix makes obsolete."""

from fixloop.data_gen.project.baseline import Baseline
from fixloop.data_gen.real.bug import Bug
from fixloop.data_gen.real.recorder import InvalidTask
from fixloop.runtime.testrun import file_of, is_test_module, run_tests
from fixloop.tasks.projects import Project


def failing_before(bug: Bug, baseline: Baseline) -> dict[str, str]:
    """The tests that fail before the fix and pass after it, each with its failure."""
    passing, seconds = baseline.project.passing, 30 + 5 * baseline.seconds
    run = run_tests(baseline.environment, bug.before, {*map(file_of, passing)}, passing, seconds)
    if not run.complete:
        raise InvalidTask("before the fix, the tests hang or crash pytest", run.output)
    failing = [test for test in passing if test not in run.passed]
    if not failing:
        unused = [test for test in baseline.project.unreliable if file_of(test) in bug.hidden]
        found = f"All {len(passing)} usable tests pass without the fix."
        found += f" Failing, skipped or flaky with it: {', '.join(unused[:10])}" * bool(unused)
        raise InvalidTask("no test fails before the fix and passes after it", found)
    return {t: run.failed.get(t) or run.failed.get(file_of(t), "it does not run") for t in failing}


def project_of(bug: Bug, baseline: Baseline, surveyed: bool) -> Project:
    """Builds the project record, marking visible tests that fail with the fix as unreliable.

    A test that asserts the old behaviour must not fail the agent's verification. `surveyed` says
    that the whole suite was run.
    """
    files = set[str]()
    if any(path in bug.buggy for path in bug.hidden):  # A changed fixture may affect any test.
        files = {*map(file_of, baseline.project.passing), *filter(is_test_module, bug.hidden)}
    seconds = 30 + 5 * baseline.seconds
    outdated = run_tests(baseline.environment, bug.fixed, files, seconds=seconds).failed
    unreliable = tuple(sorted({*baseline.project.unreliable, *outdated}))
    return baseline.project.model_copy(update={"unreliable": unreliable, "surveyed": surveyed})
