"""Chooses the dtype of the merged weights, so that rounding does not erase the adapter."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open

from fixloop.console.progress import say
from fixloop.models.convert.merge import Merger
from fixloop.storage.store import digest

MOST_ROUNDING = 0.25
"""The largest acceptable rounding error, relative to the size of the adapter's change."""
_SAMPLED = 24


def safe_dtype(
    weights: Path, adapter: Path, lora: Mapping[str, Any], folder: Path, base: str
) -> str | None:
    """float32 if the base's own type would lose too much of the adapter, and otherwise None."""
    merger = Merger(weights, adapter, lora, base)
    if shards := sorted(folder.glob("model-*.safetensors")):  # A resumed export keeps its type.
        return "float32" if safe_open(shards[0], "pt").metadata().get("dtype") else None
    sample = sorted(merger.factors, key=digest)[:_SAMPLED]
    measured = [merger.tensor(key, None)[1:] for key in sample]
    error, change = (sum(pair[n] for pair in measured) for n in (0, 1))
    if not change or not (rounding := math.sqrt(error / change)) > MOST_ROUNDING:
        return None
    say(
        f"export: the base's type would add a rounding error of {rounding:.0%} of the adapter's "
        "change, so the weights are stored as float32, at twice the size. --dtype overrides that."
    )
    return "float32"
