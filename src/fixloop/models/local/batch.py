"""Sizes the batch of a model on a GPU, from the memory that its weights leave for KV caches."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import torch

from fixloop.models.local.cache import REWIND

USUAL_EPISODE = 16_384
"""The tokens that each episode of a batch gets room for. With longer ones, the batch shrinks."""
PASS_MEMORY = 3 * 2**29
"""A forward pass's own bytes: a dequantised matrix, activations, masks and logits."""


class CachedLayer(NamedTuple):
    width: int
    """The numbers in one token's keys and values."""
    window: float


def cached_layers(model: Any) -> tuple[CachedLayer, ...]:
    """The attention layers of a model, which may be on the meta device."""
    text = model.config.get_text_config()
    window, kinds = getattr(text, "sliding_window", None) or inf, getattr(text, "layer_types", None)
    return tuple(
        CachedLayer(
            2 * part.o_proj.in_features // getattr(part, "num_key_value_groups", 1),
            window if not kinds or "sliding" in kinds[part.layer_idx] else inf,
        )
        for part in model.get_decoder().modules()
        if hasattr(part, "o_proj") and hasattr(part, "layer_idx")
    )


def cache_bytes(layers: Sequence[CachedLayer], tokens: int, dtype: torch.dtype) -> int:
    """The bytes of one episode's KV cache."""
    return dtype.itemsize * int(sum(width * min(tokens, span + REWIND) for width, span in layers))


def episodes_within(
    room: float, layers: Sequence[CachedLayer], context: int | None, dtype: torch.dtype
) -> int:
    """How many usual episodes `room` bytes hold, beside a pass and the shared prompt."""
    cache = cache_bytes(layers, min(context or USUAL_EPISODE, USUAL_EPISODE), dtype)
    return max(int((room - PASS_MEMORY) // max(cache, 1)) - 1, 1)


def most_episodes(model: Any, context: int | None) -> int | None:
    """How many episodes the GPU has room for now. None on a CPU."""
    if not next(model.parameters()).is_cuda:
        return None
    unused = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    room = torch.cuda.mem_get_info()[0] + unused
    return episodes_within(room, cached_layers(model), context, model.dtype)
