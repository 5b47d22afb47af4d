"""Chooses a local model's precision when the user names none."""

from pathlib import Path
from typing import Any

from fixloop.config.eval import Decoding, ModelChoice, Precision
from fixloop.console.progress import say
from fixloop.models.identity import base_for, locate_settings
from fixloop.storage.store import MANIFEST, begun_with


def trained_on_nf4(adapter: Path | None) -> bool:
    """Whether the adapter is known to be trained on NF4.

    fixloop's are, unless they record another precision. Others do not say.
    """
    if not (adapter and (adapter / MANIFEST).is_file()):
        return False
    return bool(begun_with(adapter).get("train", {}).get("precision", "nf4") == "nf4")


def default_precision(weights: Path, adapter: Path | None) -> Precision:
    """NF4 for an adapter that was trained on it. Otherwise as published, where that fits.

    NF4 alone can cost an untuned model most of its valid calls, which would inflate tuning's gain.
    """
    if trained_on_nf4(adapter):
        return "nf4"
    if (weights / MANIFEST).is_file():  # An export: NF4 would erase its merged adapter.
        return "full"
    from fixloop.models.local.loading import fits_unquantised

    if fits_unquantised(weights):
        return "full"
    say("The model does not fit this GPU at its published precision, so it runs in NF4.")
    return "nf4"


def recorded_precision(
    choice: ModelChoice, settings: Decoding, begun: dict[str, Any]
) -> dict[str, Any]:
    """The precision for an output to store. A resumed run keeps its first precision, on any GPU."""
    if begun.get("too_large") and settings.precision != "full":
        return {"weights": "nf4", "too_large": True}
    adapter = Path(choice.adapter) if choice.adapter else None
    if settings.precision or trained_on_nf4(adapter):
        return {"weights": settings.precision or "nf4"}
    if begun.get("weights") == "full":
        return {"weights": "full"}
    # `identify` has downloaded the weights. This finds their folder without hashing them again.
    if default_precision(locate_settings(base_for(choice.model, adapter)), adapter) == "full":
        return {"weights": "full"}
    return {"weights": "nf4", "too_large": True}
