"""What the DPO and GRPO trainers share: clear errors for divergence and for lack of memory."""

from typing import Any

import torch

from fixloop.errors import BadInput, OutOfReach, out_of_memory
from fixloop.train.arguments import Quiet


class Guarded(Quiet):
    """Goes before a TRL trainer among a class's bases."""

    accelerator: Any
    args: Any
    model: Any
    state: Any

    def train(self, resume_from_checkpoint: str | None = None) -> Any:
        try:
            return super().train(resume_from_checkpoint)  # type: ignore[misc]
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            raise OutOfReach(
                f"Out of memory at step {self.state.global_step + 1}. Free the device and run the "
                "same command again: any checkpoint is kept. Or start anew with a lower "
                "--max-tokens or a smaller model; `fixloop plan` says what fits."
            ) from error

    def backward(self, loss: torch.Tensor) -> torch.Tensor:
        """Adds the loss's gradient, and returns its value. Stops before a bad update is made."""
        self.accelerator.backward(loss)
        grads = [weight.grad for weight in self.model.parameters() if weight.grad is not None]
        # With float16, the scaler finds an overflow of the gradients and skips that step.
        is_sound = self.accelerator.scaler or torch.nn.utils.get_total_norm(grads).isfinite()
        if not (loss.isfinite() and is_sound):
            raise BadInput(
                f"The loss or its gradient is not finite at step {self.state.global_step + 1}. "
                f"Lower --learning-rate from {self.args.learning_rate:g}."
            )
        return loss.detach()
