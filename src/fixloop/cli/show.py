"""The command that prints a trajectory."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fixloop.cli.flags import AsJson
from fixloop.cli.output import columns, emit, print_lines
from fixloop.cli.train import choose
from fixloop.console.escaping import one_line
from fixloop.console.progress import say
from fixloop.errors import BadInput

if TYPE_CHECKING:
    from fixloop.config import TrainSettings

app = typer.Typer()


@app.command()
def show(
    folder: Annotated[Path, Argument(help="A run, a data folder, or an agent's trace file.")],
    which: Annotated[
        str | None,
        Argument(metavar="[ID]", help="A task's id, a part of it, or a number from --list."),
    ] = None,
    as_list: Annotated[bool, Option("--list", help="List the trajectories.")] = False,
    attempt: Annotated[
        int | None, Option(help="Print this attempt, from 1, and not the one that was chosen.")
    ] = None,
    tokens: Annotated[
        bool, Option("--tokens", help="Print it as `train` would read it, with the loss marked.")
    ] = False,
    model: Annotated[str | None, Option(help="For --tokens: whose template to use.")] = None,
    recipe: Annotated[str | None, Option(help="For --tokens: as for `train`.")] = None,
    calls: Annotated[str | None, Option(help="For --tokens: auto, native, text or xml.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a trajectory, turn by turn. Without an id, the first."""
    if attempt is not None and (tokens or as_list or folder.is_file()):
        raise BadInput("--attempt is for one episode of a run.")
    if tokens:
        _show_tokens(folder, which, *choose(recipe, model, {"calls": calls}), as_json)
    elif model or recipe or calls:
        raise BadInput("--model, --recipe and --calls go with --tokens.")
    elif as_list:
        _show_list(folder, as_json)
    else:
        _show_one(folder, which, attempt, as_json)


def _show_one(folder: Path, which: str | None, attempt: int | None, as_json: bool) -> None:
    from fixloop.eval.report.show import show
    from fixloop.eval.report.show_trace import show_trace

    fields, lines = show_trace(folder, which) if folder.is_file() else show(folder, which, attempt)
    if as_json:
        emit(True, fields, "")
        return
    print_lines(lines)
    if which is None:
        say(f"\nThat is the first trajectory. `fixloop show {folder} --list` prints every id.")


def _show_list(folder: Path, as_json: bool) -> None:
    from fixloop.eval.report.show import listing, open_folder
    from fixloop.eval.report.show_trace import trace_listing

    rows = trace_listing(folder) if folder.is_file() else listing(open_folder(folder))
    table = [[str(at), *map(str, row.values())] for at, row in enumerate(rows, 1)]
    emit(as_json, {"trajectories": rows}, columns([["", *rows[0]], *table], labels=6))


def _show_tokens(
    data: Path, which: str | None, model: str, settings: "TrainSettings", as_json: bool
) -> None:
    from fixloop.pipeline import loss_mask

    id, mask = loss_mask(data, which, model, settings)
    if as_json:
        emit(True, {"id": id, **mask.model_dump()}, "")
    else:
        print_lines([("heading", one_line(id)), *mask.lines()])
