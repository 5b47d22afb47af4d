"""Runs instrumented tests on variants of their inputs, and reports what each statement observed.

With no `variants` in the request, this is the reference fix's run, which chooses them.
"""

from __future__ import annotations

import builtins
import dis
import inspect
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_disk import Disk
    from fixloop.runtime.guest.fixloop_forks import Forking, in_fork
    from fixloop.runtime.guest.fixloop_neighbours import (
        Neighbours,
        oddities,
        read,
        reordered,
        written,
    )
    from fixloop.runtime.guest.fixloop_observed import described, is_rigged, with_own_equality
    from fixloop.runtime.guest.fixloop_pytest import read_request, run
    from fixloop.runtime.guest.fixloop_results import Tracer
else:
    from fixloop_disk import Disk
    from fixloop_forks import Forking, in_fork
    from fixloop_neighbours import Neighbours, oddities, read, reordered, written
    from fixloop_observed import described, is_rigged, with_own_equality
    from fixloop_pytest import read_request, run
    from fixloop_results import Tracer

import pytest

VARIANTS, CALLS, BYTES = 600, 4_000_000, 2_000_000
"""The budget of all the tests together. It counts function calls, as time would vary by machine."""
_MOST_INPUTS, _MOST_EARLY, _MOST_REPEATED = 40, 6, 8
_HANG = 2
"""The CPU seconds after which a variant is given up."""
_MAIN = {"__name__": "main", "__file__": "main.py"}


class _Hung(BaseException):
    pass


def _is_crash(error: BaseException) -> bool:
    """Whether an exception is an accident, as opposed to a `raise` or a failed conversion."""
    at = error.__traceback__
    while at and at.tb_next:
        at = at.tb_next
    raised = at and at.tb_frame.f_code.co_code[at.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    return not (raised or isinstance(error, (ValueError, ArithmeticError)))


def _refill(collection: Any, contents: Any) -> object:
    collection.clear()
    (collection.extend if type(collection) is list else collection.update)(contents)
    return collection


class Probe:
    """What instrumented tests call, during one run of one test."""

    def __init__(self, variant: Mapping[str, Any], request: Mapping[str, Any]) -> None:
        self.variant, self.tracer = variant, Tracer(request)
        self.patched = () if variant else request["patched"]
        """The files whose `__eq__` is checked for leniency."""
        self.swaps = {(site, old): new for site, old, new in variant.get("edits", ())}
        self.sites = set() if variant.get("repeated") else {site for site, _ in self.swaps}
        """The sites whose arguments are replaced now."""
        self.inputs: dict[tuple[int, str], None] = {}
        self.steps: dict[str, dict[str, Any]] = {}
        self.seen: list[object] = []
        self.held: list[bool] = []
        self.visits: Counter[int] = Counter()
        self.hung = self.custom = self.rigged = False
        self.checks = 0
        self.calls: list[tuple[Callable[[], object], list[tuple[int, str]]]] = []
        """Each call statement so far, and its inputs."""
        self.by_step: list[list[tuple[int, str]]] = [[]]
        """The inputs of each statement so far."""
        self.undo = ExitStack()

    def given(self, site: int, value: object) -> object:
        """Notes a call's argument, and returns it or its replacement."""
        is_new = not self.variant and len(self.inputs) < _MOST_INPUTS
        text = written(value) if is_new or site in self.sites else None
        if text is None:
            return value
        self.inputs[site, text] = None
        self.by_step[-1].append((site, text))
        if (site, text) not in self.swaps:
            return value
        new = read(self.swaps[site, text])
        if type(value) not in (list, dict, set):
            return new
        # Changed in place, as the test may go on to check what the call did to it.
        self.undo.callback(_refill, value, read(text))
        return _refill(value, new)

    def shown(self) -> dict[str, str]:
        return {name: repr([s.get("saw"), s.get("raised")]) for name, s in self.steps.items()}

    def see(self, *values: object) -> None:
        self.seen += map(described, values)

    def compare(self, left: object, right: object) -> None:
        self.see(left, right)
        with suppress(Exception):  # An array's equality has no truth value.
            self.held.append(bool(left == right))
        if self.patched and with_own_equality((left, right), self.patched):
            self.custom = True
            self.rigged |= is_rigged(left, right, self.patched)

    def ahead(self, *checks: Callable[[], object]) -> None:
        """Called before a test's first assertion, to run those that the variant wants early."""
        self.checks = len(checks)
        for number in self.variant.get("early", ()):
            checks[number]()
        self.seen.clear()

    def called(self, call: Callable[[], object]) -> None:
        """Follows a call statement, to run the one that the variant repeats there."""
        self.calls.append((call, self.by_step[-2]))
        number, after = self.variant.get("repeated") or (0, -1)
        if after == len(self.calls) - 1:
            self.sites = {site for site, _ in self.swaps}
            try:
                self.calls[number][0]()
            finally:
                self.sites = set()

    @contextmanager
    def step(self, line: int) -> Iterator[None]:
        """Records one statement of a test. The test goes on after an exception."""
        self.visits[line] += 1
        self.by_step.append([])
        name, outer, self.seen = f"{line}:{self.visits[line]}", self.seen, []
        self.custom, self.rigged, self.held = False, False, []
        if self.variant.get("renamed"):
            os.environ.pop("PYTEST_CURRENT_TEST", None)
        tracing = sys.gettrace()
        sys.settrace(self.tracer.on_call)
        try:
            yield
            equality = {"held": self.held, "custom": self.custom, "rigged": self.rigged}
            self.steps[name] = {"saw": self.seen, **equality, **self.tracer.take()}
        except (Exception, SystemExit, pytest.fail.Exception) as error:
            raised = f"{type(error).__name__}: {error}"[:200]
            self.steps[name] = {"raised": raised, "crashed": _is_crash(error), **self.tracer.take()}
        finally:
            sys.settrace(tracing)
            self.seen = outer


class Differential(Forking):
    def __init__(self, request: dict[str, Any]) -> None:
        super().__init__(request)
        self.install(Probe({}, request))

    def install(self, probe: Probe) -> None:
        self.probe = vars(builtins)[self.request["probe"]] = probe

    def serve(self) -> None:
        disk = Disk()
        del self.items[self.request["most_tests"] :]
        for _, item in self.items:
            in_fork(partial(self.vary, item), self.request["seconds"])
            disk.clean()

    def vary(self, item: pytest.Item) -> None:
        signal.signal(signal.SIGVTALRM, self.give_up)
        send = partial(self.send, test=item.nodeid)
        first = self.attempt(item, {})
        if first is None:
            return
        planned = self.request.get("variants")
        variants = self.choose(item, first) if planned is None else planned.get(item.nodeid, [])
        for variant in variants:
            probe = self.attempt(item, variant)
            if self.probe.hung:
                break
            if probe:
                untested = not probe.tracer.reached <= first.tracer.reached
                send(event="variant", variant=variant, steps=probe.steps, untested=untested)
        # What differs in a second plain run depends on chance, the clock or earlier runs.
        self.request["seed"] += 1
        last = self.attempt(item, {}, last=True)
        again = last.shown() if last else {}
        steady = {n: first.steps[n] for n, text in first.shown().items() if again.get(n) == text}
        send(event="plain", steps=steady)

    def choose(self, item: pytest.Item, plain: Probe) -> list[dict[str, Any]]:
        affordable = CALLS // max(plain.tracer.calls, 1), BYTES // len(repr(plain.steps))
        budget = min(VARIANTS, *affordable) // len(self.items)
        neighbours = Neighbours(item.nodeid, self.request["terms"], self.request["limits"])
        # The test under another name, and with each assertion's calls also made early.
        chosen: list[dict[str, Any]] = [{"renamed": True}]
        for n in range(min(plain.checks, _MOST_EARLY, budget // 10)):
            chosen += [{"early": [n] * times} for times in (1, 2, 3)]
        chosen += self.repeats(item, plain, budget // 3)
        budget += len(chosen) if budget else 0
        inputs, tried = [*plain.inputs], set()
        usual = oddities(inputs, [])
        # A list need not stay sorted if the reference fix is indifferent to its order.
        moves = [*filter(None, reordered(inputs))] if budget else []
        moved = (self.attempt(item, {"edits": edits}) for edits in moves)
        if all(probe and probe.shown() == plain.shown() for probe in moved):
            usual = usual.union(*(oddities(inputs, edits) for edits in moves))
        for part, (far, variants) in enumerate(neighbours.groups(inputs)):
            if len(chosen) >= budget:
                break
            for edits in variants:
                if repr(edits) not in tried and oddities(inputs, edits) <= usual:
                    chosen.append({"part": part, "far": far, "edits": edits})
                tried.add(repr(edits))
        return chosen

    def repeats(self, item: pytest.Item, plain: Probe, most: int) -> list[dict[str, Any]]:
        """Variants that make one of the test's calls once more, with its own inputs or others."""
        neighbours = Neighbours(item.nodeid, self.request["terms"], self.request["limits"])
        calls = plain.calls[:_MOST_REPEATED]
        found = [
            {"repeated": [number, after], "edits": edits}
            for number, (_, inputs) in enumerate(calls)
            for after in range(number, len(calls))
            for edits in [[], *neighbours.others(inputs, 3)]
        ]
        distinct = [*{repr(variant): variant for variant in found}.values()]
        return neighbours.random.sample(distinct, min(most, len(distinct)))

    def attempt(
        self, item: pytest.Item, variant: Mapping[str, Any], last: bool = False
    ) -> Probe | None:
        """Runs the test once. Returns None if it hung, was skipped, or a fixture failed."""
        self.install(Probe(variant, self.request))
        if variant.get("renamed"):
            self.rename(item)
        self._outcomes = []
        signal.setitimer(signal.ITIMER_VIRTUAL, _HANG if variant else 0)
        # The plain run counts the calls of pytest and fixtures too. A variant traces only steps.
        sys.settrace(None if variant else self.probe.tracer.on_call)
        try:
            # Naming the parent as the next item keeps the fixtures of wider scope.
            item.config.hook.pytest_runtest_protocol(
                item=item, nextitem=None if last else item.parent
            )
        finally:
            sys.settrace(None)
            self.probe.undo.close()
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        return self.probe if all(self._outcomes) and not self.probe.hung else None

    def rename(self, item: pytest.Item) -> None:
        """Hides the test's name, module and file from the call stack, for one run."""
        function: Any = getattr(item, "function", None)
        if inspect.isfunction(function := inspect.unwrap(function)):
            code: Any = function.__code__
            names = {name: "main" for name in ("co_name", "co_qualname") if hasattr(code, name)}
            self.probe.undo.callback(setattr, function, "__code__", code)
            function.__code__ = code.replace(co_filename="main.py", **names)
            module = function.__globals__
            self.probe.undo.callback(module.update, {n: module.get(n) for n in _MAIN})
            module.update(_MAIN)

    def give_up(self, *_: object) -> None:
        self.probe.hung = True
        raise _Hung


if __name__ == "__main__":
    sys.exit(run(Differential(read_request())))
