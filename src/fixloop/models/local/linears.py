"""Matrix products on a CPU, with each weight laid out for its kernel once.

Torch's default lays the weight out again at each call, which is most of the cost of a few rows.
"""

import torch
from torch import Tensor, nn

_USUAL_ROWS = 32
_WIDE = 512
"""The fewest inputs for which a product in bfloat16 repays the conversions."""


class _Packed(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, self.bias = linear.weight.data, linear.bias
        self.weight = weight.new_empty(len(weight), 0)  # Some models read its dtype.
        if has_bfloat16() and weight.shape[1] >= _WIDE and _fits(weight, torch.bfloat16):
            weight = weight.bfloat16()  # Twice as fast, and as a GPU and training compute.
        self._dtype, has_fbgemm = weight.dtype, torch.backends.quantized.engine == "x86"
        self.is_half = has_fbgemm and self._dtype == torch.float32 and _fits(weight, torch.float16)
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
                x.to(self._dtype), self._packed, self.bias, "none", [], ""
            )
        )
        return y.to(x.dtype)


def has_bfloat16() -> bool:
    """Whether the CPU has it natively. Emulated, it is several times slower than float32."""
    return torch.cpu._is_avx512_bf16_supported()


def _fits(weight: Tensor, dtype: torch.dtype) -> bool:
    """Whether `dtype` holds it to within float32's rounding, as it may a 16-bit checkpoint."""
    rounding = torch.finfo(torch.float32).eps / 2
    return bool(weight.to(dtype).float().sub_(weight).norm() <= rounding * weight.norm())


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
