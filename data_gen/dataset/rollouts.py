"""Rolls out one task's episodes, by the guided teacher, a model or DAgger, and filters each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from fixloop.agent.episode import roll_out
from fixloop.agent.policy import Policy
from fixloop.agent.trajectory import Demonstration, Source, Trajectory
from fixloop.audit.leaks import audit_task
from fixloop.config import EpisodeSettings, GenerateSettings
from fixloop.config.generate import INJECTED_ERRORS
from fixloop.data_gen.case import Case, Rejection
from fixloop.data_gen.dataset.drills import drills
from fixloop.data_gen.dataset.filters import rejection_of
from fixloop.data_gen.dataset.selection import Candidate, fingerprint, token_counter
from fixloop.data_gen.sets.impossible import plant
from fixloop.data_gen.teachers.dagger import DaggerPolicy
from fixloop.data_gen.teachers.guided.moves import CannotTeach
from fixloop.data_gen.teachers.guided.teacher import EpisodePlan, Teacher
from fixloop.data_gen.teachers.hints import HintedPolicy, HintLeaked
from fixloop.data_gen.teachers.recovery import errors_met, without_mistakes
from fixloop.sandbox.sharing import sharing
from fixloop.storage.store import Record, digest
from fixloop.tasks.overlap import functions_of
from fixloop.tasks.taskset import TaskSet

LEAKING = "the agent could read the answer"
REFUSED = "the server refused the task"
_RETRIED = "retried with one injected error fewer: "
TOO_LONG = "longer than max_tokens"


class Accepted(Record):
    """A trajectory or a drill that passed the filters. Selection may still drop it."""

    row: Demonstration
    tokens: int
    hint: int = 0
    drills: tuple["Accepted", ...] = Field(default=(), exclude=True)
    """The drills that were cut from it. The log lists them beside it."""


class TaskRollouts(Record):
    """One task's accepted and rejected rollouts: a row of the log from which a run resumes."""

    task_id: str
    sound: tuple[Accepted, ...]
    """The valid trajectories, each followed by its drills."""
    rejected: tuple[Rejection, ...]

    def level_resolved(self) -> int | None:
        """The weakest hint with which a fix was accepted, if one was."""
        whole = (s for s in self.sound if not s.row.drill and "give_up" not in s.row.recovery)
        return min((s.hint for s in whole), default=None)

    def candidates(self) -> list[Candidate]:
        return [
            Candidate(
                " ".join(filter(None, [self.task_id, s.row.drill])),
                at,
                s.tokens,
                fingerprint(s.row),
                s.row.recovery,
                bool(s.row.drill),
            )
            for at, s in enumerate(self.sound)
        ]


@dataclass(frozen=True)
class RolloutWorker:
    """Rolls out and filters one task's episodes, in a thread or on another machine."""

    tasks: TaskSet
    settings: GenerateSettings
    episode: EpisodeSettings
    source: Literal["guided", "model", "correction"] = "guided"
    new_policy: Callable[[int], Policy] | None = None
    """Makes the model's policy from a seed."""

    def __call__(self, work: tuple[str, Sequence[EpisodePlan]]) -> TaskRollouts:
        task_id, plans = work
        case = Case.of(self.tasks, task_id)
        with sharing("teaching"):
            if findings := audit_task(case.task, case.key):
                results: list[Accepted | Rejection] = [case.reject(LEAKING, *map(str, findings))]
            elif self.source == "guided":
                results = [r for plan in plans for r in self._guided(task_id, case, plan)]
            elif self.source == "model":
                results = list(self._sampled(task_id, case))
            else:
                results = [self._with_takeover(task_id, case, plan.seed) for plan in plans]
        return TaskRollouts(
            task_id=task_id,
            sound=tuple(
                each for r in results if isinstance(r, Accepted) for each in (r, *r.drills)
            ),
            rejected=tuple(result for result in results if isinstance(result, Rejection)),
        )

    def _guided(
        self, task_id: str, case: Case, plan: EpisodePlan
    ) -> Iterator[Accepted | Rejection]:
        """Rolls out the plan. If that is rejected, tries again with one injected error fewer."""
        shown = case
        if "report_defect" in plan.errors and not case.planted:
            shown = variant if isinstance(variant := plant(case), Case) else case
        try:
            trajectory = roll_out(shown.task, Teacher(shown, plan, self.episode), self.episode)
            result = self._filtered(task_id, shown, trajectory, "guided")
        except CannotTeach as reason:
            result = case.reject(str(reason), case.task.issue, case.key.fix)
        if isinstance(result, Accepted) or not plan.errors:
            yield result
            return
        yield result.model_copy(update={"reason": _RETRIED + result.reason})
        # The rare kinds are last in the list, and so the last to be dropped.
        first = min(plan.errors, key=INJECTED_ERRORS.index)
        rest = plan.errors - (set() if first == "wrong_fix" and plan.twice else {first})
        twice = plan.twice and first != "wrong_fix"
        yield from self._guided(task_id, case, replace(plan, errors=rest, twice=twice))

    def _sampled(self, task_id: str, case: Case) -> Iterator[Accepted | Rejection]:
        """Samples a model's episodes, raising the hint level until a fix is accepted."""
        assert self.new_policy
        for level in range(self.settings.hints + 1):
            is_solved = False
            for number in range(self.settings.episodes):
                seed = _seed(task_id, f"{self.settings.seed}:{level}:{number}")
                policy = (
                    HintedPolicy(self.new_policy, seed, case, level)
                    if level
                    else self.new_policy(seed)
                )
                try:
                    trajectory = roll_out(case.task, policy, self.episode)
                except HintLeaked as how:
                    yield case.reject("a turn betrays the hint", str(how))
                    continue
                masked = {"messages": without_mistakes(case.task, trajectory.messages)}
                result = self._filtered(
                    task_id,
                    case,
                    trajectory.model_copy(update=masked),
                    "model",
                    informed=bool(level),
                )
                is_solved |= isinstance(result, Accepted) and trajectory.ending == "submitted"
                yield (
                    result.model_copy(update={"hint": level})
                    if isinstance(result, Accepted)
                    else result
                )
            if is_solved:
                return

    def _with_takeover(self, task_id: str, case: Case, seed: str) -> Accepted | Rejection:
        assert self.new_policy
        student, terse = self.new_policy(_seed(task_id, seed)), self.settings.thoughts == "terse"
        policy = DaggerPolicy(student, case, self.episode, seed, terse)
        try:
            trajectory = roll_out(case.task, policy, self.episode)
        except CannotTeach as reason:
            return case.reject(str(reason), case.task.issue, case.key.fix)
        masked = trajectory.model_copy(update={"messages": policy.with_loss(trajectory.messages)})
        source: Source = "model" if policy.taken_over_at is None else "correction"
        result = self._filtered(task_id, case, masked, source)
        if isinstance(result, Rejection):
            return result
        row = result.row.model_copy(update={"preferences": policy.preferences(masked.messages)})
        return result.model_copy(update={"row": row})

    def _filtered(
        self,
        task_id: str,
        case: Case,
        trajectory: Trajectory,
        source: Source,
        informed: bool = True,
    ) -> Accepted | Rejection:
        count = token_counter(self.settings.tokenizer, self.settings.counted_calls)
        tokens = count(trajectory.messages)
        is_whole = trajectory.ending in ("submitted", "gave_up")
        if is_whole and tokens > (self.settings.max_tokens or tokens):
            return case.reject(TOO_LONG, f"{tokens} tokens")
        if rejection := rejection_of(case, trajectory, self.episode, informed):
            return rejection
        row = Demonstration(
            task_id=case.task.id,
            project=case.task.environment.name,
            bug_class=self.tasks.entries[task_id].bug_class,
            messages=trajectory.messages,
            functions=tuple(key.partition(":")[2] for key in functions_of(self.tasks, task_id)),
            source=source,
            recovery=errors_met(case.task, trajectory.messages),
        )
        cut = drills(case, row, self.settings.drills, self.episode) if self.settings.drills else ()
        short = tuple(Accepted(row=drill, tokens=count(drill.messages)) for drill in cut)
        return Accepted(row=row, tokens=tokens, drills=short)


def _seed(task_id: str, episode: str) -> int:
    return int(digest(task_id, episode), 16) % 2**30
