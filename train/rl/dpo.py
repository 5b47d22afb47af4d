"""TRL's DPO trainer, on our own token ids and schedule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import torch
import trl
from torch import Tensor

from fixloop.config import TrainSettings
from fixloop.train.data.tokens import Example
from fixloop.train.rl.guards import Guarded
from fixloop.train.scheduled import Scheduled


class DpoTrainer(Guarded, Scheduled, trl.DPOTrainer):  # type: ignore[misc]
    """Its reference is a second, frozen adapter, with the weights that the run starts from."""

    def _configure(self, tuned: Any, settings: TrainSettings) -> tuple[Any, dict[str, Any]]:
        own = {"beta": settings.beta, "max_length": None, "router_aux_loss_coef": 0.0}
        return trl.DPOConfig, own

    def training_step(self, model: Any, inputs: dict[str, Tensor], *unused: Any) -> Tensor:
        examples = self.schedule.steps[int(inputs["step"])]
        model.train()
        self.tokens += sum(len(example.ids) for example in examples)
        losses = [self.backward(loss * 2 / len(examples)) for _, loss in self._losses(examples)]
        return torch.stack(losses).sum()

    def evaluate(self, *unused: Any, **unnamed: Any) -> dict[str, float]:
        if not self.schedule.held_out:
            return {}
        by_task = defaultdict(list)
        self.model.eval()
        with torch.no_grad():
            for task, loss in self._losses(self.schedule.held_out):
                by_task[task].append(float(loss))
        self.held_out = {task: fmean(losses) for task, losses in sorted(by_task.items())}
        return self.report_held_out(fmean(loss for each in by_task.values() for loss in each))

    def _losses(self, examples: Sequence[Example]) -> Iterator[tuple[str, Tensor]]:
        """Yields each pair's task and loss. One pair is in memory at a time."""
        for chosen, rejected in zip(examples[::2], examples[1::2], strict=True):
            start = len(chosen.ids) - chosen.loss_tokens
            pair = {
                "prompt_ids": chosen.ids[:start],
                "chosen_ids": chosen.ids[start:],
                "rejected_ids": rejected.ids[start:],
            }
            batch = self._prepare_inputs(self.data_collator([pair]))
            yield chosen.task, self.compute_loss(self.model, batch)
