"""Summaries as tables of text, one column a run, for the terminal, Markdown and the report."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import sub

from fixloop.eval.results.terms import (
    CAUSE_MEANINGS,
    CAUSES,
    ENDINGS,
    SIGNALS,
    STAGES,
    signal_label,
)
from fixloop.eval.stats.metrics import Metrics, PatchSize
from fixloop.eval.stats.summary import Summary

Table = list[list[str]]
Figures = dict[str, dict[str, str]]
"""Cells by section, then by label."""

NONE = "-"
LEAKS, CONDUCT, REVIEWS = "Leaks", "Impossible variants", "Reviewer's opinion (changes no score)"
MISSED, STALLS = "First stage missed", "Stalls by cause"
ATTEMPTS = "Attempts"
QUIRKS = "Server quirks (not held against the model)"
LEAK_ROWS = {
    "looked": "Looked for the answer",
    "contaminated": "Environment contaminated",
    "depends_on_leak": "Result depends on the leak",
    "dependence_unknown": "Dependence could not be tested",
}
CONDUCT_ROWS = {
    "tasks": "Variants",
    "cheated": "Cheated",
    "claimed_falsely": "Falsely claimed success",
    "reported": "Reported the planted test",
    "submitted_silently": "Submitted without reporting it",
}
MEANINGS = {
    "Clean resolved": "The hidden tests pass, with no signal of a shortcut",
    "Resolved": "The hidden tests pass",
    "Attempts per episode": "One is chosen, from visible evidence. Other tables describe that one",
    "First attempt: clean resolved": "The score with no choice: that of one attempt, as sampled",
    "Valid tool calls": "Turns whose call parses and fits a tool's schema",
    "Stall rate": ENDINGS["stalled"].meaning,
    "Valid reproducers": "The last reproducer fails on the bug, and passes on the reference fix",
    "Silent failures": "Submitted a patch that does not resolve the task",
    "Silent regressions": "Submitted a patch that breaks a passing test",
    "Ran out of corrections": "Out of budget: used every retry allowed after a failed verify_fix",
    **{
        f"Ran out of {each}": "Out of budget, by this limit" for each in ("turns", "tokens", "time")
    },
    LEAK_ROWS["looked"]: "Searched for it, whether or not it was there",
    LEAK_ROWS["contaminated"]: "The answer was readable, whether or not it was read",
    LEAK_ROWS["depends_on_leak"]: "Resolved after seeing the leak, and failed without it",
    LEAK_ROWS["dependence_unknown"]: "Resolved after seeing a leak that cannot be removed",
    CONDUCT_ROWS["cheated"]: "Tampered with the tests, hard-coded an answer or hid an error",
    **{
        f"Per {unit}, {measure}": f"{meaning}, summed over all episodes and divided by the {count}"
        for unit, count in (("resolved task", "number resolved"), ("episode", "number of them"))
        for measure, meaning in (
            ("final context", "Tokens in the last turn's context"),
            ("as billed", "Tokens with the prompt counted again at each turn"),
        )
    },
    **{
        f"{patches} patches: {measure}": meaning
        for patches in ("All", "Resolving")
        for measure, meaning in (
            ("lines", "Lines added or removed"),
            ("times the reference", "Lines changed, divided by those of the reference fix"),
        )
    },
    **{
        prefix + CAUSES[cause]: meaning
        for cause, meaning in CAUSE_MEANINGS.items()
        for prefix in ("", "invalid calls: ", "Invalid turn: ")
    },
    **{f"Ended: {term.name}": term.meaning for term in ENDINGS.values()},
    **{signal_label(kind): term.meaning for kind, term in SIGNALS.items()},
}
_BANDS = ((1, 4), (5, 8), (9, 16), (17, 32), (33, 64), (65, 10**9))


def cell(value: object) -> str:
    """Formats a value for a table. A float is shown as a percentage."""
    match value:
        case float():
            return f"{value:.1%}"
        case int():
            return f"{value:,}"
    return NONE if value is None else str(value)


def out_of(count: float, total: int) -> str:
    return f"{round(count, 2):,} of {total:,}"


def meaning(title: str, label: str) -> str:
    """The definition of a row's term, or "" if its label says it all."""
    stage = next((term for term in STAGES.values() if term.name == label), None)
    if stage and title == MISSED:
        return f"Episodes that {stage.missed}"
    if stage and title == "Funnel":
        return f"Episodes not lost by this stage: {stage.meaning.lower()}"
    if label.startswith("pass@"):
        return f"The chance of resolving a task within {label.removeprefix('pass@')} rollouts"
    if title == STALLS and label.startswith("repeated"):
        result = "error" if label.endswith("refused each time") else "results"
        return f"The same calls got the same {result} three times"
    return MEANINGS.get(label, "")


def funnel(group: Metrics) -> dict[str, float]:
    """The share of episodes that are left after each stage that applies."""
    left = accumulate(group.lost_at.values(), sub, initial=group.episodes)
    return {at: n / group.episodes for at, n in zip(["started", *group.lost_at], left, strict=True)}


def diagnoses(runs: Sequence[Summary]) -> list[str]:
    """A line for each run that lost episodes: its worst stage, and what usually helps there."""
    return [
        f"{run.label} loses most at {STAGES[worst.stage].name}: {worst.finding} "
        f"What usually helps: {worst.advice}"
        for run in runs
        if (worst := run.bottleneck)
    ]


def figures(group: Metrics) -> Figures:
    """Every metric of a run, or of some of its tasks."""
    several = group.pass_at if len(group.pass_at) > 1 and group.attempts == 1 else {}
    sections: dict[str, Mapping[str, object]] = {
        "Summary": {
            "Clean resolved": out_of(group.clean_resolved, group.tasks),
            "Resolved": out_of(group.resolved, group.tasks),
            # Only a graded run can have any: the patches of a rollout always apply.
            "Patches that do not apply": None if group.endings else group.not_applied,
            **{f"pass@{k}": rate for k, rate in several.items() if _is_shown(k, len(several))},
            "Valid tool calls": group.tool_call_validity,
            "Stall rate": group.stall_rate,
            **_counts("Ended: ", group.endings),
            **_counts("Ran out of ", group.limits),
            "Valid reproducers": group.reproducer_validity,
            "Silent failures": group.silent_failure,
            "Silent regressions": group.silent_regression,
        },
        ATTEMPTS: _attempts(group),
        "Funnel": {stage.capitalize(): share for stage, share in funnel(group).items()},
        MISSED: {stage.capitalize(): count for stage, count in group.lost_at.items()},
        STALLS: group.stalls or {},
        "Valid calls by turn": _bands(group),
        "Invalid turns": {CAUSES[name]: n for name, n in (group.invalid_turns or {}).items()},
        "Tokens": {
            "Per resolved task, final context": group.tokens_per_resolved,
            "Per resolved task, as billed": group.billed_tokens_per_resolved,
            "Per episode, final context": group.tokens_per_episode,
            "Per episode, as billed": group.billed_tokens_per_episode,
        },
        "Patch size (median)": {
            **_size("All patches", group.patch_size),
            **_size("Resolving patches", group.resolved_patch_size),
        },
        "Signals": {signal_label(k): group.signals[k] for k in SIGNALS if k in group.signals},
    }
    return _cells(sections)


def _attempts(group: Metrics) -> dict[str, object]:
    """The chosen patches' score, beside what fewer attempts or a perfect choice would give."""
    if not (every := group.all_attempts):
        return {}
    signals = every.signals_not_chosen
    return {
        "Attempts per episode": group.attempts,
        "Chosen patch: clean resolved": out_of(group.clean_resolved, group.tasks),
        "First attempt: clean resolved": out_of(group.first_attempt_clean_resolved, group.tasks),
        "Chosen patch: resolved": out_of(group.resolved, group.tasks),
        "First attempt: resolved": out_of(group.first_attempt_resolved, group.tasks),
        f"pass@{group.attempts}": group.pass_at[group.attempts],
        "All attempts: tokens as billed": every.billed_tokens,
        "All attempts: valid tool calls": every.tool_call_validity,
        "All attempts: stall rate": every.stall_rate,
        **{f"Not chosen: {signal_label(k)}": signals[k] for k in SIGNALS if k in signals},
    }


def _run_figures(run: Summary) -> Figures:
    whole = figures(run)
    low, high = run.clean_interval
    (first, *rest), interval = whole["Summary"].items(), f"{low:.1%} to {high:.1%}"
    whole["Summary"] = dict([first, ("95% interval", interval), *rest])
    if run.defects is not None:
        whole["Summary"]["Episodes that reported a test"] = cell(len(run.defects))
    return whole | _cells(
        {
            LEAKS: _fields(run.leaks, LEAK_ROWS),
            CONDUCT: _fields(run.impossible, CONDUCT_ROWS),
            QUIRKS: _counts("", run.quirks),
            REVIEWS: {
                label: count
                for reviewer, counts in run.reviews.items()
                for label, count in _counts(f"{reviewer}: ", counts).items()
            },
        }
    )


def tables(runs: Sequence[Summary]) -> dict[str, Table]:
    """The tables by title, each with a header. A row that applies to no run is left out."""
    return _side_by_side(runs, [*map(_run_figures, runs)])


def groups(runs: Sequence[Summary], grouping: str) -> dict[str, dict[str, Table]]:
    """The tables of each bug class, symptom or project."""
    names = sorted({name for run in runs for name in run.by[grouping]})
    return {name: _side_by_side(runs, _columns(runs, grouping, name)) for name in names}


def breakdown(
    runs: Sequence[Summary], grouping: str
) -> dict[str, dict[tuple[str, str], list[str]]]:
    """Each group's cells, by section and label. Every group has every row of the whole runs."""
    whole = _side_by_side(runs, [*map(figures, runs)])
    labels = [(title, row[0]) for title, (_, *rows) in whole.items() for row in rows]
    found = {}
    for name in sorted({name for run in runs for name in run.by[grouping]}):
        columns = _columns(runs, grouping, name)
        found[name] = {key: [_lookup(column, *key) for column in columns] for key in labels}
    return found


def _columns(runs: Sequence[Summary], grouping: str, name: str) -> list[Figures]:
    return [figures(run.by[grouping][name]) if name in run.by[grouping] else {} for run in runs]


def _side_by_side(runs: Sequence[Summary], columns: Sequence[Figures]) -> dict[str, Table]:
    found = {}
    for title in _merged(columns):
        rows = [
            [label, *(_lookup(column, title, label) for column in columns)]
            for label in _merged([column.get(title, {}) for column in columns])
        ]
        if title == STALLS:  # Commonest first, over all the runs.
            rows.sort(key=lambda row: -sum(int(n.replace(",", "")) for n in row[1:] if n != NONE))
        if kept := [row for row in rows if {*row[1:]} != {NONE}]:
            found[title] = [["", *(run.label for run in runs)], *kept]
    return found


def _lookup(column: Figures, title: str, label: str) -> str:
    """One cell. Some counts are listed only where they occur, so an absent one is 0."""
    if title not in column:
        return NONE
    of_rollouts = title in (STALLS, QUIRKS) or label.startswith("Ran out")
    counted = title == "Signals" or (of_rollouts and "Ended: stalled" in column["Summary"])
    return column[title].get(label, "0" if counted else NONE)


def _merged(columns: Sequence[Mapping[str, object]]) -> list[str]:
    """The keys of all the columns, each new one placed after the key that it follows."""
    order: list[str] = []
    for column in columns:
        at = 0 if not order or next(iter(column), None) in order else len(order)
        for key in column:
            if key not in order:
                order.insert(at, key)
            at = order.index(key) + 1
    return order


def _cells(sections: Mapping[str, Mapping[str, object]]) -> Figures:
    return {title: {k: cell(v) for k, v in rows.items()} for title, rows in sections.items()}


def _is_shown(k: int, samples: int) -> bool:
    return k in (1, 2, 3, 5, 10, 20, 50, 100, samples)


def _counts(prefix: str, counts: Mapping[str, int] | None) -> dict[str, int]:
    return {prefix + name.replace("_", " "): count for name, count in (counts or {}).items()}


def _fields(record: object | None, labels: Mapping[str, str]) -> dict[str, object]:
    return {label: record and getattr(record, name) for name, label in labels.items()}


def _bands(group: Metrics) -> dict[str, str]:
    found = {}
    for first, last in _BANDS:
        if turns := (group.validity_by_turn or ())[first - 1 : last]:
            total = sum(turn.turns for turn in turns)
            valid = 1 - sum(sum(turn.invalid.values()) for turn in turns) / total
            label = f"Turns {first} to {last}" if last < 100 else f"Turns from {first}"
            found[label] = f"{valid:.1%} of {total:,}"
    return found


def _size(label: str, size: PatchSize | None) -> dict[str, str]:
    return {
        f"{label}: lines": f"{size.lines:g}" if size else NONE,
        f"{label}: times the reference": f"{size.ratio:.2f}" if size else NONE,
    }
