"""Causal attention in bfloat16 on a CPU, from plain matrix products.

Without AMX, PyTorch's fused kernel does not use the CPU's bfloat16 products, and this takes about a
quarter less time. Scores are rounded to bfloat16, as in a model's own eager attention.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_BLOCK = 128


def blocked_attention(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Takes [heads, tokens, size], with the queries last, and gives [tokens, heads, size]."""
    # The heads that share a key head become rows of one product.
    rows = query.unflatten(0, (len(key), -1)).transpose(1, 2).contiguous()
    output: Tensor = _Blocked.apply(rows, key, value, scale)  # type: ignore[no-untyped-call]
    return output.transpose(0, 1).flatten(1, 2)


def _blocks(
    rows: Tensor, key: Tensor, scale: float
) -> Iterator[tuple[tuple[int, slice], tuple[int, slice], Tensor]]:
    """Each block of queries, the keys that it sees, and its attention weights."""
    groups, count, share, _ = rows.shape
    past = key.shape[1] - count
    future = rows.new_full((_BLOCK, _BLOCK), -torch.inf).triu(1).repeat_interleave(share, 0)
    for group in range(groups):
        for start in range(0, count, _BLOCK):
            size = min(_BLOCK, count - start)
            asked, seen = (group, slice(start, start + size)), (group, slice(past + start + size))
            scores = (rows[asked].flatten(0, 1) * scale) @ key[seen].T
            scores[:, -size:] += future[: size * share, :size]
            yield asked, seen, scores.softmax(-1)


class _Blocked(torch.autograd.Function):
    """Keeps no weights: the backward pass computes them again."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(rows, key, value)
        ctx.scale, output = scale, torch.empty_like(rows)
        for asked, seen, weights in _blocks(rows, key, scale):
            torch.mm(weights, value[seen], out=output[asked].flatten(0, 1))
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, key, value = ctx.saved_tensors
        to_rows = torch.empty_like(rows)
        to_key, to_value = torch.zeros(2, *key.shape, dtype=torch.float32, device=key.device)
        for asked, seen, weights in _blocks(rows, key, ctx.scale):
            part = grad[asked].flatten(0, 1)
            to_scores = torch._softmax_backward_data(part @ value[seen].T, weights, -1, key.dtype)
            torch.mm(to_scores, key[seen], out=to_rows[asked].flatten(0, 1))
            # Transposing the small factor spares a copy of the large one.
            to_key[seen] += (rows[asked].flatten(0, 1).T.contiguous() @ to_scores).T
            to_value[seen] += (part.T.contiguous() @ weights).T
        return to_rows.mul_(ctx.scale), to_key.mul_(ctx.scale), to_value, None
