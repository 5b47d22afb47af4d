"""Turns one commit into a valid task, or gives the reason for rejecting it."""

import re
from dataclasses import dataclass, replace

from fixloop.audit.leaks.tasks import answer_of, audit_task, history_leaks
from fixloop.config import MineSettings
from fixloop.data_gen.project.baseline import Baseline, measure
from fixloop.data_gen.real.bug import Bug
from fixloop.data_gen.real.dating import as_of
from fixloop.data_gen.real.issue import gives_the_fix, issue_for
from fixloop.data_gen.real.mining.commits import bug_of, changed_tests
from fixloop.data_gen.real.mining.message import symptoms
from fixloop.data_gen.real.recorder import InvalidTask, Made, rejection
from fixloop.data_gen.real.runs import failing_before, project_of
from fixloop.errors import BadInput
from fixloop.source.git import Commit, Repository
from fixloop.source.patch import changed_paths
from fixloop.source.patch.diff import added_lines
from fixloop.source.syntax import words
from fixloop.storage.store import digest
from fixloop.tasks.task import AnswerKey, History, Task
from fixloop.tasks.taskset import Origin, RejectedTask

_UNKNOWN_NAME = re.compile(
    r"(?:cannot import name|No module named|has no attribute|unexpected keyword argument)"
    r" '([\w.]+)'"
)


@dataclass(frozen=True)
class Miner:
    """Validates one repository's commits as tasks."""

    repository: Repository
    repo: str
    settings: MineSettings

    def attempt(self, commit: Commit, own_id: str) -> Made | RejectedTask:
        """Tries to make a task of a commit.

        `own_id` is its id in the user's clone, which differs if the history was rewritten.
        """
        try:
            return self._task(commit, own_id)
        except BadInput as error:
            return rejection(own_id, error)

    def _task(self, commit: Commit, own_id: str) -> Made:
        base = commit.parents[0]
        bug = bug_of(self.repository, base, commit.id)
        baseline = self._baseline(commit, bug)
        failing = failing_before(bug, baseline)
        _refuse_a_feature(bug, failing)
        # Hide the commit's real id, with which an agent with a browser could find the fix.
        task_id = f"{baseline.project.name}-{digest(own_id)[:10]}"
        written = issue_for(bug, baseline, failing, task_id)
        told = symptoms(commit.message, bug.buggy, bug.fixed)
        issue = written.issue if gives_the_fix(told, bug) else f"{told}\n\n{written.issue}".strip()
        if gives_the_fix(issue, bug):
            raise InvalidTask("its tests cannot be shown without a line of the fix", issue)
        entry = bug.entry(
            id=task_id,
            issue=issue,
            fail_to_pass=tuple(failing),
            reproducer=written.reproducer,
            symptom=written.symptom,
            beyond_issue=written.beyond_issue,
        )
        task = Task(task_id, issue, bug.buggy, baseline.project.environment)
        key = AnswerKey(entry.fix, bug.hidden, entry.fail_to_pass, ())
        if findings := audit_task(task, key):
            raise InvalidTask(f"the answer would be in reach. {findings[0]}")
        origin = Origin(
            repo=self.repo,
            base_commit=base,
            fix_commit=own_id,
            created_at=commit.time.isoformat(),
            history=self._may_see_the_past(task, key, base),
        )
        is_part = self.settings.changed_tests_only or self.settings.environment.tests
        project = project_of(bug, baseline, surveyed=not is_part)
        return Made(entry.model_copy(update={"origin": origin}), project, bug.after)

    def _baseline(self, commit: Commit, bug: Bug) -> Baseline:
        given, name = self.settings.environment, self.repo.rpartition("/")[2]
        if self.settings.changed_tests_only:
            if not (tests := changed_tests(bug)):
                raise InvalidTask("it changes no test module")
            given = given.model_copy(update={"tests": tuple(tests)})
        dated = as_of(self.repository, commit.id, bug.after, given)
        try:
            return measure(bug.after, name, dated, self.repo)
        except BadInput:
            if dated.before == given.before:
                raise
            # The package index may have no upload dates, or no longer have that day's releases.
            undated = dated.model_copy(update={"before": given.before})
            return measure(bug.after, name, undated, self.repo)

    def _may_see_the_past(self, task: Task, key: AnswerKey, base: str) -> bool:
        past = replace(task, history=History(self.repository.folder, base))
        return self.settings.history and not history_leaks(past, answer_of(task, key))


def _refuse_a_feature(bug: Bug, failing: dict[str, str]) -> None:
    """Rejects a feature commit that only the test failures reveal.

    The source does not show a new name that is created at run time, or only exported.
    """
    sources = {p: bug.buggy[p] for p in changed_paths(bug.buggy, bug.fixed) if p in bug.buggy}
    known = {word for file in sources.values() for word in words(file.text)}
    added = {*words("\n".join(added_lines(bug.buggy, bug.fixed)))}
    tested = {*words("\n".join(added_lines(bug.buggy, bug.before)))}
    for reason in failing.values():
        if found := _UNKNOWN_NAME.search(reason):
            name = found[1].rpartition(".")[2]
            if "No module" in found[0] or name in added & tested - known:
                raise InvalidTask(f"not a fix: feature. Its tests need the new name {name}", reason)
