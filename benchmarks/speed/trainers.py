"""Our trainer and TRL's, each on the same steps, the same base and the same adapter."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import datasets
import numpy as np
import tokenizers
import torch
import transformers
import trl

from fixloop.config import TrainSettings
from fixloop.errors import OutOfReach, out_of_memory
from fixloop.models.local import loading
from fixloop.storage.scratch import scratch
from fixloop.train.arguments import arguments
from fixloop.train.data.prefixes import grow
from fixloop.train.data.schedule import Schedule
from fixloop.train.data.tokens import IGNORED
from fixloop.train.kernels.parity import Step, our_step, plain_step, take_gradient, wake
from fixloop.train.kernels.passes import Passes, logits_of
from fixloop.train.planning import devices, shapes
from fixloop.train.planning.architecture import add_adapters
from fixloop.train.planning.memory import Memory
from fixloop.train.trainer import SFT_ARGUMENTS, Trainer

# All are correct: no truncation, our ids and mask, and no sequence sees another.
PEERS = {
    "trl": {},
    "trl-fused-head": {},
    "trl-checkpointed": {"activation_checkpointing": True},
    "trl-padded": {"per_device_train_batch_size": 2},
    "trl-padding-free": {"per_device_train_batch_size": 2, "padding_free": True},
}
_WARM_UP_TOKENS = 24


class Lap(NamedTuple):
    seconds: float
    peak: int
    planned: int | None
    device: str
    loss: float
    gradient: np.ndarray | None
    """An array, since a tensor would leave its process through /dev/shm, which may be small."""

    @property
    def step(self) -> Step:
        """The last step's loss and gradient."""
        return Step(self.loss, torch.from_numpy(self.gradient))


class _Peer(trl.SFTTrainer):
    def _send_telemetry(self):
        pass


class _KeptLogits(_Peer):
    """Skips the head on masked tokens, the quickest way on a CPU. TRL does so only on a GPU."""

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        targets = inputs.pop("labels")[:, 1:]
        kept = targets != IGNORED
        hidden = model.get_decoder()(**inputs, use_cache=False).last_hidden_state
        logits = logits_of(model, hidden[:, :-1][kept])
        loss = torch.nn.functional.cross_entropy(logits.float(), targets[kept], reduction="sum")
        return loss / num_items_in_batch


def _load(model: Path | Callable, float32: bool = False, precision: str = "nf4"):
    if callable(model):
        return model(torch.float32 if float32 else None)
    device, dtype = loading.device_and_dtype()
    choice = device, torch.float32 if float32 else dtype
    with patch.object(loading, "device_and_dtype", return_value=choice):
        return loading.load_base(model, quantized=precision == "nf4", trains=True)


def parity(model: Path | Callable, examples: list) -> dict:
    """Distances from the plain computation in float32, as shares of its loss and gradient.

    In float32 ours must be the same. In the device's own type, where the plain computation has
    rounding errors too, ours must not be much further off.
    """
    transformers.logging.disable_progress_bar()
    found, exact = {}, None
    for float32, checkpointed in ((True, 0), (False, 99)):
        tuned = wake(add_adapters(_load(model, float32), TrainSettings(dropout=0))).train()
        plain, passes = plain_step(tuned, examples), Passes(tuned)
        exact = exact or plain
        ours = our_step(tuned, passes, examples, grow(examples, 1), checkpointed)
        found["float32" if float32 else "native"] = ours.distance(exact)
    rounding = plain.distance(exact)
    near = (
        found["native"][0] < 2 * rounding[0] + 2e-3
        and found["native"][1] < 1.5 * rounding[1] + 1e-3
    )
    return {
        name: dict(zip(("loss", "gradient"), gaps, strict=True))
        for name, gaps in (found | {"plain_native": rounding}).items()
    } | {
        "kernels": {size: kernel.__name__ for size, kernel in passes.kernels.items()},
        "passed": near and max(found["float32"]) < 1e-3,
    }


def apart(function, *given):
    """Runs a function in a new process, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *given).result()


def short_of_memory(error: Exception) -> bool:
    """Whether an error means out of memory. Loading and our trainer each word it differently."""
    return isinstance(error, OutOfReach) or out_of_memory(error)


def clock() -> Callable[[], float]:
    """CPU time where one thread does all the work, as other programs then disturb it least."""
    alone = torch.get_num_threads() == 1 and not torch.cuda.is_available()
    return time.process_time if alone else time.perf_counter


def first_layers(model: Path, precision: str, count: int, dtype=None):
    """Loads a model, and keeps `count` of its layers."""
    base = _load(model, dtype == torch.float32, precision)
    decoder = base.get_decoder()
    del decoder.layers[count:]
    decoder.config.num_hidden_layers = len(decoder.layers)
    if kinds := getattr(decoder.config, "layer_types", None):
        decoder.config.layer_types = kinds[:count]
    return base


def lap(
    name: str, model: Path | Callable, steps: list, settings: TrainSettings, gradient: bool = True
) -> Lap:
    """Times one trainer on steps of equal size, after a short untimed warm-up step."""
    cut = [replace(e, ids=(ids := e.ids[:_WARM_UP_TOKENS]), labels=ids) for e in steps[0]]
    steps, times, grads = [cut, *steps], [], []
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with ExitStack() as stack:
        folder = stack.enter_context(scratch())
        # TRL's fused head then leaves out masked tokens, as it does on a GPU.
        stack.enter_context(patch("trl.trainer.utils._use_triton", return_value=True))
        device = devices.detect(settings.memory, sum(map(len, steps)))
        base, planned = _load(model, precision=settings.precision), None
        device = replace(device, dtype=base.get_input_embeddings().weight.dtype)
        if name == "fixloop":
            memory = Memory(shapes.measure(base.config, settings, device.dtype), device)
            planned = max(memory.fastest(step).peak for step in steps)
            schedule = Schedule([], [], steps)
            trainer = Trainer(base, blank_tokenizer(), schedule, settings, memory, folder)
        else:
            trainer = _peer(name, add_adapters(base, settings), steps, settings, device, folder)
        wake(trainer.model)
        # The optimiser does its work, but both trainers stay at the same weights.
        trainer.args.learning_rate = trainer.args.max_grad_norm = 0

        class Clock(transformers.TrainerCallback):
            def on_optimizer_step(self, args, state, control, **unused):
                if device.cuda:
                    torch.cuda.synchronize()
                times.append((clock()(), devices.peak_memory()))
                if gradient and len(times) == len(steps):
                    grads.append(take_gradient(trainer.model).numpy())

        trainer.add_callback(Clock)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    loss = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry][-1]
    seconds, peak = times[-1][0] - times[0][0], times[-1][1]
    return Lap(seconds, peak, planned, device.describe(), loss, grads[0] if gradient else None)


def _peer(name, tuned, steps, settings, device, folder):
    config = arguments(trl.SFTConfig, settings, len(steps), device, folder, **SFT_ARGUMENTS)
    config.train_sampling_strategy = "sequential"
    config.dataloader_pin_memory = device.cuda
    vars(config).update(PEERS[name])
    # A step must be a whole number of batches.
    size, wanted = len(steps[0]), config.per_device_train_batch_size
    batch = next(count for count in range(min(wanted, size), size + 1) if size % count == 0)
    config.per_device_train_batch_size, config.gradient_accumulation_steps = batch, size // batch
    # Without it PEFT runs the adapters in float32, which is slower.
    config = replace(config, bf16=device.dtype == torch.bfloat16)
    config._n_gpu = min(config.n_gpu, 1)
    rows = [{"input_ids": e.ids, "labels": e.labels} for step in steps for e in step]
    kind = _Peer if device.cuda or name == "trl-fused-head" else _KeptLogits
    data = datasets.Dataset.from_list(rows)
    trainer = kind(tuned, config, train_dataset=data, processing_class=blank_tokenizer())
    trainer.model_accepts_loss_kwargs = True
    return trainer


def blank_tokenizer():
    """A placeholder tokenizer, which the trainers require even though they are given ids."""
    model = tokenizers.models.WordLevel({"<pad>": 0}, unk_token="<pad>")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(model), eos_token="<pad>"
    )
