"""`train` on trajectories, by supervised fine-tuning or DPO, to a plain PEFT adapter."""

import textwrap
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fixloop.config import TrainSettings
from fixloop.console.progress import say
from fixloop.tasks.overlap import function_key
from fixloop.train.data.preparing import prepare
from fixloop.train.data.rows import Data, load
from fixloop.train.job import Job, Material
from fixloop.train.processes import is_first
from fixloop.train.result import Trained


def train(
    data: Path | Sequence[Path],
    model: str,
    folder: Path,
    settings: TrainSettings,
    start: Path | None = None,
) -> Trained:
    """Trains an adapter into `folder`, from the adapter `start` or else from the base."""
    loaded = load([data] if isinstance(data, Path) else data, settings)
    for report in loaded.read if is_first() else ():
        say(textwrap.indent(report.describe(), "train: "))
    functions = {function_key(row.project, name) for row in loaded.rows for name in row.functions}
    material = Material(loaded.digest, loaded.episode, loaded.tools, functions, loaded.read)
    return Job(material, model, folder, settings, start).run(partial(_train, loaded))


def _train(loaded: Data, job: Job) -> Trained:
    from fixloop.train.planning.shapes import context

    tokenizer, chat, config = job.open_chat()
    schedule, counts = prepare(loaded.rows, chat, job.settings, context(config))
    memory = job.size_up(config, (schedule, counts))
    parts = job.load_base(), tokenizer, schedule, job.settings, memory, job.checkpoints
    if job.settings.method == "dpo":
        from fixloop.train.rl.dpo import DpoTrainer

        return job.fit(DpoTrainer(*parts), chat, lambda: counts)
    from fixloop.train.trainer import Trainer

    return job.fit(Trainer(*parts), chat, lambda: counts)
