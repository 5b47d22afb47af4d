"""The commands that size and run training."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from fixloop.cli.flags import AsJson, MaxTurns, Output, Protocol, Suspects, Tools, ViewLines
from fixloop.cli.output import emit
from fixloop.errors import BadInput

if TYPE_CHECKING:
    from fixloop.config import TrainSettings

app = typer.Typer()

_DATA = (
    "Folders that `generate` wrote, files or folders of trajectories, or Hub data sets. "
    "Add :SPLIT or :SUBSET/SPLIT to choose a part. For GRPO, a task set."
)
Recipe = Annotated[str | None, Option(help="A TOML file or a packaged name. Flags override it.")]
Model = Annotated[str | None, Option(help="A Hugging Face name, or a folder.")]
MaxSteps = Annotated[int | None, Option(help="Exactly this many steps, in place of --epochs.")]
Accumulate = Annotated[int | None, Option(help="Trajectories, pairs or rollouts in a step.")]
MaxTokens = Annotated[int | None, Option(help="The longest sequence to train on.")]
TooLong = Annotated[str | None, Option(help="drop (the default), or split at a turn.")]
Calls = Annotated[str | None, Option(help="auto (the default), native, text or xml.")]
KeepFailed = Annotated[
    bool | None, Option("--keep-failed", help="Train on rows marked as failed, too.")
]
SkipBadRows = Annotated[
    bool | None, Option("--skip-bad-rows", help="Count invalid rows, and go on.")
]
HeldOut = Annotated[float | None, Option(help="The share of tasks held out to measure loss.")]
Memory = Annotated[float | None, Option(help="GiB that a process may use, if not all there is.")]
Method = Annotated[str | None, Option(help="sft (the default), dpo or grpo.")]
Start = Annotated[Path | None, Option("--from", help="Go on from this adapter, and not the base.")]
TargetModules = Annotated[
    list[str] | None, Option(help="Layers to adapt, as in q_proj,v_proj. Default: all.")
]
Precision = Annotated[
    str | None, Option(help="The base: nf4 for QLoRA (the default), or full for unquantised LoRA.")
]
GroupSize = Annotated[int | None, Option(help="GRPO: rollouts of a task that are compared.")]
Batch = Annotated[int | None, Option(help="GRPO: rollouts under way at once.")]


@app.command()
def train(
    context: typer.Context,
    data: Annotated[list[str], Argument(help=_DATA)],
    output: Output,
    model: Model = None,
    recipe: Recipe = None,
    method: Method = None,
    start: Start = None,
    max_steps: MaxSteps = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    schedule: Annotated[
        str | None, Option(help="linear (the default), cosine or constant.")
    ] = None,
    warmup: Annotated[float | None, Option(help="The share of steps that warm up.")] = None,
    rank: int | None = None,
    alpha: int | None = None,
    dropout: float | None = None,
    target_modules: TargetModules = None,
    precision: Precision = None,
    accumulate: Accumulate = None,
    max_tokens: MaxTokens = None,
    too_long: TooLong = None,
    calls: Calls = None,
    keep_failed: KeepFailed = None,
    skip_bad_rows: SkipBadRows = None,
    seed: int | None = None,
    held_out: HeldOut = None,
    held_out_every: Annotated[int | None, Option(help="Steps between held-out losses.")] = None,
    memory: Memory = None,
    checkpoint_seconds: Annotated[float | None, Option(help="Time between checkpoints.")] = None,
    report_to: Annotated[
        list[str] | None, Option(help="A tracker, such as tensorboard or wandb.")
    ] = None,
    keep_checkpoints: Annotated[int | None, Option(help="Earlier adapters to keep.")] = None,
    beta: Annotated[float | None, Option(help="DPO: the pull of the reference.")] = None,
    temperature: Annotated[float | None, Option(help="GRPO: for sampling.")] = None,
    turn_tokens: Annotated[int | None, Option(help="GRPO: tokens in one turn.")] = None,
    protocol: Protocol = None,
    tools: Tools = None,
    max_turns: MaxTurns = None,
    view_lines: ViewLines = None,
    suspects: Suspects = None,
    group_size: GroupSize = None,
    batch: Batch = None,
    as_json: AsJson = False,
) -> None:
    """Tune a model by SFT, DPO or GRPO, on a CUDA GPU if there is one."""
    model, settings = choose(recipe, model, context.params)
    from fixloop.config import EpisodeSettings, from_flags, load_recipe
    from fixloop.train.processes import is_first
    from fixloop.training import EPISODE_KEYS, check_episode, train

    rules = {key: context.params[key] for key in EPISODE_KEYS if context.params[key] is not None}
    check_episode(rules, settings)
    episode = from_flags(EpisodeSettings, load_recipe(recipe).episode if recipe else None, **rules)
    result = train(data, model, output, settings, start, episode)
    if is_first():
        emit(as_json, result.model_dump(), f"{result.describe()}\nAdapter: {output}")


@app.command()
def plan(
    context: typer.Context,
    data: Annotated[list[str] | None, Argument(help=f"{_DATA} Optional.")] = None,
    model: Model = None,
    recipe: Recipe = None,
    method: Method = None,
    start: Start = None,
    gpu_memory: Annotated[
        float | None, Option(min=1, max=4096, help="GiB of a card, in place of this device.")
    ] = None,
    max_steps: MaxSteps = None,
    epochs: int | None = None,
    rank: int | None = None,
    alpha: int | None = None,
    dropout: float | None = None,
    target_modules: TargetModules = None,
    precision: Precision = None,
    accumulate: Accumulate = None,
    max_tokens: MaxTokens = None,
    too_long: TooLong = None,
    calls: Calls = None,
    keep_failed: KeepFailed = None,
    skip_bad_rows: SkipBadRows = None,
    seed: int | None = None,
    held_out: HeldOut = None,
    memory: Memory = None,
    group_size: GroupSize = None,
    batch: Batch = None,
    keys: Annotated[
        list[str] | None, Option("--set", help="Change a key of the recipe: train.rank=8.")
    ] = None,
    trial: Annotated[
        bool, Option("--trial", help="Time the model here, to estimate the recipe's hours.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Say whether a recipe fits a device, without downloading weights. Exits 1 if it does not.

    With data or any of `train`'s flags, it sizes that one training run.
    """
    from fixloop import training
    from fixloop.config import load_recipe
    from fixloop.config.changes import changed

    given = {name for name, value in context.params.items() if value not in (None, (), [])}
    if recipe and given <= {"recipe", "gpu_memory", "keys", "trial", "as_json"}:
        whole = changed(load_recipe(recipe), keys=keys or ())
        result = training.plan_recipe(whole, gpu_memory, trial)
    elif keys or trial:
        raise BadInput("--set and --trial are for a --recipe, without data or `train`'s flags.")
    else:
        model, settings = choose(recipe, model, context.params)
        result = training.plan(data or (), model, settings, start, gpu_memory)
    emit(as_json, result.model_dump(), result.describe())
    raise typer.Exit(0 if result.fits else 1)


def choose(
    name: str | None, model: str | None, params: dict[str, Any]
) -> tuple[str, "TrainSettings"]:
    """The model and the settings: flags, over the recipe, over the defaults."""
    from fixloop.config import TrainSettings, from_flags, load_recipe
    from fixloop.train.parent import Parent

    recipe = load_recipe(name) if name else None
    model = model or (recipe.model if recipe else None)
    if not model and params.get("start"):
        model = Parent.open(Path(params["start"])).model
    if not model:
        raise BadInput("Name the model to tune, with --model or --recipe.")
    flags = {key: params[key] for key in TrainSettings.model_fields if params.get(key, ()) != ()}
    if targets := flags.get("target_modules"):
        flags["target_modules"] = [part.strip() for part in ",".join(targets).split(",")]
    base = recipe.for_method(flags.get("method") or recipe.train.method) if recipe else None
    settings = from_flags(TrainSettings, base, **flags)
    if flags.get("epochs") and not flags.get("max_steps"):  # --epochs beats a recipe's max_steps.
        settings = settings.model_copy(update={"max_steps": None})
    return model, settings
