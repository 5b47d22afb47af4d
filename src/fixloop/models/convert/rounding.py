"""Rounds the base's weights to NF4, as they were when the adapter was trained."""

from typing import Any

import torch

from fixloop.models.local.loading import device_and_dtype, import_bitsandbytes


def linear_weights(model: Any) -> dict[str, torch.Tensor]:
    """The language model's weights that 4-bit loading quantises. The output head is not one."""
    parts = model.get_decoder().named_modules()
    return {f"{name}.weight": p.weight for name, p in parts if isinstance(p, torch.nn.Linear)}


def as_trained(weight: torch.Tensor) -> torch.Tensor:
    nf4 = import_bitsandbytes().functional
    device, dtype = device_and_dtype()
    packed, state = nf4.quantize_4bit(
        weight.to(device, dtype), quant_type="nf4", compress_statistics=True
    )
    return torch.as_tensor(nf4.dequantize_4bit(packed, state)).cpu()
