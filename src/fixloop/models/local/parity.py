"""Decides whether a model may use the batched decoder, by a parity check on its miniature."""

import random
from typing import Any

import torch
from torch import Tensor

from fixloop.models.local import attention
from fixloop.models.local.cache import KVCache
from fixloop.models.local.linears import pack_linears
from fixloop.models.local.miniature import VOCABULARY, declared_obstacle, miniature

_TOLERANCE = 1e-4
_PREFIX, _LENGTH = 11, 24
"""The shared prefix, and what follows it, are both longer than the miniature's windows."""
_verdicts: dict[str, str | None] = {}


def obstacle(config: Any) -> str | None:
    """Why this model cannot be batched, or None."""
    if (key := config.to_json_string(use_diff=False)) not in _verdicts:
        _verdicts[key] = declared_obstacle(config) or _failure(config)
    return _verdicts[key]


def _failure(config: Any) -> str | None:
    chance = random.Random(0)
    first, second = (chance.choices(range(1, VOCABULARY), k=_LENGTH) for _ in range(2))
    second[:_PREFIX] = first[:_PREFIX]
    try:
        model = miniature(config)
        for weight in model.get_decoder().parameters():  # As in a 16-bit checkpoint.
            weight.data = weight.data.half().float()
        with torch.inference_mode():
            model.set_attn_implementation("eager")  # The others may ignore a cap on the scores.
            tokens = torch.tensor([first, second], device=model.device)
            expected = model(tokens, use_cache=False).logits[:, _PREFIX:]
            model.set_attn_implementation(attention.NAME)
            pack_linears(model)
            error = float((_batched(model, first, second) - expected).norm() / expected.norm())
    except Exception as failure:  # An unknown architecture may raise anything.
        cause = str(failure).partition("\n")[0]
        return f"its parity check could not run ({type(failure).__name__}: {cause:.80})"
    return None if error < _TOLERANCE else f"it failed the parity check (logits off by {error:.1e})"


def _batched(model: Any, first: list[int], second: list[int]) -> Tensor:
    """The logits after the prefix, as the decoder gets them: from a copied cache, in parts."""
    caches = KVCache(), KVCache()
    attention.Pass([(caches[0], first[:_PREFIX])]).run(model, [0])
    caches[1].copy_from(caches[0], _PREFIX)
    found = []
    for part in (slice(_PREFIX, -1), slice(-1, None)):
        shared = attention.Pass([(caches[0], first[part]), (caches[1], second[part])])
        found.append(shared.run(model, range(sum(shared.counts))).unflatten(0, (2, -1)))
    return torch.cat(found, 1)
