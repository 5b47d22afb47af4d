"""Training against TRL's SFTTrainer: time for the same supervised tokens, and peak memory."""

import argparse
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean, median

import torch
from speed.trainers import PEERS, apart, clock, first_layers, lap, parity, short_of_memory

from fixloop.config import MutateSettings, TrainSettings, from_flags, load_recipe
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

RECIPE = Path(__file__).parents[1] / "granite-full.toml"
PROJECT, TASKS = "pypi:toolz==1.0.0", 16
# How far the timed loss and gradient may be from the peer's. Half precision moves a gradient by
# some percent, so there `parity` holds ours to float32 as well.
EXACT, ROUNDED = (1e-4, 1e-3), (5e-3, 0.1)


def main(argv: list[str]) -> dict:
    parser = argparse.ArgumentParser(prog="bench.py train", description=__doc__)
    parser.add_argument("--recipe", default=str(RECIPE), help="its dropout is set to 0")
    parser.add_argument("--data", type=Path, help=f"else {TASKS} tasks of {PROJECT}")
    parser.add_argument("--model", help="else the recipe's")
    parser.add_argument("--accumulate", type=int, help="else the recipe's")
    parser.add_argument("--precision", choices=("nf4", "full"), help="else the recipe's")
    parser.add_argument("--memory", type=float, help="GiB that our trainer may use")
    parser.add_argument("--layers", type=int, help="keep only so many, to save time and memory")
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3, help="of each trainer, alternating")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    chosen = parser.parse_args(argv)
    recipe = load_recipe(chosen.recipe)
    flags = {name: getattr(chosen, name) for name in ("accumulate", "precision", "memory")}
    settings = from_flags(TrainSettings, recipe.train, dropout=0, held_out=0, **flags)
    model = locate_model(chosen.model or recipe.model)[0]
    with scratch() as folder:
        rows = load([chosen.data or _default_data(folder, recipe)]).rows
    chat = Chat(load_tokenizer(model), calls=settings.calls)
    schedule, counts = prepare(rows, chat, settings, shapes.context(shapes.read_config(model)))
    flat = [example for step in schedule.steps for example in step]
    size = settings.accumulate
    steps = [flat[at : at + size] for at in range(0, len(flat) - size + 1, size)]
    if not 0 < chosen.steps <= len(steps) or chosen.runs < 1:
        raise BadInput(f"--steps must be from 1 to {len(steps)} for this data, --runs at least 1.")
    # The steps whose share of shared prefix is nearest to that of the whole data.
    whole = shared_prefix(steps)
    steps = sorted(steps, key=lambda step: abs(shared_prefix([step]) - whole))[: chosen.steps]
    peers, heats = chosen.peers, {}
    if len(peers) > 1:
        # Few layers, and not short sequences, which would hide what a mask costs in attention.
        small = partial(first_layers, model, settings.precision, 2)
        laps, _ = _heat(peers, small, [steps[0][:2]], settings, apart)
        heats = {name: timed.seconds for name, timed in laps.items()}
        peers = [min(heats, key=heats.get)]
    if chosen.layers:
        model = partial(first_layers, model, settings.precision, chosen.layers)
    result = race(model, steps, settings, peers, runs=chosen.runs)
    return result | {"heats": heats, "shared_prefix_of_data": whole, "data": counts.model_dump()}


def race(model, steps, settings, peers=tuple(PEERS), run=apart, runs=1) -> dict:
    """Times each trainer, then ours and the fastest peer that fits in turn, `runs` times in all.

    `ratio` and `memory_ratio` compare the medians of those two.
    """
    first, skipped = _heat(("fixloop", *peers), model, steps, settings, run)
    best = min(first.keys() - {"fixloop"}, key=lambda name: first[name].seconds)
    laps = {name: [timed] for name, timed in first.items()}
    for name in ("fixloop", best) * (runs - 1):
        laps[name].append(_timed(name, model, steps, settings, run))
    rows = {name: _row(timed, steps) for name, timed in laps.items()}
    ours = first["fixloop"]
    loss, gradient = ours.step.distance(first[best].step)
    limits, exact = EXACT, None
    if not ours.device.endswith("float32"):
        # Float32 is slow, so the exact check takes the start of two sequences.
        limits, exact = ROUNDED, run(parity, model, [_start(e) for e in steps[0][:2]])
    return {
        "ratio": rows[best]["seconds"] / rows["fixloop"]["seconds"],
        "same_result": (not exact or exact["passed"]) and loss < limits[0] and gradient < limits[1],
        "memory_ratio": rows["fixloop"]["peak_gib"] / rows[best]["peak_gib"],
        "peer": best,
        "skipped": skipped,
        "loss_difference": loss,
        "gradient_difference": gradient,
        "parity": exact,
        "shared_prefix": shared_prefix(steps),
        "device": ours.device,
        "threads": torch.get_num_threads(),
        "clock": clock().__name__,
        "planned_gib": ours.planned / devices.GIB,
        "trainers": rows,
    }


def _heat(names, model, steps, settings, run) -> tuple[dict, dict]:
    """Times each trainer once. Returns the laps, and why any peer has none."""
    laps, skipped = {}, {}
    for name in names:
        try:
            laps[name] = _timed(name, model, steps, settings, run)
        except Exception as error:
            killed = isinstance(error, BrokenExecutor)  # How a CPU runs out of memory.
            if name == "fixloop" or not (killed or short_of_memory(error)):
                raise
            skipped[name] = "its process died, likely out of memory" if killed else "out of memory"
            say(f"{name}: skipped: {skipped[name]}")
    if not laps.keys() - {"fixloop"}:
        raise MachineFault("Every peer ran out of memory. Use a smaller model or shorter data.")
    return laps, skipped


def _timed(name, model, steps, settings, run):
    timed = run(lap, name, model, steps, settings)
    say(f"{name}: {timed.seconds:.1f} s, {timed.peak / devices.GIB:.2f} GiB, loss {timed.loss:.6f}")
    return timed


def shared_prefix(steps) -> float:
    """The share of tokens that an earlier sequence of the same step begins with too."""
    tokens = sum(len(example.ids) - 1 for step in steps for example in step)
    return 1 - sum(tree.size for step in steps for tree in grow(step, 1)) / tokens


def _row(laps, steps) -> dict:
    examples = [example for step in steps for example in step]
    supervised = sum(example.loss_tokens for example in examples)
    seconds = median(timed.seconds for timed in laps)
    return {
        "seconds": seconds,
        "seconds_of_each_run": [timed.seconds for timed in laps],
        "tokens": sum(len(example.ids) for example in examples),
        "mean_length": fmean(len(example.ids) for example in examples),
        "supervised_tokens": supervised,
        "supervised_tokens_per_second": supervised / seconds,
        "peak_gib": median(timed.peak for timed in laps) / devices.GIB,
    }


def _start(example):
    """Truncates an example after its first 64 tokens with loss."""
    end = [at for at, label in enumerate(example.labels) if label != IGNORED][:64][-1] + 1
    return replace(example, ids=example.ids[:end], labels=example.labels[:end])


def _default_data(folder: Path, recipe) -> Path:
    tasks = mutate(MutateSettings(sources=(PROJECT,), count=TASKS, mix="easy"), folder / "tasks")
    generate(tasks, folder / "data", recipe.generate, recipe.episode)
    return folder / "data"
