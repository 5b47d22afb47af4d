"""Float32 matrix products on a CPU, with each weight laid out for its kernel once.

Torch's default lays the weight out again at each call, which is most of the cost of a few rows.
"""

import torch
from torch import Tensor, nn

_USUAL_ROWS = 32


class _Packed(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, self.bias = linear.weight.data, linear.bias
        self.weight = weight.new_empty(len(weight), 0)  # Some models read its dtype.
        self.is_half = torch.backends.quantized.engine == "x86" and _fits_half(weight)
        if self.is_half:  # FBGEMM reads half the bytes, and still computes in float32.
            self._packed = torch.ops.quantized.linear_prepack_fp16(weight, self.bias)
        else:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)

    def forward(self, x: Tensor) -> Tensor:
        if not x.numel():
            return x.new_empty(*x.shape[:-1], len(self.weight))
        y: Tensor = (
            torch.ops.quantized.linear_dynamic_fp16(x, self._packed)
            if self.is_half
            else torch.ops.mkldnn._linear_pointwise.default(
                x, self._packed, self.bias, "none", [], ""
            )
        )
        return y


def _fits_half(weight: Tensor) -> bool:
    """Whether float16 holds it to within float32's rounding, as it does 16-bit checkpoints."""
    rounding = torch.finfo(torch.float32).eps / 2
    return bool(weight.half().float().sub_(weight).norm() <= rounding * weight.norm())


def pack_linears(model: nn.Module) -> None:
    if not torch.backends.mkldnn.is_available():
        return
    # By name, so that each plain weight is freed as soon as it has been replaced.
    # An unmerged adapter is left alone: it is small, and may still be in training.
    names = [name for name, _ in model.named_modules() if "lora_" not in name]
    for name in names:
        linear = model.get_submodule(name)
        if type(linear) is nn.Linear and linear.weight.type() == "torch.FloatTensor":
            model.set_submodule(name, _Packed(linear))
