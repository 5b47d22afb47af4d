"""The checkpoints in an adapter's folder.

`checkpoint-N` is the trainer's state, to resume from, and is deleted at the end. `step-N` is a
whole adapter folder, and is kept.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from fixloop.storage.store import open_input

CHECKPOINTS = "checkpoints"


def steps_to_keep(steps: int, count: int) -> set[int]:
    """Up to `count` evenly spaced steps, before the last."""
    count = min(count, steps - 1)
    return {steps * number // (count + 1) for number in range(1, count + 1)}


def kept_folder(adapter: Path, step: int) -> Path:
    return adapter / CHECKPOINTS / f"step-{step}"


def kept(adapter: Path) -> dict[int, Path]:
    """The kept checkpoints of a finished adapter, by step, less any that the user deleted."""
    steps = (open_input(adapter, "adapter").result or {}).get("checkpoints", ())
    return {step: folder for step in steps if (folder := kept_folder(adapter, step)).is_dir()}


def last_state(checkpoints: Path, tidy: bool) -> int:
    """The step of the last whole trainer state, or 0. With `tidy`, torn ones are deleted."""
    steps = [0]
    for checkpoint in checkpoints.glob("checkpoint-*"):
        with suppress(OSError, ValueError):  # The trainer writes this file last.
            steps.append(json.loads((checkpoint / "trainer_state.json").read_text())["global_step"])
            continue
        if tidy:  # Otherwise it would count among the two states that the trainer keeps.
            shutil.rmtree(checkpoint)
    return max(steps)


def delete_states(adapter: Path) -> None:
    for state in (adapter / CHECKPOINTS).glob("*checkpoint-*"):
        shutil.rmtree(state, ignore_errors=True)
    with suppress(OSError):  # It holds kept checkpoints, or is gone.
        (adapter / CHECKPOINTS).rmdir()
