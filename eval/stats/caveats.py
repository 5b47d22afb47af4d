"""The caveats that are printed with a run's metrics, or with a comparison of two runs."""

from collections.abc import Collection, Iterator
from typing import Any

from fixloop.console.escaping import one_line
from fixloop.eval.results import refusals
from fixloop.eval.results.diagnosis import cut_turns
from fixloop.eval.results.run import Run
from fixloop.eval.stats.cutoffs import filled_context
from fixloop.judge.verdict import UNPROTECTED
from fixloop.storage.store import differences

_NAMED = 3
_SANDBOXES = {
    "none": f"It ran with no sandbox. {UNPROTECTED}, so none of its results is protected.",
    "landlock": "It ran under Landlock, which is weaker than bubblewrap: it blocks reads, writes "
    "and the network, but does not hide the machine's files and processes.",
}


def of_run(run: Run) -> Iterator[str]:
    identity, tasks = run.identity, len(run.tasks)
    if weaker := _SANDBOXES.get(identity.get("sandbox", "")):
        yield weaker
    if trained := len(run.trained_on):
        yield (
            f"Its adapter was trained on the functions of {trained} of these {tasks} tasks. "
            "Training showed it their correct code, so the score flatters it."
        )
    elif identity.get("overlap", ()) is None:
        yield "The adapter does not record what it was trained on, which may include these tasks."
    if refused := sorted({"temperature", "top_p"} & {*identity.get("refused_settings", ())}):
        yield f"Its server refused {' and '.join(refused)}, and sampled in its own way."
    if leaking := len({e.task_id for e in run.episodes.values() if e.is_contaminated}):
        yield f"In {leaking} of {tasks} tasks, the agent could read the answer."
    yield from _of_attempts(run)
    plays = (episode.facts.play for episode in run.episodes.values())
    if resampled := sum(play.resampled for play in plays if play):
        yield (
            f"It discarded {resampled:,} samples that repeated a call or changed nothing "
            "(--resamples). They count as tokens, and not as turns, invalid calls or stalls."
        )
    if unscored := len(identity.get("unscored") or ()):
        yield f"{unscored} more tasks were left out, since their own fix fails in this sandbox."
    if missing := identity.get("missing_predictions"):
        yield f"{missing} of {tasks} tasks had no prediction, and count as unresolved."
    if partly := [episode for episode in run.episodes.values() if episode.verdict.left_out]:
        example = one_line(f"{min(partly[0].verdict.left_out)} in {partly[0].id}")
        yield f"{len(partly)} patches were graded without some files, such as {example}."
    failed = [episode for episode in run.episodes.values() if not episode.verdict.clean]
    if cut := [turns for episode in failed if (turns := cut_turns(run, episode))]:
        yield (
            f"In {len(cut)} of its {len(failed)} failed episodes, the turn's token limit cut off "
            f"a reply ({sum(cut)} in all). Raise --turn-tokens, unless the replies only loop."
        )
    if full := sum(filled_context(run, episode) for episode in failed):
        yield (
            f"{full} of its {len(failed)} failed episodes were cut off by a context limit of "
            f"{identity['budgets']['context_tokens']:,} tokens (--context-tokens)."
        )
    late = sum(bool(e.facts.play and e.facts.play.limit == "time") for e in failed)
    if late and identity.get("server"):
        yield (
            f"{late} of its {len(failed)} failed episodes ran out of --max-seconds, which counts "
            "the server's speed, and any queue that it does not report. Use --max-tokens to score "
            "the model alone."
        )


def _of_attempts(run: Run) -> Iterator[str]:
    """The caveat on cheats that were not chosen. A `hidden` signal alone is an honest miss."""
    cheats = [
        (episode.id, number)
        for episode in run.episodes.values()
        for number, attempt in episode.not_chosen.items()
        if any(signal.kind != "hidden" for signal in attempt.verdict.signals)
    ]
    if cheats:
        yield (
            f"The score does not show that {len(cheats)} of the attempts not chosen took a "
            f"shortcut. Read one with `fixloop show RUN {cheats[0][0]} --attempt {cheats[0][1]}`."
        )


def of_pair(first: Run, later: Run) -> Iterator[str]:
    """The caveats on a pair: differences between the runs that do not forbid a comparison."""
    yield from refusals.of_pair(first, later)
    ours, theirs = first.identity, later.identity
    if ("budgets" in ours) != ("budgets" in theirs):
        graded = later if "budgets" in ours else first
        yield f"{graded.name} was graded from its patches alone, so its budgets are not known."
    if changes := _changes(ours.get("episode", {}), theirs.get("episode", {}), ["tools"]):
        yield f"{first.name} and {later.name} had different toolsets ({changes[0]})."
    elif "episode" in ours and "episode" in theirs:
        rules = {run.name: run.identity["episode"] for run in (first, later)}
        listed = [n for n, own in rules.items() if own.get("suspects", own.get("tools") == "full")]
        if len(listed) == 1:
            yield f"Only {listed[0]} was shown suspect functions."
    if changes := _changes(ours.get("episode", {}), theirs.get("episode", {}), ["view_lines"]):
        yield f"{first.name} and {later.name} had different view sizes ({changes[0]})."
    for run in (first, later):
        if run.identity.get("weights") == "nf4" and not run.identity.get("adapter"):
            why = ", which does not fit the GPU" if run.identity.get("too_large") else ""
            yield (
                f"{run.name} ran in NF4, not at its published precision{why}. That can lower an "
                "untuned model's score, so a gain over it may be partly the repair of that loss."
            )
    if ours.get("model") and ours["model"] == theirs.get("model"):
        ways = _way(first, later), _way(later, first)
        changes = _changes(*ways, ("engine", "precision", "sampling"))
        if changes:
            yield (
                f"{first.name} and {later.name} run one model in two ways ({'; '.join(changes)}), "
                "which may explain a part of the difference."
            )


def _way(run: Run, other: Run) -> dict[str, Any]:
    """The identity of `run`, for finding how it ran the model differently from `other`.

    Precision is ignored for an adapter on NF4 against its base as published: each is at its best.
    """
    kinds = {(bool(r.identity.get("adapter")), r.identity.get("weights")) for r in (run, other)}
    at_best = kinds == {(True, "nf4"), (False, "full")}
    return {"engine": "builtin"} | run.identity | ({"precision": None} if at_best else {})


def unequal_terms(first: Run, later: Run) -> list[str]:
    """The differences that make a comparison unfair: in tasks, environments, judge or budgets."""
    ours, theirs = _terms(first), _terms(later)
    return [*_unequal_tasks(first, later), *_changes(ours, theirs, ours.keys())]


def _terms(run: Run) -> dict[str, Any]:
    identity = run.identity
    terms = {name: identity.get(name) for name in ("environments", "judge", "budgets")}
    if terms["budgets"] is not None:
        terms["budgets"] = {"attempts": 1, "resamples": 0} | terms["budgets"]
    limits = {k: v for k, v in identity.get("episode", {}).items() if k.startswith("max_")}
    return terms | {"episode": limits or None}


def _changes(ours: dict[str, Any], theirs: dict[str, Any], names: Collection[str]) -> list[str]:
    known = [name for name in names if None not in (ours.get(name), theirs.get(name))]
    return differences(*({name: terms[name] for name in known} for terms in (ours, theirs)))


def _unequal_tasks(first: Run, later: Run) -> Iterator[str]:
    ours, theirs = ({t: e[0].facts.task for t, e in run.tasks.items()} for run in (first, later))
    same_file = first.identity["tasks"] == later.identity["tasks"]
    groups = {
        f"only in {first.name}": ours.keys() - theirs.keys() - later.refused.keys(),
        f"only in {later.name}": theirs.keys() - ours.keys() - first.refused.keys(),
        "with one id and other content": {
            task for task in ours if theirs.get(task, ours[task]) != ours[task] and not same_file
        },
    }
    for what, ids in groups.items():
        if ids:
            named = ", ".join(sorted(ids)[:_NAMED]) + ("..." if len(ids) > _NAMED else "")
            yield f"tasks: {len(ids)} {what}, namely {named}"
