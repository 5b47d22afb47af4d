"""A validated injected bug: enough to rebuild its task without running tests."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from fixloop.config.tasks import IssueForm
from fixloop.data_gen.injection.candidates import Candidate
from fixloop.data_gen.issues.issue import write_issue
from fixloop.data_gen.reproducers.examples import Failure
from fixloop.runtime.testrun import file_of, is_test_file, is_test_module
from fixloop.source.patch import diff
from fixloop.source.tree import Tree
from fixloop.tasks.taskset import Entry

DECOYS = 2
_TEST = re.compile(rb"def test|class \w*Test|class .*\(.*Test")
_REFERENCE = re.compile(rb"""(?m)^\s*(?:from|import) .*|['"][\w.]+['"]""")

Shown = tuple[tuple[Failure, IssueForm], ...]


@dataclass(frozen=True)
class InjectedBug:
    candidate: Candidate
    hidden: tuple[str, ...]
    failing: tuple[str, ...]
    shown: Shown
    """The failures that the issue reports, one for each bug, each with its issue form."""
    beyond_issue: bool

    @property
    def told(self) -> list[Failure]:
        return [failure for failure, _ in self.shown]

    def entry(self, project: str, tree: Tree, stored_as: str) -> Entry:
        fixed = visible(tree, self.hidden)
        buggy = self.candidate.put_in(fixed)
        return Entry(
            id=self.candidate.id,
            project=stored_as,
            bug_class=self.candidate.bug_class,
            issue=write_issue(self.shown, buggy, project),
            hidden=self.hidden,
            setup=diff(fixed, buggy),
            fix=diff(buggy, fixed),
            fail_to_pass=self.failing,
            reproducer=reproducer_of(self.told),
            symptom=self.told[0].symptom,
            functions=self.candidate.functions,
            beyond_issue=self.beyond_issue,
        )


def reproducer_of(told: Sequence[Failure]) -> str:
    return "\n".join(failure.example.script for failure in told)


def visible(tree: Tree, hidden: Sequence[str]) -> Tree:
    return {path: file for path, file in tree.items() if path not in hidden}


def withhold(tree: Tree, failing: Sequence[str], chance: random.Random) -> tuple[str, ...]:
    """Chooses the test files to hide from the agent.

    These are the files with a failing test, and a few decoys so that the missing files do not
    locate the bug.
    """
    hidden = {*map(file_of, failing)}
    others = [path for path in sorted(tree) if is_test_module(path) and path not in hidden]
    support = _support(tree)
    decoys = [path for path in others if path not in support]
    hidden.update(chance.sample(decoys, min(DECOYS, len(decoys) // 2)))
    while True:  # A test module that imports a withheld one could not run.
        names = "|".join(re.escape(PurePosixPath(path).stem) for path in hidden)
        imports = re.compile(rf"(?m)^\s*(from|import) .*\b({names})\b")
        orphans = {path for path in others if imports.search(tree[path].text)} - hidden
        if not orphans:
            return tuple(sorted(hidden))
        hidden |= orphans


def _support(tree: Tree) -> set[str]:
    """The files that tests may need, though some are named like tests.

    Those have no test, as Django's test_settings.py, or another such file imports or names them.
    """
    files = [path for path in tree if path.endswith(".py") and is_test_file(path)]
    tests = {path for path in files if is_test_module(path) and _TEST.search(tree[path].data)}
    found = [path for path in files if path not in tests]
    for path in found:
        names = {*re.findall(rb"\w+", b" ".join(_REFERENCE.findall(tree[path].data)))}
        if named := {name.decode() for name in names if b"test" in name}:
            used = {test for test in tests if PurePosixPath(test).stem in named}
            tests -= used
            found += used
    return {*found}
