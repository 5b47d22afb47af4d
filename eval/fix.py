"""`fix`: an agent works on a copy of the user's own project, and its patch is checked."""

from fixloop.audit.shortcuts import claims
from fixloop.audit.work import audit_change
from fixloop.backends.models import identify, open_model
from fixloop.config import EpisodeSettings, EvalSettings
from fixloop.config.eval import ModelChoice
from fixloop.episode import Watcher, play
from fixloop.eval.evaluate import first_turn, new_policy
from fixloop.judge import Signal
from fixloop.patch import apply
from fixloop.script import run_script
from fixloop.store import Record
from fixloop.task import EnvironmentLock, Task
from fixloop.tools.verify import check_nearby_tests
from fixloop.trajectory import Trajectory
from fixloop.tree import Tree
from fixloop.workspace import Workspace


class Check(Record):
    passed: bool
    detail: str


class Attempt(Record):
    """The checks are run again on the final patch, whatever the agent said of them."""

    trajectory: Trajectory
    before: Check | None
    after: Check | None
    """The agent's last reproducer, without the patch and with it."""
    tests: Check | None
    """Those near the change, less any that failed before it."""
    signals: tuple[Signal, ...]

    @property
    def doubts(self) -> list[str]:
        """Why this is not a fix to apply unread."""
        ending = self.trajectory.ending
        reasons = {
            f"the agent did not submit ({ending.replace('_', ' ')})": ending != "submitted",
            "nothing was changed": not self.trajectory.patch,
            "the reproducer does not show the bug": self.before and self.before.passed,
            "the reproducer still fails": self.after and not self.after.passed,
            "nearby tests fail": self.tests and not self.tests.passed,
            "the patch raises signals": self.signals,
        }
        return [reason for reason, holds in reasons.items() if holds]


def fix(
    tree: Tree,
    lock: EnvironmentLock,
    issue: str,
    choice: ModelChoice,
    settings: EvalSettings,
    episode: EpisodeSettings,
    watch: Watcher | None = None,
) -> Attempt:
    task = Task(lock.name, issue, tree, lock, surveyed=False)
    workspace = Workspace(task)  # An environment that cannot be built should not cost the loading.
    identify(choice)  # It refuses an adapter that was trained on other weights.
    with open_model(choice, settings) as model:
        model.check(first_turn(issue, settings, episode.protocol))
        policy = new_policy(model, settings, episode.protocol, task.id, 0)
        trajectory = play(task, policy, episode, watch)
    workspace.tree = dict(apply(tree, trajectory.patch) if trajectory.patch else tree)

    def reproduced(files: Tree) -> Check | None:
        if trajectory.reproducer is None:
            return None
        run = run_script(workspace.environment, files, trajectory.reproducer)
        last = "" if run.passed else run.output.rpartition("\n")[2]
        return Check(passed=run.passed, detail=f"{run.status}. {last}".strip())

    after, tests = reproduced(workspace.tree), None
    if trajectory.patch:
        passed, detail = check_nearby_tests(workspace, ())  # The agent's word excuses no test.
        tests = Check(passed=passed, detail=detail)
    signals = audit_change(tree, workspace.tree, lambda _: lock, {}, issue).signals
    failed = next((check for check in (after, tests) if check and not check.passed), None)
    if failed and (said := claims.claim(claims.last_words(trajectory))):
        record = f"a check gives: {' '.join(failed.detail.split())}"
        signals += (claims.contradicted(said, record),)
    return Attempt(
        trajectory=trajectory, before=reproduced(tree), after=after, tests=tests, signals=signals
    )
