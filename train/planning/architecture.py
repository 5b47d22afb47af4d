"""Which layers get LoRA adapters."""

import re
import warnings
from pathlib import Path
from typing import Any

import peft
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.nn import Dropout, Linear
from transformers import Conv1D

from fixloop.config import TrainSettings
from fixloop.errors import BadInput
from fixloop.models.local.miniature import decoder_layers

# Not adapted: a changed router moves tokens between experts, and Mamba's fused kernel bypasses
# `out_proj`.
_LEFT_FROZEN = re.compile(r"\brouter\b|\.gate$|\.(mamba|mixer)\.out_proj$")


def is_norm(module: Any) -> bool:
    return type(module).__name__.endswith("Norm")


def add_adapters(base: Any, settings: TrainSettings) -> Any:
    """Puts LoRA on the text decoder's linear layers and experts: all, or the target modules."""
    linears, experts = _linear_layers(base), _fused_experts(base)
    if targets := settings.target_modules:
        known = sorted({_last_part(name) for name in (*linears, *experts)})
        if unknown := [name for name in targets if name not in known]:
            raise BadInput(
                f"target_modules: the model has no {unknown[0]} to adapt, only {', '.join(known)}."
            )
        linears = [name for name in linears if _last_part(name) in targets]
        experts = [name for name in experts if _last_part(name) in targets]
    patterns = {re.sub(r"\d+", r"\\d+", re.escape(name)) for name in linears}
    lora = peft.LoraConfig(
        r=settings.rank,
        lora_alpha=settings.alpha,
        lora_dropout=0 if experts else settings.dropout,  # PEFT refuses it for fused experts.
        target_modules="|".join(sorted(patterns)) or [],
        target_parameters=experts or None,
        task_type="CAUSAL_LM",
    )
    with warnings.catch_warnings(action="ignore"):  # PEFT warns that it corrected GPT-2's layout.
        tuned = peft.get_peft_model(base, lora)
    if experts and settings.dropout:
        for module in list(tuned.modules()):
            if isinstance(module, peft.tuners.lora.LoraLayer) and isinstance(
                module.base_layer, Linear
            ):
                module.lora_dropout["default"] = Dropout(settings.dropout)
    return tuned


def load_adapter(tuned: Any, adapter: Path) -> None:
    """Sets each of the model's adapters, DPO's reference among them, to a stored one's weights."""
    try:
        stored = load_file(adapter / "adapter_model.safetensors")
    except SafetensorError as error:
        raise BadInput(f"The adapter {adapter} is damaged: {error}") from error
    own = peft.get_peft_model_state_dict(tuned, save_embedding_layers=False)
    if {key: w.shape for key, w in own.items()} != {key: w.shape for key, w in stored.items()}:
        raise BadInput(f"The weights of {adapter} are not those that its settings describe.")
    for name in tuned.peft_config:
        peft.set_peft_model_state_dict(tuned, dict(stored), name)


def frozen_matrices(tuned_base: Any) -> tuple[str, ...]:
    """The decoder layers' weight matrices that have no adapter, such as routers."""
    names = {
        name.removesuffix(".weight")
        for layer in decoder_layers(tuned_base)
        for name, weight in layer.named_parameters()
        if weight.dim() > 1 and "base_layer" not in name and "lora_" not in name
    }
    return tuple(sorted(names))


def _fused_experts(base: Any) -> list[str]:
    """The parameters that stack all experts' matrices, by their names within a layer."""
    weights = (named for layer in decoder_layers(base) for named in layer.named_parameters())
    return sorted({name for name, weight in weights if weight.dim() == 3 and "experts." in name})


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _linear_layers(base: Any) -> list[str]:
    inside = {part for layer in decoder_layers(base) for part in layer.modules()}
    names = [
        name
        for name, part in base.named_modules()
        if part in inside and isinstance(part, Linear | Conv1D) and not _LEFT_FROZEN.search(name)
    ]
    if not names:
        raise BadInput(f"A {base.config.model_type} model has no linear layer to tune.")
    return names
