"""Chooses the tasks of bench50 and heldout70, and writes their manifests.

    python benchmarks/bugs/pin.py FOLDER

It needs Python 3.11, 3.12 and 3.13 installed, and resumes from FOLDER. New manifests make new
benchmarks: scores on the old ones no longer compare.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from fixloop.config import BUG_CLASSES, MutateSettings, Overrides
from fixloop.console.progress import say
from fixloop.data_gen.injection.inject import Injector, Made
from fixloop.data_gen.injection.mutate import fill
from fixloop.data_gen.injection.validator import Validator
from fixloop.data_gen.project import sources
from fixloop.data_gen.project.baseline import Baseline, measure
from fixloop.data_gen.project.listing import graded
from fixloop.data_gen.reproducers.examples import Example, first_failure, passing_alone
from fixloop.data_gen.sets.packaged import MANIFESTS
from fixloop.data_gen.sets.pinning import Pinned, pin
from fixloop.parallel.pool import in_order
from fixloop.runtime.environment import build
from fixloop.runtime.testrun import function_of, run_tests
from fixloop.source.patch import apply
from fixloop.storage.store import Output, open_output
from fixloop.tasks.projects import save_project
from fixloop.tasks.taskset import TASKS, Entry, TaskSet

RELEASES = (
    "pypi:humanize==4.12.3",
    "pypi:marshmallow==4.0.0",
    "pypi:more-itertools==10.7.0",
    "pypi:semver==3.0.4",
    "pypi:sqlparse==0.5.3",
)
PYTHONS = ("3.11", "3.12", "3.13")
SETS = {"bench50": (5, 6), "heldout70": (7, 14)}
"""For each set: its tasks per bug class, and the running total to have found per class."""


def baselines(source: str) -> list[Baseline]:
    """One baseline per Python, with the same packages and only the tests that pass on all."""
    name, tree = sources.fetch(source)
    first = measure(tree, name, Overrides(python=PYTHONS[0]), source)
    locks = [first.project.environment.model_copy(update={"python": v}) for v in PYTHONS]
    unreliable = {*first.project.unreliable}
    for lock in locks[1:]:
        run = run_tests(build(lock), tree)
        unreliable |= {*first.project.passing} - run.passed
    passing = graded(first.project.passing, map(function_of, unreliable))
    say(f"{name}: {len(passing)} of {len(first.project.passing)} passing tests are graded")
    lists = {"passing": passing, "unreliable": tuple(sorted(unreliable))}
    projects = [first.project.model_copy(update=lists | {"environment": lock}) for lock in locks]
    return [replace(first, project=each, environment=build(each.environment)) for each in projects]


def portable(other: Baseline, validator: Validator, entries: list[Entry]) -> set[str]:
    """The tasks that break the same tests on another Python, and whose reproducer holds there."""
    trees = [apply(other.tree, entry.setup) for entry in entries]
    examples = [Example(entry.id, entry.reproducer or "") for entry in entries]
    passing = passing_alone(other, examples)
    return {
        entry.id
        for entry, tree, example, broken in zip(
            entries, trees, examples, validator.broken_in(trees), strict=True
        )
        if broken == entry.fail_to_pass and example in passing
        if first_failure(other.environment, tree, [example])
    }


def choose(output: Output, settings: MutateSettings) -> Iterator[tuple[str, list[str]]]:
    """Yields each set's name and task ids. No function has two tasks, within or across sets."""
    projects = {
        save_project(output.path, first.project, first.tree): (first, others)
        for first, *others in in_order(baselines, RELEASES)
    }
    injectors = [*in_order(lambda name: Injector(projects[name][0], name, settings), projects)]
    elsewhere = [(name, other) for name, (_, others) in projects.items() for other in others]
    validator = cache(lambda place: Validator(elsewhere[place][1]))

    def objection(made: Made) -> str | None:
        taken = {(entry.project, entry.functions) for entry in output.resume(TASKS, Entry)}
        return (
            "its function has one" if (made.entry.project, made.entry.functions) in taken else None
        )

    def differing(place: int, entries: list[Entry]) -> set[str]:
        name, other = elsewhere[place]
        own = [entry for entry in entries if entry.project == name]
        return {entry.id for entry in own} - portable(other, validator(place), own)

    spare: list[Entry] = []
    seen = 0
    for name, (wanted, found) in SETS.items():
        count = found * len(BUG_CLASSES)
        fill(output, injectors, settings.model_copy(update={"count": count}), objection=objection)
        new, seen = [*output.resume(TASKS, Entry)][seen:count], count
        unfit = set[str]().union(*in_order(partial(differing, entries=new), range(len(elsewhere))))
        say(f"{len(unfit)} of {len(new)} tasks differ on another Python: {sorted(unfit)}")
        spare += [entry for entry in new if entry.id not in unfit]
        chosen = [e for c in BUG_CLASSES for e in [s for s in spare if s.bug_class == c][:wanted]]
        if len(chosen) < wanted * len(BUG_CLASSES):
            sys.exit(f"{name} lacks tasks: {Counter(entry.bug_class for entry in chosen)}")
        spare = [entry for entry in spare if entry not in chosen]
        yield name, [entry.id for entry in chosen]


def layout(pinned: Pinned) -> str:
    """JSON with one line for each task."""
    text = json.dumps(pinned.model_dump(exclude_defaults=True), separators=(",", ":"))
    return text.replace('{"source":', '\n{"source":').replace('{"id":', '\n {"id":') + "\n"


def main(folder: Path) -> None:
    settings = MutateSettings(sources=RELEASES, beyond_issue=True, mix="easy")
    with open_output(folder, "tasks", settings.model_dump()) as output:
        for name, task_ids in choose(output, settings):
            pinned = pin(TaskSet(folder), task_ids, PYTHONS)
            (MANIFESTS / f"{name}.json").write_text(layout(pinned))
            print(name, pinned.identity, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
