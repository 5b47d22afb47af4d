"""What the SFT and DPO trainers share: a schedule of our own token ids in place of a dataset."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers

from fixloop.config import TrainSettings
from fixloop.train.arguments import Quiet, arguments
from fixloop.train.data.schedule import Schedule
from fixloop.train.planning.architecture import add_adapters
from fixloop.train.planning.memory import Memory


class Scheduled(Quiet):
    """Goes before a TRL trainer among a class's bases. A batch is a step's number."""

    args: Any
    callback_handler: Any
    control: Any
    log: Any
    remove_callback: Any
    state: Any
    train_dataset: Any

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
        self.schedule, self.memory = schedule, memory
        self.held_out: dict[str, float] = {}
        """The latest loss of each held-out task."""
        self.tokens = 0
        """The tokens that were trained on since this process began."""
        tuned, steps = add_adapters(base, settings), len(schedule.steps)
        kind, own = self._configure(tuned, settings)
        super().__init__(  # type: ignore[call-arg]
            model=tuned,
            args=arguments(kind, settings, steps, memory.device, checkpoints, **own),
            processing_class=tokenizer,
            train_dataset=datasets.Dataset.from_dict({"step": range(steps)}),
        )
        self.remove_callback(transformers.PrinterCallback)

    @abstractmethod
    def _configure(self, tuned: Any, settings: TrainSettings) -> tuple[Any, dict[str, Any]]:
        """Prepares the model. Returns TRL's configuration class, and the method's own arguments."""

    def _prepare_dataset(self, dataset: Any, *unused: Any) -> Any:
        return dataset

    def get_train_dataloader(self) -> Any:
        return torch.utils.data.DataLoader(self.train_dataset)

    def report_held_out(self, loss: float) -> dict[str, float]:
        """Logs the held-out loss, and returns what `evaluate` must."""
        metrics = {"eval_loss": loss}
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        return metrics
