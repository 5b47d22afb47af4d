"""Opens a local or served model, which provides policies for rollouts and plain answers."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from fixloop.agent.policy import ModelPolicy
from fixloop.agent.trajectory import Message
from fixloop.config import EpisodeSettings
from fixloop.config.eval import Decoding, EvalSettings, ModelChoice, address
from fixloop.config.reading import validated
from fixloop.console.progress import say
from fixloop.errors import BadInput
from fixloop.models.engines.choice import chosen_engine, require_installed
from fixloop.models.identity import adapter_digest, base_for, locate_model
from fixloop.models.local.base_cache import BaseModelCache
from fixloop.models.local.precision import recorded_precision
from fixloop.models.served.model import ServedModel, style_of
from fixloop.storage.store import MANIFEST, Manifest, digest, open_input
from fixloop.storage.textfiles import read_text

_LEARNED = ("protocol", "tools", "view_lines", "suspects")
"""The episode settings that shape a model's training data. Budgets do not."""
_IN_A_CARD = re.compile(r'^\| `episode\.(\w+)` \| `"?(\w+)"?` \|$', re.MULTILINE)


class ContextTooSmall(BadInput):
    """The first turn of an episode does not fit the model's context."""


class Model(Protocol):
    """A local or served model. Thread-safe; a local one batches concurrent requests."""

    most_episodes: int | None
    """How many episodes its GPU has room for at once, if it sizes that itself."""

    def policy(self, seed: int = 0) -> ModelPolicy:
        """Returns a policy for one rollout, under any protocol."""
        ...

    def answer(self, instructions: str, question: str, seed: int = 0) -> str | None:
        """The reply, or None if the question does not fit the context."""
        ...

    def check(self, messages: Sequence[Message]) -> None:
        """Raises if the model cannot take this first turn, or if its adapter has no effect."""
        ...

    def about(self) -> dict[str, Any]:
        """Metadata on how the model was run, for the run's record."""
        ...


def batch_of(model: Model, wanted: int) -> int:
    """The episodes to run at once: `wanted`, or as many as the model's GPU has room for."""
    if model.most_episodes and model.most_episodes < wanted:
        say(f"The GPU has room for {model.most_episodes} episodes at once, not {wanted}.")
        return model.most_episodes
    return wanted


def identify(choice: ModelChoice) -> dict[str, Any]:
    """The model's identity, as output folders store it.

    It holds no secret, and loads no weights.
    """
    if choice.base_url:
        style = style_of(choice)
        served = {"server": address(choice.base_url), "calls": style.calls}
        served |= {"style": digest(style.model_dump_json())}
        return {"model": choice.model, "adapter": choice.adapter, **served}
    adapter = Path(choice.adapter) if choice.adapter else None
    tuning = adapter and adapter_digest(adapter)
    _, revision = locate_model(base_for(choice.model, adapter))
    is_ours = adapter and (adapter / MANIFEST).exists()
    if adapter and is_ours and open_input(adapter, "adapter").settings["model"] != revision:
        raise BadInput(f"The adapter {adapter} was trained on other weights than {choice.model}'s.")
    return {"model": revision, "adapter": tuning, "calls": choice.calls}


def settled(
    choice: ModelChoice, settings: EvalSettings, begun: dict[str, Any]
) -> tuple[dict[str, Any], EvalSettings]:
    """A local model's precision and engine: as an output stores them, and as settings."""
    stored, engine = recorded_precision(choice, settings, begun), chosen_engine(settings, begun)
    if not begun:  # Or the output would be begun, and bound to an engine that is missing.
        require_installed(engine)
    stored |= {} if engine == "builtin" else {"engine": engine}
    return stored, settings.model_copy(update={"precision": stored["weights"], "engine": engine})


def tuning_of(choice: ModelChoice) -> Path | None:
    """The adapter or export that makes this a tuned model, if it is a folder on this machine."""
    if choice.base_url:
        return Path(choice.style) if choice.style else None
    if choice.adapter:
        return Path(choice.adapter)
    return Path(choice.model) if Path(choice.model, MANIFEST).is_file() else None


def as_trained(
    episode: EpisodeSettings, choice: ModelChoice, keys: Sequence[str] = _LEARNED
) -> EpisodeSettings:
    """Fills the settings that `episode` leaves unset with those that it was trained under."""
    if not (folder := tuning_of(choice)):
        return episode
    stored, given = _trained_under(folder), episode.model_dump(exclude_unset=True)
    learned = {key: stored[key] for key in keys if key in stored}
    for key, value in learned.items():
        if str(given.get(key, value)) != str(value):
            say(f"{folder} was trained with {key} {value}, and runs with {given[key]}, as asked.")
    return validated(EpisodeSettings, learned | given, str(folder))


def episode_of(adapter: Manifest) -> dict[str, Any]:
    """The episode settings of an adapter's data folders or, if it had none, its toolset alone."""
    tools = (adapter.result or {}).get("tools", "compact")
    return adapter.settings.get("episode") or {"tools": tools}


def _trained_under(folder: Path) -> dict[str, Any]:
    with suppress(BadInput):  # Another kind of folder, or not fixloop's.
        return episode_of(open_input(folder, "adapter"))
    with suppress(BadInput):
        result = open_input(folder, "export").result or {}
        if "episode" in result:
            return result["episode"] or {"tools": "compact"}
        # An earlier export.
        return {"tools": "compact", **dict(_IN_A_CARD.findall(read_text(folder / "README.md")))}
    return {}


@contextmanager
def open_model(
    choice: ModelChoice, decoding: Decoding, base_cache: BaseModelCache | None = None
) -> Iterator[Model]:
    if choice.base_url:
        with closing(ServedModel(choice, decoding)) as served:
            yield served
        return
    require_installed(engine := chosen_engine(decoding))
    adapter = Path(choice.adapter) if choice.adapter else None
    weights, revision = locate_model(base_for(choice.model, adapter))
    from fixloop.models.local.model import LocalModel

    if engine == "builtin":
        local = LocalModel(weights, adapter, decoding, choice.calls, base_cache)
    else:
        from fixloop.models.engines.model import EngineModel

        local = EngineModel(engine, weights, revision, adapter, decoding, choice.calls, base_cache)
    with closing(local):
        yield local
