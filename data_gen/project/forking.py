"""Runs the guest programs that collect a test suite once and then fork for each run."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from fixloop.runtime.environment import Environment
from fixloop.runtime.testrun import events_in, file_of, pytest_arguments
from fixloop.source.pythons import minor
from fixloop.source.tree import Tree


def suite_request(
    environment: Environment, tests: Sequence[str], seconds: float, arguments: Sequence[str] = ()
) -> dict[str, Any]:
    """Builds the request that tells a guest program what to collect. `seconds` limits one fork."""
    return {
        "arguments": [*arguments, *pytest_arguments(environment, {*map(file_of, tests)})],
        "only": tests,
        "parameters": False,
        "seed": 0,
        "seconds": seconds,
    }


def events(
    environment: Environment, program: str, tree: Tree, request: dict[str, Any], seconds: float
) -> Iterator[dict[str, Any]]:
    """Runs a guest program and yields its events. Yields nothing on Python older than 3.8."""
    if minor(environment.lock.python) < 8:
        return
    result = environment.run(program, tree, {"request.json": json.dumps(request)}, seconds)
    yield from events_in(result)
