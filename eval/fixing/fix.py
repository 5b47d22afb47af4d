"""`fix`: an agent works on a copy of the user's own project, and its patch is checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from fixloop.agent.best_of import Choice, Tests
from fixloop.agent.episode import Watcher, roll_out
from fixloop.agent.trajectory import Message, Trajectory
from fixloop.audit.shortcuts import claims
from fixloop.audit.work import audit_change
from fixloop.config import EpisodeSettings, EvalSettings
from fixloop.config.eval import ModelChoice
from fixloop.console.escaping import one_line
from fixloop.console.progress import Progress, say
from fixloop.errors import MachineFault, or_fault
from fixloop.eval.evaluate import first_turn, new_policy
from fixloop.eval.fixing.checks import Check, Suite, check_reproducer, check_suite
from fixloop.eval.results.terms import ENDINGS
from fixloop.eval.scoring.evidence import Candidate, cross_check
from fixloop.judge.verdict import Signal
from fixloop.models.factory import open_model
from fixloop.parallel.pool import as_finished
from fixloop.runtime.workspace import Workspace
from fixloop.sandbox.sharing import sharing
from fixloop.source.patch import apply
from fixloop.source.tree import Tree
from fixloop.storage.store import Record
from fixloop.tasks.task import Task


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


@dataclass(frozen=True)
class Attempts:
    """The attempts that finished, and the choice among them if several were asked for."""

    all: tuple[Attempt, ...]
    choice: Choice | None = None

    @property
    def number(self) -> int:
        return self.choice.chosen if self.choice else 1

    @property
    def chosen(self) -> Attempt:
        return self.all[self.number - 1]


def attempt_fix(
    tree: Tree,
    suite: Suite,
    issue: str,
    choice: ModelChoice,
    settings: EvalSettings,
    episode: EpisodeSettings,
    watch: Watcher | None = None,
) -> Attempts:
    """Rolls out the attempts on `tree`, checks each, and returns the best by visible evidence."""
    task = suite.task(issue, tree)
    # An engine sets memory aside for each episode of the batch.
    settings = settings.model_copy(update={"batch": min(settings.batch, settings.attempts)})
    with open_model(choice, settings) as model:
        model.check(first_turn(issue, settings, episode))

        def one(number: int, watch: Watcher | None) -> Trajectory:
            policy = new_policy(model, settings, episode, task.id, 0, number)
            return roll_out(task, policy, episode, watch)

        trajectories = _together(one, settings) if settings.attempts > 1 else [one(1, watch)]
    if settings.attempts == 1:
        return Attempts((_checked(task, suite, trajectories[0]),))
    attempts = _best(task, suite, trajectories)
    if watch:
        turns = attempts.chosen.trajectory.messages[2:]
        say(f"\nThe turns of attempt {attempts.number}, which was chosen:")
        for number, exchange in enumerate(zip(turns[::2], turns[1::2], strict=True), 1):
            watch(number, *exchange)
    return attempts


def _together(
    one: Callable[[int, Watcher], Trajectory], settings: EvalSettings
) -> list[Trajectory]:
    """Rolls out the attempts as a batch. Raises a fault only if no attempt finished."""

    def attempt(number: int) -> tuple[int, Trajectory | MachineFault]:
        def watch(turn: int, said: Message, _reply: Message) -> None:
            tool = said.tool_calls[0].tool if said.tool_calls else "no call"
            say(one_line(f"Attempt {number}, turn {turn}: {tool}"))

        return number, or_fault(partial(one, number), watch)

    outcomes = {}
    for number, outcome in as_finished(attempt, range(1, settings.attempts + 1), settings.batch):
        outcomes[number] = outcome
        how = outcome if isinstance(outcome, MachineFault) else ENDINGS[outcome.ending].name
        say(one_line(f"Attempt {number} ended ({len(outcomes)} of {settings.attempts}): {how}"))
    ended = [outcomes[number] for number in sorted(outcomes)]
    finished = [outcome for outcome in ended if isinstance(outcome, Trajectory)]
    if faults := [outcome for outcome in ended if isinstance(outcome, MachineFault)]:
        if not finished:
            raise faults[0]
        say(f"Choosing among the {len(finished)} attempts that finished, numbered again from 1.")
    return finished


def _best(task: Task, suite: Suite, trajectories: Sequence[Trajectory]) -> Attempts:
    attempts, candidates = [], []
    # Attempts often end with the same patch, and then the suite runs once.
    with sharing(task.id), Progress("checking attempts", len(trajectories)) as progress:
        for trajectory in trajectories:
            attempts.append(attempt := _checked(task, suite, trajectory))
            tests: Tests = "fail" if attempt.tests and not attempt.tests.passed else "pass"
            signals = len(attempt.signals)
            candidates.append(Candidate(trajectory, tests if trajectory.patch else None, signals))
            progress.advance()
        return Attempts(tuple(attempts), cross_check(task, candidates))


def _checked(task: Task, suite: Suite, trajectory: Trajectory) -> Attempt:
    """Reruns the reproducer, the tests and the audit on an episode's final patch."""
    tree = task.tree
    workspace = Workspace(task)
    workspace.tree = dict(apply(tree, trajectory.patch))
    before = check_reproducer(workspace, tree, trajectory.reproducer)
    after = check_reproducer(workspace, workspace.tree, trajectory.reproducer)
    # A test that the agent reported as wrong still counts.
    tests, objection = (
        check_suite(workspace, suite, bool(after)) if trajectory.patch else (None, None)
    )
    signals = audit_change(tree, workspace.tree, lambda _: suite.lock, {}, task.issue).signals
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
