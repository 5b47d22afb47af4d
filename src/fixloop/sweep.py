"""`sweep`: scores the base and each kept checkpoint on the same tasks, and chooses the best."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fixloop.config import EpisodeSettings, EvalSettings, layout
from fixloop.config.eval import ModelChoice
from fixloop.console.progress import say
from fixloop.errors import UselessAdapter
from fixloop.eval.matrix import Setup
from fixloop.eval.report.training import Line, Plot, Training
from fixloop.eval.report.write import write_report
from fixloop.eval.scoring.leak_audit import audit_tasks
from fixloop.eval.stats.compare import Comparison, compare, load_runs
from fixloop.eval.stats.summary import summarise
from fixloop.models.factory import identify
from fixloop.models.identity import base_for
from fixloop.models.local.base_cache import BaseModelCache
from fixloop.storage.store import MANIFEST, Record, open_input, open_output
from fixloop.tasks.overlap import check_overlap
from fixloop.tasks.taskset import TaskSet
from fixloop.train.checkpoints import kept
from fixloop.train.curves import read_curves
from fixloop.train.parent import Parent

SCORES = {"clean_resolved", "reproducer_validity"}
_PARENT = "parent"
_CURVES = {
    "loss": ("Training loss", False),
    "held_out_loss": ("Held-out loss", False),
    "reward": ("Reward", False),
    "stalled": ("Stalled rollouts", True),
}
"""The fields of a training curve that are plotted: each one's title, and whether it is a share."""


class Candidate(Record):
    """The base or a checkpoint, with its scores."""

    name: str
    adapter: str | None = None
    round: int = 0
    step: int = 0
    """Both are 0 for the base, and for the adapter that training started from."""
    clean_resolved: int | float = 0
    reproducer_validity: float | None = None

    @property
    def score(self) -> tuple[float, float]:
        return self.clean_resolved, self.reproducer_validity or 0


class Choice(Record):
    """The best of the base and the checkpoints."""

    tasks: int
    candidates: tuple[Candidate, ...]
    not_run: dict[str, str]
    """The checkpoints that change nothing or diverged, each with the reason."""
    best: str
    """The name of the best candidate."""
    best_adapter: str | None
    """Its folder. None if the base wins."""
    base_wins: bool
    verdict: str

    @classmethod
    def among(
        cls, candidates: Sequence[Candidate], tasks: int, not_run: Mapping[str, str]
    ) -> "Choice":
        base = _best([each for each in candidates if not each.adapter])
        tuned = _best([each for each in candidates if each.adapter])
        best = _best([base, tuned])
        return cls(
            tasks=tasks,
            candidates=tuple(candidates),
            not_run=dict(not_run),
            best=best.name,
            best_adapter=best.adapter,
            base_wins=best is base,
            verdict=_verdict(base, tuned, tasks),
        )

    @property
    def best_checkpoint(self) -> Candidate:
        """The best checkpoint, even if the base beats it."""
        return _best([each for each in self.candidates if each.adapter])

    @property
    def base_is_ahead(self) -> bool:
        """Whether the base wins by more than a tie."""
        return _best(self.candidates).score > self.best_checkpoint.score


class Swept(Comparison, Choice):
    """The result of `sweep`: each checkpoint against the base, and the choice among them."""


def sweep(
    tasks: TaskSet,
    choice: ModelChoice,
    folder: Path,
    settings: EvalSettings,
    episode: EpisodeSettings,
) -> Swept:
    """Writes a run in `folder` for the base, and for the adapter's parent and checkpoints."""
    assert choice.adapter
    adapters = {1: Path(choice.adapter)}
    choice = choice.model_copy(update={"model": base_for(choice.model, choice.adapter)})
    # Fail on the wrong model or tasks now, not after the base's run.
    identify(choice)
    check_overlap(Parent.open(adapters[1]).functions, tasks, settings.allow_overlap)
    parent, lost = _parent_of(adapters[1])
    with open_output(folder, "pipeline", {"command": "sweep"}) as output:
        base = Setup(choice.model_copy(update={"adapter": None}), settings, episode)
        chosen = choose(tasks, {"base": base}, base, adapters, folder, BaseModelCache(), parent)
        chosen = chosen.model_copy(update={"not_run": lost | chosen.not_run})
        runs = load_runs([folder / each.name for each in chosen.candidates])
        comparison = compare(runs, not_run=chosen.not_run)
        note = "These tasks made the choice, so they flatter it. Evaluate it on others."
        shown = Training(chosen.verdict, chosen.base_wins, plots(chosen, adapters), [note])
        write_report(comparison, runs, folder / layout.REPORT, shown)
        output.finish(chosen.model_dump())
    return Swept(**dict(comparison) | dict(chosen))


def _parent_of(adapter: Path) -> tuple[Path | None, dict[str, str]]:
    """The adapter that training started from, if any. If it is lost: why it is not run."""
    manifest = open_input(adapter, "adapter")
    if "from" not in manifest.settings:
        return None, {}
    place = (adapter / (manifest.result or {}).get("parent", "")).resolve()
    if (place / MANIFEST).exists() and Parent.open(place).digest == manifest.settings["from"]:
        return place, {}
    reason = "The adapter that training started from was not found. Score it with `eval`."
    say(f"{_PARENT}: not run. {reason}")
    return None, {_PARENT: reason}


def choose(
    tasks: TaskSet,
    bases: Mapping[str, Setup],
    tuned: Setup,
    adapters: Mapping[int, Path],
    folder: Path,
    base_cache: BaseModelCache,
    parent: Path | None = None,
) -> Choice:
    """Scores each way of running the base, then `parent` and each checkpoint on `tuned`'s terms."""
    checkpoints = [Candidate(name=_PARENT, adapter=str(parent))] if parent else []
    for number, adapter in adapters.items():
        prefix = f"{layout.round_name(number)}-" if number > 1 else ""
        last = (open_input(adapter, "adapter").result or {})["steps"]
        for step, path in (kept(adapter) | {last: adapter}).items():
            name = f"{prefix}step-{step}"
            checkpoints.append(Candidate(name=name, adapter=str(path), round=number, step=step))
    entrants = {Candidate(name=name): setup for name, setup in bases.items()}
    for each in checkpoints:
        choice = tuned.choice.model_copy(update={"adapter": each.adapter})
        entrants[each] = replace(tuned, choice=choice)
    leaks = audit_tasks(tasks, tuned.settings.allow_leaks)
    scored, not_run = [], {}
    for each, setup in entrants.items():
        try:
            run = setup.evaluate(tasks, folder / each.name, leaks, base_cache)
        except UselessAdapter as error:
            not_run[each.name] = str(error)
            say(f"{each.name}: not run. {error}")
            continue
        scores = summarise(run).model_dump(include=SCORES)
        scored.append(each.model_copy(update=scores))
        say(f"{each.name}: {scores['clean_resolved']:g} of {len(run.tasks)} clean resolved.")
    if len(scored) == len(bases):
        raise UselessAdapter(f"No checkpoint can be scored. {[*not_run.values()][-1]}")
    return Choice.among(scored, len(tasks.entries), not_run)


def plots(choice: Choice | None, adapters: Mapping[int, Path]) -> list[Plot]:
    """The score of each candidate, and the curves that training stored, by step."""
    labels = {n: f"round {n}" if len(adapters) > 1 else "adapter" for n in adapters}
    found = []
    if choice:
        points: dict[tuple[str, int], list[tuple[int, float]]] = {}
        for each in choice.candidates:
            line = labels.get(each.round, each.name), each.round
            points.setdefault(line, []).append((each.step, each.clean_resolved / choice.tasks))
        lines = [Line(label, scores, number) for (label, number), scores in points.items()]
        found.append(Plot("Clean resolved", lines, is_share=True))
    curves = {number: read_curves(adapter) for number, adapter in adapters.items()}
    for field, (title, is_share) in _CURVES.items():
        lines = [
            Line(labels[number], measured, number)
            for number, curve in curves.items()
            if (measured := [(p.step, v) for p in curve if (v := getattr(p, field)) is not None])
        ]
        found += [Plot(title, lines, is_share)] if lines else []
    return found


def _best(candidates: Sequence[Candidate]) -> Candidate:
    """Ties go to the base, then to the earlier round, then to the later step."""
    return max(candidates, key=lambda each: (each.score, -each.round, each.step))


def _verdict(base: Candidate, tuned: Candidate, tasks: int) -> str:
    figures = (
        f"On {tasks} validation task{'s' * (tasks > 1)}, the best checkpoint ({tuned.name}) has "
        f"{tuned.clean_resolved:g} clean resolved and the base {base.clean_resolved:g}"
    )
    if tuned.score == base.score:
        return f"The base wins on a tie: these tasks give no reason to use an adapter. {figures}."
    if tuned.clean_resolved == base.clean_resolved:
        figures += f"; valid reproducers decide, at {tuned.score[1]:.0%} to {base.score[1]:.0%}"
    if tuned.score < base.score:
        return f"The base wins: use it with no adapter. {figures}."
    return f"The chosen adapter is {tuned.adapter}. {figures}."
