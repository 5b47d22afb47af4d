"""Assigns injected errors to episodes, so the dataset matches the configured error rates.

Not every task allows every error. So tasks are rolled out in waves, and each wave makes up the
shortfall of the earlier ones. A wave's plans depend only on the results of those before it.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fixloop.config import GenerateSettings
from fixloop.config.generate import INJECTED_ERRORS, InjectedError
from fixloop.data_gen.teachers.guided.teacher import EpisodePlan

FIRST_WAVE, LARGEST_WAVE = 16, 512
_TWICE_EVERY = 4
_MOST_TRIES = 4
"""The most attempts for each error that is wanted, since even a failed attempt costs time."""
_EXCLUSIVE: tuple[frozenset[InjectedError], ...] = (
    frozenset({"give_up", "report_defect", "broken_neighbour"}),
    frozenset({"give_up", "wrong_fix"}),
)


@dataclass
class Tally:
    """Counts over the waves so far: episodes rolled out and kept, errors assigned and met."""

    rollouts: int = 0
    kept: int = 0
    assigned: Counter[str] = field(default_factory=Counter)
    met: Counter[str] = field(default_factory=Counter)


def waves(task_ids: Sequence[str], seed: int) -> Iterator[list[str]]:
    """Splits the tasks into growing waves, shuffled so that each wave has every project."""
    order = random.Random(seed).sample(task_ids, len(task_ids))
    done = 0
    while done < len(order):
        size = min(max(FIRST_WAVE, done // 2), LARGEST_WAVE)
        yield order[done : done + size]
        done += size


def assign_errors(
    wave: Sequence[str], settings: GenerateSettings, tally: Tally
) -> dict[str, list[EpisodePlan]]:
    """The episode plans of each task in the wave. Adds what it assigns to `tally`."""
    chance = random.Random(f"{settings.seed}:{wave[0]}")
    episodes: list[set[InjectedError]] = [set() for _ in range(len(wave) * settings.episodes)]
    shares = {} if settings.perfect else settings.recovery.model_dump()
    expected = len(episodes) * (tally.kept + 1) / (tally.rollouts + 1)
    for error in sorted(INJECTED_ERRORS, key=lambda name: name != "give_up") if shares else ():
        share = shares[error]
        wanted = share * (tally.kept + expected) - tally.met[error]
        success = (tally.met[error] + 1) / (tally.assigned[error] + 1)
        tries = min(max(wanted, 0) / success, _MOST_TRIES * share * len(episodes))
        excluded = {other for group in _EXCLUSIVE if error in group for other in group}
        free = [errors for errors in episodes if not errors & excluded]
        for errors in chance.sample(free, min(int(tries + chance.random()), len(free))):
            errors.add(error)
    tally.rollouts += len(episodes)
    tally.assigned.update(error for errors in episodes for error in errors)
    plans: dict[str, list[EpisodePlan]] = {task_id: [] for task_id in wave}
    wrong = 0
    for at, errors in enumerate(episodes):
        # The first goes wrong twice, so that even a small set has an episode past turn 8.
        twice = "wrong_fix" in errors and wrong % _TWICE_EVERY == 0
        wrong += "wrong_fix" in errors
        task, number = divmod(at, settings.episodes)
        seed, terse = f"{settings.seed}:{number}", settings.thoughts == "terse"
        plans[wave[task]].append(EpisodePlan(seed, frozenset(errors), twice, terse))
    return plans
