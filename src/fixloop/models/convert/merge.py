"""Merges a LoRA adapter into its base one tensor at a time, never loading the whole model."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from fixloop.console.progress import Progress
from fixloop.errors import BadInput
from fixloop.models.convert.free_space import require_free_space
from fixloop.models.convert.rounding import as_trained, linear_weights
from fixloop.models.convert.whole import merge_whole
from fixloop.storage.scratch import scratch
from fixloop.storage.store import write_whole

SHARD_BYTES = 2 * 2**30
_WRAPPERS = ("base_model", "model", "language_model")


class Merger:
    """A base's tensors, and the adapter's factors for them."""

    def __init__(
        self, weights: Path, adapter: Path | None, lora: Mapping[str, Any], base: str
    ) -> None:
        try:
            opened = [safe_open(file, "pt") for file in _checkpoint(weights)]
            self.sources = {key: file for file in opened for key in file.keys()}  # noqa: SIM118
            tensors = load_file(adapter / "adapter_model.safetensors") if adapter else {}
            self.factors = _factors(tensors, self.sources)
        except SafetensorError as error:
            whose = f"{adapter}, or of its base," if adapter else weights
            raise BadInput(f"The weights of {whose} are damaged: {error}") from error
        self._scale = lora["lora_alpha"] / lora["r"] if adapter else 0
        self._rounded = _quantised(weights) if base == "nf4" else set()

    def tensor(self, key: str, dtype: str | None) -> tuple[torch.Tensor, float, float]:
        """The merged tensor, and the squared norms of its rounding error and of the change."""
        weight, error, change = self.sources[key].get_tensor(key), 0.0, 0.0
        stored = getattr(torch, dtype) if dtype and weight.is_floating_point() else weight.dtype
        if _module(key) in self._rounded:
            weight = as_trained(weight)
        if key in self.factors:
            down, up = self.factors[key]
            delta = self._scale * up.float() @ down.float()
            weight = weight.float() + delta
            error, change = (
                (weight.to(stored) - weight).norm().item() ** 2,
                delta.norm().item() ** 2,
            )
        return weight.to(stored).contiguous(), error, change


def merge(
    weights: Path,
    adapter: Path | None,
    lora: Mapping[str, Any],
    folder: Path,
    base: str,
    dtype: str | None,
) -> tuple[int, float | None]:
    """Merges, resuming by shard. With no adapter, it only rounds the base.

    Returns the count of changed modules and the relative rounding error.
    """
    merger = Merger(weights, adapter, lora, base)
    sources, factors = merger.sources, merger.factors
    sizes = {key: _size(file.get_slice(key), dtype) for key, file in sources.items()}
    shards = {folder / name: keys for name, keys in _shards(sizes).items()}
    left = [key for path, keys in shards.items() if not path.exists() for key in keys]
    require_free_space(folder, sum(sizes[key] for key in left))
    if adapter and not factors:
        return merge_whole(weights, adapter, folder, base, dtype), None

    def write(path: Path, progress: Progress) -> None:
        tensors, error, change = {}, 0.0, 0.0
        for key in shards[path]:
            tensors[key], lost, changed = merger.tensor(key, dtype)
            error, change = error + lost, change + changed
            progress.advance()
        if not math.isfinite(error):
            raise BadInput(f"The merged weights are not finite. Is {adapter} from a failed run?")
        with scratch(beside=path) as work:
            notes = {"format": "pt", "error": repr(error), "change": repr(change)}
            notes["dtype"] = dtype or ""
            save_file(tensors, work / path.name, notes)
            (work / path.name).replace(path)

    if left:
        with Progress("merge", len(sizes), len(sizes) - len(left)) as progress:
            for path in shards:
                if not path.exists():
                    write(path, progress)
    places = {key: path.name for path, keys in shards.items() for key in keys}
    index = {"metadata": {"total_size": sum(sizes.values())}, "weight_map": places}
    write_whole(folder / "model.safetensors.index.json", json.dumps(index, indent=2).encode())
    noted = [safe_open(path, "pt").metadata() for path in shards]
    lost, change = (sum(float(notes[name]) for notes in noted) for name in ("error", "change"))
    return len(factors), math.sqrt(lost / change) if change else 0.0


def _checkpoint(weights: Path) -> list[Path]:
    """Lists the checkpoint's shards, without the duplicate weights that some models ship."""
    return sorted(weights.glob("model*.safetensors")) or sorted(weights.glob("*.safetensors"))


def _module(key: str) -> str:
    """Normalises a weight's key, however a checkpoint, a model or PEFT wraps the language model."""
    parts = key.split(".")
    while parts[0] in _WRAPPERS and len(parts) > 1:
        del parts[0]
    return ".".join(parts)


def _factors(
    tensors: dict[str, torch.Tensor], sources: Mapping[str, Any]
) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """The LoRA factors, by the base's key. Empty unless every factor matches a base weight."""
    left = {_module(key): tensor for key, tensor in tensors.items()}
    factors = {}
    for key, file in sources.items():
        down, up = (f"{_module(key).removesuffix('.weight')}.lora_{x}.weight" for x in "AB")
        shape = down in left and up in left and [left[up].shape[0], left[down].shape[1]]
        if file.get_slice(key).get_shape() == shape:
            factors[key] = left.pop(down), left.pop(up)
    return {} if left else factors


def _quantised(weights: Path) -> set[str]:
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(weights)
        return set(linear_weights(transformers.AutoModelForCausalLM.from_config(config)))


def _size(tensor: Any, dtype: str | None) -> int:
    is_wide = dtype == "float32" if dtype else not tensor.get_dtype().endswith("16")
    return int(math.prod(tensor.get_shape())) * (4 if is_wide else 2)


def _shards(sizes: Mapping[str, int]) -> dict[str, list[str]]:
    shards: list[list[str]] = []
    free = 0
    for key, size in sizes.items():
        if size > free or not shards:
            shards.append([])
            free = SHARD_BYTES
        shards[-1].append(key)
        free -= size
    return {f"model-{n:05}-of-{len(shards):05}.safetensors": s for n, s in enumerate(shards, 1)}
