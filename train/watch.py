"""Runs a trainer, with progress, held-out loss, checkpoints and resuming."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import transformers

from fixloop.config import TrainSettings
from fixloop.console.progress import Progress
from fixloop.train.checkpoints import last_state, steps_to_keep
from fixloop.train.curves import points_of, write_curves

Keep = Callable[[int], None]
"""Saves the adapter as it is after a step."""


class _Watch(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(
        self, trainer: Any, settings: TrainSettings, keep: Keep, progress: Progress | None
    ) -> None:
        self._trainer, self._settings = trainer, settings
        self._keep, self._progress = keep, progress
        self._kept = steps_to_keep(trainer.args.max_steps, settings.keep_checkpoints)
        self._started = self._saved = time.monotonic()
        self._held_out = ""

    @property
    def rate(self) -> float:
        return float(self._trainer.tokens / (time.monotonic() - self._started))

    def on_step_end(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        step = state.global_step
        last = step == args.max_steps
        control.should_evaluate = last or step % self._settings.held_out_every == 0
        due = time.monotonic() - self._saved >= self._settings.checkpoint_seconds
        control.should_save = due and args.should_save and not last
        if step in self._kept and args.should_save:
            self._keep(step)

    def on_save(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
        write_curves(Path(args.output_dir).parent, points_of(state.log_history))
        self._saved = time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **unused: Any) -> None:
        if "eval_loss" in logs:
            self._held_out = f", held out {logs['eval_loss']:.3f}"
        if "loss" not in logs or not self._progress:
            return
        if "reward" in logs:
            self._progress.advance(
                f"reward {logs['reward']:.3f}, {logs['resolved']:.0%} resolved, "
                f"{logs['stalled']:.0%} stalled, {logs['no_signal']:.0%} of groups without signal"
            )
        else:
            note = f"loss {logs['loss']:.3f}{self._held_out}, {self.rate:,.0f} tokens/s"
            self._progress.advance(note)


def fit(trainer: Any, settings: TrainSettings, keep: Keep) -> float:
    """Trains from the last whole checkpoint, if there is one. Returns tokens a second."""
    folder, is_first = Path(trainer.args.output_dir), trainer.args.should_save
    done = last_state(folder, tidy=is_first)
    trainer.accelerator.wait_for_everyone()
    with Progress("train", trainer.args.max_steps, done) if is_first else nullcontext() as progress:
        trainer.add_callback(watch := _Watch(trainer, settings, keep, progress))
        trainer.train(resume_from_checkpoint=str(folder / f"checkpoint-{done}") if done else None)
    return watch.rate
