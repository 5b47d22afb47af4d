"""Times bug validation, set-up included, against a fresh run of the whole suite for each bug.

That is SWE-smith's method, less Docker. The peer's runs are sandboxed, since a bug can write
anywhere, and the sandbox's own time is taken off. Both sides use an environment that is built.
"""

import argparse
import ast
import random
import statistics
from collections import Counter
from functools import cache
from typing import Any

from speed.clocks import Spent, timed
from speed.mutmut_peer import time_mutmut

from fixloop.console.progress import say
from fixloop.data_gen.injection.mutate import BATCH
from fixloop.data_gen.injection.mutation import mutations
from fixloop.data_gen.injection.validator import Outcome, Validator
from fixloop.data_gen.project.baseline import measure
from fixloop.data_gen.project.coverage import Coverage
from fixloop.data_gen.project.layout import lock_environment
from fixloop.data_gen.project.sources import fetch
from fixloop.runtime.environment import build
from fixloop.sandbox import SANDBOX, Job
from fixloop.source.parsing import parse_python
from fixloop.source.syntax import parse
from fixloop.source.tree import Tree

RELEASES = ("toolz==1.0.0", "tinydb==4.8.2", "marshmallow==3.26.1", "more-itertools==10.6.0")


@cache
def statements(source: bytes) -> dict[int, int]:
    """For each line, the first line of the innermost statement that it is part of."""
    found = [node for node in ast.walk(parse_python(source)) if isinstance(node, ast.stmt)]
    return {n: node.lineno for node in found for n in range(node.lineno, node.end_lineno + 1)}


def candidates(tree: Tree, coverage: Coverage, count: int, seed: int) -> list[Tree]:
    """Samples bugs on covered lines. Others would cost us nothing, but cost the peer a run."""
    bugs = [
        (path, bug)
        for path, file in coverage.files.items()
        if (run := file.tests.keys() | file.imported)
        for bug in mutations(tree[path].data, seed)
        if statements(tree[path].data).get(bug.line) in run
    ]
    random.Random(seed).shuffle(bugs)
    trees = []
    for path, bug in bugs:
        if len(trees) < count and parse(data := bug.apply(tree[path].data)):
            trees.append({**tree, path: tree[path]._replace(data=data)})
    return trees


def in_batches(validator: Validator, trees: list[Tree], most: int) -> list[Outcome]:
    """Validates the trees with one start of pytest for each batch, as in `tasks mutate`."""
    batches = (trees[start : start + BATCH] for start in range(0, len(trees), BATCH))
    return [outcome for batch in batches for outcome in validator.outcomes(batch, most)]


def agrees(ours: tuple[str, ...], cold: tuple[str, ...] | None, most: int) -> bool:
    """Whether both sides agree. A mass failure is cut short, and is no task on either side."""
    if len(ours) > most:
        return cold is None or {*ours} <= {*cold}
    return ours == cold


def compare(source: str, options: argparse.Namespace) -> dict[str, Any]:
    name, tree = fetch(source)
    build(lock_environment(tree, name))
    baseline, measuring = timed(measure, tree, name)
    validator, covering = timed(Validator, baseline)
    assert validator.coverage, f"{name} cannot be forked"
    trees = candidates(tree, validator.coverage, options.count, options.seed)
    most = max(10, len(baseline.project.passing) // 4)  # As `tasks mutate` has it.
    outcomes, validating = timed(in_batches, validator, trees, most)
    ours = [sum(parts) for parts in zip(measuring, covering, validating, strict=True)]

    # The candidates are in a random order, so the first are a sample. A bug that hangs would
    # cost the peer its whole time limit: it is charged an ordinary run.
    cold_runs: list[Spent] = []
    differing = []
    for number, (buggy, outcome) in enumerate(zip(trees, outcomes, strict=True)):
        if len(cold_runs) >= 3 and sum(run.cpu for run in cold_runs) > options.peer_seconds:
            break
        if outcome.broken is not None:
            cold, spent = timed(baseline.broken_in, buggy)
            cold_runs += [spent] if cold is not None else []
            if not agrees(outcome.broken, cold, most):
                apart = sorted({*outcome.broken} ^ {*(cold or ())})
                differing.append({"candidate": number, "route": outcome.route, "tests": apart[:3]})
    sandbox = min(timed(SANDBOX.run, Job(["/bin/true"], tree))[1] for _ in range(3))
    each = Spent(
        *(statistics.mean(runs) - own for own, *runs in zip(sandbox, *cold_runs, strict=True))
    )
    result = {
        # The peer, too, runs the suite once with no bug.
        "ratio": round(each.wall * (len(trees) + 1) / ours[0], 2),
        "cpu_ratio": round(each.cpu * (len(trees) + 1) / ours[1], 2),
        "candidates": len(trees),
        "tests": len(baseline.project.passing),
        "peer_seconds_each": round(each.wall, 3),
        "our_seconds_each": round(ours[0] / len(trees), 3),
        "peer_cpu_seconds_each": round(each.cpu, 3),
        "our_cpu_seconds_each": round(ours[1] / len(trees), 3),
        "our_cpu_seconds": {
            "baseline": round(measuring.cpu, 1),
            "survey": round(covering.cpu, 1),
            "candidates": round(validating.cpu, 1),
        },
        "routes": dict(Counter(outcome.route for outcome in outcomes)),
        "compared": len(cold_runs),
        "differing": differing,
    }
    say(f"{name}: {result}")
    return result


def main(argv: list[str]) -> dict[str, Any]:
    parser = argparse.ArgumentParser(prog="bench.py tasks", description=__doc__)
    parser.add_argument("sources", nargs="*", default=[f"pypi:{name}" for name in RELEASES])
    parser.add_argument("--count", type=int, default=200, help="candidates in each project")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--peer-seconds", type=float, default=20, help="time for cold runs; inf compares every bug"
    )
    parser.add_argument("--mutmut", nargs="*", default=[f"pypi:{RELEASES[1]}"], metavar="SOURCE")
    options = parser.parse_args(argv)
    projects = {source: compare(source, options) for source in options.sources}
    return {
        **{
            key: round(statistics.geometric_mean(found[key] for found in projects.values()), 2)
            for key in ("ratio", "cpu_ratio")
        },
        "same_result": not any(project["differing"] for project in projects.values()),
        "projects": projects,
        "mutmut": {source: time_mutmut(source) for source in options.mutmut},
    }
