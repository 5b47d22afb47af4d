"""Finds flaky tests, by repeating those that use chance or the clock."""

import re
from collections.abc import Sequence

from fixloop.data_gen.forking import events, suite_request
from fixloop.environment import Environment
from fixloop.testrun import file_of
from fixloop.tree import Tree

_CHANCE = ("random", "randint", "choice", "shuffle", "urandom", "secrets", "SystemRandom", "uuid4")
_CHANCE_AND_CLOCK = (*_CHANCE, "getpid", "time_ns", "perf_counter", "monotonic", "time")
_IMPORTS_THEM = re.compile(r"(?m)^\s*(from|import) .*\b(random|secrets|uuid|time)\b|urandom|getpid")


def flaky_among(
    environment: Environment, tree: Tree, tests: Sequence[str], seconds: float
) -> set[str]:
    """One in four tests that toss a coin would get through two runs."""
    files = {p for p in {*map(file_of, tests)} if p in tree and _IMPORTS_THEM.search(tree[p].text)}
    if not (tests := [test for test in tests if file_of(test) in files]):
        return set()
    request = suite_request(environment, tests, seconds, ["--assert=plain"])
    request["signs"] = _CHANCE_AND_CLOCK
    found = events(environment, "fixloop_repeat", tree, request, 10 * seconds)
    return {tests[n] for event in found if event.get("event") == "flaky" for n in event["tests"]}
