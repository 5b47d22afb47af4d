"""The commands that make trajectories, and those that use a data folder."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from fixloop.cli.flags import (
    Adapter,
    AsJson,
    BaseUrl,
    Calls,
    ContextTokens,
    Engine,
    KeyEnv,
    MaxTurns,
    Output,
    Style,
    Suspects,
    Tasks,
    Tools,
    TurnTokens,
    ViewLines,
    given,
    refuse_two_servers,
)
from fixloop.cli.output import emit
from fixloop.errors import BadInput

app = typer.Typer()
data_app = typer.Typer(help="Check or export a folder of trajectories.", no_args_is_help=True)
app.add_typer(data_app, name="data")

Data = Annotated[Path, Argument(help="A folder that `generate` wrote.")]
_FOR_A_MODEL = ["correct", "hints", "adapter", "base_url", "key_env", "calls", "style"]
_FOR_A_MODEL += ["temperature", "turn_tokens", "context_tokens", "batch", "engine"]


@app.command()
def generate(
    tasks: Tasks,
    output: Output,
    recipe: Annotated[str | None, Option(help="Take the defaults from this recipe.")] = None,
    episodes: Annotated[int | None, Option(help="Rollouts for each task.")] = None,
    perfect: Annotated[bool | None, Option("--perfect", help="Inject no errors.")] = None,
    share: Annotated[
        list[str] | None, Option(help="An injected error's share of episodes, as in wrong_fix=0.4.")
    ] = None,
    per_task: Annotated[int | None, Option(help="Most trajectories kept of a task.")] = None,
    max_tokens: Annotated[int | None, Option(help="Most tokens in one trajectory.")] = None,
    token_budget: Annotated[int | None, Option(help="Most tokens in all that are kept.")] = None,
    tokenizer: Annotated[str | None, Option(help="Count this model's tokens.")] = None,
    thoughts: Annotated[
        str | None, Option(help="The guided teacher's: explained (the default) or terse.")
    ] = None,
    drills: Annotated[
        list[str] | None,
        Option("--drill", help="Also cut drills of this kind: locate, repair, reproduce, recover."),
    ] = None,
    seed: int | None = None,
    protocol: Annotated[str | None, Option(help="tfd (the default), react or bash.")] = None,
    tools: Tools = None,
    max_turns: MaxTurns = None,
    view_lines: ViewLines = None,
    suspects: Suspects = None,
    model: Annotated[str | None, Option(help="A model to use as the teacher.")] = None,
    correct: Annotated[
        bool, Option("--correct", help="The model is a student: take over at its first mistake.")
    ] = False,
    hints: Annotated[int | None, Option(help="The strongest hint for a model: 0 to 3.")] = None,
    adapter: Adapter = None,
    base_url: BaseUrl = None,
    key_env: KeyEnv = None,
    calls: Calls = None,
    style: Style = None,
    engine: Engine = None,
    temperature: Annotated[float | None, Option(help="For --model. Default: 0.7.")] = None,
    turn_tokens: TurnTokens = None,
    context_tokens: ContextTokens = None,
    batch: Annotated[int | None, Option(help="Tasks that --model runs at once.")] = None,
    as_json: AsJson = False,
) -> None:
    """Roll out a teacher on each task, and keep the trajectories that are fit to train on."""
    flags = dict(locals())
    from fixloop import pipeline
    from fixloop.config import (
        EpisodeSettings,
        EvalSettings,
        GenerateSettings,
        from_flags,
        load_recipe,
    )
    from fixloop.config.eval import ModelChoice

    _check_teacher_flags(flags)
    refuse_two_servers(flags)
    options = given(GenerateSettings, flags) | given(EpisodeSettings, flags)
    result = pipeline.generate(
        tasks,
        output,
        options | {"recovery": _shares(share or [])},
        load_recipe(recipe) if recipe else None,
        model=None if model is None else from_flags(ModelChoice, **given(ModelChoice, flags)),
        sampling=given(EvalSettings, flags),
        correct=correct,
    )
    emit(as_json, result.model_dump(), result.describe())


def _check_teacher_flags(flags: dict[str, Any]) -> None:
    """Refuses any flag that the chosen teacher would ignore."""
    if flags["model"] is None:
        ignored, why = _FOR_A_MODEL, "needs --model"
    else:
        ignored = ["perfect", "share", *(["hints"] if flags["correct"] else ["thoughts"])]
        why = f"does not go with {'--correct' if flags['correct'] else '--model'}"
    for name in ignored:
        if flags[name] is not None and flags[name] is not False:
            raise BadInput(f"--{name.replace('_', '-')} {why}.")


def _shares(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise BadInput(f"--share {pair} has no value. Write it like wrong_fix=0.4.")
    return dict(pair.split("=", 1) for pair in pairs)


@data_app.command()
def replay(
    data: Data,
    tasks: Tasks,
    every: Annotated[int, Option(min=1, help="Replay one trajectory in this many.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Run the stored calls again, and confirm their observations. Exits 1 if any differs."""
    from fixloop.data_gen.dataset.replay import replay
    from fixloop.data_gen.sets.packaged import open_tasks

    result = replay(data, open_tasks(tasks), every)
    emit(as_json, result.model_dump(), result.describe())
    raise typer.Exit(1 if result.mismatches else 0)


@data_app.command()
def export(
    data: Data,
    output: Output,
    form: Annotated[Literal["atif"], Option("--format", help="Harbor's format.")] = "atif",
    as_json: AsJson = False,
) -> None:
    """Write each trajectory as a file in another format."""
    from fixloop.data_gen.dataset.atif import export_atif

    count = export_atif(data, output)
    said = f"Wrote {count} trajectories to {output / 'trajectories'}."
    emit(as_json, {"trajectories": count, "format": form}, said)
