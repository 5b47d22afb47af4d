"""The tool that runs visible tests of the agent's choice on the edited tree."""

from fixloop.agent.tools.files import open_file, relative
from fixloop.agent.tools.output import Refusal
from fixloop.agent.tools.state import ToolState
from fixloop.agent.tools.tool import Tool
from fixloop.agent.tools.verify import SECONDS, failure_report
from fixloop.runtime.testrun import NOT_RUN, is_test_module, run_tests
from fixloop.sandbox import WORK
from fixloop.source.tree import Tree


def _handle(state: ToolState, tests: list[str]) -> str:
    if not tests:
        raise Refusal("tests is empty. Name a test file, a folder or a test's id.")
    workspace = state.workspace
    chosen = {target for test in tests for target in _targets(workspace.tree, test)}
    run = run_tests(workspace.environment, workspace.tree, chosen, seconds=SECONDS)
    failed = {test: why for test, why in run.failed.items() if why not in NOT_RUN}
    totals = f"{len(run.passed)} passed, {len(failed)} failed"
    if skipped := len(run.failed) - len(failed) + len(run.unrun):
        totals += f", {skipped} skipped"
    failures = failure_report(failed, run)
    if run.timed_out:
        stopped = f"the tests hit the time limit of {SECONDS} seconds, after {totals}"
        stopped += ". One hangs, or they are too many."
        if failed:
            return f"FAILED: {stopped}\n{failures}"
        raise Refusal(stopped)  # "FAILED" would count against a true claim that other tests pass.
    if run.complete:
        if not (failed or run.passed):
            raise Refusal(f"no test ran ({skipped} skipped).")
        return f"{'FAILED' if failed else 'PASSED'}: {totals}.\n{failures}".strip()
    output = state.bounds.output(run.output)
    if not failed and "ERROR: not found: " in run.output:
        raise Refusal(f"there is no such test, so none ran.\n{output}")
    return f"FAILED: pytest stopped early, after {totals}.\n{failures or output}".strip()


def _targets(tree: Tree, test: str) -> list[str]:
    """What to pass to pytest for a file, a folder or a test's id."""
    place, mark, name = test.partition("::")
    folder = relative(place.strip())
    prefix = "" if folder in (".", WORK) else f"{folder}/"
    if not mark and (inside := [path for path in tree if path.startswith(prefix)]):
        if modules := [*filter(is_test_module, inside)]:
            return modules
        raise Refusal(f"{folder} holds no test file.")
    return [open_file(tree, place)[0] + mark + name]


RUN_TESTS = Tool(
    name="run_tests",
    kind="test",
    description="Run some of the project's tests.",
    handler=_handle,
    required={"tests": list},
)
