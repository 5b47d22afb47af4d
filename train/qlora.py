"""`train`: trajectories to a plain PEFT adapter."""

import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from fixloop.config import TrainSettings
from fixloop.config.episode import Toolset
from fixloop.console.progress import say
from fixloop.errors import OutOfReach
from fixloop.models.chat import CALL_INSTRUCTION, Chat
from fixloop.models.identity import locate_model
from fixloop.storage.store import digest, open_output
from fixloop.tasks.overlap import function_key
from fixloop.train.card import write_card
from fixloop.train.data.preparing import Counts, prepare
from fixloop.train.data.report import ReadReport
from fixloop.train.data.rows import Data, load
from fixloop.train.processes import is_first, together

_LISTED = 3
_CHECKPOINTS = "checkpoints"


class Trained(Counts):
    """The result of a training run."""

    loss: float
    """The mean over the last tenth of the steps."""
    first_loss: float
    held_out_loss: float | None
    held_out_by_task: dict[str, float]
    device: str
    processes: int
    tokens_per_second: float
    peak_memory: int
    """Peak memory in bytes: of tensors on a GPU, and of the whole process on a CPU."""
    functions: tuple[str, ...]
    """The functions whose correct code appears in the training data."""
    read: tuple[ReadReport, ...] = ()
    tools: Toolset = "compact"
    """The toolset that the adapter runs with by default."""

    def describe(self) -> str:
        text = f"Trained for {self.steps} steps: loss {self.first_loss:.3f} to {self.loss:.3f}."
        if self.held_out_loss is None:
            return text
        losses = self.held_out_by_task
        worst = sorted(losses, key=losses.__getitem__, reverse=True)[:_LISTED]
        listed = ", ".join(f"{task} {losses[task]:.3f}" for task in worst)
        return f"{text}\nHeld-out loss: {self.held_out_loss:.3f}. The highest: {listed}."


def train(
    data: Path | Sequence[Path], model: str, folder: Path, settings: TrainSettings
) -> Trained:
    """Trains a QLoRA adapter into `folder`. Under `accelerate launch`, every process calls this."""
    loaded = load([data] if isinstance(data, Path) else data, settings)
    for report in loaded.read if is_first() else ():
        say(textwrap.indent(report.describe(), "train: "))
    weights, revision = locate_model(model)
    identity = {
        "data": loaded.digest,
        "episode": loaded.episode,
        "model": revision,
        "prompt": digest(CALL_INSTRUCTION),
        "train": settings.identity(),
    }
    job = loaded, model, weights, folder, settings, identity
    if not is_first():
        with together(None) as finished:
            return Trained.model_validate(finished) if finished else _train(*job)
    with open_output(folder, "adapter", identity) as output:
        with together(output.manifest.result) as finished:
            if not finished:
                output.finish(_train(*job).model_dump())
        shutil.rmtree(folder / _CHECKPOINTS, ignore_errors=True)
        return Trained.model_validate(output.manifest.result)


def _train(
    loaded: Data,
    model: str,
    weights: Path,
    folder: Path,
    settings: TrainSettings,
    identity: dict[str, Any],
) -> Trained:
    from fixloop.models.local.loading import load_base, load_tokenizer
    from fixloop.train.arguments import check_trackers
    from fixloop.train.planning import devices, plan, shapes
    from fixloop.train.planning.memory import Memory
    from fixloop.train.trainer import Trainer
    from fixloop.train.watch import fit

    check_trackers(settings.report_to)
    rows = loaded.rows
    tokenizer = load_tokenizer(weights)
    chat = Chat(tokenizer, calls=settings.calls)
    config = shapes.read_config(weights)
    schedule, counts = prepare(rows, chat, settings, shapes.context(config))
    device = devices.detect(settings.memory, schedule.sequences)
    memory = Memory(shapes.measure(config, settings, device.dtype), device)
    sized = plan.size_up(model, memory, settings, (schedule, counts))
    if is_first():
        say(f"train: {counts.describe_data()}")
        say(f"train: {sized.describe_adapters()}")
        say(f"train: {sized.quantisation} on {device.describe()}; {sized.describe_way()}")
    if not sized.fits:
        if not device.cuda:  # A CPU raises no out-of-memory error: the kernel kills the process.
            raise OutOfReach(sized.describe_shortage())
        say(f"train: trying all the same. {sized.describe_shortage()}")
    checkpoints = folder / _CHECKPOINTS
    trainer = Trainer(load_base(weights), tokenizer, schedule, settings, memory, checkpoints)
    rate = fit(trainer, settings)
    history = trainer.state.log_history
    losses = [entry["loss"] for entry in history if "loss" in entry]
    trained = Trained(
        **counts.model_dump(),
        loss=fmean(losses[-max(len(losses) // 10, 1) :]),
        first_loss=losses[0],
        held_out_loss=next((e["eval_loss"] for e in reversed(history) if "eval_loss" in e), None),
        held_out_by_task=trainer.held_out,
        device=device.describe(),
        processes=trainer.args.world_size,
        tokens_per_second=rate,
        peak_memory=devices.peak_memory(),
        functions=tuple(sorted({function_key(r.project, f) for r in rows for f in r.functions})),
        read=loaded.read,
        tools=loaded.tools,
    )
    if is_first():
        # The base's name, not its place in this machine's cache.
        tuned = trainer.model
        tuned.peft_config["default"].base_model_name_or_path = tuned.config.name_or_path = model
        tuned.save_pretrained(folder, save_embedding_layers=False)
        write_card(folder, model, weights, chat, identity, trained.model_dump())
    return trained
