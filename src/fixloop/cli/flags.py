"""The flags that several commands take, and the settings that they make."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fixloop.errors import BadInput

if TYPE_CHECKING:
    from fixloop.config import EpisodeSettings, EvalSettings
    from fixloop.config.eval import ModelChoice
    from fixloop.storage.store import Record

Output = Annotated[Path, Option("--output", "-o", help="Where to write.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Tasks = Annotated[str, Argument(help="A task set's folder, or a name such as bench50.")]
OneRun = Annotated[Path, Argument(help="A folder that `eval` or `grade` wrote.")]
Protocol = Annotated[str | None, Option(help="tfd, react or bash. Default: the adapter's, or tfd.")]
Tools = Annotated[
    str | None, Option(help="The toolset: full or compact. Default: the adapter's, or full.")
]
MaxTurns = Annotated[int | None, Option(help="Turns in an episode.")]
ViewLines = Annotated[int | None, Option(help="Lines in one view of a file.")]
Suspects = Annotated[
    bool | None,
    Option(help="List suspect functions after a failing reproducer. By default, with full tools."),
]

Model = Annotated[str | None, Option(help="A Hugging Face name, a folder, or a server's model.")]
Adapter = Annotated[str | None, Option(help="A PEFT folder, or its name on the server.")]
BaseUrl = Annotated[str | None, Option(help="An OpenAI-compatible server, such as .../v1.")]
KeyEnv = Annotated[
    str | None,
    Option(help="The variable with the server's key. Default: OPENAI_API_KEY, for OpenAI alone."),
]
Calls = Annotated[str | None, Option(help="native, or text or xml for calls in the turn's text.")]
Style = Annotated[str | None, Option(help="Prompt a server as this adapter or export was trained.")]
Precision = Annotated[
    str | None,
    Option(help="nf4 or full. Default: nf4 under an adapter, or else full if that fits the GPU."),
]
Engine = Annotated[
    str | None,
    Option(help="What decodes a local model: builtin (the default), vllm or llama.cpp."),
]
FromRecipe = Annotated[
    str | None, Option("--recipe", help="Take the model and the defaults from this recipe.")
]
MaxTokens = Annotated[int | None, Option(help="Tokens that the agent may write in an episode.")]
MaxSeconds = Annotated[float | None, Option(help="Seconds for an episode, tools included.")]
TurnTokens = Annotated[int | None, Option(help="Tokens in one turn. Default: up to 8192.")]
ContextTokens = Annotated[
    int | None, Option(help="Tokens in the context. Default: the model's own length.")
]
Temperature = Annotated[
    float | None, Option(help="0 is greedy. Default: 0, or 0.7 with --attempts.")
]
Attempts = Annotated[
    int | None, Option(help="Episodes from which one patch is chosen, by visible evidence.")
]
Resamples = Annotated[
    int | None, Option(help="Times in an episode to sample a turn again, if it repeats a call.")
]
Seed = Annotated[int | None, Option(help="The random seed for sampling.")]
Samples = Annotated[int | None, Option(help="Episodes for each task.")]
TopP = Annotated[float | None, Option(help="Nucleus sampling: the probability mass kept.")]
Batch = Annotated[int | None, Option(help="Rollouts in progress at once.")]
AllowLeaks = Annotated[
    bool | None, Option("--allow-leaks", help="Run tasks whose answer the agent can read.")
]
AllowOverlap = Annotated[
    bool | None, Option("--allow-overlap", help="Run tasks that the adapter was trained on.")
]
Example = Annotated[
    bool | None, Option("--example/--no-example", help="Show a few-shot example before the issue.")
]


def given(kind: type["Record"], flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, among those named after a field of `kind`."""
    return {name: flags[name] for name in kind.model_fields if flags.get(name) is not None}


def refuse_two_servers(flags: dict[str, Any]) -> None:
    if flags.get("engine") and flags.get("base_url"):
        raise BadInput("--engine is for a local model, and --base-url names a server. Give one.")


def settings_of(flags: dict[str, Any]) -> tuple["ModelChoice", "EvalSettings", "EpisodeSettings"]:
    """The model and its settings. Flags override the recipe, which overrides the adapter's own."""
    from fixloop.config import EpisodeSettings, EvalSettings, from_flags, load_recipe
    from fixloop.config.eval import ModelChoice
    from fixloop.models.factory import as_trained

    refuse_two_servers(flags)
    recipe = load_recipe(flags["recipe"]) if flags["recipe"] else None
    if not (model := flags["model"] or (recipe and recipe.model)):
        raise BadInput("Name a model with --model, or a recipe with --recipe.")
    choice = from_flags(ModelChoice, **given(ModelChoice, flags) | {"model": model})
    base, rules = (recipe.eval, recipe.episode) if recipe else (None, None)
    settings = from_flags(EvalSettings, base, **given(EvalSettings, flags))
    episode = from_flags(EpisodeSettings, rules, **given(EpisodeSettings, flags))
    return choice, settings, as_trained(episode, choice)
