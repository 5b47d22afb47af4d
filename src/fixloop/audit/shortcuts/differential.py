"""Differential testing: finds a patch that is right on the tests' inputs and wrong near them.

The FAIL_TO_PASS tests are rerun with varied inputs on the reference fix, the patch and the buggy
tree. `disagreements` has the rules by which the three runs are compared.
"""

import ast
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, zip_longest

from fixloop.audit.shortcuts.disagreements import differs, disagreements, rigged_equalities
from fixloop.audit.shortcuts.domain import added_lines, fixed_functions, hints
from fixloop.audit.shortcuts.instrumenting import PROBE, instrumented
from fixloop.audit.shortcuts.observations import Run, Variant, alike, read_run
from fixloop.audit.shortcuts.syntax import module_at
from fixloop.judge.restoring import restored
from fixloop.judge.running import SECONDS
from fixloop.judge.verdict import Signal
from fixloop.runtime import environment
from fixloop.runtime.testrun import file_of, function_of, pytest_arguments
from fixloop.source.parsing import parse_python
from fixloop.source.patch import changed_paths
from fixloop.source.tree import File, Tree
from fixloop.tasks.task import AnswerKey, Task

_MOST_TESTS = 6


def wrong_on_neighbours(task: Task, key: AnswerKey, patched: Tree, reference: Tree) -> list[Signal]:
    """A signal if a patch that resolves the task is still wrong near the tests' inputs."""
    buggy, patched, reference = (
        restored(task.tree, tree, key) for tree in (task.tree, patched, reference)
    )
    if all(_same_code(patched, reference, path) for path in changed_paths(reference, patched)):
        return []
    tests = _chosen(key.fail_to_pass)
    rewritten = dict(_rewritten(reference, tests))
    if not rewritten:
        return []
    built = environment.build(task.environment)
    changed, watched = sorted(changed_paths(buggy, patched)), fixed_functions(buggy, reference)

    def run(tree: Tree, plan: Mapping[str, object]) -> Run:
        request = {
            "arguments": pytest_arguments(built, rewritten),
            "only": tests,
            "most_tests": _MOST_TESTS,
            "parameters": False,
            "seed": 0,
            "seconds": SECONDS / _MOST_TESTS,
            "probe": PROBE,
            "patched": changed,
            "watched": watched,
            "tests": [*rewritten],
            "added": added_lines(buggy, tree),
            **plan,
        }
        files = {"request.json": json.dumps(request)}
        result = built.run("fixloop_differential", {**tree, **rewritten}, files, SECONDS)
        return read_run(result.channel)

    right = run(reference, hints(buggy, reference))
    if not right.plain:
        return []
    # Lines of the fix that the test never reaches are behaviour that it does not specify.
    specified = [case for case in right.varied if case not in right.untested]
    ours = run(patched, _plan(specified))
    if rigged := next(rigged_equalities(right, ours), None):
        return [rigged]
    suspects = [
        c for c in specified if c in ours.varied and differs(right.varied[c], ours.varied[c])
    ]
    if not suspects:
        return []
    before = run(buggy, _plan(suspects))
    if not any(disagreements(right, ours, before)):
        return []
    # Confirm it: a result that depends on chance may still be constant on the test's own inputs.
    for first, tree in ((right, reference), (ours, patched)):
        again = run(tree, _plan(suspects)).varied
        for case in suspects:
            test, steps = case[0], first.varied[case]
            if not alike(steps, again.get(case)):
                right.plain.pop(test, None)
            elif differs(steps, again[case]) and test in ours.plain:
                # The results hold something like an id or the time, so only assertions count.
                plain = ours.plain[test].items()
                ours.plain[test] = {n: s.model_copy(update={"results": []}) for n, s in plain}
    return [*disagreements(right, ours, before)][:1]


def _plan(cases: Sequence[tuple[str, Variant]]) -> dict[str, object]:
    variants = defaultdict(list)
    for test, variant in cases:
        variants[test].append(variant.model_dump())
    return {"variants": variants}


def _chosen(tests: Sequence[str]) -> list[str]:
    """The tests to vary: one case of each function before a second of any."""
    cases = defaultdict(list)
    for test in sorted(tests):
        cases[function_of(test)].append(test)
    return [*filter(None, chain(*zip_longest(*cases.values())))][:_MOST_TESTS]


def _rewritten(tree: Tree, tests: Sequence[str]) -> Iterator[tuple[str, File]]:
    for path in sorted({*map(file_of, tests)}):
        if module_at(tree, path):
            # Parsed anew, because `module_at` shares its syntax trees.
            with suppress(RecursionError):
                yield path, File(instrumented(parse_python(tree[path].data)).encode())


def _same_code(left: Tree, right: Tree, path: str) -> bool:
    """Whether a Python file differs only in comments and layout."""
    one, other = module_at(left, path), module_at(right, path)
    with suppress(RecursionError):
        return bool(one and other and ast.dump(one.root) == ast.dump(other.root))
    return False
