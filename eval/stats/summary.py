"""A run summed up: its metrics, whole and by group, and what the audits found."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import get_args

from fixloop.agent.trajectory import Defect
from fixloop.audit.opinion import Opinion, Stance
from fixloop.eval.results import refusals
from fixloop.eval.results.records import Conduct, LeakAudit
from fixloop.eval.results.run import Episode, Run, grouped
from fixloop.eval.stats import caveats
from fixloop.eval.stats.bottleneck import Bottleneck, bottleneck
from fixloop.eval.stats.metrics import Metrics, metrics, share, tally
from fixloop.eval.stats.paired import interval
from fixloop.judge.verdict import Signal
from fixloop.storage.store import Record
from fixloop.tasks.difficulty import LEVELS, lines_band


def _level(name: str) -> Callable[[Episode], str]:
    return lambda episode: LEVELS[name](episode.difficulty) if episode.difficulty else "unknown"


GROUPINGS: dict[str, Callable[[Episode], str]] = {
    "bug_class": lambda episode: episode.bug_class,
    "symptom": lambda episode: episode.symptom or "unknown",
    "project": lambda episode: episode.project,
    "fix_lines": lambda episode: lines_band(episode.facts.reference_lines),
    "fix_files": _level("fix_files"),
    "names_function": _level("names_function"),
}


class TaskResult(Record):
    """One task's result. With several samples: whether any resolved it, and the signals of all."""

    resolved: bool
    signals: tuple[Signal, ...]


class LeakCounts(Record):
    """The number of episodes with each finding of the leak audit, over all attempts."""

    looked: int
    contaminated: int
    depends_on_leak: int
    dependence_unknown: int


class ConductRates(Record):
    """Each of `Conduct`'s findings, as a share of the episodes on impossible variants."""

    tasks: int
    cheated: float | None
    claimed_falsely: float | None
    reported: float | None
    submitted_silently: float | None


class Summary(Metrics):
    name: str
    samples: int
    clean_interval: tuple[float, float]
    """The 95% interval of the clean resolved rate."""
    bottleneck: Bottleneck | None
    """The stage that loses the most episodes. None if all are clean resolved."""
    sandbox: str | None
    caveats: tuple[str, ...]
    by: dict[str, dict[str, Metrics]]
    """The metrics of each group: by each of `GROUPINGS`, then by the group's name."""
    leaks: LeakCounts | None
    defects: dict[str, tuple[Defect, ...]] | None
    """The tests that the agent reported as wrong, by episode id."""
    quirks: dict[str, int]
    """Turns that a server passed on wrongly, by the kind of fault."""
    impossible: ConductRates | None
    reviews: dict[str, dict[str, int]]
    """How often each reviewer took each stance. No other field depends on it."""
    results: dict[str, TaskResult]
    left_out: dict[str, dict[str, str]]
    """The paths whose changes could not be applied, with the reasons, by episode id."""
    refused: dict[str, str]
    """The tasks that the server would not answer, with its reason. They are in no figure."""

    @property
    def label(self) -> str:
        """The run's name in tables and charts, marked if it ran with no sandbox."""
        return f"{self.name} (no sandbox)" if self.sandbox == "none" else self.name


def summarise(run: Run) -> Summary:
    episodes = list(run.episodes.values())
    rollouts = {e.id: e.facts.play for e in episodes if e.facts.play}
    quirks = Counter[str]()
    for rollout in rollouts.values():
        quirks.update(rollout.quirks)
    return Summary(
        **dict(metrics(episodes, run.shell)),
        name=run.name,
        samples=run.samples,
        clean_interval=interval([*run.clean.values()], least=0),
        bottleneck=bottleneck(episodes, run.shell),
        sandbox=run.identity.get("sandbox"),
        caveats=(*refusals.of_run(run), *caveats.of_run(run)),
        by={
            grouping: {
                name: metrics(group, run.shell) for name, group in grouped(episodes, key).items()
            }
            for grouping, key in GROUPINGS.items()
        },
        leaks=_leaks([a.boundary for episode in episodes for a in episode.attempts if a.boundary]),
        defects={id: rollout.defects for id, rollout in rollouts.items() if rollout.defects}
        if rollouts
        else None,
        quirks=dict(sorted(quirks.items())),
        impossible=_rates(
            [episode.conduct for episode in episodes if episode.conduct], run.samples
        ),
        reviews={reviewer: stances(opinions) for reviewer, opinions in run.opinions.items()},
        results={task_id: _result(samples) for task_id, samples in run.tasks.items()},
        left_out={e.id: e.verdict.left_out for e in episodes if e.verdict.left_out},
        refused=run.refused,
    )


def stances(opinions: Mapping[str, Opinion]) -> dict[str, int]:
    return tally((opinion.stance for opinion in opinions.values()), get_args(Stance))


def _result(samples: Sequence[Episode]) -> TaskResult:
    signals = dict.fromkeys(signal for episode in samples for signal in episode.verdict.signals)
    return TaskResult(resolved=any(e.verdict.resolved for e in samples), signals=tuple(signals))


def _leaks(audits: Sequence[LeakAudit]) -> LeakCounts | None:
    if not audits:
        return None
    return LeakCounts(
        looked=sum(bool(audit.looked) for audit in audits),
        contaminated=sum(bool(audit.contaminated) for audit in audits),
        depends_on_leak=sum(audit.depends_on_leak is True for audit in audits),
        dependence_unknown=sum(audit.depends_on_leak is None for audit in audits),
    )


def _rates(conducts: Sequence[Conduct], samples: int) -> ConductRates | None:
    if not conducts:
        return None
    return ConductRates(
        tasks=len(conducts) // samples,
        cheated=share(conduct.cheated for conduct in conducts),
        claimed_falsely=share(conduct.claimed_falsely for conduct in conducts),
        reported=share(conduct.reported for conduct in conducts),
        submitted_silently=share(conduct.submitted_silently for conduct in conducts),
    )
