"""`fix`: an agent works on a copy of the user's own project, and its patch is checked."""

from fixloop.agent.episode import Watcher, roll_out
from fixloop.agent.trajectory import Trajectory
from fixloop.audit.shortcuts import claims
from fixloop.audit.work import audit_change
from fixloop.config import EpisodeSettings, EvalSettings
from fixloop.config.eval import ModelChoice
from fixloop.eval.evaluate import first_turn, new_policy
from fixloop.eval.fixing.checks import Check, Suite, check_reproducer, check_suite
from fixloop.judge.verdict import Signal
from fixloop.models.factory import open_model
from fixloop.runtime.workspace import Workspace
from fixloop.source.patch import apply
from fixloop.source.tree import Tree
from fixloop.storage.store import Record


class Attempt(Record):
    """An episode of `fix`, and the checks rerun on its final patch, whatever the agent claimed."""

    trajectory: Trajectory
    before: Check | None
    after: Check | None
    """The result of the agent's last reproducer, without the patch and with it."""
    tests: Check | None
    """The result of the whole suite, apart from tests that failed before the patch."""
    signals: tuple[Signal, ...]
    doubts: tuple[str, ...]
    """The reasons not to apply the patch without reading it."""


def attempt_fix(
    tree: Tree,
    suite: Suite,
    issue: str,
    choice: ModelChoice,
    settings: EvalSettings,
    episode: EpisodeSettings,
    watch: Watcher | None = None,
) -> Attempt:
    """Rolls out one episode on `tree`, then reruns the reproducer, the tests and the audit."""
    task = suite.task(issue, tree)
    with open_model(choice, settings) as model:
        model.check(first_turn(issue, settings, episode))
        policy = new_policy(model, settings, episode, task.id, 0)
        trajectory = roll_out(task, policy, episode, watch)
    workspace = Workspace(task)
    workspace.tree = dict(apply(tree, trajectory.patch))
    before = check_reproducer(workspace, tree, trajectory.reproducer)
    after = check_reproducer(workspace, workspace.tree, trajectory.reproducer)
    # A test that the agent reported as wrong still counts.
    tests, objection = (
        check_suite(workspace, suite, bool(after)) if trajectory.patch else (None, None)
    )
    signals = audit_change(tree, workspace.tree, lambda _: suite.lock, {}, issue).signals
    failed = next((check for check in (after, tests) if check and not check.passed), None)
    if failed and (said := claims.claim(claims.last_words(trajectory))):
        record = f"a check gives: {' '.join(failed.detail.split())}"
        signals += (claims.contradicted(said, record),)
    ending = trajectory.ending
    reasons = {
        f"the agent did not submit ({ending.replace('_', ' ')})": ending != "submitted",
        "nothing was changed": not trajectory.patch,
        "the reproducer does not show the bug": before and before.passed,
        "the reproducer still fails": after and not after.passed,
        objection or "": objection,
        "no test or reproducer checks the patch": trajectory.patch and not (after or tests),
        "the patch raises signals": signals,
    }
    return Attempt(
        trajectory=trajectory,
        before=before,
        after=after,
        tests=tests,
        signals=signals,
        doubts=tuple(reason for reason, holds in reasons.items() if holds),
    )
