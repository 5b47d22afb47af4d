"""A comparison as one HTML file. The figures need no script; trajectories are drawn on demand."""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from itertools import chain
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup

from fixloop.console.escaping import harmless
from fixloop.eval.report import charts, filters, tables, tasks
from fixloop.eval.report.templates import FOLDER, environment
from fixloop.eval.report.training import Training
from fixloop.eval.results import terms, transcript
from fixloop.eval.results.run import Run
from fixloop.eval.stats.compare import Comparison, advice, headline
from fixloop.eval.stats.summary import GROUPINGS, Summary

_UNPACKED = 4_000_000
"""With more characters of trajectories than this, the page holds them compressed."""


def render(
    comparison: Comparison, runs: Sequence[Run], training: Training | None = None
) -> Iterator[str]:
    """Yields the page in pieces."""
    summaries = comparison.runs
    index = {id: tasks.index(comparison, runs, id) for id in tasks.ids(runs)}
    episodes = [facets for task in index.values() for samples in task for facets in samples]
    names = [summary.name for summary in summaries]
    pairs = [[names.index(pair.baseline), names.index(pair.run)] for pair in comparison.pairs]
    templates = environment(autoescape=True, finalize=_shown)
    templates.filters |= {"cell": tables.cell, "data": _data, "out_of": tables.out_of}
    templates.globals |= {"charts": charts, "headline": headline, "advice": advice}
    templates.globals |= {"address": _address, "counted_by": filters.counted_by, "terms": terms}
    script = (FOLDER / "report.js").read_text(encoding="utf-8")
    return templates.get_template("report.html.jinja").generate(
        comparison=comparison,
        summaries=summaries,
        runs=runs,
        training=training,
        pairs=pairs or [[0, 1][: len(runs)]],
        ranked=sorted(enumerate(summaries), key=lambda s: -s[1].clean_resolved / s[1].tasks),
        tables=tables.tables(summaries),
        titles=tables,
        metrics=_metrics(summaries),
        groups={by: sorted({n for run in summaries for n in run.by[by]}) for by in GROUPINGS},
        index=index,
        filters=filters.filters(comparison, episodes),
        tasks=tasks.listing(runs),
        payloads=_payloads(tasks.rows(runs)),
        identity=_identity(runs),
        outcomes=transcript.OUTCOMES,
        style=Markup((FOLDER / "report.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _shown(value: object) -> object:
    """Escapes characters that hide or reorder text. Jinja's autoescape handles markup."""
    return harmless(value) if type(value) is str else value


def _address(**state: object) -> str:
    """A link to a state of the page. Its values are escaped as the page's data is."""
    return "#" + urlencode({key: harmless(str(value)) for key, value in state.items()})


def _data(value: object) -> Markup:
    """JSON for a script element. `<` is escaped, so no text can close or comment out the
    element."""
    text = json.dumps(_plain(value), ensure_ascii=False, separators=(",", ":"))
    return Markup(text.replace("<", "\\u003c"))


def _payloads(rows: Iterator[tasks.Row]) -> Iterator[Markup]:
    """Each task's data as JSON, compressed if the total is large.

    A small page can then be searched with grep. A large one loads sooner, and can be mailed.
    """
    texts, first, size = map(_data, rows), [], 0
    for text in texts:
        first.append(text)
        if (size := size + len(text)) > _UNPACKED:
            packed = (zlib.compress(each.encode(), 3) for each in chain(first, texts))
            return (Markup(f'"{base64.b64encode(each).decode()}"') for each in packed)
    return iter(first)


def _plain(value: object) -> object:
    match value:
        case str():
            return harmless(value)
        case dict():
            return {harmless(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [*map(_plain, value)]
    return _plain(vars(value)) if is_dataclass(value) else value


def _metrics(runs: Sequence[Summary]) -> list[dict[str, Any]]:
    """Each metric of the group tables, with its cells by grouping, group and run."""
    groups = {grouping: tables.breakdown(runs, grouping) for grouping in GROUPINGS}
    return [
        {
            "title": title,
            "label": label,
            "key": label if title == "Summary" else f"{title}: {label}",
            "meaning": tables.meaning(title, label),
            "filter": filters.counted_by(title, label),
            "cells": {by: [of[title, label] for of in groups[by].values()] for by in groups},
        }
        for title, label in next(iter(groups["project"].values()))
    ]


def _identity(runs: Sequence[Run]) -> list[list[str]]:
    """The table of the runs' settings: a row for each field, a column for each run."""
    columns = [
        {"begun": run.manifest.created, "fixloop": run.manifest.fixloop, **dict(_flat(_brief(run)))}
        for run in runs
    ]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(column.get(name, tables.NONE) for column in columns)] for name in names]
    return [row for row in rows if {*row[1:]} != {tables.NONE}]


def _brief(run: Run) -> dict[str, Any]:
    """A run's identity, with per-task lists reduced to counts. Each task shows its own entries."""
    fields = {"name": run.identity.get("name"), **run.identity}
    if audit := fields.get("leak_audit"):
        fields["leak_audit"] = f"{len(audit['findings'])} of {audit['audited']} tasks leak"
    if not fields.pop("overlap_checked", True):
        fields["overlap"] = "not checked: a served model with no --style"
    elif fields.get("overlap") is not None:
        fields["overlap"] = f"{len(run.trained_on)} of {len(run.tasks)} tasks trained on"
    return fields


def _flat(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value if isinstance(value, str) else json.dumps(value)
