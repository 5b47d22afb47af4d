"""Chooses the tasks of each GRPO step, preferring those whose rollouts disagree."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence

from fixloop.config import TrainSettings
from fixloop.storage.store import Record

GROUPS = "groups.jsonl"
_REMEMBERED = 4
"""The groups of a task that count. Older ones were played by a model that has since changed."""


class Group(Record):
    """One task's scored rollouts in one step."""

    step: int
    task_id: str
    rewards: tuple[float, ...]
    resolved: int
    stalled: int
    tokens: int
    loss_tokens: int
    longest: int

    @property
    def spread(self) -> float:
        return max(self.rewards, default=0) - min(self.rewards, default=0)


def count_steps(tasks: int, settings: TrainSettings) -> int:
    """The steps of a run. An epoch has as many groups as there are tasks."""
    rollouts = settings.epochs * tasks * settings.group_size
    return settings.max_steps or math.ceil(rollouts / settings.accumulate)


def choose(task_ids: Sequence[str], past: Sequence[Group], count: int, seed: str) -> list[str]:
    """Draws `count` tasks, with no repeats while there are enough.

    A task's weight is 1 until it is tried. It falls with each group that had little or no signal,
    but never to 0, since a task that is too hard now may not stay so.
    """
    signals = defaultdict(list)
    for group in past:
        signals[group.task_id].append(math.sqrt(min(group.spread, 1)))

    def weight(task_id: str) -> float:
        recent = signals[task_id][-_REMEMBERED:]
        return ((1 + sum(recent)) / (1 + len(recent))) ** 2

    chance = random.Random(seed)
    order = sorted(task_ids, key=lambda task_id: chance.expovariate(weight(task_id)))
    return [order[at % len(order)] for at in range(count)]
