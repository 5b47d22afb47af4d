"""Per-test coverage: which tests depend on each statement of a project."""

from dataclasses import dataclass, field
from typing import Any

from fixloop.console.working import working
from fixloop.data_gen.project.baseline import Baseline
from fixloop.data_gen.project.forking import events, suite_request
from fixloop.data_gen.project.layout import source_files

Span = tuple[int, int, list[str]]
"""A function's first and last line, and the classes that it is in."""


@dataclass
class FileCoverage:
    """The per-test coverage of one source file."""

    functions: list[Span] = field(default_factory=list)
    imported: set[int] = field(default_factory=set)
    """The lines in functions that run before any test does."""
    tests: dict[int, int] = field(default_factory=dict)
    """The tests that run each line, as a bit mask."""


@dataclass
class Coverage:
    """A project's per-test coverage. Each set of tests is a bit mask over `Project.passing`."""

    request: dict[str, Any]
    """The request that tells a guest program how to collect the suite."""
    files: dict[str, FileCoverage]
    seconds: list[float]
    """The processor time of each test."""
    elapsed: list[float]
    """The wall-clock time of each test."""
    import_seconds: float = 0
    threaded: bool = False
    """Whether importing the project starts a thread, so that it cannot be forked afterwards."""
    modules: list[str] = field(default_factory=list)
    always: int = 0
    """Tests to run for every mutant, because they start a process or read the source."""
    groups: list[int] = field(default_factory=list)
    """Tests that share a fixture's state, or need one another."""
    constant: list[str] = field(default_factory=list)
    """The shared fixtures whose values no test changes."""
    shared: set[str] = field(default_factory=set)
    """The variables that the tests leave changed."""
    facts: list[int] = field(default_factory=list)
    """Hashes of the values that the tests leave in those variables."""


def measure_coverage(baseline: Baseline) -> Coverage | None:
    """Measures per-test coverage. Returns None if the suite does not pass in a forked process."""
    # Rewriting assertions is most of the time that pytest takes to start. Few suites need it.
    with working(f"{baseline.project.name}: finding the lines that each test runs"):
        return _measure(baseline, ["--assert=plain"]) or _measure(baseline, [])


def _measure(baseline: Baseline, arguments: list[str]) -> Coverage | None:
    tests, sources = baseline.project.passing, source_files(baseline.tree)
    request = suite_request(baseline.environment, tests, baseline.patience, arguments)
    seconds = 4 * baseline.patience + len(tests)
    files = {path: FileCoverage() for path in sources}
    found = Coverage(request, files, [0.0] * len(tests), [0.0] * len(tests))
    in_order: dict[int, int] = {}
    alone: dict[int, int] = {}
    passed, ended = 0, False
    asked = request | {"sources": sources}
    for event in events(baseline.environment, "fixloop_survey", baseline.tree, asked, seconds):
        match event:
            case {"event": "functions", "file": int(file), "spans": list(spans)}:
                found.files[sources[file]].functions = spans
            case {"event": "imported", "probes": list(probes), "seconds": float(spent)}:
                found.import_seconds = spent
                for probe in probes:
                    found.files[sources[probe & 0xFFFF]].imported.add(probe >> 16)
            case {"event": "modules", "paths": list(paths)}:
                found.modules = paths
            case {"event": "in_order" | "alone" as how, "test": int(test), "probes": list(probes)}:
                bit, runners = 1 << test, in_order if how == "in_order" else alone
                for probe in probes:
                    runners[probe] = runners.get(probe, 0) | bit
                found.always |= bit if event["opaque"] else 0
                found.seconds[test] = max(found.seconds[test], event["seconds"])
                found.elapsed[test] = max(found.elapsed[test], event["elapsed"])
                passed |= bit if how == "in_order" and event["passed"] else 0
            case {"event": "group", "tests": list(members)}:
                found.groups.append(sum(1 << test for test in {*members}))
            case {"event": "constant", "fixtures": list(names)}:
                found.constant = names
            case {"event": "shared", "names": list(names), "facts": list(facts)}:
                found.shared, found.facts = {*names}, facts
            case {"event": "surveyed", "threaded": bool(threaded)}:
                ended, found.threaded = True, threaded
    everything = (1 << len(tests)) - 1
    for probe in in_order.keys() | alone.keys():
        # If a test reaches a line only after other tests (a cache hit, say), it depends on them.
        needs_order = in_order.get(probe, 0) & ~alone.get(probe, 0)
        runners_of_line = everything if needs_order else alone[probe]
        found.files[sources[probe & 0xFFFF]].tests[probe >> 16] = runners_of_line
    return found if ended and passed == everything else None
