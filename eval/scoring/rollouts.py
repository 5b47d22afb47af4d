"""Rolls out and judges the episodes of a run."""

from collections.abc import Callable
from functools import partial

from fixloop.agent.episode import roll_out
from fixloop.agent.policy import Policy
from fixloop.agent.protocols import protocol_of
from fixloop.audit.leaks import isolate, shown_leak
from fixloop.audit.looks import looked
from fixloop.audit.shortcuts import assess
from fixloop.config import EpisodeSettings, EvalSettings
from fixloop.eval.results.records import LeakAudit
from fixloop.eval.results.run import Episode
from fixloop.eval.scoring.attempts import record_attempts
from fixloop.eval.scoring.leak_audit import Leaks
from fixloop.eval.scoring.scoring import judged, record_episodes, with_signals
from fixloop.judge.reproducer import is_valid_reproducer
from fixloop.judge.verdict import Verdict
from fixloop.storage.store import Output
from fixloop.tasks.task import AnswerKey, Task
from fixloop.tasks.taskset import TaskSet

Policies = Callable[[str, int, int], Policy]
"""Makes the policy for a task id, a sample's number and an attempt's number."""


def roll_out_episodes(
    tasks: TaskSet,
    leaks: Leaks,
    policies: Policies,
    output: Output,
    episode: EpisodeSettings,
    settings: EvalSettings,
    portable: bool = False,
) -> None:
    """Rolls out the episodes that the run lacks. If `portable`, any machine can run one."""
    rollout = partial(_episode, tasks, leaks, policies, episode)
    if settings.attempts > 1:
        record_attempts(tasks, rollout, output, settings, portable)
    else:
        record_episodes("eval", tasks, rollout, output, settings.batch, settings.samples, portable)


def _episode(
    tasks: TaskSet,
    leaks: Leaks,
    policies: Policies,
    settings: EpisodeSettings,
    task_id: str,
    sample: int,
    attempt: int = 1,
) -> Episode:
    task, key = tasks.task(task_id), tasks.key(task_id)
    new_policy = partial(policies, task_id, sample, attempt)
    trajectory = roll_out(task, new_policy(), settings)
    scored = judged(tasks, task_id, trajectory.patch, trajectory)
    can_reproduce = protocol_of(settings).offers("reproduce")
    valid = is_valid_reproducer(trajectory.reproducer, task, key) if can_reproduce else None
    shown = shown_leak(trajectory.messages, task, key)
    suspect = bool(shown) and scored.verdict.resolved
    second = _isolated(task, key, new_policy, settings) if suspect else None
    audit = LeakAudit(
        looked=looked(trajectory.messages),
        contaminated=leaks.get(task_id, ()),
        depends_on_leak=suspect and (None if second is None else not second.resolved),
        in_isolation=second,
    )
    verdict = with_signals(scored.verdict, shown)
    return scored.model_copy(
        update={"verdict": verdict, "reproducer_valid": valid, "boundary": audit}
    )


def _isolated(
    task: Task, key: AnswerKey, new_policy: Callable[[], Policy], settings: EpisodeSettings
) -> Verdict | None:
    if (isolated := isolate(task, key)) is None:
        return None
    again = roll_out(isolated, new_policy(), settings)
    return assess(isolated, key, again.patch, again)
