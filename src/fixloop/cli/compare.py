"""The commands that read runs."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fixloop.cli.flags import AsJson, OneRun, Output
from fixloop.cli.output import columns, emit
from fixloop.console.escaping import one_line
from fixloop.console.progress import say
from fixloop.errors import BadInput

if TYPE_CHECKING:
    from fixloop.eval.report.tables import Table
    from fixloop.eval.stats.compare import Comparison
    from fixloop.eval.stats.summary import Summary

app = typer.Typer()


class Grouping(StrEnum):
    bug_class = "bug_class"
    symptom = "symptom"
    project = "project"
    fix_lines = "fix_lines"
    fix_files = "fix_files"
    names_function = "names_function"


Reports = Annotated[
    list[Path] | None,
    Option("--output", "-o", help="A report to write: .html, .md or .csv. May be repeated."),
]
Episodes = Annotated[Path | None, Option(help="A CSV file to write, with a row for each episode.")]
By = Annotated[Grouping | None, Option(help="Print the metrics of each such group.")]


@app.command()
def compare(
    runs: Annotated[list[Path], Argument(help="Two or more runs. The first is the baseline.")],
    output: Reports = None,
    episodes: Episodes = None,
    by: By = None,
    pair: Annotated[
        list[str] | None,
        Option(
            metavar="BASELINE:RUN",
            help="Test these two, by name, and not each run against the first. May be repeated.",
        ),
    ] = None,
    allow_differences: Annotated[
        bool,
        Option(
            "--allow-differences",
            help="Compare runs whose tasks, environments, judge or budgets differ, with a caveat.",
        ),
    ] = False,
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Exit with 1 if the verdict on any run is 'worse'.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Pair runs by task, and say whether each differs from the first."""
    from fixloop.eval.report.write import compare_folders
    from fixloop.eval.stats.compare import headline

    contrasts = [*map(_contrast, pair)] if pair else None
    comparison = compare_folders(
        runs, output or [], episodes, contrasts=contrasts, allow_differences=allow_differences
    )
    show_comparison(comparison, output[0] if output else None, as_json, by)
    if fail_if_worse and (worse := [p for p in comparison.pairs if p.finding == "worse"]):
        say(one_line(f"fixloop: {'; '.join(map(headline, worse))}."))
        raise typer.Exit(1)


@app.command()
def report(
    run: OneRun,
    output: Reports = None,
    episodes: Episodes = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Print or write the figures of one run, with nothing to compare it to."""
    from fixloop.eval.report.write import report_folder

    comparison = report_folder(run, output or [], episodes)
    show_comparison(comparison, output[0] if output else None, as_json, by)


@app.command()
def strip(run: OneRun, output: Output, as_json: AsJson = False) -> None:
    """Copy a run without its trajectories. It compares the same, and is small enough to commit."""
    from fixloop.eval.results.strip import strip

    count = len(strip(run, output).episodes)
    size = sum(file.stat().st_size for file in output.iterdir())
    text = f"Kept the verdicts of {count:,} episodes in {output} ({size / 1000:,.0f} kB)."
    emit(as_json, {"episodes": count, "bytes": size}, text)


def _contrast(text: str) -> tuple[str, str]:
    baseline, _, run = text.partition(":")
    if not (baseline and run) or baseline == run:
        raise BadInput(f"--pair takes the names of two runs, as in untuned:tuned, not {text!r}.")
    return baseline, run


def show_comparison(
    comparison: "Comparison",
    report: Path | None,
    as_json: bool,
    by: str | None = None,
    choices: Sequence[str] = (),
) -> None:
    """Prints the tables, the caveats and, last so that they stay on screen, the verdicts."""
    from fixloop.eval.report.tables import diagnoses, groups, tables

    if by:
        parts = groups(comparison.runs, by).items()
        body = "\n\n".join(f"== {one_line(name)} ==\n{_aligned(part)}" for name, part in parts)
    else:
        body = _aligned(tables(comparison.runs))
    lines = [
        *diagnoses(comparison.runs),
        *(f"Not run: {policy}. {why}" for policy, why in comparison.not_run.items()),
        *(trial.describe(name) for name, trial in comparison.example_trials.items()),
        *(f"Caveat: {caveat}" for caveat in comparison.caveats),
        *(pair.verdict for pair in comparison.pairs),
        *choices,
        *([f"Report: {report}"] if report else []),
    ]
    fields = comparison.model_dump() | {"report": report and str(report)}
    emit(as_json, fields, "\n".join([body, "", *map(one_line, lines)]).rstrip())


def describe(runs: "Sequence[Summary]") -> str:
    """The tables and caveats of these runs, as text."""
    from fixloop.eval.report.tables import diagnoses, tables

    lines = [*diagnoses(runs), *(f"Caveat: {caveat}" for run in runs for caveat in run.caveats)]
    return "\n".join([_aligned(tables(runs)), "", *map(one_line, lines)]).rstrip()


def _aligned(tables: "Mapping[str, Table]") -> str:
    """Stacks the tables in shared columns, under one header row."""
    rows: list[list[str]] = []
    for title, (header, *body) in tables.items():
        blank = [""] * len(header)
        rows += [blank, [title, *blank[1:]]] if rows else [[title, *header[1:]]]
        rows += [[f"  {label}", *cells] for label, *cells in body]
    return columns(rows)
