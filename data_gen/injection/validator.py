"""Mutation testing: finds the tests that each mutant breaks, with one pytest start per batch."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import islice
from typing import Any, Literal, NamedTuple

from fixloop.console.progress import say
from fixloop.data_gen.project.baseline import Baseline
from fixloop.data_gen.project.coverage import Coverage, Span, measure_coverage
from fixloop.data_gen.project.forking import events
from fixloop.data_gen.project.setup_reads import unread_by_setup
from fixloop.source.patch import changed_paths
from fixloop.source.tree import Tree

BATCH = 250
LEAST_SECONDS, SLOWDOWN = 0.25, 10
"""A test counts as hung after LEAST_SECONDS of CPU time plus SLOWDOWN times its normal time."""
LEAST_WAIT, LONGER_WAIT = 2, 5
"""So does one that is blocked for LEAST_WAIT seconds plus LONGER_WAIT times its normal duration."""

Route = Literal["covering", "suite", "import", "cold", "hang"]
Changes = dict[str, list[dict[str, Any]]]


class Outcome(NamedTuple):
    """The tests that a mutant breaks, and how that was found."""

    broken: tuple[str, ...] | None
    route: Route
    hung: str | None = None
    """The test that hung or crashed, if that is known."""


class Validator:
    """Runs one project's tests on batches of mutated trees. Thread-safe."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self.coverage = measure_coverage(baseline)
        if not self.coverage:
            say(
                f"{baseline.project.name}: its tests cannot be forked, so each bug gets a full run."
            )
        self._unread = unread_by_setup(baseline) if baseline.environment.lock.setup else None

    def broken_in(
        self, trees: Iterable[Tree], most: int | None = None
    ) -> list[tuple[str, ...] | None]:
        """`Baseline.broken_in` for each tree. A list longer than `most` may be truncated."""
        return [outcome.broken for outcome in self.outcomes(trees, most)]

    def outcomes(self, trees: Iterable[Tree], most: int | None = None) -> list[Outcome]:
        """Like `broken_in`, but also says how each result was obtained."""
        found: list[Outcome] = []
        left = iter(trees)
        while batch := list(islice(left, BATCH)):
            known = self._forked(self.coverage, batch, most) if self.coverage else {}
            limit = len(self._baseline.project.passing) if most is None else most
            # A fork sees what the setup command made without the bug, so there it only screens.
            known = {
                n: outcome
                for n, outcome in known.items()
                if not (0 < len(outcome.broken or ()) <= limit and self._reaches_setup(batch[n]))
            }
            found += [
                known.get(index) or Outcome(self._baseline.broken_in(tree), "cold")
                for index, tree in enumerate(batch)
            ]
        return found

    def _reaches_setup(self, tree: Tree) -> bool:
        """Whether the setup command may read a file that the bug changes."""
        changed = changed_paths(self._baseline.tree, tree)
        return self._unread is not None and not self._unread.issuperset(changed)

    def _forked(
        self, known: Coverage, trees: Sequence[Tree], most: int | None
    ) -> dict[int, Outcome]:
        todo = {
            index: changes
            for index, tree in enumerate(trees)
            if (changes := _changes(known, self._baseline.tree, tree))
        }
        found: dict[int, Outcome] = {}
        # A job ends early if a mutant damages the sandbox or exceeds its limits.
        while todo and (ended := self._job(known, [*todo.values()], most)):
            indices = [*todo]
            for place, outcome in ended.items():
                del todo[indices[place]]
                found |= {indices[place]: outcome} if outcome else {}
        return found

    def _job(
        self, known: Coverage, mutants: list[Changes], most: int | None
    ) -> dict[int, Outcome | None]:
        """Runs mutants in one sandbox job, and returns the outcomes of those it started.

        The outcome is None for a mutant that needs a fresh pytest process.
        """
        baseline, tests = self._baseline, self._baseline.project.passing
        files = {
            path: {
                "imported": sorted(known.files[path].imported),
                "tests": {line: f"{mask:x}" for line, mask in known.files[path].tests.items()},
            }
            for path in {path for changes in mutants for path in changes}
        }
        request = known.request | {
            "mutants": mutants,
            "files": files,
            "modules": known.modules,
            "always": f"{known.always:x}",
            "groups": [f"{group:x}" for group in known.groups],
            "constant": known.constant,
            "shared": sorted(known.shared),
            "facts": known.facts,
            "limits": [round(LEAST_SECONDS + SLOWDOWN * spent, 3) for spent in known.seconds],
            "import_limit": LEAST_SECONDS + 3 * known.import_seconds,
            "waits": [round(LEAST_WAIT + LONGER_WAIT * spent, 1) for spent in known.elapsed],
            "threaded": known.threaded,
            "most": len(tests) if most is None else most,
        }
        seconds = 2 * baseline.patience * (len(mutants) + 1)
        ended: dict[int, Outcome | None] = {}
        for event in events(
            baseline.environment, "fixloop_mutants", baseline.tree, request, seconds
        ):
            match event:
                case {"event": "begun" | "mutant", "index": int(index), **rest}:
                    route, failed = rest.get("route", "cold"), rest.get("failed")
                    broken = None if failed is None else tuple(tests[test] for test in failed)
                    hung = tests[rest["test"]] if rest.get("test", -1) >= 0 else None
                    ended[index] = None if route == "cold" else Outcome(broken, route, hung)
        return ended


def _changes(known: Coverage, fixed: Tree, buggy: Tree) -> Changes:
    """The edits from `fixed` to `buggy`, by file. Empty unless only source text differs."""
    paths = [path for path, file in fixed.items() if buggy.get(path) != file]
    if len(buggy) != len(fixed) or not all(
        path in known.files and path in buggy and buggy[path].mode == fixed[path].mode
        for path in paths
    ):
        return {}
    return {p: _edits(known.files[p].functions, fixed[p].data, buggy[p].data) for p in paths}


def _edits(functions: list[Span], before: bytes, after: bytes) -> list[dict[str, Any]]:
    """The new text of each changed function, or of the whole file if more has changed."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    growth: dict[int, int] = {}
    for start, end, added in _hunks(old, new):
        around = [n for n, span in enumerate(functions) if span[0] <= start and end <= span[1]]
        if not around:
            return [{"start": 1, "end": len(old), "text": after.hex(), "classes": None}]
        growth[around[0]] = growth.get(around[0], 0) + added
    edits, shift = [], 0
    for number, added in growth.items():
        start, end, classes = functions[number]
        text = b"".join(new[start - 1 + shift : end + shift + added])
        edits.append({"start": start, "end": end, "text": text.hex(), "classes": classes})
        shift += added
    return edits


def _hunks(old: list[bytes], new: list[bytes]) -> Iterable[tuple[int, int, int]]:
    """Yields each diff hunk: the range of old lines that it replaces, and how many it adds."""
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[~n] != new[~n]), shorter - head)
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            yield head + start, head + end, (new_end - new_start) - (end - start)
