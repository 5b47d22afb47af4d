"""Attention for several episodes in one forward pass, each over its own KV cache.

The episodes' new tokens are laid end to end, so the matrix products are batched with no padding,
and no episode's cache is copied when another joins or leaves.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from fixloop.models.local.cache import KVCache, shared_length

NAME = "fixloop_episodes"
_ALIGNMENT = 16
"""On a GPU, attention copies a mask at each call unless its rows are aligned."""


class Pass:
    """What every layer of one forward pass shares."""

    def __init__(self, work: Sequence[tuple[KVCache, Sequence[int]]]) -> None:
        self.work = work
        self.counts = [len(new) for _, new in work]
        self._masks: dict[tuple[int, int, int | None, int], Tensor] = {}

    @cached_property
    def prefix(self) -> int:
        """How many cached tokens all the episodes begin with, if there are several."""
        texts = [cache.tokens for cache, _ in self.work]
        return shared_length(*texts) if len(texts) > 1 else 0

    def run(self, model: Any, scored: Sequence[int]) -> Tensor:
        """Runs the model, and returns the logits at the `scored` positions among the new tokens."""
        places = [len(cache.tokens) + at for cache, new in self.work for at in range(len(new))]
        tokens = [token for _, new in self.work for token in new]
        scores: Tensor = model(
            input_ids=torch.tensor([tokens], device=model.device),
            position_ids=torch.tensor([places], device=model.device),
            logits_to_keep=torch.tensor(scored, dtype=torch.long, device=model.device),
            use_cache=False,
            episodes=self,
        ).logits[0]
        for cache, new in self.work:
            cache.tokens += new
        return scores

    def mask(self, count: int, seen: int, window: int | None, share: int, like: Tensor) -> Tensor:
        """The attention mask for the last `count` of `seen` tokens, each with `share` rows."""
        if (key := (count, seen, window, share)) not in self._masks:
            hidden = like.new_full((count, seen + -seen % _ALIGNMENT), -torch.inf)
            mask = hidden.triu(seen - count + 1)
            if window:
                mask += hidden.tril(seen - count - window)
            self._masks[key] = mask.repeat_interleave(share, 0)[:, :seen]
        return self._masks[key]


def attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    episodes: Pass,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **rest: Any,
) -> tuple[Tensor, None]:
    """The attention function that is registered with transformers' AttentionInterface."""
    if attention_mask is not None:
        raise NotImplementedError("it makes an attention mask of its own")
    (_, heads, total, size), groups = query.shape, key.shape[1]
    share = heads // groups
    # The heads that share a key head become rows of one query, so the cache is read only once.
    rows = query.view(groups, share, total, size).transpose(1, 2).reshape(1, groups, -1, size)
    queries = rows.split([count * share for count in episodes.counts], 2)
    news = torch.cat([key, value]).split(episodes.counts, 2)
    # A CPU waits on memory, so it reads the prefix once. A GPU waits on kernel launches.
    prefix = 0 if query.is_cuda or sliding_window else episodes.prefix
    parts = []
    for (cache, tokens), asked, new in zip(episodes.work, queries, news, strict=True):
        held, count = cache.extend(module, new, sliding_window), len(tokens)
        seen = held.shape[2] - prefix
        mask = episodes.mask(count, seen, sliding_window, share, new) if count > 1 else None
        parts.append((asked, held, mask))
    if prefix:
        output = _attend_after_prefix(rows, parts, prefix, scaling)
    else:
        outputs = [
            scaled_dot_product_attention(asked, held[:1], held[1:], mask, scale=scaling)
            for asked, held, mask in parts
        ]
        output = torch.cat(outputs, 2)
    output = output.reshape(groups, total, share, size)
    return output.transpose(0, 1).reshape(1, total, heads, size), None


def _attend_after_prefix(
    rows: Tensor,
    parts: Sequence[tuple[Tensor, Tensor, Tensor | None]],
    prefix: int,
    scaling: float | None,
) -> Tensor:
    """Attends to the prefix for all episodes at once, and then to the rest of each one's cache.

    The two results are weighted by their softmax denominators, whose logarithms the kernel returns.
    """
    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
    common, common_total = kernel(rows, *parts[0][1][:, :, :prefix].chunk(2), scale=scaling)
    rests = [
        kernel(asked, *held[:, :, prefix:].chunk(2), attn_mask=mask, scale=scaling)
        for asked, held, mask in parts
    ]
    own, own_total = (torch.cat(each, 2) for each in zip(*rests, strict=True))
    return own.lerp(common, (common_total - own_total).sigmoid().to(own.dtype)[..., None])


transformers.AttentionInterface.register(NAME, attend)
