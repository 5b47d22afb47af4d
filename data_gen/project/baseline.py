"""Finds which of a project's tests can be relied on, and which of them a bug breaks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from fixloop.config.environment import NO_OVERRIDES, Overrides
from fixloop.console.progress import say
from fixloop.console.working import working
from fixloop.data_gen.project.flaky import flaky_among, with_stable_ids
from fixloop.data_gen.project.layout import Guess, files_under, guess
from fixloop.data_gen.project.metadata import licence_of
from fixloop.data_gen.project.native import with_extensions
from fixloop.data_gen.project.repair import DESELECT, count_tests, loosened, obstacles, remedies
from fixloop.errors import BadInput, MachineFault
from fixloop.runtime.environment import Environment, build
from fixloop.runtime.extensions import NATIVE
from fixloop.runtime.launcher import SETUP_FAILED, launch_fields
from fixloop.runtime.testrun import NOT_RUN, SLOWDOWN, SuiteRun, file_of, is_test_module, run_tests
from fixloop.source.tree import Tree
from fixloop.tasks.projects import Project
from fixloop.tasks.task import EnvironmentLock

MOST_TRIES = 12


def patience(seconds: float) -> float:
    """The time after which a run of a suite that took `seconds` counts as hung."""
    return 10 + SLOWDOWN * seconds


class Settled(NamedTuple):
    """A project's environment after repair, and its test run there."""

    environment: Environment
    run: SuiteRun


@dataclass(frozen=True)
class Baseline:
    """A project with no bug injected: its environment and its reliable tests."""

    project: Project
    tree: Tree
    environment: Environment
    parameters: Mapping[str, Mapping[str, str | None]]
    seconds: float
    left_out: Mapping[str, int]
    """Counts of the unreliable tests, by kind: failing, skipped or flaky."""

    @property
    def patience(self) -> float:
        return patience(self.seconds)

    def summary(self) -> str:
        project = self.project
        kinds = ", ".join(f"{count} {kind}" for kind, count in self.left_out.items())
        told = f"{len(project.passing)} tests pass, {len(project.unreliable)} left out"
        return f"{project.name}: {told}{f' ({kinds})' if kinds else ''}"

    def broken_in(self, tree: Tree) -> tuple[str, ...] | None:
        """The reliable tests that do not pass in `tree`, or None if the run hangs or crashes."""
        passing = self.project.passing
        files = {*map(file_of, passing)}
        run = run_tests(self.environment, tree, files, passing, seconds=self.patience)
        return tuple(test for test in passing if test not in run.passed) if run.complete else None


def settle(
    tree: Tree, name: str, overrides: Overrides = NO_OVERRIDES, files: Collection[str] | None = None
) -> Settled:
    """Guesses the environment, then repairs it for as long as that helps the tests in `files`."""
    if files is None and overrides.tests:
        files = [path for place in overrides.tests for path in _tests_in(tree, name, place)]
    guessed = guess(tree, name, overrides)
    draft = guessed.draft.model_copy(update=launch_fields(overrides))
    with working(f"{draft.name}: building its environment"):
        guessed, environment = _buildable(replace(guessed, draft=draft), tree)

    def first_run(environment: Environment) -> SuiteRun:
        with working(f"{draft.name}: running its tests"):
            return run_tests(environment, tree, files, first=True)

    best = Settled(environment, first_run(environment))
    tried, locks = set[str](), {environment.lock}
    while len(tried) < MOST_TRIES:
        untried = (found for found in remedies(guessed, tree, best.run) if found[0] not in tried)
        if not (remedy := next(untried, None)):
            break
        words, proposed = remedy
        tried.add(words)
        try:
            environment = _build(proposed, tree)
        except BadInput:
            continue
        except MachineFault as fault:  # The package index is unreachable. Go on if some tests pass.
            if not best.run.passed:
                raise
            say(f"{name}: cannot try the tests {words}. {fault}")
            continue
        if environment.lock not in locks:
            locks.add(environment.lock)
            say(f"{environment.lock.name}: trying the tests {words}")
            run = first_run(environment)
            if _is_better(Settled(environment, run), best):
                guessed, best = proposed, Settled(environment, run)
    if not best.run.complete and SETUP_FAILED in best.run.output:
        raise BadInput(f"{name}: {best.run.output}")
    if departed := guessed.departures(best.environment.lock):
        say(
            f"{draft.name}: {guessed.needs.lockfile.path} does not fit the project's requirements "
            f"or its index, and may be out of date. Used instead: {', '.join(departed)}."
        )
    return best


def measure(
    tree: Tree, name: str, overrides: Overrides = NO_OVERRIDES, source: str = ""
) -> Baseline:
    """Builds the environment, and finds the reliable tests.

    A test is reliable if it passes in a plain pytest run, and again as the judge will run it.
    """
    environment, first = settle(tree, name, overrides)
    lock = environment.lock
    deselected = [flag.removeprefix(DESELECT) for flag in lock.pytest_args if DESELECT in flag]
    first = replace(first, failed={**first.failed, **dict.fromkeys(deselected, "deselected")})
    again = f"{lock.name}: running its {len(first.passed)} passing tests again"
    with working(again, expected=first.seconds):
        first = with_stable_ids(environment, tree, first)
        files = {*map(file_of, first.passed)} if first.complete else set()
        limit = patience(first.seconds)
        second = run_tests(
            environment, tree, files, first.passed, limit, parameters=True, pristine=tree
        )
    seconds = second.seconds
    if not (second.passed and second.complete):
        run = second if first.passed and first.complete else first
        raise BadInput(f"{lock.name} has no usable tests. {_why_none(lock, tree, run)}")
    with working(f"{lock.name}: looking for flaky tests"):
        flaky = flaky_among(environment, tree, sorted(second.passed), 10 + seconds)
    passing = second.passed - flaky
    if not passing:
        raise BadInput(f"{lock.name} has no usable tests. Each one that passes is flaky.")
    unreliable = ({*first.failed} | first.passed) - passing
    project = Project(
        name=lock.name,
        environment=lock,
        passing=tuple(sorted(passing)),
        unreliable=tuple(sorted(unreliable)),
        source=source,
        licence=licence_of(tree),
    )
    return Baseline(
        project, tree, environment, second.parameters, seconds, _left_out(first, passing)
    )


def _tests_in(tree: Tree, name: str, place: str) -> list[str]:
    if found := [p for p in files_under(tree, place) if p == place or is_test_module(p)]:
        return found
    raise BadInput(f"--tests {place}: {name} has no test file there.")


def _build(guessed: Guess, tree: Tree) -> Environment:
    return build(
        with_extensions(guessed.lock(), guessed.extensions, tree, guessed.overrides.before)
    )


def _buildable(first: Guess, tree: Tree) -> tuple[Guess, Environment]:
    try:
        return first, _build(first, tree)
    except BadInput as error:
        for words, looser in loosened(first):
            try:
                environment = _build(looser, tree)
            except BadInput:
                continue
            say(f"{first.draft.name}: its requirements cannot be installed. Going on {words}.")
            return looser, environment
        raise BadInput(
            f"{error}\nChange a package with --with or --without, or give them all with --pins."
        ) from error


def _is_better(new: Settled, old: Settled) -> bool:
    """Whether a repair helped: more tests pass, or one error is gone and the next now shows."""
    now, before = ((found.run.complete, len(found.run.passed)) for found in (new, old))
    if now != before:
        return now > before
    gone = obstacles(old.run) - obstacles(new.run)
    if new.environment.lock.python != old.environment.lock.python:
        # Errors are worded differently on another Python, which would hide the first cause.
        return "SyntaxError" in gone
    return bool(gone or new.run.missing.keys() - old.run.missing.keys())


def _left_out(first: SuiteRun, passing: frozenset[str]) -> dict[str, int]:
    skipped = [test for test, reason in first.failed.items() if reason in NOT_RUN]
    counts = {
        "failing": len(first.failed) - len(skipped),
        "skipped": len(skipped),
        "flaky": len(first.passed - passing),
    }
    return {kind: count for kind, count in counts.items() if count}


def _why_none(lock: EnvironmentLock, tree: Tree, run: SuiteRun) -> str:
    remedy = "A package is added with --with, and `--help` lists the other environment flags."
    if not lock.extensions and any(path.endswith(NATIVE) for path in tree):
        remedy += " Its extensions were not compiled: build them in place, and give that folder."
    if not run.complete:
        ending = "\n".join(run.output.splitlines()[-8:])
        return f"pytest did not finish. --tests picks a part of the suite. {remedy}\n{ending}"
    if stopped := {**run.failed, **run.skips, **({} if run.failed else run.unrun)}:
        reasons = {run.skips.get(test, reason): test for test, reason in stopped.items()}
        shown = [f"{test}: {reason}" for reason, test in reasons.items()][:3]
        return "\n".join([f"None of {count_tests(tree, stopped)} passes. {remedy}", *shown])
    if any(map(is_test_module, tree)):
        return "pytest finds none in its test files. Name the files with --tests."
    hint = "A source release may leave them out: try the git URL. " if "PKG-INFO" in tree else ""
    return f"pytest finds none: no file is named like test_*.py. {hint}Doctests are not used."
