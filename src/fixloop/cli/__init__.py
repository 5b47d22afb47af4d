"""The `fixloop` command. Each command parses, calls one function, and prints.

Commands import what they call only when they run, so that each starts quickly.
"""

import errno
import os
import re
import sys
from typing import Annotated

import typer

from fixloop.cli import (
    audit,
    compare,
    evaluate,
    export,
    fix,
    generate,
    grading,
    loop,
    machine,
    mutate,
    real,
    show,
    sweep,
    tasks,
    train,
)
from fixloop.cli.output import emit
from fixloop.console.escaping import harmless, without_passwords
from fixloop.console.progress import say
from fixloop.errors import FixloopError, MachineFault, out_of_memory

_STAGES = loop, generate, train, sweep, evaluate, grading, compare, show, export, fix, machine

app = typer.Typer(
    help="From a folder of Python code to a tuned coding agent, and a verdict on it.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for stage in _STAGES:
    app.add_typer(stage.app)
tasks.app.add_typer(mutate.app)
tasks.app.add_typer(real.app)
app.add_typer(tasks.app, name="tasks")
app.add_typer(audit.app, name="audit")


_GLOBAL_FLAGS = ("--sandbox", "--ray", "--workers")
_DISK_FULL = (
    "Finished work is saved. Free space in the output folder, $TMPDIR and the cache "
    "(`fixloop cache prune`), then run the same command again to resume."
)
_NO_MEMORY = (
    "Finished work is saved. Close other programs that use the GPU or the memory, lower --batch, "
    "--workers or --context-tokens, or use a smaller model or a served one (--base-url). "
    "Then run the command again."
)
# A failed write: safetensors and tokenizers quote the OS error, and torch.save names no cause.
_FAILED_WRITE = re.compile(
    r"No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing"
    r"|inline_container.*unexpected pos|basic_ios::clear: iostream error"
)


@app.callback()
def _global_options(
    sandbox: Annotated[
        str | None,
        typer.Option(help="auto (the default), bubblewrap, landlock, or none for no sandbox."),
    ] = None,
    ray: Annotated[
        str | None, typer.Option(help="Spread the work over the Ray cluster at this address.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Sandboxed jobs at once. Default: one for each core.")
    ] = None,
) -> None:
    for name, value in {"SANDBOX": sandbox, "RAY": ray, "WORKERS": workers}.items():
        if value is not None:
            os.environ[f"FIXLOOP_{name}"] = str(value)


def _hoisted(words: list[str]) -> list[str]:
    """Moves the flags that every command takes in front of the command, where typer wants them."""
    front, rest = [], []
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            rest += [word, *remaining]
        elif word in _GLOBAL_FLAGS:
            front += [word, next(remaining, "")]
        else:
            (front if word.partition("=")[0] in _GLOBAL_FLAGS else rest).append(word)
    return front + rest


def main() -> None:
    try:
        app(_hoisted(sys.argv[1:]), prog_name="fixloop")
    except FixloopError as error:
        _fail(error)
    except Exception as error:
        if (fault := _machine_fault(error)) is None:
            raise
        _fail(fault)
    except SystemExit as leaving:
        if leaving.code != 130:
            raise
        say("Interrupted. Run the same command again to resume.")
        os._exit(130)  # Without waiting for running jobs: the sandboxes end with this process.


def _machine_fault(error: Exception) -> MachineFault | None:
    """Turns a library's memory, disk or OS error into a `MachineFault`.

    Returns None for any other error: it may be a bug, which needs its traceback.
    """
    if out_of_memory(error):
        detail = str(error).partition("\n")[0][:200] or type(error).__name__
        return MachineFault(f"Out of memory ({detail}). {_NO_MEMORY}")
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return MachineFault(f"{error}. {_DISK_FULL}" if full else str(error))
    if _FAILED_WRITE.search(str(error)):
        return MachineFault(f"A write failed, as on a full disk: {error}. {_DISK_FULL}")
    return None


def _fail(error: FixloopError) -> None:
    say(harmless(f"fixloop: {error}"))
    if "--json" in sys.argv:
        emit(True, {"error": without_passwords(str(error))}, "")
    sys.exit(error.exit_code)
