"""Lists candidate bugs for a project: single mutations and pairs, not yet validated."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, groupby

from fixloop.config import BUG_CLASSES, BugClass, MutateSettings
from fixloop.data_gen.injection.bodies import missing_bodies
from fixloop.data_gen.injection.indirect import is_indirect
from fixloop.data_gen.injection.mutation import Mutation, apply_all, mutations, unreadable
from fixloop.data_gen.project.coverage import Coverage
from fixloop.data_gen.project.layout import source_files
from fixloop.runtime.testrun import function_of, is_test_file
from fixloop.source.syntax import parse
from fixloop.source.tree import OUTSIDE, File, Tree
from fixloop.storage.store import digest
from fixloop.tasks.overlap import function_key, outer_functions, split_of
from fixloop.tasks.taskset import Origin

TWO_BUGS, MULTI_FILE = "two_bugs", "multi_file"
DRAFTS = 3
"""How many bugs a model may be asked to write in one function."""
_PARTNERS = 40
"""How many mutations are searched for one that a test reaches together with a given one."""


class Unusable(Exception):
    """A draft makes no bug. The arguments are the reason, and the evidence."""


@dataclass(frozen=True)
class Revert:
    """A commit, undone. It is a draft until `files` is filled in."""

    origin: Origin
    files: tuple[tuple[str, File], ...] = ()
    """The changed files, as they are with the bug."""
    functions: tuple[str, ...] = ()
    bug_class: BugClass = "reverted_commit"
    name: str = ""
    aim: None = None


@dataclass(frozen=True)
class Candidate:
    """A task to try: one bug, or two that are each valid alone."""

    id: str
    path: str
    mutations: tuple[Mutation | Revert, ...]
    handicap: int = 0
    """A penalty in the ranking of candidates. Each task that its function already has adds 2."""
    withheld: tuple[str, ...] = ()
    """Files that describe the fix, to hide with the tests."""

    @cached_property
    def bug_class(self) -> str:
        if len(self.mutations) == 1:
            return self.mutations[0].bug_class
        return MULTI_FILE if len(self.paths) > 1 else TWO_BUGS

    @cached_property
    def paths(self) -> tuple[str, ...]:
        found = set()
        for bug in self.mutations:
            found |= {*dict(bug.files)} if isinstance(bug, Revert) else {bug.path or self.path}
        return tuple(sorted(found))

    @cached_property
    def functions(self) -> tuple[str, ...]:
        found: list[str] = []
        for bug in self.mutations:
            if isinstance(bug, Revert):
                found += bug.functions
            else:
                found.append(f"{bug.path or self.path}::{bug.function}")
        return tuple(sorted(found))

    def put_in(self, tree: Tree, only: Mutation | Revert | None = None) -> Tree:
        changed: dict[str, File] = {}
        edits: dict[str, list[Mutation]] = {}
        for bug in [only] if only else self.mutations:
            if isinstance(bug, Revert):
                changed |= bug.files
            else:
                edits.setdefault(bug.path or self.path, []).append(bug)
        for path, own in edits.items():
            changed[path] = tree[path]._replace(data=apply_all(tree[path].data, own))
        return {**tree, **changed}


def candidates(
    project: str, tree: Tree, settings: MutateSettings, coverage: Coverage | None
) -> list[Candidate]:
    """Lists the candidates in a seeded order. Those that a model writes are drafts.

    Given per-test coverage, only statements that some test runs are mutated.
    """
    wanted, reach = settings.wanted_classes, _Reach(tree, coverage, settings)
    paired = [name for name in BUG_CLASSES if name in wanted] or BUG_CLASSES
    found: list[Candidate] = []
    pool: list[_Placed] = []
    for path in source_files(tree):
        if (reached := _reached(coverage, path) if coverage else None) == set():
            continue
        usable = _usable(project, path, tree[path].data, settings, reached)
        own = [(path, bug) for bug in usable if bug.bug_class in paired]
        pool += own
        groups = [[(path, bug)] for bug in usable if bug.bug_class in wanted]
        if settings.two_bug_share:
            groups += _pairs(own, random.Random(f"{settings.seed}:{path}"))
        found += [reach.candidate(project, group) for group in groups]
    if MULTI_FILE in wanted:
        groups = [*_across_files(pool, reach, random.Random(settings.seed))]
        found += [reach.candidate(project, group) for group in groups]
    unique = {candidate.id: candidate for candidate in reversed(found)}
    return sorted(unique.values(), key=lambda candidate: digest(str(settings.seed), candidate.id))


def is_in_split(project: str, function: str, settings: MutateSettings) -> bool:
    return settings.split in (None, split_of(function_key(project, function)))


def unusable(tree: Tree, coverage: Coverage | None) -> dict[str, list[str]]:
    """The source files that cannot be mutated, by reason. A file with no function is not listed."""
    found: dict[str, list[str]] = {}
    for path, file in tree.items():
        if path.endswith(".py") and not is_test_file(path) and not path.startswith(f"{OUTSIDE}/"):
            reason = "it is a link" if file.mode == "120000" else unreadable(file.data)
            if not reason and coverage and not _reached(coverage, path):
                module = parse(file.data)
                reason = (
                    "no test runs its functions"
                    if module and any(outer_functions(module))
                    else None
                )
            if reason:
                found.setdefault(reason, []).append(path)
    return found


_Placed = tuple[str, Mutation]
"""A file's path, and a mutation of it."""


def _reached(coverage: Coverage, path: str) -> set[int]:
    return {*coverage.files[path].tests, *coverage.files[path].imported}


def _usable(
    project: str, path: str, source: bytes, settings: MutateSettings, reached: set[int] | None
) -> list[Mutation]:
    """A file's mutations of any class that are in the split, and that some test runs."""
    bodies = [*missing_bodies(source)]
    # A draft's text only makes its id differ from the others'.
    drafts = (
        replace(body, bug_class="model_written", text=b"%d" % number, is_unspecified=False)
        for body in bodies
        for number in range(DRAFTS)
    )
    removals = (body for body in bodies if settings.classes or not body.is_unspecified)
    found = chain(mutations(source, settings.seed), removals, drafts)
    return [
        bug
        for function, bugs in groupby(found, lambda bug: bug.function)
        if is_in_split(project, f"{path}::{function}", settings)
        for bug in bugs
        if reached is None or bug.statement in reached
    ]


def _pairs(singles: Sequence[_Placed], chance: random.Random) -> Iterator[list[_Placed]]:
    for first, second in zip(singles, chance.sample(singles, len(singles)), strict=True):
        if first[1].function != second[1].function:
            yield sorted((first, second), key=lambda placed: placed[1].start)


def _across_files(
    pool: Sequence[_Placed], reach: "_Reach", chance: random.Random
) -> Iterator[list[_Placed]]:
    """Pairs each mutation with one in another file: if it can, one that the same test runs."""
    for first in pool:
        drawn = (other for other in chance.choices(pool, k=_PARTNERS) if other[0] != first[0])
        tests = reach.tests(*first)
        if second := max(drawn, key=lambda other: bool(tests & reach.tests(*other)), default=None):
            yield sorted((first, second), key=lambda placed: placed[0])


class _Reach:
    """Names candidates, and ranks them by how the tests reach them."""

    def __init__(self, tree: Tree, coverage: Coverage | None, settings: MutateSettings) -> None:
        self._tree, self._coverage, self._settings = tree, coverage, settings
        self._version = cache(lambda path: digest(path, tree[path].data))
        self._is_hidden = cache(self._has_indirect_test)

    def tests(self, path: str, bug: Mutation) -> int:
        """The tests that run a mutation's statement, as a bit mask."""
        return self._coverage.files[path].tests.get(bug.statement, 0) if self._coverage else 0

    def candidate(self, project: str, group: Sequence[_Placed]) -> Candidate:
        first = group[0][0]
        versions = dict.fromkeys(self._version(path) for path, _ in group)
        parts = (f"{bug.start}:{bug.end}:{bug.text!r}" for _, bug in group)
        bugs = tuple(bug if path == first else replace(bug, path=path) for path, bug in group)
        name = f"{project}-{digest(*versions, *parts)[:10]}"
        return Candidate(name, first, bugs, self._handicap(group) + 50 * bugs[0].is_unspecified)

    def _handicap(self, group: Sequence[_Placed]) -> int:
        """The penalty for a bug that only a direct call shows, or a pair that no one test runs."""
        if not self._settings.hides_place:
            return 0
        masks = [self.tests(*placed) for placed in group]
        is_hidden = all(
            self._is_hidden(f"{path}::{bug.function}", mask)
            for (path, bug), mask in zip(group, masks, strict=True)
        )
        direct = 0 if is_hidden else 100 if self._settings.symptom_only else 5
        return direct + 5 * (not masks[0] & masks[-1])

    def _has_indirect_test(self, function: str, mask: int) -> bool:
        names = self._coverage.request["only"] if self._coverage else ()
        bits = enumerate(reversed(f"{mask:b}"))
        tests = (function_of(names[at]) for at, bit in bits if bit == "1")
        return any(is_indirect(self._tree, test, [function]) for test in tests)
