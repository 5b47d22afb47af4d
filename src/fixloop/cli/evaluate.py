"""The command that scores a model."""

import typer

from fixloop.cli.compare import describe
from fixloop.cli.flags import (
    Adapter,
    AllowLeaks,
    AllowOverlap,
    AsJson,
    Attempts,
    BaseUrl,
    Batch,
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
    Output,
    Precision,
    Protocol,
    Resamples,
    Samples,
    Seed,
    Style,
    Suspects,
    Tasks,
    Temperature,
    Tools,
    TopP,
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
    samples: Samples = None,
    attempts: Attempts = None,
    resamples: Resamples = None,
    temperature: Temperature = None,
    top_p: TopP = None,
    seed: Seed = None,
    batch: Batch = None,
    allow_leaks: AllowLeaks = None,
    allow_overlap: AllowOverlap = None,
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
