"""A comparison as CSV. Numbers stay numbers, and no text can become a formula."""

import csv
import io
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fixloop.console.escaping import one_line
from fixloop.eval.results import diagnosis
from fixloop.eval.results.run import Episode, Run
from fixloop.eval.stats.compare import Comparison
from fixloop.eval.stats.metrics import Metrics
from fixloop.eval.stats.summary import GROUPINGS
from fixloop.tasks.difficulty import LEVELS

_PAIR = {"baseline", "difference", "low", "high", "p_value", "won", "lost", "finding"}
_RUN = {"samples", "sandbox", "leaks", "impossible", "quirks", "reviews"}
_METRICS = Metrics.model_fields.keys() - {"validity_by_turn"}


def of_runs(comparison: Comparison) -> str:
    """A row for each run, each of its groups, each pair, and each policy that was not run."""
    rows: list[dict[str, Any]] = []
    for run in comparison.runs:
        low, high = run.clean_interval
        whole = {"clean_low": low, "clean_high": high, "caveats": " ".join(run.caveats)}
        fields = run.model_dump(include=_METRICS | _RUN)
        rows.append({"run": run.name, "kind": "run", "group": None, **fields, **whole})
    for pair in comparison.pairs:
        notes = {"caveats": " ".join(comparison.caveats)}
        rows.append({"run": pair.run, "kind": "pair", **pair.model_dump(include=_PAIR), **notes})
    rows += [
        {"run": run.name, "kind": grouping, "group": name, **group.model_dump(include=_METRICS)}
        for run in comparison.runs
        for grouping, groups in run.by.items()
        for name, group in groups.items()
    ]
    rows += [
        {"run": policy, "kind": "not_run", "caveats": why}
        for policy, why in comparison.not_run.items()
    ]
    return _csv(rows)


def of_episodes(comparison: Comparison, runs: Sequence[Run]) -> str:
    rows = []
    for summary, run in zip(comparison.runs, runs, strict=True):
        for episode in run.episodes.values():
            rollout, verdict = episode.facts.play, episode.verdict
            about = {"task_id", "sample", "project", "bug_class", "symptom", "reproducer_valid"}
            rows.append(
                {
                    "run": summary.name,
                    **episode.model_dump(include=about),
                    **{name: GROUPINGS[name](episode) for name in LEVELS},
                    "resolved": verdict.resolved,
                    "clean_resolved": verdict.clean,
                    "signals": " ".join(sorted({signal.kind for signal in verdict.signals})),
                    "reason": verdict.reason,
                    "ending": diagnosis.ending(episode),
                    **episode.facts.model_dump(exclude={"task", "play"}),
                    "reproduced": rollout and rollout.reproduced,
                    "verified": rollout and rollout.verified,
                    "turns": rollout and len(rollout.turns),
                    "invalid_turns": rollout and sum(map(bool, rollout.turns)),
                    "context_tokens": rollout and rollout.context_tokens,
                    "billed_tokens": rollout and rollout.billed_tokens,
                    "lost_at": diagnosis.first_missed(episode, run.shell),
                    "stall": diagnosis.stall_cause(episode),
                    **_selection(episode),
                }
            )
    return _csv(rows)


def _selection(episode: Episode) -> dict[str, object]:
    if not episode.selection:
        return {}
    attempts, others = episode.attempts, episode.not_chosen.values()
    return {
        "attempts": len(attempts),
        "chosen_attempt": episode.selection.choice.chosen,
        "first_attempt_resolved": attempts[0].verdict.resolved,
        "attempts_resolved": sum(attempt.verdict.resolved for attempt in attempts),
        "attempts_billed_tokens": sum(a.facts.play.billed_tokens for a in attempts if a.facts.play),
        "signals_not_chosen": " ".join(sorted({s.kind for a in others for s in a.verdict.signals})),
    }


def _csv(records: Sequence[Mapping[str, Any]]) -> str:
    rows = [dict(_flat(record)) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    tables = {name.partition(".")[0] for name in names if "." in name}
    header = [name for name in names if name not in tables]  # A table that some row lacks.
    text = io.StringIO()
    # Text is always quoted, so that a spreadsheet that splits at ";" finds no new cell in it.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, header))
    writer.writerows([_inert(row.get(name)) for name in header] for row in rows)
    return text.getvalue()


def _flat(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _inert(value: object) -> object:
    """A CSV cell: a number, or text that a spreadsheet cannot take for a formula."""
    if isinstance(value, float):
        return float(f"{value:.6g}")
    if not isinstance(value, str):
        return int(value) if isinstance(value, bool) else value
    text = one_line(value)
    # Some spreadsheets skip spaces first, and take the full-width signs for the plain ones.
    starts_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(tuple("=+-@"))
    return f"'{text}" if starts_formula else text
