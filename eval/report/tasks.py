"""The report's list of tasks, each with what its filters match and what its viewer shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from fixloop.eval.report.filters import Facets, facets
from fixloop.eval.results import diagnosis, transcript
from fixloop.eval.results.run import Episode, Run
from fixloop.eval.results.transcript import Note, Outcome, Step
from fixloop.eval.stats.compare import Comparison


@dataclass(frozen=True)
class Side:
    """One episode, as the trajectory viewer shows it."""

    outcome: Outcome
    ending: str
    notes: list[Note]
    steps: list[Step]
    patch: str | None
    """The patch, or None in a stripped run."""


@dataclass(frozen=True)
class Row:
    id: str
    project: str
    bug_class: str
    symptom: str
    issue: str
    runs: list[list[Side]]
    """For each run, its samples of the task. A run that lacks the task has none."""


def rows(runs: Sequence[Run]) -> Iterator[Row]:
    """Yields each task's row. Only one task's trajectories are read at a time."""
    readers = [(run, run.whole_episodes()) for run in runs]
    for id in ids(runs):
        samples = [(run, [*islice(rest, len(run.tasks.get(id, ())))]) for run, rest in readers]
        firsts = [episodes[0] for _, episodes in samples if episodes]
        first = max(firsts, key=lambda episode: bool(episode.issue))  # Not a stripped one.
        yield Row(
            id=id,
            project=first.project,
            bug_class=first.bug_class,
            symptom=first.symptom or "unknown",
            issue=first.issue,
            runs=[[_side(run, episode) for episode in episodes] for run, episodes in samples],
        )


def listing(runs: Sequence[Run]) -> list[dict[str, object]]:
    """What the table of tasks shows of each row."""
    return [
        {
            "id": id,
            "bug_class": next(run.tasks[id][0].bug_class for run in runs if id in run.tasks),
            "runs": [[*map(_result, run.tasks.get(id, ()))] for run in runs],
        }
        for id in ids(runs)
    ]


def ids(runs: Sequence[Run]) -> list[str]:
    return sorted({id for run in runs for id in run.tasks})


def _result(episode: Episode) -> dict[str, str]:
    return {"outcome": transcript.outcome(episode.verdict), "ending": diagnosis.ending(episode)}


def index(comparison: Comparison, runs: Sequence[Run], id: str) -> list[list[Facets]]:
    """What the filters match in each of a task's episodes, by run and then by sample."""
    samples = [run.tasks.get(id, []) for run in runs]
    never = [] if any(e.verdict.resolved for each in samples for e in each) else ["never"]
    found = []
    for summary, run, episodes in zip(comparison.runs, runs, samples, strict=True):
        paired = [
            f"{result}{at}"
            for at, pair in enumerate(comparison.pairs)
            for result, ids in (("won", pair.tasks_won), ("lost", pair.tasks_lost))
            if id in ids and summary.name in (pair.baseline, pair.run)
        ]
        shared = {"run": [summary.name], "across": [*paired, *never]}
        found.append([facets(run, episode) | shared for episode in episodes])
    return found


def _side(run: Run, episode: Episode) -> Side:
    return Side(
        outcome=transcript.outcome(episode.verdict),
        ending=diagnosis.ending(episode),
        notes=transcript.notes(run, episode),
        steps=transcript.episode_steps(episode),
        patch=None if run.stripped else episode.patch,
    )
