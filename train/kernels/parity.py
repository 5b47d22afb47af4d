"""A reference training step, against which the custom passes are checked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fixloop.train.data.prefixes import Segment
from fixloop.train.data.tokens import Example
from fixloop.train.kernels.passes import Passes


class Step(NamedTuple):
    loss: float
    gradient: Tensor

    def distance(self, reference: "Step") -> tuple[float, float]:
        """The relative errors of the loss and of the gradient, against the reference."""
        gap = (self.gradient - reference.gradient).norm() / reference.gradient.norm()
        return abs(self.loss / reference.loss - 1), float(gap)


def wake(tuned: Any) -> Any:
    """Makes a new adapter's B nonzero, since a zero B leaves A with no gradient to compare."""
    chance = torch.Generator().manual_seed(0)
    for name, weight in tuned.named_parameters():
        if "lora_" in name:
            weight.data.copy_(torch.randn(weight.shape, generator=chance) * 0.02)
    return tuned


def plain_step(tuned: Any, examples: Sequence[Example]) -> Step:
    """Runs each sequence alone, through PEFT and the model's own attention, head and loss."""
    count, total = sum(example.loss_tokens for example in examples), 0.0
    for example in examples:
        ids, labels = torch.tensor([[example.ids], [example.labels]], device=tuned.device)
        loss = tuned(input_ids=ids, labels=labels, use_cache=False).loss
        (loss := loss * example.loss_tokens / count).backward()
        total += loss.item()
    return Step(total, take_gradient(tuned))


def our_step(
    tuned: Any, passes: Passes, examples: Sequence[Example], trees: list[Segment], checkpointed: int
) -> Step:
    count = sum(example.loss_tokens for example in examples)
    losses = torch.zeros(len(examples), device=tuned.device)
    passes.run(trees, losses, 1 / count, checkpointed)
    return Step(float(losses.sum()) / count, take_gradient(tuned))


def take_gradient(tuned: Any) -> Tensor:
    weights = [weight for weight in tuned.parameters() if weight.requires_grad]
    grads = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
    tuned.zero_grad()
    return torch.cat([grad.flatten().float().cpu() for grad in grads])
