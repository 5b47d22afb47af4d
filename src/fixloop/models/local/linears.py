"""Float32 matrix products through oneDNN, with each weight laid out for it once.

Torch's default lays the weight out again at each call, which is most of the cost of a few rows.
"""

import torch
from torch import Tensor, nn

_USUAL_ROWS = 32


class _Packed(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.data, _USUAL_ROWS)
        self.bias = linear.bias
        self._multiply = torch.ops.mkldnn._linear_pointwise.default

    def forward(self, x: Tensor) -> Tensor:
        if not x.numel():
            return x.new_empty(*x.shape[:-1], self.weight.shape[0])
        y: Tensor = self._multiply(x, self.weight, self.bias, "none", [], "")
        return y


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
