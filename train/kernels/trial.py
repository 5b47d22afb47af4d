"""Decides whether an architecture may use the custom passes, by a parity check on its miniature.

That needs no weights and no GPU memory, so `plan` gets the same verdict as `train`.
"""

import random
from typing import Any
from warnings import catch_warnings

import torch

from fixloop.config import TrainSettings
from fixloop.models.local.miniature import VOCABULARY, declared_obstacle, miniature
from fixloop.train.data.prefixes import grow
from fixloop.train.data.tokens import IGNORED, Example
from fixloop.train.kernels.parity import our_step, plain_step, wake
from fixloop.train.kernels.passes import Passes
from fixloop.train.planning.architecture import add_adapters

_SETTINGS, _TOLERANCE = TrainSettings(rank=2, alpha=2, dropout=0), 1e-4
_verdicts: dict[str, str | None] = {}


def obstacle(config: Any) -> str | None:
    """Why this model cannot use the custom passes and must run each trajectory whole, or None."""
    if (key := repr(config.to_dict() | {"_name_or_path": ""})) not in _verdicts:
        declared = declared_obstacle(config) or _unchecked(config.get_text_config())
        _verdicts[key] = declared or _failure(config)
    return _verdicts[key]


def _unchecked(text: Any) -> str | None:
    """What the check cannot show: dropout is random, and the default kernel ignores a cap."""
    if getattr(text, "attention_dropout", 0) or getattr(text, "attn_logit_softcapping", None):
        return "its attention has dropout or capped scores"
    return None


def _failure(config: Any) -> str | None:
    examples = _examples()
    try:
        with torch.random.fork_rng([]), torch.enable_grad(), catch_warnings(action="ignore"):
            model = miniature(config)
            with torch.device("cpu"):
                tuned = wake(add_adapters(model, _SETTINGS)).train()
            plain = plain_step(tuned, examples)
            ours = our_step(tuned, Passes(tuned), examples, grow(examples, 1), checkpointed=1)
    except Exception as error:  # An unknown architecture may raise anything.
        cause = str(error).partition("\n")[0]
        return f"its parity check could not run ({type(error).__name__}: {cause:.80})"
    loss, gradient = ours.distance(plain)
    if loss < _TOLERANCE and gradient < _TOLERANCE:
        return None
    return f"it failed the parity check (loss off by {loss:.1e}, gradient by {gradient:.1e})"


def _examples() -> list[Example]:
    """Two sequences with a common prefix. Each part is longer than the miniature's windows."""
    chance = random.Random(0)
    prefix, *rests = (chance.choices(range(1, VOCABULARY), k=count) for count in (13, 11, 18))
    rows = [prefix + rest for rest in rests]
    return [
        Example("", at, ids, [token if token % 3 else IGNORED for token in ids])
        for at, ids in enumerate(rows)
    ]
