"""Training against TRL's SFTTrainer: time for the same supervised tokens, and peak memory."""

import argparse
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import fmean

import torch
from speed.trainers import PEERS, apart, lap, parity, short_of_memory

from fixloop.config import EpisodeSettings, GenerateSettings, MutateSettings, TrainSettings
from fixloop.console.progress import say
from fixloop.data_gen.generate import generate
from fixloop.data_gen.injection.mutate import mutate
from fixloop.errors import BadInput, MachineFault
from fixloop.models.chat import Chat
from fixloop.models.identity import locate_model
from fixloop.models.local.loading import load_tokenizer
from fixloop.storage.scratch import scratch
from fixloop.train.data.prefixes import grow
from fixloop.train.data.preparing import prepare
from fixloop.train.data.rows import load
from fixloop.train.data.tokens import IGNORED
from fixloop.train.planning import devices, shapes

PROJECT, TASKS = "pypi:toolz==1.0.0", 16
# How far the timed loss and gradient may be from the peer's. Both are rounded to half precision,
# which moves a gradient by some percent, so `parity` holds ours to float32 as well.
ROUNDED = 5e-3, 0.1


def main(argv: list[str]) -> dict:
    parser = argparse.ArgumentParser(prog="bench.py train", description=__doc__)
    parser.add_argument("--data", type=Path, help=f"else {TASKS} tasks of {PROJECT}, by default")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--accumulate", type=int, default=TrainSettings().accumulate)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--per-turn", type=int, default=1, help="trajectories to time that way")
    parser.add_argument("--memory", type=float, help="GiB that our trainer may use")
    chosen = parser.parse_args(argv)
    settings = TrainSettings(
        dropout=0, held_out=0, accumulate=chosen.accumulate, memory=chosen.memory
    )
    model = locate_model(chosen.model)[0]
    with scratch() as folder:
        rows = load([chosen.data or _default_data(folder)]).rows
    context = shapes.context(shapes.read_config(model))
    schedule, counts = prepare(rows, Chat(load_tokenizer(model)), settings, context)
    flat = [example for step in schedule.steps for example in step]
    size = settings.accumulate
    steps = [flat[at : at + size] for at in range(0, len(flat) - size + 1, size)]
    if not 0 < chosen.steps <= len(steps):
        raise BadInput(f"--steps must be from 1 to {len(steps)}, for this data.")
    # The steps whose share of shared prefix is nearest to that of the whole data.
    whole = shared_prefix(steps)
    steps = sorted(steps, key=lambda step: abs(shared_prefix([step]) - whole))[: chosen.steps]
    result = race(model, steps, settings, chosen.peers)
    if chosen.per_turn:
        turns = [turn for example in steps[0][: chosen.per_turn] for turn in _turns(example)]
        timed = apart(lap, "trl", model, [turns], settings)
        result["trainers"]["trl, one sample a turn"] = _row(timed, [turns])
    return result | {"shared_prefix_of_data": whole, "data": counts.model_dump()}


def race(model, steps, settings, peers=tuple(PEERS), run=apart) -> dict:
    """Times each trainer. `ratio` and `memory_ratio` are against the fastest peer that fits."""
    laps, skipped = {}, {}
    for name in ("fixloop", *peers):
        try:
            laps[name] = timed = run(lap, name, model, steps, settings)
        except Exception as error:
            killed = isinstance(error, BrokenExecutor)  # How a CPU runs out of memory.
            if name == "fixloop" or not (killed or short_of_memory(error)):
                raise
            skipped[name] = "its process died, likely out of memory" if killed else "out of memory"
            say(f"{name}: skipped: {skipped[name]}")
        else:
            say(f"{name}: {timed.seconds:.1f} s, {timed.peak / devices.GIB:.2f} GiB")
    if not (finished := [name for name in peers if name in laps]):
        raise MachineFault("Every peer ran out of memory. Use a smaller model or shorter data.")
    ours, best = laps["fixloop"], min(finished, key=lambda name: laps[name].seconds)
    loss, gradient = ours.step.distance(laps[best].step)
    # Float32 is slow, so the exact check takes the start of two sequences.
    exact = run(parity, model, [_start(example) for example in steps[0][:2]])
    return {
        "ratio": laps[best].seconds / ours.seconds,
        "same_result": exact["passed"] and loss < ROUNDED[0] and gradient < ROUNDED[1],
        "memory_ratio": ours.peak / laps[best].peak,
        "peer": best,
        "skipped": skipped,
        "loss_difference": loss,
        "gradient_difference": gradient,
        "parity": exact,
        "shared_prefix": shared_prefix(steps),
        "device": ours.device,
        "threads": torch.get_num_threads(),
        "planned_gib": ours.planned / devices.GIB,
        "trainers": {name: _row(timed, steps) for name, timed in laps.items()},
    }


def shared_prefix(steps) -> float:
    """The share of tokens that an earlier sequence of the same step begins with too."""
    tokens = sum(len(example.ids) - 1 for step in steps for example in step)
    return 1 - sum(tree.size for step in steps for tree in grow(step, 1)) / tokens


def _row(timed, steps) -> dict:
    examples = [example for step in steps for example in step]
    supervised = sum(example.loss_tokens for example in examples)
    return {
        "seconds": timed.seconds,
        "tokens": sum(len(example.ids) for example in examples),
        "mean_length": fmean(len(example.ids) for example in examples),
        "supervised_tokens": supervised,
        "supervised_tokens_per_second": supervised / timed.seconds,
        "peak_gib": timed.peak / devices.GIB,
    }


def _start(example):
    """Truncates an example after its first 64 tokens with loss."""
    end = [at for at, label in enumerate(example.labels) if label != IGNORED][:64][-1] + 1
    return replace(example, ids=example.ids[:end], labels=example.labels[:end])


def _turns(example):
    """Splits an example the common way: one sample per turn, with all before it as the prompt."""
    start = 0
    for masked, labels in groupby(example.labels, lambda label: label == IGNORED):
        end = start + len(own := list(labels))
        if not masked:
            yield replace(example, ids=example.ids[:end], labels=[IGNORED] * start + own)
        start = end


def _default_data(folder: Path) -> Path:
    tasks = mutate(MutateSettings(sources=(PROJECT,), count=TASKS, mix="easy"), folder / "tasks")
    small = GenerateSettings(thoughts="terse"), EpisodeSettings(tools="compact")
    generate(tasks, folder / "data", *small)
    return folder / "data"
