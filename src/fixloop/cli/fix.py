"""The `fix` command, which runs an agent on the user's own bug."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fixloop.cli.flags import (
    Adapter,
    AsJson,
    Attempts,
    BaseUrl,
    Calls,
    ContextTokens,
    Engine,
    Example,
    FromRecipe,
    KeyEnv,
    MaxSeconds,
    MaxTokens,
    MaxTurns,
    Model,
    Precision,
    Protocol,
    Resamples,
    Seed,
    Style,
    Suspects,
    Temperature,
    Tools,
    TurnTokens,
    ViewLines,
    settings_of,
)
from fixloop.cli.output import emit, print_lines
from fixloop.cli.overrides import with_overrides
from fixloop.console.escaping import printable
from fixloop.console.progress import say
from fixloop.errors import BadInput

if TYPE_CHECKING:
    from fixloop.agent.trajectory import Message
    from fixloop.config import Overrides

app = typer.Typer()


@app.command()
@with_overrides
def fix(
    overrides: "Overrides",
    repo: Annotated[Path, Argument(help="The project's folder. The agent works on a copy.")],
    issue: Annotated[
        str | None, Option(help="What is wrong, best with code that shows it.")
    ] = None,
    issue_file: Annotated[Path | None, Option(help="A file that holds the issue.")] = None,
    model: Model = None,
    adapter: Adapter = None,
    apply: Annotated[
        bool, Option("--apply", help="Write the patch to REPO, if it passes every check.")
    ] = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Save the patch here.")] = None,
    base_url: BaseUrl = None,
    key_env: KeyEnv = None,
    calls: Calls = None,
    style: Style = None,
    precision: Precision = None,
    engine: Engine = None,
    recipe: FromRecipe = None,
    protocol: Protocol = None,
    example: Example = None,
    tools: Tools = None,
    max_turns: MaxTurns = None,
    max_tokens: MaxTokens = None,
    max_seconds: MaxSeconds = None,
    view_lines: ViewLines = None,
    suspects: Suspects = None,
    turn_tokens: TurnTokens = None,
    context_tokens: ContextTokens = None,
    attempts: Attempts = None,
    resamples: Resamples = None,
    temperature: Temperature = None,
    seed: Seed = None,
    as_json: AsJson = False,
) -> None:
    """Let an agent fix a bug of your own in a sandboxed copy. Exit 1 if a check is not met."""
    flags = dict(locals())
    from fixloop import pipeline

    result = pipeline.fix(
        repo,
        _issue(issue, issue_file),
        overrides,
        *settings_of(flags),
        apply=apply,
        patch_file=output,
        on_turn=_print_turn,
        on_checked=lambda checked: print_lines(checked.lines(), err=as_json),
    )
    saved = result.describe_file(output) if output else ""
    if as_json and saved:
        say(saved)
    text = f"  Sandbox: {result.sandbox}\n\n{result.describe(repo, output)} {saved}"
    emit(as_json, result.fields(), text.rstrip())
    if result.doubts or (output and not result.delivery.patch and not result.applied):
        raise typer.Exit(1)


def _print_turn(number: int, said: "Message", reply: "Message") -> None:
    from fixloop.agent.trajectory import Turn
    from fixloop.eval.report.show import turn_lines
    from fixloop.eval.results.transcript import step

    print_lines(turn_lines(step(number, said, reply, Turn())), err=True)


def _issue(text: str | None, file: Path | None) -> str:
    from fixloop.storage.textfiles import read_prose

    if text is not None and file:
        raise BadInput("Give --issue or --issue-file, not both.")
    if not (issue := (read_prose(file) if file else text or "").strip()):
        raise BadInput("Say what is wrong, with --issue TEXT or --issue-file FILE.")
    return printable(issue)
