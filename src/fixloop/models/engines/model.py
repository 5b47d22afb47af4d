"""A local model that an engine decodes. Its prompts, limits and parser are the local model's."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from fixloop.config.eval import Calls, Decoding, EngineName, EvalSettings, Precision
from fixloop.console.progress import say
from fixloop.errors import BadInput, MachineFault
from fixloop.models.engines.engine import Engine, Serving
from fixloop.models.engines.llama_cpp import LlamaCpp
from fixloop.models.engines.parity import PLACES, QUESTION, require_parity
from fixloop.models.engines.server import serving
from fixloop.models.engines.vllm import Vllm
from fixloop.models.local.base_cache import BaseModelCache
from fixloop.models.local.cache import KVCache
from fixloop.models.local.loading import free_memory
from fixloop.models.local.model import LocalModel
from fixloop.models.local.reference import log_probabilities
from fixloop.storage.scratch import scratch
from fixloop.storage.store import digest

_ENGINES: dict[EngineName, Callable[[Serving], Engine]] = {"vllm": Vllm, "llama.cpp": LlamaCpp}


class EngineModel(LocalModel):
    def __init__(
        self,
        name: EngineName,
        folder: Path,
        revision: str,
        adapter: Path | None,
        settings: Decoding,
        calls: Calls | None = None,
        base_cache: BaseModelCache | None = None,
    ) -> None:
        self._name, self._revision, self.most_episodes = name, revision, None
        # A model's own context can need more memory than its weights do.
        self._whole_context = settings.context_tokens is not None
        super().__init__(folder, adapter, settings, calls, base_cache)

    def _load(
        self,
        folder: Path,
        adapter: Path | None,
        precision: Precision,
        base_cache: BaseModelCache | None,
    ) -> None:
        name, settings = self._name, self.settings
        if not (context := settings.context_tokens):
            raise BadInput(f"{folder} states no context length. Give --context-tokens.")
        batch = settings.batch if isinstance(settings, EvalSettings) else 1
        stops = {token: self.chat.decode([token]) for token in sorted(self.stop_tokens)}
        terms = adapter, precision, context, batch, stops, self._whole_context
        self._engine = _ENGINES[name](Serving(folder, self._revision, self.config, *terms))
        if base_cache:  # An earlier run may have used the built-in decoder.
            base_cache.clear()
        question, scores = self.chat.question(*QUESTION)[: context - 1], None
        if adapter or precision == "nf4":
            scores = log_probabilities(folder, adapter, precision == "nf4", question, PLACES)
        with ExitStack() as stack:
            launch = self._engine.launch(stack.enter_context(scratch()))
            free_memory()  # Or that model, or a finished trainer, could still hold the GPU.
            say(f"Starting {name}.")
            self._server = stack.enter_context(serving(launch))
            self._about = self._engine.about(self._server)
            self.precision = self._about["precision"]
            if scores:
                likeliest = partial(self._engine.likeliest, self._server)
                require_parity(name, likeliest, question, *scores)
            self._running = stack.pop_all()

    def about(self) -> dict[str, Any]:
        return super().about() | self._about

    def _complete(
        self, cache: KVCache, prompt: Sequence[int], most: int, seed: int, sampling: Decoding
    ) -> list[int]:
        written: list[int] = []
        # A server may stop at a token of its own choice, or at an end token's name as text.
        while left := most - len(written):
            so_far = [*prompt, *written]
            own_seed = int(digest(str(seed), str(len(so_far))), 16) % 2**31
            if not (new := self._engine.write(self._server, so_far, left, own_seed, sampling)):
                raise MachineFault(f"{self._server.name} wrote nothing.")
            for token in new[:left]:
                written.append(token)
                if token in self.stop_tokens:
                    return written
        return written

    def close(self) -> None:
        self._running.close()
