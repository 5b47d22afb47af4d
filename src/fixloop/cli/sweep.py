"""The command that chooses among an adapter's checkpoints."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fixloop.cli import flags
from fixloop.cli.compare import show_comparison

app = typer.Typer()


@app.command()
def sweep(
    tasks: flags.Tasks,
    adapter: Annotated[str, Argument(help="A folder that `train` wrote.")],
    output: flags.Output,
    model: Annotated[str | None, Option(help="The base. Default: the adapter's.")] = None,
    calls: flags.Calls = None,
    precision: flags.Precision = None,
    engine: flags.Engine = None,
    recipe: flags.FromRecipe = None,
    protocol: flags.Protocol = None,
    example: flags.Example = None,
    tools: flags.Tools = None,
    max_turns: flags.MaxTurns = None,
    max_tokens: flags.MaxTokens = None,
    max_seconds: flags.MaxSeconds = None,
    view_lines: flags.ViewLines = None,
    suspects: flags.Suspects = None,
    turn_tokens: flags.TurnTokens = None,
    context_tokens: flags.ContextTokens = None,
    samples: flags.Samples = None,
    attempts: flags.Attempts = None,
    resamples: flags.Resamples = None,
    temperature: flags.Temperature = None,
    top_p: flags.TopP = None,
    seed: flags.Seed = None,
    batch: flags.Batch = None,
    allow_leaks: flags.AllowLeaks = None,
    allow_overlap: flags.AllowOverlap = None,
    as_json: flags.AsJson = False,
) -> None:
    """Score the base and each kept checkpoint of an adapter, and name the best."""
    given = dict(locals())
    from fixloop.config import layout
    from fixloop.data_gen.sets.packaged import open_tasks
    from fixloop.sweep import sweep
    from fixloop.train.parent import Parent

    if not (model or recipe):
        given["model"] = Parent.open(Path(adapter)).model
    choice, settings, episode = flags.settings_of(given)
    swept = sweep(open_tasks(tasks), choice, output, settings, episode)
    show_comparison(swept, output / layout.REPORT, as_json, choices=[swept.verdict])
