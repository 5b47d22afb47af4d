"""Applies a LoRA adapter to a loaded base model, leaving the base unchanged for reuse."""

import copy
import warnings
from pathlib import Path
from typing import Any

import peft
import torch
from safetensors import SafetensorError, safe_open

from fixloop.errors import BadInput, UselessAdapter
from fixloop.models.local.linears import has_bfloat16

_PROBE_TOKENS = 16


def adapted(base: Any, adapter: Path | None) -> Any:
    """Returns the base with the adapter applied. Refuses one that does not fit or has no effect."""
    model = _sharing_weights(base)
    on_cpu = not next(model.parameters()).is_cuda
    if on_cpu and getattr(model, "hf_quantizer", None):
        # A CPU would unpack the same 4-bit weights again for every token.
        model = model.dequantize(torch.float32)
    if on_cpu:
        model = model.float()
    if adapter:
        before = _probe(model)
        tuned = _attach(model, adapter)
        # Merging into bfloat16 would round much of an adapter away.
        merges = on_cpu and not has_bfloat16()
        model = tuned.merge_and_unload() if merges else tuned.get_base_model()
        if (after := _probe(model)).isnan().any():
            raise UselessAdapter(
                f"With the adapter {adapter}, the model's scores are not numbers. Its training "
                "diverged: train it again with a lower learning rate."
            )
        if torch.equal(before, after):
            raise UselessAdapter(
                f"The adapter {adapter} changes nothing: the model's scores are the same without "
                "it. Check that it was trained, with a learning rate above zero."
            )
    return model


def _sharing_weights(base: Any) -> Any:
    """Copies the base's modules and parameters, to be replaced, but shares their memory."""
    shared: dict[int, Any] = {}
    for parameter in base.parameters():
        is_packed = hasattr(parameter, "quant_state")
        shared[id(parameter)] = (
            parameter if is_packed else torch.nn.Parameter(parameter.data, False)
        )
        if is_packed:
            shared[id(parameter.quant_state)] = parameter.quant_state
    return copy.deepcopy(base, shared)


def _attach(model: Any, adapter: Path) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            tuned = peft.PeftModel.from_pretrained(model, adapter)
        with safe_open(adapter / "adapter_model.safetensors", "pt") as file:
            stored = set(file.keys())
    except (RuntimeError, ValueError, TypeError, KeyError, SafetensorError) as error:
        cause = " ".join(str(error).splitlines()[:2])
        raise BadInput(f"The adapter {adapter} does not fit this model: {cause}") from error
    # PEFT skips a weight that has no place, as when it was saved from a wrapped model.
    places = peft.get_peft_model_state_dict(tuned, save_embedding_layers=False)
    if lost := sorted(name for name in stored - {*places} if "lora_" in name):
        raise BadInput(
            f"The adapter {adapter} does not fit this model: {len(lost)} of its {len(stored)} "
            f"weights, such as {lost[0]}, name no layer of it, and would change nothing."
        )
    return tuned


@torch.no_grad()
def _probe(model: Any) -> torch.Tensor:
    tokens = torch.arange(_PROBE_TOKENS, device=model.device)[None]
    scores: torch.Tensor = model.eval()(input_ids=tokens, use_cache=False).logits
    return scores
