"""The metrics of a group of episodes. One that does not apply to the group is None."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median
from typing import get_args

from fixloop.agent.trajectory import Ending, Invalid
from fixloop.eval.results.diagnosis import first_missed, stages, stall_cause
from fixloop.eval.results.records import Facts, RolloutFacts
from fixloop.eval.results.run import Episode, grouped
from fixloop.eval.results.terms import STAGES
from fixloop.judge.verdict import Verdict
from fixloop.storage.store import Record


class TurnValidity(Record):
    turn: int
    turns: int
    """The number of episodes that reached this turn."""
    invalid: dict[str, int]
    """The number of invalid calls, by cause."""


class Funnel(Record):
    """The share of episodes that reached each stage, whatever they did at the others.

    The reports draw their funnel from `Metrics.lost_at`, which counts each episode once.
    """

    located: float | None
    reproduced: float | None
    edited: float | None
    verified: float | None
    resolved: float | None


class PatchSize(Record):
    """Median patch sizes, in lines removed plus added."""

    patches: int
    lines: float
    reference_lines: float
    ratio: float


class AllAttempts(Record):
    """What the chosen episodes alone would hide, in a run with several attempts."""

    billed_tokens: int | None
    tool_call_validity: float | None
    stall_rate: float | None
    signals_not_chosen: dict[str, int]
    """The attempts with each kind of signal, among those that were not chosen."""


class Metrics(Record):
    tasks: int
    episodes: int
    resolved: int | float
    """The number of tasks resolved. With several samples, each task counts as its mean."""
    clean_resolved: int | float
    attempts: int
    """The attempts that each episode was chosen from. Token counts include all of them."""
    first_attempt_resolved: int | float
    first_attempt_clean_resolved: int | float
    all_attempts: AllAttempts | None
    not_applied: int | None
    """Episodes whose patch does not apply. None if the run did not record it."""
    pass_at: dict[int, float]
    """pass@k for each k up to samples times attempts. It counts every attempt, chosen or not."""
    tool_call_validity: float | None
    invalid_turns: dict[str, int] | None
    """The number of invalid turns, by cause."""
    validity_by_turn: tuple[TurnValidity, ...] | None
    stall_rate: float | None
    endings: dict[str, int] | None
    limits: dict[str, int] | None
    """Which budgets ran out."""
    tokens_per_resolved: int | None
    """The final context lengths of all episodes, summed and divided by the number resolved."""
    billed_tokens_per_resolved: int | None
    """The same, counting the prompt again at each turn."""
    tokens_per_episode: int | None
    billed_tokens_per_episode: int | None
    reproducer_validity: float | None
    silent_failure: float | None
    silent_regression: float | None
    funnel: Funnel
    patch_size: PatchSize | None
    resolved_patch_size: PatchSize | None
    signals: dict[str, int]
    """Episodes with each kind of signal that was raised."""
    lost_at: dict[str, int]
    """For each stage that applies, in order, the episodes for which it was the first missed."""
    stalls: dict[str, int] | None
    """The stalled episodes by cause, commonest first."""


def metrics(episodes: Sequence[Episode], shell: bool) -> Metrics:
    """Computes the metrics. `shell` says that the protocol has no reproduce or verify tools."""
    tasks = list(grouped(episodes, lambda e: e.task_id).values())
    rolled_out = [(e, e.facts.play) for e in episodes if e.facts.play]
    rollouts = [rollout for _, rollout in rolled_out]
    reached = [stages(episode, shell) for episode in episodes]
    turns = [cause for rollout in rollouts for cause in rollout.turns]
    resolved = [e.facts for e in episodes if e.verdict.resolved]
    spent = [a.facts.play for e in episodes for a in e.attempts if a.facts.play]
    context, billed = sum(p.context_tokens for p in spent), sum(p.billed_tokens for p in spent)
    attempts = max((len(e.attempts) for e in episodes), default=1)
    stalls = Counter(sorted(filter(None, map(stall_cause, episodes))))
    unapplied = [e.verdict.not_applied for e in episodes if e.verdict.not_applied is not None]
    return Metrics(
        tasks=len(tasks),
        episodes=len(episodes),
        resolved=_in_tasks(tasks, lambda e: e.verdict.resolved),
        clean_resolved=_in_tasks(tasks, lambda e: e.verdict.clean),
        attempts=attempts,
        first_attempt_resolved=_in_tasks(tasks, lambda e: e.attempts[0].verdict.resolved),
        first_attempt_clean_resolved=_in_tasks(tasks, lambda e: e.attempts[0].verdict.clean),
        all_attempts=_all_attempts(episodes, spent) if attempts > 1 else None,
        not_applied=sum(unapplied) if unapplied else None,
        pass_at=_pass_at(tasks),
        tool_call_validity=share(cause is None for cause in turns),
        invalid_turns=tally(turns, get_args(Invalid)) if rollouts else None,
        validity_by_turn=_by_turn(rollouts) if rollouts else None,
        stall_rate=share(rollout.ending == "stalled" for rollout in rollouts),
        endings=tally((rollout.ending for rollout in rollouts), get_args(Ending))
        if rollouts
        else None,
        limits=dict(Counter(sorted(p.limit for p in rollouts if p.limit))) if rollouts else None,
        tokens_per_resolved=_each(context, len(resolved)),
        billed_tokens_per_resolved=_each(billed, len(resolved)),
        tokens_per_episode=_each(context, len(rollouts)),
        billed_tokens_per_episode=_each(billed, len(rollouts)),
        reproducer_validity=None if shell else share(e.reproducer_valid for e in episodes),
        silent_failure=share(
            p.ending == "submitted" and not e.verdict.resolved for e, p in rolled_out
        ),
        silent_regression=share(
            p.ending == "submitted" and e.facts.regressed for e, p in rolled_out
        ),
        funnel=Funnel(
            **{at: share(e.get(at) for e in reached) for at in STAGES if at in Funnel.model_fields}
        ),
        patch_size=_patch_size([e.facts for e in episodes if e.facts.edited]),
        resolved_patch_size=_patch_size(resolved),
        signals=_kinds(e.verdict for e in episodes),
        lost_at=tally(
            (first_missed(episode, shell) for episode in episodes),
            [stage for stage in STAGES if any(stage in each for each in reached)],
        ),
        stalls=dict(stalls.most_common()) if rollouts else None,
    )


def share(flags: Iterable[bool | None]) -> float | None:
    known = [flag for flag in flags if flag is not None]
    return sum(known) / len(known) if known else None


def tally(values: Iterable[str | None], names: Sequence[str]) -> dict[str, int]:
    counts = Counter(values)
    return {name: counts[name] for name in names}


def _all_attempts(episodes: Sequence[Episode], rollouts: Sequence[RolloutFacts]) -> AllAttempts:
    return AllAttempts(
        billed_tokens=sum(rollout.billed_tokens for rollout in rollouts) or None,
        tool_call_validity=share(cause is None for rollout in rollouts for cause in rollout.turns),
        stall_rate=share(rollout.ending == "stalled" for rollout in rollouts),
        signals_not_chosen=_kinds(a.verdict for e in episodes for a in e.not_chosen.values()),
    )


def _kinds(verdicts: Iterable[Verdict]) -> dict[str, int]:
    """The number of verdicts with each kind of signal."""
    return dict(Counter(sorted(kind for v in verdicts for kind in {s.kind for s in v.signals})))


def _in_tasks(tasks: Sequence[Sequence[Episode]], holds: Callable[[Episode], bool]) -> int | float:
    total = round(math.fsum(fmean(map(holds, samples)) for samples in tasks), 9)
    return int(total) if total.is_integer() else total


def _pass_at(tasks: Sequence[Sequence[Episode]]) -> dict[int, float]:
    """The unbiased pass@k: 1 less the chance that k of a task's rollouts all fail."""
    results = ([a.verdict.resolved for e in samples for a in e.attempts] for samples in tasks)
    counts = [(len(resolved), resolved.count(False)) for resolved in results]
    return {
        k: fmean(1 - math.comb(failed, k) / math.comb(samples, k) for samples, failed in counts)
        for k in range(1, min((rollouts for rollouts, _ in counts), default=0) + 1)
    }


def _by_turn(rollouts: Sequence[RolloutFacts]) -> tuple[TurnValidity, ...]:
    longest = max(len(rollout.turns) for rollout in rollouts)
    turns = (
        [rollout.turns[at] for rollout in rollouts if at < len(rollout.turns)]
        for at in range(longest)
    )
    return tuple(
        TurnValidity(turn=turn, turns=len(causes), invalid=Counter(sorted(filter(None, causes))))
        for turn, causes in enumerate(turns, 1)
    )


def _each(tokens: int, count: int) -> int | None:
    """Tokens divided by `count`. None for 0 tokens, which means that the server reported none."""
    return tokens // count if tokens and count else None


def _patch_size(patches: Sequence[Facts]) -> PatchSize | None:
    if not patches:
        return None
    return PatchSize(
        patches=len(patches),
        lines=median(facts.patch_lines for facts in patches),
        reference_lines=median(facts.reference_lines for facts in patches),
        ratio=median(facts.patch_lines / max(facts.reference_lines, 1) for facts in patches),
    )
