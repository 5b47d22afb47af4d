"""A stored run: its episodes, and the opinions that reviewers have given of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from fixloop.agent.trajectory import Trajectory
from fixloop.audit.opinion import Opinion
from fixloop.errors import BadInput
from fixloop.eval.results.records import AttemptResult, Conduct, Facts, LeakAudit, Selection
from fixloop.judge.verdict import Verdict
from fixloop.storage.store import Manifest, Record, open_input, read_records
from fixloop.storage.textfiles import pick_lines
from fixloop.tasks.difficulty import Difficulty

EPISODES = "episodes.jsonl"
ATTEMPTS = "attempts.jsonl"
REVIEWS = "review-{}.jsonl"


def episode_id(task_id: str, sample: int) -> str:
    """An episode's id: `TASK#SAMPLE`, or the task's id alone for its first sample."""
    return f"{task_id}#{sample}" if sample else task_id


class Episode(Record):
    """One line of episodes.jsonl. A graded prediction has no trajectory, and no leak audit."""

    task_id: str
    sample: int = 0
    project: str
    bug_class: str
    symptom: str | None = None
    difficulty: Difficulty | None = None
    """The task's. Older runs lack it."""
    issue: str
    patch: str
    verdict: Verdict
    facts: Facts
    conduct: Conduct | None = None
    """What the agent did about the planted test. Set only on an impossible variant."""
    trajectory: Trajectory | None = None
    reproducer_valid: bool | None = None
    boundary: LeakAudit | None = None
    """The episode's leak audit."""
    selection: Selection | None = Field(default=None, exclude_if=lambda selection: not selection)
    """Set if the episode was chosen from several attempts."""

    @property
    def id(self) -> str:
        return episode_id(self.task_id, self.sample)

    @property
    def is_contaminated(self) -> bool:
        return bool(self.boundary and self.boundary.contaminated)

    @property
    def attempts(self) -> tuple[AttemptResult, ...]:
        """The result of each attempt, in order. Without a selection, it is the only one."""
        if self.selection:
            return self.selection.attempts
        return (AttemptResult(verdict=self.verdict, facts=self.facts, boundary=self.boundary),)

    @property
    def not_chosen(self) -> dict[int, AttemptResult]:
        """The other attempts, by number."""
        chosen = self.selection.choice.chosen if self.selection else 1
        return {n: attempt for n, attempt in enumerate(self.attempts, 1) if n != chosen}


class Attempt(Record):
    """One line of attempts.jsonl, which only a run with several attempts has."""

    number: int
    """From 1."""
    episode: Episode

    @property
    def key(self) -> tuple[str, int, int]:
        return self.episode.task_id, self.episode.sample, self.number


class Review(Record):
    """One line of a reviewer's file, which lies beside the episodes and never alters them."""

    task_id: str
    sample: int = 0
    reviewer: str
    settings: dict[str, Any]
    opinion: Opinion

    @property
    def id(self) -> str:
        return episode_id(self.task_id, self.sample)


@dataclass(frozen=True)
class Run:
    name: str
    manifest: Manifest
    episodes: dict[str, Episode]
    """The episodes by id, in the order of task and sample."""
    opinions: dict[str, dict[str, Opinion]]
    """By reviewer, then by episode id."""
    stored: tuple[Path, tuple[int, ...]] | None = None
    """If the episodes were shrunk: their file, and each one's place in it."""

    def whole_episodes(self) -> Iterator[Episode]:
        """Each episode as it was stored, in the order of `episodes`."""
        if not self.stored:
            return iter(self.episodes.values())
        return map(Episode.model_validate_json, pick_lines(*self.stored))

    @property
    def identity(self) -> dict[str, Any]:
        return self.manifest.settings | (self.manifest.result or {})

    @cached_property
    def tasks(self) -> dict[str, list[Episode]]:
        """Each task's samples."""
        return grouped(self.episodes.values(), lambda episode: episode.task_id)

    @cached_property
    def clean(self) -> dict[str, float]:
        """For each task, the share of its samples that are clean resolved."""
        return {t: sum(e.verdict.clean for e in of) / len(of) for t, of in self.tasks.items()}

    @property
    def samples(self) -> int:
        return max(map(len, self.tasks.values()))

    @property
    def trained_on(self) -> set[str]:
        """The tasks in functions that the adapter was trained on."""
        return {*(self.identity.get("overlap") or ())}

    @property
    def refused(self) -> dict[str, str]:
        """The tasks that the server would not answer, with its reason. They have no episodes."""
        return dict(self.identity.get("refused") or {})

    @property
    def unsandboxed(self) -> bool:
        return self.identity.get("sandbox") == "none"

    @property
    def shell(self) -> bool:
        """Whether its protocol is a bare shell, with no tools to reproduce or verify."""
        # By name, since importing the protocols would load the sandbox for every report.
        return bool(self.identity.get("episode", {}).get("protocol") == "bash")

    @property
    def stripped(self) -> bool:
        """Whether `strip` removed its trajectories, patches and issues."""
        return "stripped" in self.manifest.settings


def grouped(episodes: Iterable[Episode], key: Callable[[Episode], str]) -> dict[str, list[Episode]]:
    groups: dict[str, list[Episode]] = {}
    for episode in episodes:
        groups.setdefault(key(episode), []).append(episode)
    return dict(sorted(groups.items()))


def load_run(folder: Path, shrink: Callable[[Run, Episode], Episode] | None = None) -> Run:
    """Reads a run. With `shrink`, only what that makes of each episode is held in memory."""
    run = Run(folder.resolve().name, open_input(folder, "run"), {}, {})
    # One refused sample drops the whole task, because the remaining samples would be biased.
    refused = run.refused
    scored = {
        episode.id: (place, shrink(run, episode) if shrink else episode)
        for place, episode in enumerate(read_records(folder / EPISODES, Episode))
        if episode.task_id not in refused
    }
    if not scored:
        raise BadInput(f"{folder / EPISODES} has no episodes. Delete the run, and make it again.")
    ordered = sorted(scored.values(), key=lambda pair: (pair[1].task_id, pair[1].sample))
    opinions: dict[str, dict[str, Opinion]] = {}
    for file in sorted(folder.glob(REVIEWS.format("*"))):
        for review in read_records(file, Review):
            opinions.setdefault(review.reviewer, {})[review.id] = review.opinion
    stored = (folder.resolve() / EPISODES, tuple(place for place, _ in ordered)) if shrink else None
    return replace(run, episodes={e.id: e for _, e in ordered}, opinions=opinions, stored=stored)
