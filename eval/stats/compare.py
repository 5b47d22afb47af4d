"""`compare`: pairs runs by task, and says whether each differs from its baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import Field

from fixloop.errors import BadInput
from fixloop.eval.results.diagnosis import without_text
from fixloop.eval.results.few_shot import Trial, trial_of
from fixloop.eval.results.run import Run, load_run
from fixloop.eval.stats import caveats
from fixloop.eval.stats.cutoffs import clean_at_best
from fixloop.eval.stats.paired import (
    ALPHA,
    POWER,
    bootstrap_p,
    holm,
    interval,
    mcnemar,
    tasks_needed,
)
from fixloop.eval.stats.summary import Summary, summarise
from fixloop.storage.store import Record

Conclusion = Literal["better", "worse", "cannot_tell"]


class Pair(Record):
    """A run against its baseline, in the rate of clean resolved tasks."""

    baseline: str
    run: str
    tasks: int
    difference: float
    low: float
    high: float
    p_value: float
    """Holm-corrected for the number of pairs. Below 0.05 exactly when the interval excludes 0."""
    p_uncorrected: float
    test: Literal["exact McNemar", "paired bootstrap"]
    finding: Conclusion
    won: int
    lost: int
    tasks_won: tuple[str, ...]
    tasks_lost: tuple[str, ...]
    tasks_needed: int | None
    """For an inconclusive result, about how many tasks would detect a gap of `detectable`."""
    detectable: float | None
    cut_off: tuple[str, ...] = ()
    """The runs, of these two, in which a token limit cut off enough to change the finding."""
    verdict: str = ""


class Comparison(Record):
    runs: tuple[Summary, ...]
    pairs: tuple[Pair, ...]
    caveats: tuple[str, ...]
    not_run: dict[str, str]
    """The policies of a recipe that were not run, each with the reason."""
    example_trials: dict[str, Trial] = Field(default_factory=dict)
    """By run: how `run` chose whether to show it the few-shot example."""


def load_runs(folders: Sequence[Path]) -> list[Run]:
    if len(folders) < 2:
        raise BadInput(
            "Give at least two runs. The first is the baseline. `fixloop report RUN` reads one."
        )
    runs = [load_run(folder, without_text) for folder in folders]
    if len({run.name for run in runs}) < len(runs):
        runs = [replace(run, name=str(folder)) for run, folder in zip(runs, folders, strict=True)]
    return runs


def compare(
    runs: Sequence[Run],
    *,
    contrasts: Sequence[tuple[str, str]] | None = None,
    not_run: Mapping[str, str] | None = None,
    allow_differences: bool = False,
) -> Comparison:
    """Summarises the runs, and tests each pair on the tasks that both have.

    `contrasts` names the (baseline, run) pairs. By default, the first run is the baseline of all
    the others.
    """
    named: dict[str, Run] = {}
    for number, run in enumerate(runs, 1):
        name = f"{run.name} ({number})" if run.name in named else run.name
        named[name] = replace(run, name=name)
    if contrasts is None:
        contrasts = [(next(iter(named)), name) for name in [*named][1:]]
    if unknown := [name for contrast in contrasts for name in contrast if name not in named]:
        raise BadInput(f"There is no run {unknown[0]!r}. The runs are {', '.join(named)}.")
    sides = [(named[first], named[later]) for first, later in dict.fromkeys(contrasts)]
    notes = [note for first, later in sides for note in _check(first, later, allow_differences)]
    summaries = tuple(map(summarise, named.values()))
    notes += [f"{run.name}: {caveat}" for run in summaries for caveat in run.caveats]
    return Comparison(
        runs=summaries,
        pairs=_pairs(sides),
        caveats=tuple(dict.fromkeys(notes)),
        not_run=dict(not_run or {}),
        example_trials={name: trial for name, run in named.items() if (trial := trial_of(run))},
    )


def _check(first: Run, later: Run, allow_differences: bool) -> list[str]:
    """The caveats on a pair. Raises `BadInput` if the two runs cannot be compared."""
    both, changes = f"{first.name} and {later.name}", "; ".join(caveats.unequal_terms(first, later))
    if first.tasks.keys().isdisjoint(later.tasks):
        raise BadInput(f"{both} have no task in common. Evaluate both on the same tasks.")
    if changes and not allow_differences:
        raise BadInput(
            f"{both} cannot be compared ({changes}). Evaluate both on the same tasks, with the "
            "same budgets, or pass --allow-differences to compare them with a caveat."
        )
    unequal = f"{both} were not run on equal terms ({changes}), which may explain the difference."
    return [*([unequal] if changes else []), *caveats.of_pair(first, later)]


def _pairs(sides: Sequence[tuple[Run, Run]]) -> tuple[Pair, ...]:
    gains = [_gains(first.clean, later.clean) for first, later in sides]
    sampled = [first.samples > 1 or later.samples > 1 for first, later in sides]
    p_values = [*map(_p_value, gains, sampled)]
    pairs = []
    for at, (p_value, alpha) in enumerate(holm(p_values)):
        (first, later), values = sides[at], [*gains[at].values()]
        (won, lost), (low, high) = _won_and_lost(gains[at]), interval(values, alpha)
        difference = round(fmean(values), 15) + 0.0  # Thirds need not cancel, and -0 reads badly.
        decided = p_value < ALPHA
        needed, detectable = (None, None) if decided else tasks_needed(values, alpha)
        finding = _finding(gains[at], p_value)
        unlimited = {
            first.name: _gains(clean_at_best(first), later.clean),
            later.name: _gains(first.clean, clean_at_best(later)),
        }
        cut_off = []
        for name, gain in unlimited.items():
            if gain != gains[at]:
                others = [*p_values[:at], _p_value(gain, sampled[at]), *p_values[at + 1 :]]
                cut_off += [name] if _finding(gain, holm(others)[at][0]) != finding else []
        pair = Pair(
            baseline=first.name,
            run=later.name,
            tasks=len(values),
            difference=difference,
            low=low,
            high=high,
            p_value=p_value,
            p_uncorrected=p_values[at],
            test="paired bootstrap" if sampled[at] else "exact McNemar",
            finding=finding,
            won=len(won),
            lost=len(lost),
            tasks_won=won,
            tasks_lost=lost,
            tasks_needed=needed,
            detectable=detectable,
            cut_off=tuple(cut_off),
        )
        words = _sentence(pair, len(sides), first.unsandboxed or later.unsandboxed)
        pairs.append(pair.model_copy(update={"verdict": words}))
    return tuple(pairs)


def _gains(first: Mapping[str, float], later: Mapping[str, float]) -> dict[str, float]:
    return {task: later[task] - rate for task, rate in first.items() if task in later}


def _p_value(gains: Mapping[str, float], sampled: bool) -> float:
    return bootstrap_p([*gains.values()]) if sampled else mcnemar(*map(len, _won_and_lost(gains)))


def _finding(gains: Mapping[str, float], p_value: float) -> Conclusion:
    return "cannot_tell" if p_value >= ALPHA else "better" if sum(gains.values()) > 0 else "worse"


def _won_and_lost(gains: Mapping[str, float]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return tuple(t for t in gains if gains[t] > 0), tuple(t for t in gains if gains[t] < 0)


def headline(pair: Pair) -> str:
    if pair.finding != "cannot_tell":
        return f"{pair.run} is {pair.finding} than {pair.baseline}"
    these = "This one task" if pair.tasks == 1 else f"These {pair.tasks:,} tasks"
    return f"{these} cannot tell {pair.run} from {pair.baseline}"


def advice(pair: Pair) -> str:
    sentences = []
    if pair.cut_off:
        sentences.append(
            "A token limit could have decided this: it cut off enough episodes of "
            f"{' and '.join(pair.cut_off)} to change the finding."
        )
    if pair.detectable is not None:
        size = "this size" if pair.difference else f"{100 * pair.detectable:g} points"
        sentences.append(
            f"About {pair.tasks_needed:,} tasks would show a difference of {size}, "
            f"{POWER:.0%} of the time."
        )
    return " ".join(sentences)


def _sentence(pair: Pair, pairs: int, unsandboxed: bool) -> str:
    corrected = f", corrected for {pairs} comparisons" if pairs > 1 else ""
    figures = (
        f"{100 * pair.difference:+.1f} points clean resolved (95% interval {100 * pair.low:+.1f} "
        f"to {100 * pair.high:+.1f}; won {pair.won}, lost {pair.lost}; "
        f"{pair.test} p = {pair.p_value:.2g}{corrected})."
    )
    mark = "Measured with no sandbox." if unsandboxed else ""
    return " ".join(filter(None, [f"{headline(pair)}: {figures}", advice(pair), mark]))
