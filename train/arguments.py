"""Converts fixloop's training settings to the arguments of TRL's trainer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from fixloop.config import TrainSettings
from fixloop.errors import BadInput, OutOfReach
from fixloop.train.planning.devices import Device

_SCHEDULES = {"linear": "linear", "cosine": "cosine", "constant": "constant_with_warmup"}


class Quiet:
    """Goes before a TRL trainer among a class's bases, and turns off what it would publish."""

    def create_model_card(self, **unused: Any) -> None:
        """Does nothing, since TRL's card would describe a chat model."""

    def _send_telemetry(self) -> None:
        """Does nothing, so that TRL does not report the run to Hugging Face."""


def arguments(
    kind: Any, settings: TrainSettings, steps: int, device: Device, checkpoints: Path, **own: Any
) -> Any:
    """A configuration of TRL's class `kind`, with the method's `own` arguments."""
    config = kind(
        output_dir=str(checkpoints),
        run_name=checkpoints.parent.name,
        use_cpu=not device.cuda,
        # The base is already in the compute type. This asks only for float16's loss scaling.
        bf16=False,
        fp16=device.dtype == torch.float16,
        per_device_train_batch_size=1,
        max_steps=steps,
        learning_rate=settings.learning_rate,
        warmup_steps=int(steps * settings.warmup),
        lr_scheduler_type=_SCHEDULES[settings.schedule],
        seed=settings.seed,
        logging_steps=1,
        save_strategy="no",
        save_total_limit=2,
        disable_tqdm=True,
        report_to=[name for name in settings.report_to if name != "none"],
        **own,
    )
    config._n_gpu = min(config.n_gpu, 1)  # One GPU per process.
    return config


def check_trackers(names: Sequence[str]) -> None:
    """Checks the experiment trackers before the model is loaded, which can take minutes."""
    from transformers.integrations import integration_utils as trackers

    installed = trackers.get_available_reporting_integrations() if names else []
    for name in set(names) - {*installed, "none"}:
        if name in trackers.INTEGRATION_TO_CALLBACK:
            raise OutOfReach(f"The tracker {name} is not installed. Install its package.")
        known = ", ".join(trackers.INTEGRATION_TO_CALLBACK)
        raise BadInput(f"report_to: there is no tracker {name}. The trackers are {known}.")
