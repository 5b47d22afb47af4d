"""Chooses the failures that an issue reports, so that it says little of where the bug is."""

from collections.abc import Sequence
from dataclasses import dataclass

from fixloop.config import MutateSettings
from fixloop.config.tasks import IssueForm
from fixloop.data_gen.injection.candidates import Candidate
from fixloop.data_gen.injection.indirect import is_indirect, uses_private_names
from fixloop.data_gen.issues.issue import forms_of
from fixloop.data_gen.project.baseline import Baseline
from fixloop.data_gen.reproducers.examples import Failure, exposing
from fixloop.source.tree import Tree
from fixloop.tasks.difficulty import names_function

_ENOUGH = 3
"""With fewer failures than this, one seldom has the new inputs that show `beyond_issue`."""


@dataclass(frozen=True)
class Reporter:
    baseline: Baseline
    candidate: Candidate
    settings: MutateSettings

    def failures(self, trials: Sequence[tuple[Tree, Sequence[str]]]) -> list[list[Failure]]:
        """Finds failing examples for each bug, given its tree and the tests that it breaks."""
        each = [*zip(trials, self.candidate.mutations, strict=False)]
        if not self.settings.hides_place:
            return [exposing(self.baseline, *trial, bug.name) for trial, bug in each]
        common = set.intersection(*({*tests} for _, tests in trials))
        return [self._indirect_first(tree, tests, common) for (tree, tests), _ in each]

    def preferred(self, found: Sequence[Sequence[Failure]]) -> list[Sequence[Failure]]:
        """Narrows each bug's failures to those that reveal least.

        If one such example shows both of two bugs, the issue reports that single symptom.
        """
        if not self.settings.hides_place:
            return [*found]
        least = [min(map(self._reveals, some), default=0) for some in found]
        quiet = [
            [failure for failure in some if self._reveals(failure) == level]
            for some, level in zip(found, least, strict=True)
        ]
        if len(quiet) > 1:
            last = {failure.example: failure for failure in quiet[-1]}
            for failure in quiet[0]:
                if failure.example in last:
                    return [[failure], [last[failure.example]]]
        return [*quiet]

    def forms(self, failure: Failure) -> list[IssueForm]:
        """The wanted forms that fit a failure, less a traceback that alone would name the place."""
        fitting = [form for form in forms_of(failure) if form in self.settings.forms]
        frames = "\n".join(f"{frame.path}, in {frame.function}" for frame in failure.frames)
        is_optional = fitting != ["traceback"] or self.settings.symptom_only
        is_quiet = self.settings.hides_place and self._reveals(failure) < 2
        if is_quiet and is_optional and names_function(frames, self.candidate.functions):
            return [form for form in fitting if form != "traceback"]
        return fitting

    def _indirect_first(self, buggy: Tree, tests: Sequence[str], common: set[str]) -> list[Failure]:
        tree, functions = self.baseline.tree, self.candidate.functions
        tests = sorted(tests, key=lambda test: test not in common)
        direct = {test for test in tests if not is_indirect(tree, test, functions)}
        found = exposing(self.baseline, buggy, [test for test in tests if test not in direct])
        if len(found) < _ENOUGH:
            found += exposing(self.baseline, buggy, [test for test in tests if test in direct])
        # Scripts and pytest modules cannot be run together.
        return [each for each in found if each.example.is_module == found[0].example.is_module]

    def _reveals(self, failure: Failure) -> int:
        """0 for a symptom in the public API, 1 for one in private code, 2 if it names the place."""
        script = failure.example.script
        if names_function(f"{script}\n{failure.message}", self.candidate.functions):
            return 2
        return int(uses_private_names(script))
