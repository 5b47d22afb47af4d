"""TRL's DPO trainer, on our own token ids and schedule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import datasets
import torch
import transformers
import trl
from torch import Tensor

from fixloop.config import TrainSettings
from fixloop.train.arguments import arguments
from fixloop.train.data.schedule import Schedule
from fixloop.train.data.tokens import Example
from fixloop.train.planning.architecture import add_adapters
from fixloop.train.planning.memory import Memory
from fixloop.train.rl.guards import Guarded


class DpoTrainer(Guarded, trl.DPOTrainer):  # type: ignore[misc]
    """A trainer whose batches are step numbers of the schedule.

    TRL's reference is a second, frozen adapter, which has the weights that the run starts from.
    """

    def __init__(
        self,
        base: Any,
        tokenizer: Any,
        schedule: Schedule,
        settings: TrainSettings,
        memory: Memory,
        checkpoints: Path,
    ) -> None:
        transformers.set_seed(settings.seed)
        self.schedule, self.memory, self.tokens = schedule, memory, 0
        self.held_out: dict[str, float] = {}
        steps = len(schedule.steps)
        own = {"beta": settings.beta, "max_length": None, "router_aux_loss_coef": 0.0}
        super().__init__(
            model=add_adapters(base, settings),
            args=arguments(trl.DPOConfig, settings, steps, memory.device, checkpoints, **own),
            processing_class=tokenizer,
            train_dataset=datasets.Dataset.from_dict({"step": range(steps)}),
        )
        self.remove_callback(transformers.PrinterCallback)

    def _prepare_dataset(self, dataset: Any, *unused: Any) -> Any:
        return dataset

    def get_train_dataloader(self) -> Any:
        return torch.utils.data.DataLoader(self.train_dataset)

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
        metrics = {"eval_loss": fmean(loss for losses in by_task.values() for loss in losses)}
        self.log(dict(metrics))
        self.control: Any = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        return metrics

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
