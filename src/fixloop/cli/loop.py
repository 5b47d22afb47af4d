"""The commands for the whole loop."""

from typing import Annotated

import typer
from typer import Argument, Option

from fixloop.cli.compare import show_comparison
from fixloop.cli.flags import AsJson, Engine, Output

app = typer.Typer()


@app.command()
def demo(output: Output, as_json: AsJson = False) -> None:
    """Run the whole loop on the sample libraries, with a 135M model."""
    run("demo", output, as_json=as_json)


@app.command()
def run(
    recipe: Annotated[str, Argument(help="A TOML file, or a packaged recipe's name.")],
    output: Output,
    swaps: Annotated[
        list[str] | None, Option("--seat", help="Swap a policy's model: NAME=MODEL[@URL].")
    ] = None,
    keys: Annotated[
        list[str] | None, Option("--set", help="Change a key of the recipe: eval.samples=4.")
    ] = None,
    engine: Engine = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole loop from a recipe, skipping what is already done."""
    from fixloop import pipeline
    from fixloop.config import layout, load_recipe
    from fixloop.config.changes import changed

    keys = [*(keys or ()), *([f"eval.engine={engine}"] if engine else ())]
    chosen = changed(load_recipe(recipe), swaps or (), keys)
    outcome = pipeline.run(chosen, output)
    show_comparison(outcome, output / layout.REPORT, as_json, choices=outcome.describe())
