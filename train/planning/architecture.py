"""Which layers get LoRA adapters, and which optimisations a model's architecture allows."""

import re
import warnings
from pathlib import Path
from typing import Any

import peft
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.nn import Dropout, Linear, ModuleList
from transformers import Conv1D

from fixloop.config import TrainSettings
from fixloop.errors import BadInput

# Not adapted: a changed router moves tokens between experts, and Mamba's fused kernel bypasses
# `out_proj`.
_LEFT_FROZEN = re.compile(r"\brouter\b|\.gate$|\.(mamba|mixer)\.out_proj$")
# Architectures tested against the reference step. Their tokens interact only in attention.
KNOWN = ("llama", "mistral", "qwen2", "qwen3", "qwen3_moe", "gemma3_text", "gemma4_text", "phi3")


def obstacle(config: Any) -> str | None:
    """Why this model cannot use the custom passes and must run each trajectory whole, or None."""
    text = config.get_text_config()
    kinds = set(getattr(text, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}
    if kinds:
        return f"it has {', '.join(sorted(kinds))} layers"
    if text.model_type not in KNOWN:
        return f"{text.model_type} is not among the checked architectures"
    if any(kind in str(text.rope_parameters) for kind in ("dynamic", "longrope")):
        return "its positions depend on the length of the whole sequence"
    if text.attention_dropout or getattr(text, "attn_logit_softcapping", None):
        return "its attention has dropout or capped scores"
    if getattr(text, "use_bidirectional_attention", None) in (True, "all"):
        return "its attention is not causal"
    return None


def decoder_layers(base: Any) -> list[Any]:
    stacks = (part for part in base.get_decoder().modules() if isinstance(part, ModuleList))
    return list(max(stacks, key=len, default=()))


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
