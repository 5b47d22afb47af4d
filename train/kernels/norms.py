"""A memory-saving RMSNorm that saves only its input. The models' own save a float32 copy."""

from typing import Any

import torch
from torch import Tensor


def replace_norms(decoder: Any) -> None:
    """Replaces each frozen RMSNorm. Some models store the weight, and some its distance from 1."""
    for module in decoder.modules():
        eps = getattr(module, "variance_epsilon", None) or getattr(module, "eps", None)
        if not (eps and type(module).__name__.endswith("RMSNorm")):
            continue
        if (weight := getattr(module, "weight", None)) is not None:
            weight = weight.detach().float()
            unit = module(torch.full_like(weight, 1024))  # Far above `eps`, so it scales to 1.
            weight = weight + (unit - weight).median().round()
        module.forward = Norm(weight, eps)


class Norm:
    def __init__(self, weight: Tensor | None, eps: float) -> None:
        self._weight, self._eps = weight, eps

    def __call__(self, x: Tensor) -> Tensor:
        if x.is_cuda:
            weight = None if self._weight is None else self._weight.to(x.dtype)
            return torch.nn.functional.rms_norm(x, x.shape[-1:], weight, self._eps)
        weight = torch.ones(x.shape[-1], device=x.device) if self._weight is None else self._weight
        y: Tensor = _OnCpu.apply(x, weight, self._eps)  # type: ignore[no-untyped-call]
        return y


class _OnCpu(torch.autograd.Function):
    """RMSNorm on a CPU, which has no fused kernel for it. It reuses layer norm's backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        y = x.to(torch.float32, copy=True)
        scale: Tensor = torch.linalg.vector_norm(y, dim=-1, keepdim=True)
        scale = scale.square_().div_(len(weight)).add_(eps).rsqrt_()
        ctx.save_for_backward(x, scale, weight)
        return y.mul_(scale).mul_(weight).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, scale, weight = ctx.saved_tensors
        grad, mean, wanted = grad.contiguous(), torch.zeros_like(scale), [True, False, False]
        to_x, _, _ = torch.ops.aten.native_layer_norm_backward(
            grad, x, weight.shape, mean, scale, weight, None, wanted
        )
        # Layer norm takes the mean gradient out, since it centres its input. Put it back.
        centre = (grad @ weight.to(grad.dtype))[..., None] * scale / len(weight)
        return to_x.add_(centre.to(grad.dtype)), None, None
