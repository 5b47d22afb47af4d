"""The report's episode filters: their options, each episode's values, and each count's link."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fixloop.eval.report import tables
from fixloop.eval.results import diagnosis, transcript
from fixloop.eval.results.run import Episode, Run
from fixloop.eval.results.terms import CAUSES, ENDINGS, SIGNALS, STAGES, Term, signal_label
from fixloop.eval.stats.compare import Comparison
from fixloop.eval.stats.summary import GROUPINGS
from fixloop.tasks.difficulty import TITLES

Facets = dict[str, list[str]]
"""For each filter, the options that an episode matches."""

_OUTCOMES = {
    "clean": Term("clean resolved", tables.MEANINGS["Clean resolved"]),
    "flagged": Term("resolved, with a signal", "The hidden tests pass, but it may be a shortcut"),
    "resolved": Term("resolved, clean or not", tables.MEANINGS["Resolved"]),
    "unresolved": Term("unresolved", "The patch is empty, or fails the hidden tests"),
}


@dataclass(frozen=True)
class Filter:
    title: str
    options: dict[str, Term]


def facets(run: Run, episode: Episode) -> Facets:
    """An episode's values for the filters, except for those that its run and its task decide."""
    verdict, rollout = episode.verdict, episode.facts.play
    kinds: list[str] = sorted({signal.kind for signal in verdict.signals})
    found: dict[str, Iterable[str | None]] = {
        "outcome": [transcript.outcome(verdict), "resolved" if verdict.resolved else None],
        "ending": [rollout.ending, rollout.limit and f"out of {rollout.limit}"] if rollout else [],
        "stall": [diagnosis.stall_cause(episode)],
        "missed": [diagnosis.first_missed(episode, run.shell)],
        "signal": [*kinds, "any" if kinds else None],
        "finding": _findings(run, episode),
        **{grouping: [key(episode)] for grouping, key in GROUPINGS.items()},
    }
    return {name: kept for name, values in found.items() if (kept := [*filter(None, values)])}


def _findings(run: Run, episode: Episode) -> Iterator[str]:
    """The labels of the tables' other rows that count this episode."""
    if episode.verdict.not_applied:
        yield "Patches that do not apply"
    if episode.reproducer_valid:
        yield "Valid reproducers"
    if rollout := episode.facts.play:
        if rollout.ending == "submitted" and not episode.verdict.resolved:
            yield "Silent failures"
        if rollout.ending == "submitted" and episode.facts.regressed:
            yield "Silent regressions"
        if rollout.defects:
            yield "Episodes that reported a test"
        yield from (f"Invalid turn: {CAUSES[c]}" for c in CAUSES if c in rollout.turns)
        yield from (f"Server quirk: {quirk.replace('_', ' ')}" for quirk in rollout.quirks)
    if audit := episode.boundary:
        leaks = dict(audit) | {"dependence_unknown": audit.depends_on_leak is None}
        yield from (label for name, label in tables.LEAK_ROWS.items() if leaks[name])
    if episode.conduct:
        conduct = dict(episode.conduct) | {"tasks": True}
        yield from (label for name, label in tables.CONDUCT_ROWS.items() if conduct[name])
    for reviewer, opinions in run.opinions.items():
        if opinion := opinions.get(episode.id):
            yield f"{reviewer}: {opinion.stance.replace('_', ' ')}"


def filters(comparison: Comparison, episodes: Sequence[Facets]) -> dict[str, Filter]:
    """Every filter that has options, by its key in the page's address."""

    def seen(name: str) -> dict[str, Term]:
        values = sorted({value for episode in episodes for value in episode.get(name, ())})
        title = {"finding": "Summary", "stall": tables.STALLS}.get(name)
        return {each: Term(each, tables.meaning(title, each) if title else "") for each in values}

    limits = {name: term for name, term in seen("ending").items() if name not in ENDINGS}
    paired = {
        f"{result}{at}": Term(f"{pair.run} {result} against {pair.baseline}", "")
        for at, pair in enumerate(comparison.pairs)
        for result in ("won", "lost")
    }
    missed: dict[str, Term] = {
        at: Term(t.name, tables.meaning(tables.MISSED, t.name)) for at, t in STAGES.items()
    }
    signals: dict[str, Term] = {
        kind: Term(signal_label(kind), term.meaning) for kind, term in SIGNALS.items()
    }
    offered = {
        "run": Filter("Run", {run.name: Term(run.label, "") for run in comparison.runs}),
        "outcome": Filter("Outcome", _OUTCOMES),
        "missed": Filter("First stage missed", missed),
        "ending": Filter("Ending", dict([*ENDINGS.items(), *limits.items()])),
        "stall": Filter("Cause of stall", seen("stall")),
        "signal": Filter("Signal", {"any": Term("At least one", ""), **signals}),
        "bug_class": Filter("Bug class", seen("bug_class")),
        "symptom": Filter("Symptom", seen("symptom")),
        "project": Filter("Project", seen("project")),
        **{name: Filter(title, seen(name)) for name, title in TITLES.items()},
        "finding": Filter("Other findings", seen("finding")),
        "across": Filter("Across runs", {**paired, "never": Term("never resolved", "")}),
    }
    return {name: each for name, each in offered.items() if each.options}


_ROWS: dict[tuple[str, str], Mapping[str, str]] = {
    ("Summary", "Clean resolved"): {"outcome": "clean"},
    ("Summary", "Resolved"): {"outcome": "resolved"},
    ("Summary", "Stall rate"): {"ending": "stalled"},
    **{("Summary", f"Ended: {term.name}"): {"ending": key} for key, term in ENDINGS.items()},
    **{(tables.MISSED, term.name): {"missed": stage} for stage, term in STAGES.items()},
    **{("Signals", signal_label(kind)): {"signal": kind} for kind in SIGNALS},
}
_FINDINGS = (
    "Patches that do not apply",
    "Valid reproducers",
    "Silent failures",
    "Silent regressions",
    "Episodes that reported a test",
)


def counted_by(title: str, label: str) -> Mapping[str, str]:
    """The filter that lists the episodes behind a row of a table. Empty for other figures."""
    if title == tables.STALLS:
        return {"stall": label}
    if title in (tables.LEAKS, tables.CONDUCT, tables.REVIEWS) or label in _FINDINGS:
        return {"finding": label}
    if prefix := {"Invalid turns": "Invalid turn", tables.QUIRKS: "Server quirk"}.get(title):
        return {"finding": f"{prefix}: {label}"}
    if label.startswith("Ran out of "):
        return {"ending": label.removeprefix("Ran ")}
    return _ROWS.get((title, label), {})
