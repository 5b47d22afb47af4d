"""The command that scores a model."""

from typing import Annotated

import typer
from typer import Option

from fixloop.cli.compare import describe
from fixloop.cli.flags import (
    Adapter,
    AsJson,
    Attempts,
    BaseUrl,
    Calls,
    ContextTokens,
    Example,
    FromRecipe,
    KeyEnv,
    MaxSeconds,
    MaxTokens,
    MaxTurns,
    Model,
    Output,
    Precision,
    Protocol,
    Seed,
    Style,
    Tasks,
    Temperature,
    Tools,
    TurnTokens,
    ViewLines,
    settings_of,
)
from fixloop.cli.output import emit

app = typer.Typer()


@app.command("eval")
def evaluate(
    tasks: Tasks,
    output: Output,
    model: Model = None,
    adapter: Adapter = None,
    base_url: BaseUrl = None,
    key_env: KeyEnv = None,
    calls: Calls = None,
    style: Style = None,
    precision: Precision = None,
    recipe: FromRecipe = None,
    protocol: Protocol = None,
    example: Example = None,
    tools: Tools = None,
    max_turns: MaxTurns = None,
    max_tokens: MaxTokens = None,
    max_seconds: MaxSeconds = None,
    view_lines: ViewLines = None,
    turn_tokens: TurnTokens = None,
    context_tokens: ContextTokens = None,
    samples: Annotated[int | None, Option(help="Episodes for each task.")] = None,
    attempts: Attempts = None,
    temperature: Temperature = None,
    top_p: Annotated[
        float | None, Option(help="Nucleus sampling: the probability mass kept.")
    ] = None,
    seed: Seed = None,
    batch: Annotated[int | None, Option(help="Rollouts in progress at once.")] = None,
    allow_leaks: Annotated[
        bool | None, Option("--allow-leaks", help="Run tasks whose answer the agent can read.")
    ] = None,
    allow_overlap: Annotated[
        bool | None, Option("--allow-overlap", help="Run tasks that the adapter was trained on.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model: a local one with or without an adapter, or one behind a server."""
    flags = dict(locals())
    from fixloop.data_gen.sets.packaged import open_tasks
    from fixloop.eval.evaluate import evaluate
    from fixloop.eval.stats.summary import summarise

    choice, settings, episode = settings_of(flags)
    summary = summarise(evaluate(open_tasks(tasks), choice, output, settings, episode))
    emit(as_json, summary.model_dump(), describe([summary]))
