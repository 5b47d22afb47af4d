"""Turns a candidate bug into a valid task, or gives the reason for rejecting it."""

import ast
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fixloop.audit.leaks import audit_task
from fixloop.config import BUG_CLASSES, MutateSettings
from fixloop.config.tasks import IssueForm
from fixloop.console.progress import say
from fixloop.data_gen.injection.bug import InjectedBug, Shown, reproducer_of, visible, withhold
from fixloop.data_gen.injection.candidates import Candidate, Revert, candidates, unusable
from fixloop.data_gen.injection.guessable import unguessable
from fixloop.data_gen.injection.mutation import Mutation
from fixloop.data_gen.injection.reporting import Reporter
from fixloop.data_gen.injection.validator import Outcome, Validator
from fixloop.data_gen.issues.issue import write_issue
from fixloop.data_gen.issues.leakage import fault_of
from fixloop.data_gen.project.baseline import Baseline
from fixloop.data_gen.reproducers.beyond import goes_beyond, with_new_inputs
from fixloop.data_gen.reproducers.examples import WRONG_RESULT, Failure, exposing_modules, failures
from fixloop.data_gen.reproducers.reduction import EXTENTS
from fixloop.runtime.script import run_script
from fixloop.source.patch import diff
from fixloop.source.syntax import parse, words
from fixloop.source.tree import Tree
from fixloop.tasks.task import AnswerKey, Task
from fixloop.tasks.taskset import Entry, RejectedTask

NO_REPRODUCER = "no reproducer shows it"
UNSTABLE = "it fails differently each time"
LEAKS = "it leaks"
_SHOWN = 1500
"""The most characters of a finding, and of the change, that a rejection keeps."""
_Trial = tuple[Tree, tuple[str, ...]]
"""A buggy tree, and the tests that it breaks."""


@dataclass(frozen=True)
class Made:
    """A valid task."""

    entry: Entry
    bug: InjectedBug | None = None
    """The bug behind the task. None for a task that an earlier run stored."""


class _InvalidBug(Exception):
    """The candidate makes no valid task. The arguments are the reason, and what was found."""


class Injector:
    """Validates one project's candidate bugs, and turns the valid ones into tasks."""

    def __init__(self, baseline: Baseline, stored_as: str, settings: MutateSettings) -> None:
        self.baseline, self._stored_as, self._settings = baseline, stored_as, settings
        self._validator = Validator(baseline)
        self._unneeded: dict[Candidate, list[Outcome]] = {}
        """The test results of usable bugs that were tried before they were wanted."""
        # A bug in shared code breaks many tests, and is the hardest to localise.
        quarters = 3 if settings.hides_place else 1
        self._most = max(10, len(baseline.project.passing) * quarters // 4)
        for reason, paths in unusable(baseline.tree, self._validator.coverage).items():
            say(f"{baseline.project.name}: no bugs go into {', '.join(paths)}: {reason}.")

    def candidates(self) -> list[Candidate]:
        name, tree = self.baseline.project.name, self.baseline.tree
        return candidates(name, tree, self._settings, self._validator.coverage)

    def attempt(
        self, candidates: Sequence[Candidate], wanted: Mapping[str, int] | None = None
    ) -> list[Made | RejectedTask]:
        """Validates a batch of candidates. Each result is independent of the rest of the batch.

        Once a class has its `wanted` tasks, its other usable bugs get no result: finding a
        reproducer is most of the work.
        """
        left = dict(wanted or {})
        trees = [self._trees(candidate) for candidate in candidates]
        known = [self._unneeded.pop(candidate, None) for candidate in candidates]
        new = [tree for some, had in zip(trees, known, strict=True) if not had for tree in some]
        outcomes = iter(self._validator.outcomes(new, self._most))
        results: list[Made | RejectedTask] = []
        for candidate, some, had in zip(candidates, trees, known, strict=True):
            own = had or [next(outcomes) for _ in some]
            try:
                trials = self._trials([*zip(some, own, strict=True)])
                if count := left.get(candidate.bug_class, len(candidates)):
                    results.append(self._task(candidate, trials))
                    left[candidate.bug_class] = count - 1
                else:
                    self._unneeded[candidate] = own
            except _InvalidBug as invalid:
                reason, found = invalid.args
                change = diff(self.baseline.tree, candidate.put_in(self.baseline.tree))
                evidence = found if reason == LEAKS else f"{found[:_SHOWN]}\n{change[:_SHOWN]}"
                results.append(RejectedTask(id=candidate.id, reason=reason, evidence=evidence))
        return results

    def _trees(self, candidate: Candidate) -> list[Tree]:
        """The buggy trees to test: one for each mutation alone, and last one with all of them."""
        alone = candidate.mutations if len(candidate.mutations) > 1 else ()
        trees = [candidate.put_in(self.baseline.tree, only) for only in (*alone, None)]
        return trees if all(parse(trees[-1][path].data) for path in candidate.paths) else []

    def _trials(self, runs: Sequence[tuple[Tree, Outcome]]) -> list[_Trial]:
        if not runs:
            raise _InvalidBug("it does not compile", "Python cannot parse the changed file.")
        return [(tree, self._usable(outcome)) for tree, outcome in runs]

    def _task(self, candidate: Candidate, trials: Sequence[_Trial]) -> Made:
        buggy, failing = trials[-1]
        chance = random.Random(f"{self._settings.seed}:{candidate.id}")
        hidden = sorted({*withhold(self.baseline.tree, failing, chance), *candidate.withheld})
        reporter = Reporter(self.baseline, candidate, self._settings)
        found = reporter.failures(trials)
        try:
            told = self._told(reporter, found, trials, hidden)
        except _InvalidBug as invalid:
            if invalid.args[0] != NO_REPRODUCER or not all(found):
                raise
            # What worked beside the hidden tests does not work without them.
            extents = EXTENTS[1:] if all(f[0].example.is_module for f in found) else EXTENTS
            each = trials[: len(found)]
            found = [exposing_modules(self.baseline, *trial, extents=extents) for trial in each]
            told = self._told(reporter, found, trials, hidden)
        beyond = all(
            goes_beyond(self.baseline, tree, told, others)
            for (tree, _), others in zip(trials, found, strict=False)
        )
        if self._settings.beyond_issue and not beyond:
            passing = f"A patch for only these calls may pass them:\n{reproducer_of(told)}"
            raise _InvalidBug("the hidden tests do not go beyond the issue", passing)
        shown = self._forms(told, [*map(reporter.forms, told)], buggy, chance)
        injected = InjectedBug(candidate, tuple(hidden), failing, shown, beyond)
        entry = injected.entry(self.baseline.project.name, self.baseline.tree, self._stored_as)
        if candidate.mutations[0].bug_class not in BUG_CLASSES and (
            text := unguessable(entry.issue, visible(buggy, hidden), self.baseline.tree, failing)
        ):
            raise _InvalidBug("the hidden tests need text that nothing shows", repr(text))
        self._audit(entry, buggy)
        return Made(entry, injected)

    def _usable(self, outcome: Outcome) -> tuple[str, ...]:
        if (broken := outcome.broken) is None:
            ending = f"{outcome.hung or 'The run'} did not finish."
            raise _InvalidBug("the tests hang or crash", ending)
        if not broken:
            count = len(self.baseline.project.passing)
            raise _InvalidBug("no test fails", f"None of the {count} tests notices this change.")
        if len(broken) > self._most:
            raise _InvalidBug("too many tests fail", f"Over {self._most}, {_such_as(broken)}")
        return broken

    def _told(
        self,
        reporter: Reporter,
        found: Sequence[Sequence[Failure]],
        trials: Sequence[_Trial],
        hidden: Sequence[str],
    ) -> list[Failure]:
        """Chooses the failures to report, and proves that they make a reproducer."""
        for some, (_, tests) in zip(found, trials, strict=False):
            if not some:
                alone = f"Cut from their files, the failing tests do not show it, {_such_as(tests)}"
                raise _InvalidBug(NO_REPRODUCER, alone)
        bugs = reporter.candidate.mutations
        told = [_best(*pair) for pair in zip(reporter.preferred(found), bugs, strict=True)]
        if len({failure.example.is_module for failure in told}) > 1:
            raise _InvalidBug(NO_REPRODUCER, "One bug has a script, and the other a pytest module.")
        if len(told) > 1:
            examples = [*dict.fromkeys(failure.example for failure in told)]
            told = failures(self.baseline.environment, trials[-1][0], examples, len(examples))
            if passing := [e.script for e in examples if e not in {f.example for f in told}]:
                raise _InvalidBug(
                    "one bug hides the other", f"With both, this passes:\n{passing[0]}"
                )
        self._prove(told, [tree for tree, _ in trials], hidden)
        return told

    def _prove(self, told: Sequence[Failure], buggy: Sequence[Tree], hidden: Sequence[str]) -> None:
        """Runs the reproducer as an agent would: in a fresh process, without the hidden files."""
        script, built = reproducer_of(told), self.baseline.environment
        *failing, fixed = (visible(tree, hidden) for tree in (*buggy, self.baseline.tree))
        for tree in (fixed, *failing):
            run = run_script(built, tree, script, pristine=fixed)
            if not (run.passed if tree is fixed else run.failed):
                when = "Without" if tree is fixed else "With"
                ending = f"{when} the bug, this {run.status}. {run.output[-400:]}\n{script}"
                raise _InvalidBug(NO_REPRODUCER, ending)
        message = told[0].message.strip().partition("\n")[0][:200].strip()
        if not message.startswith("raised ") and message not in run.output:
            raise _InvalidBug(UNSTABLE, f"First: {message}\nThen: {run.output[-400:]}")

    def _forms(
        self,
        told: Sequence[Failure],
        fitting: Sequence[Sequence[IssueForm]],
        buggy: Tree,
        chance: random.Random,
    ) -> Shown:
        """Samples issue forms until the issue passes the leakage check.

        The last try uses the form that reveals least.
        """
        draws: list[list[IssueForm]] = [
            [chance.choice(forms or ["script"]) for forms in fitting] for _ in range(4)
        ]
        draws.append(["script" for _ in told])
        for forms in draws:
            shown = tuple(zip(told, forms, strict=True))
            issue = write_issue(shown, buggy, self.baseline.project.name)
            if not (fault := fault_of(issue, told, buggy, self.baseline.tree)):
                return shown
        raise _InvalidBug("its issue fails the check", fault)

    def _audit(self, entry: Entry, buggy: Tree) -> None:
        lock = self.baseline.project.environment
        task = Task(entry.id, entry.issue, visible(buggy, entry.hidden), lock)
        hidden = {path: self.baseline.tree[path] for path in entry.hidden}
        if findings := audit_task(task, AnswerKey(entry.fix, hidden, entry.fail_to_pass, ())):
            raise _InvalidBug(LEAKS, str(findings[0]))


def _such_as(tests: Sequence[str]) -> str:
    return f"such as {', '.join(tests[:3])}"


def _best(found: Sequence[Failure], mutation: Mutation | Revert) -> Failure:
    """Picks the failure to report.

    It prefers a standalone script, the targeted symptom, a failure that shows a value, and brevity.
    """
    if broken := next(filter(_is_at_import, found), None):
        raise _InvalidBug("it breaks an import", f"{broken.error}: {broken.message}")
    return min(
        found,
        key=lambda failure: (
            failure.example.is_module,
            failure.symptom != mutation.aim,
            failure.symptom == WRONG_RESULT and not failure.message,
            len(failure.example.script) // 400,
            not with_new_inputs([failure], found),
            mutation.name not in words(failure.example.script),
        ),
    )


def _is_at_import(failure: Failure) -> bool:
    module = parse(failure.example.script)
    imports = (
        [s for s in module.body if isinstance(s, ast.Import | ast.ImportFrom)] if module else []
    )
    return any(frame.line == s.lineno for frame in failure.frames[:1] for s in imports)
