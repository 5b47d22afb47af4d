"""The base-model cache: runs share one loaded base. Torch is imported only when one is needed."""

from pathlib import Path
from typing import Any


class BaseModelCache:
    """Keeps the last base model loaded, for the next adapter. Only one, as two might not fit."""

    def __init__(self) -> None:
        self._bases: dict[tuple[Path, bool], Any] = {}

    def base(self, weights: Path, quantized: bool) -> Any:
        from fixloop.models.local.loading import load_base, require_memory

        if (weights, quantized) not in self._bases:
            self.clear()
            require_memory(weights)
            self._bases[weights, quantized] = load_base(weights, quantized=quantized)
        return self._bases[weights, quantized]

    def clear(self) -> None:
        from fixloop.models.local.loading import free_memory

        self._bases.clear()
        free_memory()
