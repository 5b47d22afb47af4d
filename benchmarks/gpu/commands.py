"""Runs the real commands on a small random Gemma 4, which learns two trajectories by heart.

It then resolves their tasks only if training, the adapter's files and the decoder all agree.
"""

import io
import json
import time
import traceback
from contextlib import chdir, redirect_stdout
from unittest.mock import patch

import torch

import fixloop.pipeline  # noqa: F401 - so that a missing package shows now
from fixloop.cli import main
from fixloop.console.progress import say
from fixloop.errors import MachineFault
from fixloop.models.local.loading import import_bitsandbytes
from fixloop.sandbox import SANDBOX
from fixloop.storage.scratch import scratch
from gpu import CannotRun
from support.models import save_family

SIZES = {"hidden_size": 128, "intermediate_size": 256, "initializer_range": 0.1}
FIGURES = ("loss", "first_loss", "reward", "device", "tokens_per_second", "peak_memory")
FIGURES += ("clean_resolved", "tool_call_validity", "best")


def commands(tiny):
    """By name, in order."""
    steps, turns = (
        (2, "--turn-tokens 4 --max-turns 1") if tiny else (150, "--turn-tokens 300 --max-turns 8")
    )
    train = "train --model base --held-out 0"
    return {
        "mutate": "tasks mutate sample:clock --count 2 --mix easy -o tasks",
        "generate": "generate tasks --tools compact --thoughts terse --perfect -o data",
        "recovery": "generate tasks --tools compact --thoughts terse --episodes 4 -o errors",
        "sft": f"{train} data --max-steps {steps} --accumulate 2 --learning-rate 5e-3 --rank 64 "
        "--alpha 64 --dropout 0 --keep-checkpoints 1 -o sft",
        "dpo": f"{train} errors --method dpo --from sft --max-steps 2 --accumulate 2 -o dpo",
        "grpo": "train tasks --method grpo --from sft --max-steps 2 --accumulate 4 --group-size 4 "
        f"--temperature 0.7 {turns} -o grpo",
        "eval": f"eval tasks --model base --adapter sft {turns} --allow-overlap -o run",
        "sweep": f"sweep tasks sft {turns} --allow-overlap -o sweep",
    }


def check(tiny):
    import_bitsandbytes()
    try:
        found = {"sandbox": SANDBOX.kind}
    except MachineFault as error:
        raise CannotRun(str(error)) from error
    with scratch() as folder, chdir(folder):
        save_family("gemma4", folder / "base", **SIZES)
        for name, line in commands(tiny).items():
            found[name] = run(line)
            say(f"{name}: {found[name]}")
    ran = not any("error" in found[name] for name in commands(tiny))
    on_card = tiny or (ran and torch.cuda.get_device_name() in found["sft"]["device"])
    learnt = tiny or (ran and found["eval"]["clean_resolved"] and found["sweep"]["best"] != "base")
    return found | {"passed": bool(ran and on_card and learnt)}


def run(line):
    started = time.monotonic()
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    arguments = ["fixloop", *line.split(), "--json"]
    try:
        with redirect_stdout(io.StringIO()) as printed, patch("sys.argv", arguments):
            main()
    except SystemExit as leaving:
        if leaving.code:
            return {"error": printed.getvalue()}
    except Exception as error:
        traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}"}
    figures = {
        key: value for key, value in json.loads(printed.getvalue()).items() if key in FIGURES
    }
    return figures | {"seconds": time.monotonic() - started}
