"""What the tests do before a fix, and which of the old ones the fix outdates."""

from fixloop.data_gen.baseline import Baseline
from fixloop.data_gen.real.bug import Bug
from fixloop.data_gen.real.ledger import Unsound
from fixloop.judge import SECONDS
from fixloop.projects import Project
from fixloop.testrun import file_of, is_test_module, run_tests
from fixloop.tree import File


def failing_before(bug: Bug, baseline: Baseline) -> dict[str, str]:
    """The tests that the fix mends, each with the way that it failed."""
    passing, seconds = baseline.project.passing, min(30 + 5 * baseline.seconds, SECONDS)
    if baseline.seconds > SECONDS / 2:
        raise Unsound(
            f"its tests take {baseline.seconds:.0f} seconds, and the judge allows {SECONDS}"
        )
    run = run_tests(baseline.environment, bug.before, {*map(file_of, passing)}, passing, seconds)
    if not run.complete:
        raise Unsound("before the fix, the tests hang or crash pytest")
    failing = [test for test in passing if test not in run.passed]
    if not failing:
        raise Unsound("no test fails before the fix and passes after it")
    return {t: run.failed.get(t) or run.failed.get(file_of(t), "it does not run") for t in failing}


def project_of(bug: Bug, baseline: Baseline, surveyed: bool) -> Project:
    """A visible test that holds the old behaviour must not fail the agent's verification."""
    rewritten = [
        path
        for path, file in bug.hidden.items()
        if is_test_module(path) and path in bug.buggy and _loses_lines(bug.buggy[path], file)
    ]
    outdated = run_tests(baseline.environment, bug.fixed, rewritten).failed
    unreliable = tuple(sorted({*baseline.project.unreliable, *outdated}))
    return baseline.project.model_copy(update={"unreliable": unreliable, "surveyed": surveyed})


def _loses_lines(old: File, new: File) -> bool:
    remaining = iter(new.lines)
    return not all(line in remaining for line in old.lines if "import " not in line)
