"""Chooses a model's decoder: the batched one if it is exact for the model, or else `generate`."""

import threading
from collections.abc import Collection, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from fixloop.console.progress import say
from fixloop.errors import MachineFault, out_of_memory
from fixloop.models.local import attention
from fixloop.models.local.cache import KVCache
from fixloop.models.local.decoder import NO_MEMORY, Decoder
from fixloop.models.local.linears import pack_linears
from fixloop.models.local.parity import obstacle
from fixloop.models.local.sampling import GREEDY, Sampler


def open_decoder(model: Any, stop_tokens: Collection[int]) -> "Decoder | PlainDecoder":
    """Returns the decoder for a model. The decoder then owns the model, and may modify it."""
    model.eval()
    if reason := obstacle(model.config):
        say(
            f"This {model.config.model_type} model decodes one turn at a time, as {reason}. "
            "--engine vllm or llama.cpp batches it."
        )
        return PlainDecoder(model, stop_tokens)
    model.set_attn_implementation(attention.NAME)
    pack_linears(model)
    return Decoder(model, stop_tokens)


class PlainDecoder:
    """The fallback for any architecture: one `generate` call per turn, on the whole history."""

    def __init__(self, model: Any, stop_tokens: Collection[int]) -> None:
        # A checkpoint's own defaults, such as a repetition penalty, would change what is written.
        model.generation_config = transformers.GenerationConfig(
            eos_token_id=sorted(stop_tokens) or None, pad_token_id=min(stop_tokens, default=0)
        )
        self._model, self._lock, self._closed = model, threading.Lock(), False

    def complete(
        self, cache: KVCache, prompt: Sequence[int], most: int, sampler: Sampler = GREEDY
    ) -> list[int]:
        def choose(tokens: Tensor, scores: Tensor) -> Tensor:
            scores[0, sampler.pick(scores[0], tokens.shape[1])] = torch.inf
            return scores

        tokens = torch.tensor([prompt], device=self._model.device)
        with self._lock:
            if self._closed:
                raise MachineFault("The model has been closed.")
            try:
                output = self._model.generate(
                    tokens,
                    attention_mask=torch.ones_like(tokens),
                    max_new_tokens=most,
                    logits_processor=[choose] if sampler.temperature else [],
                )
            except (RuntimeError, MemoryError) as error:
                if not out_of_memory(error):
                    raise
                raise MachineFault(NO_MEMORY.format(tokens=len(prompt))) from None
        return list(output[0, len(prompt) :].tolist())

    def close(self) -> None:
        self._closed = True
