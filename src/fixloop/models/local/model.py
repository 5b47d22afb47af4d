"""A local model, with or without an adapter, as a policy or as a reviewer."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fixloop.agent.policy import Action, ContextFull, ModelPolicy
from fixloop.agent.trajectory import Message
from fixloop.config.eval import Calls, Decoding, Precision
from fixloop.models.chat import Chat, Style
from fixloop.models.factory import ContextTooSmall
from fixloop.models.local.adapters import adapted
from fixloop.models.local.base_cache import BaseModelCache
from fixloop.models.local.batch import most_episodes
from fixloop.models.local.cache import KVCache
from fixloop.models.local.decoders import open_decoder
from fixloop.models.local.loading import load_tokenizer
from fixloop.models.local.precision import default_precision
from fixloop.models.local.reference import read_config
from fixloop.models.local.sampling import Sampler


class LocalModel:
    def __init__(
        self,
        folder: Path,
        adapter: Path | None,
        settings: Decoding,
        calls: Calls | None = None,
        base_cache: BaseModelCache | None = None,
    ) -> None:
        trained = Style.load(adapter or folder)
        calls = calls or (trained.calls if trained else "auto")
        self.chat = Chat(load_tokenizer(folder), calls=calls)
        self.config, longest, ends = read_config(folder)
        self.stop_tokens = {*self.chat.stop_tokens, *ends}
        context = min(filter(None, [settings.context_tokens, longest]), default=None)
        self.settings = settings.model_copy(update={"context_tokens": context})
        precision = settings.precision or default_precision(folder, adapter)
        self._load(folder, adapter, precision, base_cache)

    def _load(
        self,
        folder: Path,
        adapter: Path | None,
        precision: Precision,
        base_cache: BaseModelCache | None,
    ) -> None:
        model = adapted((base_cache or BaseModelCache()).base(folder, precision == "nf4"), adapter)
        self.decoder = open_decoder(model, self.stop_tokens)
        dtype = str(model.dtype).removeprefix("torch.")
        self.precision = f"{precision} weights, {dtype} on {model.device.type}"
        self.most_episodes = most_episodes(model, self.settings.context_tokens)

    def policy(self, seed: int = 0) -> ModelPolicy:
        return _Episode(self, seed)

    def check(self, messages: Sequence[Message]) -> None:
        """Raises if the first turn does not fit, so that this is not scored as a model failure."""
        if not self.settings.room(prompt := len(self.chat.prompt(messages))):
            needed = prompt + (self.settings.turn_tokens or 1)
            raise ContextTooSmall(
                f"A first turn needs a context of {needed} tokens, and there are "
                f"{self.settings.context_tokens}. Raise --context-tokens, or lower --turn-tokens."
            )

    def about(self) -> dict[str, Any]:
        versions = {name: version(name) for name in ("torch", "transformers", "bitsandbytes")}
        return {
            "precision": self.precision,
            "context": self.settings.context_tokens,
            "template": self.chat.digest,
            "calls": self.chat.calls,
            "versions": versions,
        }

    def answer(self, instructions: str, question: str, seed: int = 0) -> str | None:
        """The reply, or None if the question does not fit the context."""
        reply = self.write(KVCache(), self.chat.question(instructions, question), seed)
        return self.chat.decode(reply[0]) if reply else None

    def write(
        self, cache: KVCache, prompt: Sequence[int], seed: int = 0, draw: int = 0
    ) -> tuple[list[int], int] | None:
        """Generates a turn: its tokens without the end token, and its full length.

        Returns None if the context is full.
        """
        if not (limit := self.settings.room(len(prompt))):
            return None
        written = self._complete(cache, prompt, limit, seed + draw, self.settings.at_draw(draw))
        return [t for t in written if t not in self.stop_tokens], len(written)

    def _complete(
        self, cache: KVCache, prompt: Sequence[int], most: int, seed: int, sampling: Decoding
    ) -> list[int]:
        sampler = Sampler(sampling.temperature, sampling.top_p, seed)
        return self.decoder.complete(cache, prompt, most, sampler)

    def close(self) -> None:
        self.decoder.close()


class _Episode:
    def __init__(self, model: LocalModel, seed: int) -> None:
        self._model, self._cache, self._seed = model, KVCache(), seed

    def act(self, messages: Sequence[Message], draw: int = 0) -> Action | None:
        prompt = self._model.chat.prompt(messages)
        if (reply := self._model.write(self._cache, prompt, self._seed, draw)) is None:
            raise ContextFull
        written, tokens = reply
        cut_off = len(written) == tokens  # No end token came.
        if cut_off and tokens < self._model.settings.turn_limit:
            raise ContextFull
        thought, call = self._model.chat.read(written)
        return Action(thought, call, prompt_tokens=len(prompt), tokens=tokens, cut_off=cut_off)
