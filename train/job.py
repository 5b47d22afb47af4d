"""What every training method does around its trainer: the folder, the plan and the result."""

import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from fixloop.config import TrainSettings
from fixloop.config.episode import Toolset
from fixloop.console.progress import say
from fixloop.errors import BadInput, OutOfReach
from fixloop.models.chat import CALL_INSTRUCTION, Chat
from fixloop.models.identity import base_for, commit_of, hub_name, locate_model
from fixloop.storage.store import MANIFEST, digest, open_output
from fixloop.train import checkpoints
from fixloop.train.card import write_card
from fixloop.train.curves import points_of, write_curves
from fixloop.train.data.preparing import Counts
from fixloop.train.data.report import ReadReport
from fixloop.train.data.schedule import Schedule
from fixloop.train.parent import Parent
from fixloop.train.processes import is_first, is_launched, together
from fixloop.train.result import Trained

if TYPE_CHECKING:
    from fixloop.train.planning.memory import Memory


@dataclass(frozen=True)
class Material:
    """What an adapter records about the data or tasks that it is trained on."""

    digest: str
    episode: dict[str, Any] | None
    tools: Toolset
    functions: Iterable[str]
    read: tuple[ReadReport, ...] = ()


class Job:
    """One training run. Making it finds the model's files, but loads no weights."""

    def __init__(
        self,
        material: Material,
        model: str,
        folder: Path,
        settings: TrainSettings,
        start: Path | None,
    ) -> None:
        if settings.method != "sft" and is_launched():
            raise BadInput(f"The method {settings.method} runs in one process. Launch it plainly.")
        self.material, self.model, self.folder = material, model, folder
        self.checkpoints = folder / checkpoints.CHECKPOINTS
        self.parent = parent = Parent.open(start) if start else None
        self.settings = parent.inherited(settings) if parent else settings
        self.weights, revision = locate_model(base_for(base_for(model, folder), start))
        self.identity = {
            "data": material.digest,
            "episode": material.episode,
            "model": revision,
            "prompt": digest(CALL_INSTRUCTION),
            "train": self.settings.identity(),
        }
        if parent:
            parent.check_base(model, revision)
            self.identity["from"] = parent.digest
        self.functions = sorted({*material.functions, *(parent.functions if parent else ())})

    def run(self, train: Callable[["Job"], Trained]) -> Trained:
        """Calls `train`, unless the folder is finished. Every launched process calls this."""
        if not is_first():
            with together(None) as finished:
                return Trained.model_validate(finished) if finished else train(self)
        with open_output(self.folder, "adapter", self.identity) as output:
            with together(output.manifest.result) as finished:
                if not finished:
                    output.finish(train(self).model_dump())
            checkpoints.delete_states(self.folder)
            return Trained.model_validate(output.manifest.result)

    def open_chat(self) -> tuple[Any, Chat, Any]:
        """The tokenizer, its chat codec and the model's configuration."""
        from fixloop.models.local.loading import load_tokenizer
        from fixloop.models.local.untrained import trainable_chat
        from fixloop.train.arguments import check_trackers
        from fixloop.train.planning.shapes import read_config

        check_trackers(self.settings.report_to)
        tokenizer = load_tokenizer(self.weights)
        chat = trainable_chat(self.weights, tokenizer, self.settings.calls)
        return tokenizer, chat, read_config(self.weights)

    def size_up(self, config: Any, prepared: tuple[Schedule, Counts] | None) -> "Memory":
        """Says how the run fits the device. On a CPU, refuses one that does not."""
        from fixloop.train.planning import devices, plan

        device = devices.detect(self.settings.memory, prepared[0].sequences if prepared else None)
        memory = plan.memory_for(config, self.settings, device)
        sized = plan.size_up(self.model, memory, self.settings, prepared)
        if is_first():
            if sized.data:
                say(f"train: {sized.describe_data()}")
            say(f"train: {sized.describe_adapters()}")
            say(f"train: {sized.quantisation} on {sized.device}; {sized.describe_way()}")
        if not sized.fits:
            if not device.cuda:  # A CPU raises no error: the kernel kills the process.
                raise OutOfReach(sized.describe_shortage())
            say(f"train: trying all the same. {sized.describe_shortage()}")
        return memory

    def load_base(self) -> Any:
        from fixloop.models.local.loading import load_base

        return load_base(self.weights, quantized=self.settings.precision == "nf4", trains=True)

    def fit(self, trainer: Any, chat: Chat, counts: Callable[[], Counts]) -> Trained:
        """Trains from the last checkpoint or the parent, and saves the adapter."""
        from fixloop.train.planning.architecture import load_adapter
        from fixloop.train.planning.devices import peak_memory
        from fixloop.train.watch import fit

        if self.parent:
            load_adapter(trainer.model, self.parent.folder)
        rate = fit(trainer, self.settings, lambda step: self._keep(trainer.model, chat, step))
        points = points_of(trainer.state.log_history)
        losses = [point.loss for point in points]
        idle = [point.no_signal for point in points if point.no_signal is not None]
        folders = {p.step: checkpoints.kept_folder(self.folder, p.step) for p in points}
        start = self.parent.folder.resolve() if self.parent else None
        trained = Trained(
            **counts().model_dump(),
            loss=fmean(losses[-max(len(losses) // 10, 1) :]),
            first_loss=losses[0],
            held_out_loss=points[-1].held_out_loss,
            held_out_by_task=trainer.held_out,
            device=trainer.memory.device.describe(),
            processes=trainer.args.world_size,
            tokens_per_second=rate,
            peak_memory=peak_memory(),
            functions=tuple(self.functions),
            read=self.material.read,
            tools=self.material.tools,
            method=self.settings.method,
            reward=tuple(point.reward for point in points if point.reward is not None),
            no_signal=fmean(idle) if idle else None,
            checkpoints=tuple(step for step, kept in folders.items() if (kept / MANIFEST).exists()),
            parent=os.path.relpath(start, self.folder.resolve()) if start else None,
        )
        if is_first():
            write_curves(self.folder, points)
            self._save(trainer.model, chat, self.folder, trained.model_dump())
        return trained

    def _keep(self, tuned: Any, chat: Chat, step: int) -> None:
        folder = checkpoints.kept_folder(self.folder, step)
        shutil.rmtree(folder, ignore_errors=True)  # An interrupted run may have begun it.
        learnt = (w for name, w in tuned.named_parameters() if "lora_B.default" in name)
        if not any(weight.any() for weight in learnt):  # It is still the base.
            return
        result = {"method": self.settings.method, "steps": step, "tools": self.material.tools}
        with open_output(folder, "adapter", self.identity) as output:
            self._save(tuned, chat, folder, result)
            output.finish(result | {"functions": self.functions})

    def _save(self, tuned: Any, chat: Chat, folder: Path, result: dict[str, Any]) -> None:
        # The base's name, not its place in this machine's cache.
        config = tuned.peft_config["default"]
        config.base_model_name_or_path = tuned.config.name_or_path = hub_name(self.model)
        config.revision = commit_of(self.weights)
        tuned.save_pretrained(folder, selected_adapters=["default"], save_embedding_layers=False)
        write_card(folder, self.model, self.weights, chat, self.identity, result)
