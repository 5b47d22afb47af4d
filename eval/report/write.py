"""Writes a comparison to a file: an HTML page, Markdown or CSV, by the file's name."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from fixloop.errors import BadInput
from fixloop.eval.report.training import Training
from fixloop.eval.results.diagnosis import without_text
from fixloop.eval.results.run import Run, load_run
from fixloop.eval.stats.compare import Comparison, compare, load_runs
from fixloop.storage.store import write_whole

_SUFFIXES = (".html", ".htm", ".md", ".csv", "")


def compare_folders(
    folders: Sequence[Path],
    reports: Sequence[Path] = (),
    episodes: Path | None = None,
    *,
    contrasts: Sequence[tuple[str, str]] | None = None,
    allow_differences: bool = False,
) -> Comparison:
    """`compare`: compares stored runs, and writes the reports and the CSV file of episodes."""
    runs = load_runs(folders)
    comparison = compare(runs, contrasts=contrasts, allow_differences=allow_differences)
    _write_all(comparison, runs, reports, episodes)
    return comparison


def report_folder(
    folder: Path, reports: Sequence[Path] = (), episodes: Path | None = None
) -> Comparison:
    """`report`: summarises one stored run, and writes the same files as `compare_folders`."""
    runs = [load_run(folder, without_text)]
    comparison = compare(runs)
    _write_all(comparison, runs, reports, episodes)
    return comparison


def check_name(path: Path) -> None:
    if path.is_dir():
        raise BadInput(f"{path} is a folder. Name a file, such as {path / 'report.html'}.")
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not an ordinary file. Name one, such as report.html.")
    if path.suffix.lower() not in _SUFFIXES:
        raise BadInput(f"{path} names no format of report. End it in .html, .md or .csv.")


def write_report(
    comparison: Comparison, runs: Sequence[Run], path: Path, training: Training | None = None
) -> None:
    """Writes a report in the format of `path`'s suffix. `runs` are those compared, in order."""
    from fixloop.eval.report import markdown, page, sheets  # Only a report needs jinja2.

    check_name(path)
    match path.suffix.lower():
        case ".md":
            _write(path, [markdown.render(comparison)])
        case ".csv":
            _write(path, [sheets.of_runs(comparison)])
        case _:
            _write(path, page.render(comparison, runs, training))


def write_episodes(comparison: Comparison, runs: Sequence[Run], path: Path) -> None:
    """Writes a CSV file with a row for each episode."""
    from fixloop.eval.report import sheets

    check_name(path)
    _write(path, [sheets.of_episodes(comparison, runs)])


def _write_all(
    comparison: Comparison, runs: Sequence[Run], reports: Sequence[Path], episodes: Path | None
) -> None:
    """Checks every file name, then writes the files."""
    for path in filter(None, [*reports, episodes]):
        check_name(path)
    for path in reports:
        write_report(comparison, runs, path)
    if episodes:
        write_episodes(comparison, runs, episodes)


def _write(path: Path, pieces: Iterable[str]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, (piece.encode(errors="backslashreplace") for piece in pieces))
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from error
