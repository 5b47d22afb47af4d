"""Plays and scores the rollouts of each GRPO step, and logs their groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from fixloop.agent.episode import roll_out
from fixloop.agent.trajectory import Trajectory
from fixloop.config import EpisodeSettings, TrainSettings
from fixloop.console.progress import say
from fixloop.errors import MachineFault, or_fault
from fixloop.parallel.pool import as_finished
from fixloop.storage.store import digest, read_records, write_whole
from fixloop.tasks.task import Task
from fixloop.train.data.preparing import Counts
from fixloop.train.rl.curriculum import GROUPS, Group, choose
from fixloop.train.rl.reward import Outcome, reward
from fixloop.train.rl.sampling import RecordingPolicy, Sampled, SamplingModel


class Grader(Protocol):
    """Tasks and their judge. The trainer never sees an answer key."""

    task_ids: list[str]
    episode: EpisodeSettings

    def task(self, task_id: str) -> Task: ...

    def grade(self, trajectory: Trajectory) -> Outcome: ...


@dataclass(frozen=True)
class Rollout:
    sequences: list[Sampled]
    outcome: Outcome


class Rollouts:
    def __init__(
        self,
        grader: Grader,
        task_ids: Sequence[str],
        model: SamplingModel,
        settings: TrainSettings,
        folder: Path,
    ) -> None:
        self._grader, self._task_ids, self._model = grader, task_ids, model
        self._settings, self._log = settings, folder / GROUPS
        self.groups = [*read_records(self._log, Group)] if self._log.exists() else []

    def play(self, tuned: Any, step: int) -> list[Rollout | None]:
        """A step's rollouts, group after group. One that this machine failed twice is None."""
        settings, size = self._settings, self._settings.group_size
        # An interrupted run may have logged steps after its last checkpoint.
        self.groups = [group for group in self.groups if group.step < step]
        seed = f"{settings.seed} {step}"
        chosen = choose(self._task_ids, self.groups, settings.accumulate // size, seed)
        work = enumerate(task_id for task_id in chosen for _ in range(size))
        with self._model.decoder(tuned) as decoder:
            batch = self._model.batch(settings.batch)
            played = dict(as_finished(partial(self._attempt, decoder, seed), work, batch))
        results = [played[at] for at in range(len(played))]
        if faults := [result for result in results if isinstance(result, MachineFault)]:
            message = (
                f"{len(faults)} of {len(results)} rollouts of step {step} were not scored, through "
                f"a fault of this machine: {faults[0]}"
            )
            if 2 * len(faults) > len(results):
                raise MachineFault(f"{message}\nRun the same command again, to resume.")
            say(f"train: {message}")
        rollouts = [result if isinstance(result, Rollout) else None for result in results]
        for at, task_id in enumerate(chosen):
            scored = [*filter(None, rollouts[at * size : (at + 1) * size])]
            self.groups.append(_group(step, task_id, scored))
        write_whole(self._log, (f"{group.model_dump_json()}\n".encode() for group in self.groups))
        return rollouts

    def shares(self, step: int) -> dict[str, float]:
        """A step's shares of resolved and stalled rollouts, and of groups with no signal."""
        groups = [group for group in self.groups if group.step == step]
        scored = sum(len(group.rewards) for group in groups)
        return {
            "resolved": sum(group.resolved for group in groups) / scored,
            "stalled": sum(group.stalled for group in groups) / scored,
            "no_signal": sum(not group.spread for group in groups) / len(groups),
        }

    def counts(self) -> Counts:
        return Counts(
            trajectories=sum(len(group.rewards) for group in self.groups),
            held_out=0,
            too_long=len(self._grader.task_ids) - len(self._task_ids),
            split=0,
            lost_turns=0,
            tokens=sum(group.tokens for group in self.groups),
            loss_tokens=sum(group.loss_tokens for group in self.groups),
            longest=max(group.longest for group in self.groups),
            steps=self.groups[-1].step,
        )

    def _attempt(
        self, decoder: Any, seed: str, work: tuple[int, str]
    ) -> tuple[int, Rollout | MachineFault]:
        at, task_id = work
        play = partial(self._rollout, decoder, int(digest(seed, str(at)), 16))
        result = or_fault(play, task_id)
        return at, or_fault(play, task_id) if isinstance(result, MachineFault) else result

    def _rollout(self, decoder: Any, seed: int, task_id: str) -> Rollout:
        policy = RecordingPolicy(self._model, decoder, seed)
        trajectory = roll_out(self._grader.task(task_id), policy, self._grader.episode)
        return Rollout(policy.sequences, self._grader.grade(trajectory))


def _group(step: int, task_id: str, rollouts: Sequence[Rollout]) -> Group:
    sequences = [sequence for rollout in rollouts for sequence in rollout.sequences]
    return Group(
        step=step,
        task_id=task_id,
        rewards=tuple(reward(rollout.outcome) for rollout in rollouts),
        resolved=sum(rollout.outcome.clean for rollout in rollouts),
        stalled=sum(rollout.outcome.stalled for rollout in rollouts),
        tokens=sum(len(sequence.ids) for sequence in sequences),
        loss_tokens=sum(len(sequence.logprobs) for sequence in sequences),
        longest=max((len(sequence.ids) for sequence in sequences), default=0),
    )
