"""LoRA on a frozen matrix, and the gated MLP, with their gradients written out by hand.

PEFT makes five tensors of the output's size for one projection, and autograd keeps four of the
MLP's width. Here the low-rank product is added in place, and two are kept. The parameters stay
PEFT's, so what is saved is a plain adapter.
"""

from itertools import chain
from typing import Any

import peft
import torch
from torch import Tensor

from fixloop.models.local.loading import import_bitsandbytes

Saved = tuple[Tensor, Tensor | None]
# The names of a gated MLP's parts. Some models stack the gate's matrix and the next in one.
_GATED = (
    ("gate_proj", "up_proj", "down_proj", "act_fn"),
    ("gate_up_proj", "down_proj", "activation_fn"),
    ("input_linear", "output_linear", "activation"),
)


def replace_projections(model: Any) -> None:
    quantised = import_bitsandbytes().nn.Linear4bit
    for module in model.modules():
        base = module.base_layer if isinstance(module, peft.tuners.lora.LoraLayer) else None
        if type(base) in (quantised, torch.nn.Linear):
            module.forward = Projection(module)


def replace_mlps(decoder: Any) -> None:
    """Replaces each gated MLP whose matrices all have adapters."""
    for module in decoder.modules():
        if found := gated_parts(module):
            matrices, activation = found
            *inputs, down = projections = [matrix.forward for matrix in matrices]
            if all(isinstance(projection, Projection) for projection in projections):
                module.forward = GatedMLP(inputs, down, activation)


def gated_parts(module: Any) -> tuple[list[Any], Any] | None:
    """The matrices and the activation of a gated MLP that has no other part, or None."""
    parts = dict(module.named_children())
    for names in _GATED:
        if parts.keys() == set(names):
            *matrices, activation = (parts[name] for name in names)
            return matrices, activation
    return None


class Projection:
    """A LoRA linear layer on [tokens, features]."""

    def __init__(self, layer: Any) -> None:
        self._base, self._dropout = layer.base_layer, layer.lora_dropout["default"]
        self._scale: float = layer.scaling["default"]
        self.weights = layer.lora_A["default"].weight, layer.lora_B["default"].weight
        self._dequantise = import_bitsandbytes().functional.dequantize_4bit

    def __call__(self, x: Tensor) -> Tensor:
        y: Tensor = _Linear.apply(self, x.flatten(0, -2), *self.weights)  # type: ignore[no-untyped-call]
        return torch.unflatten(y, 0, x.shape[:-1])

    def _matrix(self) -> Tensor:
        weight = self._base.weight
        state = getattr(weight, "quant_state", None)
        matrix: Tensor = weight if state is None else self._dequantise(weight.data, state)
        return matrix

    def forward(self, x: Tensor) -> tuple[Tensor, Saved]:
        a, b = (weight.to(x.dtype) for weight in self.weights)
        kept = _keep(x, self._rate) if self._rate else None
        low = (x if kept is None else x * kept) @ a.T
        y = torch.nn.functional.linear(x, self._matrix(), self._base.bias)
        return y.addmm_(low, b.T, alpha=self._scale / (1 - self._rate)), (low, kept)

    def backward(
        self, grad: Tensor, x: Tensor, saved: Saved, needed: bool, total: Tensor | None = None
    ) -> tuple[Tensor | None, Tensor, Tensor]:
        """The gradients of x (if `needed`, and added to `total`), of A and of B."""
        a, b = (weight.to(x.dtype) for weight in self.weights)
        low, kept = saved
        scale = self._scale / (1 - self._rate)
        to_low = (grad @ b).mul_(scale)
        if needed:
            total = grad @ self._matrix() if total is None else total.addmm_(grad, self._matrix())
            total = total.addmm_(to_low, a) if kept is None else total.addcmul_(to_low @ a, kept)
        return total, to_low.T @ (x if kept is None else x * kept), grad.T @ (low * scale)

    @property
    def _rate(self) -> float:
        return getattr(self._dropout, "p", 0.0) if self._dropout.training else 0.0


def _keep(x: Tensor, rate: float) -> Tensor:
    if x.is_cuda:
        return torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - rate)
    # A CPU draws numbers one by one, so each 64-bit draw decides four entries.
    draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    threshold = int(rate * 2**16) - 2**15
    return (draws.view(torch.int16)[: x.numel()].view(x.shape) >= threshold).view(torch.uint8)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projection: Projection, x: Tensor, *weights: Tensor) -> Tensor:
        y, saved = projection.forward(x)
        ctx.projection = projection
        ctx.save_for_backward(x, *saved)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, *saved = ctx.saved_tensors
        return None, *ctx.projection.backward(grad, x, saved, ctx.needs_input_grad[1])


class GatedMLP:
    """down(activation(gate(x)) * up(x)), where `inputs` are gate and up, or one stack of both."""

    def __init__(self, inputs: list[Projection], down: Projection, activation: Any) -> None:
        self.inputs, self.down, self.activation = inputs, down, activation

    def __call__(self, x: Tensor) -> Tensor:
        weights = [weight for part in (*self.inputs, self.down) for weight in part.weights]
        y: Tensor = _Gated.apply(self, x.flatten(0, -2), *weights)  # type: ignore[no-untyped-call]
        return torch.unflatten(y, 0, x.shape[:-1])


class _Gated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mlp: GatedMLP, x: Tensor, *weights: Tensor) -> Tensor:
        wide, saved = zip(*(part.forward(x) for part in mlp.inputs), strict=True)
        gate, up = wide if len(wide) == 2 else wide[0].chunk(2, -1)
        y, of_down = mlp.down.forward(mlp.activation(gate).mul_(up))
        ctx.mlp = mlp
        ctx.save_for_backward(x, gate, up, *of_down, *chain(*saved))
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        mlp, (x, gate, up, *saved) = ctx.mlp, ctx.saved_tensors
        with torch.enable_grad():
            active = mlp.activation(gate := gate.detach().requires_grad_())
        to_inner, *of_down = mlp.down.backward(grad, active * up, saved[:2], True)
        wide = [to_inner * active]
        wide[:0] = torch.autograd.grad(active, gate, to_inner.mul_(up))
        del active, to_inner
        to_x, of_inputs = None, []
        wide = wide if len(mlp.inputs) == 2 else [torch.cat(wide, -1)]
        for part, to_part, at in zip(mlp.inputs, wide, (2, 4), strict=False):
            to_x, *of_part = part.backward(to_part, x, saved[at : at + 2], True, to_x)
            of_inputs += of_part
        return None, to_x, *of_inputs, *of_down
