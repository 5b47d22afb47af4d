"""Causal attention for a segment of tokens that follows a shared prefix, skipping masked blocks.

Each kernel takes [heads, tokens, size], with the queries last, and gives [tokens, heads, size].
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention

from fixloop.train.kernels.blocked import blocked_attention

NAME = "fixloop_prefix"
Kernel = Callable[..., Tensor]
_BAND_BLOCK = 512


@dataclass
class Context:
    """Stacked keys and values by layer: a segment's prefix, and its own for later segments."""

    kernels: dict[int, Kernel]
    """The attention kernel for each head size."""
    before: dict[object, Tensor]
    leaves: bool
    after: dict[object, Tensor] = field(default_factory=dict)


def attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    context: Context,
    scaling: float,
    sliding_window: int | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """The attention function that is registered with transformers' AttentionInterface."""
    held = torch.cat([key, value])
    if module in context.before:
        held = torch.cat([context.before[module], held], dim=2)
    if context.leaves and module not in context.after:  # A checkpointed layer runs twice.
        context.after[module] = held[:, :, -sliding_window:].clone() if sliding_window else held
    window = min(sliding_window or held.shape[2], held.shape[2])
    # FlashAttention takes another route for a single query, which is made for decoding.
    kernel = context.kernels[query.shape[-1]] if query.shape[2] > 1 else banded_attention
    keys, values = held.unbind()
    return kernel(query[0], keys, values, window, scaling)[None], None


@cache
def choose(device: torch.device, dtype: torch.dtype, head_size: int) -> Kernel:
    """Picks FlashAttention if the GPU has it for this dtype and size, and it is correct."""
    usable = device.type == "cuda" and agrees(flash_attention, device, dtype, head_size)
    return flash_attention if usable else banded_attention


def agrees(kernel: Kernel, device: torch.device, dtype: torch.dtype, head_size: int) -> bool:
    """Checks a kernel's forward and backward results after a prefix, with a window and without."""
    chance = torch.Generator().manual_seed(0)
    sizes = [(4, 90, head_size), (2, 200, head_size), (2, 200, head_size), (90, 4, head_size)]
    *given, grad = (torch.randn(size, generator=chance).to(device, dtype) for size in sizes)

    def results(way: Kernel, window: int, kind: torch.dtype) -> Tensor:
        inputs = [tensor.detach().to(kind).requires_grad_() for tensor in given]
        output = way(*inputs, window, head_size**-0.5)
        grads = torch.autograd.grad(output, inputs, grad.to(kind))
        return torch.cat([tensor.flatten().float() for tensor in (output, *grads)])

    for window in (8, 200):
        try:
            found = results(kernel, window, dtype)
        except (RuntimeError, TypeError, ValueError):
            return False
        exact = results(masked_attention, window, torch.float32)
        if not (found - exact).norm() < 0.02 * exact.norm():
            return False
    return True


def flash_attention(query: Tensor, key: Tensor, value: Tensor, window: int, scale: float) -> Tensor:
    """FlashAttention's variable-length kernel, which puts the last query at the last key."""
    lengths = query.shape[1], key.shape[1]
    ends = [torch.arange(2, dtype=torch.int32, device=key.device) * length for length in lengths]
    output = varlen_attn(
        query.transpose(0, 1),
        key.transpose(0, 1),
        value.transpose(0, 1),
        ends[0],
        ends[1],
        *lengths,
        scale=scale,
        window_size=(window - 1 if window < key.shape[1] else -1, 0),
        enable_gqa=len(query) != len(key),
    )
    assert isinstance(output, Tensor)
    return output


def banded_attention(
    query: Tensor, key: Tensor, value: Tensor, window: int, scale: float
) -> Tensor:
    """PyTorch's own kernels, each block of queries with only the keys that it can see."""
    count, length = query.shape[1], key.shape[1]
    is_slow = (
        query.is_cpu and key.dtype == torch.bfloat16 and not torch.cpu._is_amx_tile_supported()
    )
    if is_slow and window == length:
        return blocked_attention(query, key, value, scale)
    if query.is_cuda:  # There, the kernels that take a mask need a key head for each query head.
        key, value = (t.repeat_interleave(len(query) // len(t), dim=0) for t in (key, value))
    query, key, value = query[None], key[None], value[None]
    kernel = partial(
        scaled_dot_product_attention, scale=scale, enable_gqa=query.shape[1] != key.shape[1]
    )
    if window == length and (query.is_cuda or count == length):
        return kernel(query, key, value, causal_lower_right(count, length))[0].transpose(0, 1)
    rows, outputs = min(count, _BAND_BLOCK), []
    band = _band(rows, length + rows, window, key.dtype, key.device)
    for start, stop in pairwise([*range(0, count, rows), count]):
        seen = slice(max(length - count + start - window + 1, 0), length - count + stop)
        end = length + stop - start
        mask = band[: stop - start, end - (seen.stop - seen.start) : end]
        mask = mask.clone() if query.is_cuda else mask  # A GPU's kernel needs it aligned.
        output = kernel(query[:, :, start:stop], key[:, :, seen], value[:, :, seen], mask)
        outputs.append(output[0].transpose(0, 1))
    return torch.cat(outputs)


@lru_cache(maxsize=2)
def _band(rows: int, width: int, window: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The additive mask of the last `rows` of `width` tokens. All blocks and layers share it."""
    hidden, past = torch.full((rows, width), -torch.inf, dtype=dtype, device=device), width - rows
    return hidden.triu(past + 1) + hidden.tril(past - window)


def masked_attention(
    query: Tensor, key: Tensor, value: Tensor, window: int, scale: float
) -> Tensor:
    """The reference implementation, which builds the full attention matrix."""
    key, value = (t.repeat_interleave(len(query) // len(t), dim=0) for t in (key, value))
    past = key.shape[1] - query.shape[1]
    scores = query @ key.mT * scale
    visible = torch.ones_like(scores[0], dtype=torch.bool).tril(past).triu(past - window + 1)
    return (scores.masked_fill(~visible, -torch.inf).softmax(-1) @ value).transpose(0, 1)
