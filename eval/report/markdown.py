"""A comparison as GitHub's Markdown, for a pull request or a README."""

import re

from fixloop.console.escaping import one_line
from fixloop.eval.report.tables import NONE, Table, diagnoses, out_of, tables
from fixloop.eval.report.templates import environment
from fixloop.eval.stats.compare import Comparison
from fixloop.eval.stats.summary import GROUPINGS
from fixloop.tasks.difficulty import TITLES

# Markup, and what would turn a bare word into a link, a mention or a list.
_ACTIVE = re.compile(r"[\\`*\[\]<>|&~#$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+](?=\s)")


def render(comparison: Comparison) -> str:
    templates = environment(autoescape=False, finalize=_plain)
    by = {
        TITLES.get(grouping, grouping).replace("_", " ").lower(): _clean(comparison, grouping)
        for grouping in GROUPINGS
    }
    return templates.get_template("report.md.jinja").render(
        comparison=comparison,
        diagnoses=diagnoses(comparison.runs),
        tables=tables(comparison.runs) | {f"Clean resolved, by {k}": v for k, v in by.items()},
    )


def _plain(value: object) -> str:
    return _ACTIVE.sub(r"\\\g<0>", one_line(str(value)))


def _clean(comparison: Comparison, grouping: str) -> Table:
    parts = [run.by[grouping] for run in comparison.runs]
    rows = [
        [
            name,
            *(out_of(p[name].clean_resolved, p[name].tasks) if name in p else NONE for p in parts),
        ]
        for name in sorted({name for part in parts for name in part})
    ]
    return [["", *(run.label for run in comparison.runs)], *rows]
