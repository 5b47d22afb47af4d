"""What an engine needs from Transformers: a model's limits, and the scores that it must match."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers

from fixloop.errors import BadInput
from fixloop.models.local.adapters import adapted
from fixloop.models.local.base_cache import BaseModelCache


def read_config(folder: Path) -> tuple[dict[str, Any], int | None, list[int]]:
    """A model's configuration, context length and end tokens. No weights are loaded."""
    try:
        config = transformers.AutoConfig.from_pretrained(folder)
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot load the model in {folder}: {error}") from error
    generation = transformers.GenerationConfig.from_model_config(config)
    with suppress(OSError):  # It has no file of its own.
        generation = transformers.GenerationConfig.from_pretrained(folder)
    ends = generation.eos_token_id or []
    longest = getattr(config.get_text_config(), "max_position_embeddings", None)
    return config.to_dict(), longest, [ends] if isinstance(ends, int) else ends


def log_probabilities(
    folder: Path, adapter: Path | None, quantized: bool, tokens: Sequence[int], places: int
) -> tuple[Any, Any]:
    """Those after each of the last `places` tokens: the base's, and the adapter's or None."""
    base = BaseModelCache().base(folder, quantized)

    def scores(model: Any) -> Any:
        with torch.no_grad():
            logits = model(torch.tensor([tokens], device=model.device), use_cache=False).logits
        return logits[0, -places:].float().log_softmax(-1).cpu().numpy()

    return scores(adapted(base, None)), scores(adapted(base, adapter)) if adapter else None


def cpu_threads() -> int:
    """The threads that the built-in decoder would use."""
    return torch.get_num_threads()
