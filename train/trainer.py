"""TRL's trainer with custom passes. TRL still runs the optimiser, checkpoints and trackers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import trl
from accelerate.utils import release_memory
from torch import Tensor

from fixloop.config import TrainSettings
from fixloop.console.progress import say
from fixloop.errors import BadInput, OutOfReach, out_of_memory
from fixloop.storage.store import digest
from fixloop.train.data.schedule import share_of
from fixloop.train.data.tokens import Example
from fixloop.train.kernels.passes import Passes
from fixloop.train.planning.devices import GIB
from fixloop.train.planning.memory import Memory
from fixloop.train.scheduled import Scheduled

SFT_ARGUMENTS: dict[str, Any] = {
    "activation_checkpointing": False,
    "max_length": None,
    "dataset_kwargs": {"skip_prepare_dataset": True},
}


class Trainer(Scheduled, trl.SFTTrainer):  # type: ignore[misc]
    """A trainer whose batches are step numbers of the schedule.

    Each process runs part of a step.
    """

    def _configure(self, tuned: Any, settings: TrainSettings) -> tuple[Any, dict[str, Any]]:
        self._passes = Passes(tuned, plain=self.memory.shapes.obstacle is not None)
        self._weights = [weight for weight in tuned.parameters() if weight.requires_grad]
        for weight in self._weights:  # Never bfloat16, in which small updates are lost.
            weight.data = weight.data.float()
        return trl.SFTConfig, SFT_ARGUMENTS

    def train(self, resume_from_checkpoint: str | None = None) -> Any:
        try:
            return super().train(resume_from_checkpoint)
        except (RuntimeError, MemoryError) as error:  # In the passes, or in the optimiser.
            if out_of_memory(error):
                raise self._too_large() from error
            raise

    def training_step(self, model: Any, inputs: dict[str, Tensor], *unused: Any) -> Tensor:
        step = int(inputs["step"])
        examples = self.schedule.steps[step]
        # Every token with loss has the same weight, however the step is divided.
        weight = torch.tensor(1 / sum(e.loss_tokens for e in examples), device=self.args.device)
        scaler = self.accelerator.scaler
        self.model.train()
        losses = self._losses(examples, scaler.scale(weight) if scaler else weight, step)
        grads = self._sum_gradients()
        # With float16, the scaler finds an overflow of the gradients and skips that step.
        if not (losses.isfinite().all() and (scaler or grads.isfinite().all())):
            raise self._not_finite(step, examples, losses)
        self.tokens += sum(len(example.ids) for example in examples)
        return losses.sum() * weight

    def evaluate(self, *unused: Any, **unnamed: Any) -> dict[str, float]:
        examples = self.schedule.held_out
        sums: defaultdict[str, Tensor] = defaultdict(lambda: torch.zeros(2, device="cpu"))
        if not examples:
            return {}
        self.model.eval()
        with torch.no_grad():
            losses = self._losses(examples, 1, self.state.global_step)
        for example, loss in zip(examples, losses.tolist(), strict=True):
            sums[example.task] += torch.tensor([loss, example.loss_tokens], device="cpu")
        self.held_out = {task: float(loss / count) for task, (loss, count) in sorted(sums.items())}
        return self.report_held_out(float(losses.sum()) / sum(e.loss_tokens for e in examples))

    def _losses(self, examples: Sequence[Example], weight: Any, step: int) -> Tensor:
        """Returns each example's summed loss.

        Out of memory, it retries with the leanest strategy.
        """
        process = self.args.process_index
        places = share_of(examples, process, self.args.world_size)
        mine = [examples[place] for place in places]
        way = self.memory.fastest(mine)
        while True:
            # Dropout depends on the step alone, so a resumed run draws the same masks.
            torch.manual_seed(int(digest(f"{self.args.seed} {step} {process}"), 16))
            found = torch.zeros(len(mine), device=self.args.device)
            try:
                self._passes.run(way.trees, found, weight, way.checkpointed)
                break
            except (RuntimeError, MemoryError) as error:
                if not out_of_memory(error) or way == self.memory.leanest(mine):
                    raise
            way = self._make_room(way.peak).leanest(mine)
        losses = found.new_zeros(len(examples))
        losses[places] = found
        total: Tensor = self.accelerator.reduce(losses, "sum")
        return total

    def _make_room(self, failed: int) -> Memory:
        budget = int(failed * 0.95)
        say(f"train: out of memory. Going on more slowly, within {budget / GIB:.1f} GiB.")
        self.memory = replace(self.memory, device=replace(self.memory.device, memory=budget))
        self.model.zero_grad()
        release_memory()
        return self.memory

    def _sum_gradients(self) -> Tensor:
        """All-reduces the gradients once a step.

        DDP would need one backward pass for each forward.
        """
        for weight in self._weights:
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        grads = [weight.grad for weight in self._weights]
        if self.args.world_size > 1:
            flat = self.accelerator.reduce(torch.cat([grad.flatten() for grad in grads]), "sum")
            for grad, part in zip(grads, flat.split([g.numel() for g in grads]), strict=True):
                grad.copy_(part.view_as(grad))
        return torch.nn.utils.get_total_norm(grads)

    def _wrap_model(self, model: Any, *unused: Any, **unnamed: Any) -> Any:
        """Keeps DDP off the model: transformers skips DDP if this returns any other object."""
        return self.model.base_model

    def store_flos(self) -> None:
        """Does nothing.

        The default waits for all processes at a checkpoint, which only rank 0 takes.
        """

    def _not_finite(self, step: int, examples: Sequence[Example], losses: Tensor) -> BadInput:
        tasks = {e.task for e, loss in zip(examples, losses, strict=True) if not loss.isfinite()}
        what = f"The loss of {', '.join(sorted(tasks)[:3])}" if tasks else "The gradient"
        if self.memory.device.dtype == torch.float16:
            cause = "float16 overflows with this model. Use a GPU that has bfloat16."
        elif step == 0:
            cause = "nothing has been learnt yet, so the base model's weights are at fault."
        else:
            cause = f"training diverged. Lower --learning-rate from {self.args.learning_rate:g}."
        return BadInput(f"{what} is not finite at step {step + 1}: {cause}")

    def _too_large(self) -> OutOfReach:
        step = min(self.state.global_step, len(self.schedule.steps) - 1)
        longest = max(len(example.ids) for example in self.schedule.steps[step])
        return OutOfReach(
            f"Out of memory at step {step + 1}, whose longest sequence has {longest:,} tokens. "
            "Free the device and run the same command again: any checkpoint is kept. "
            f"Or start anew with --max-tokens {longest * 3 // 4} --too-long split, a lower --rank "
            "or a smaller model; `fixloop plan` says what fits."
        )
