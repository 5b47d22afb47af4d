"""Trains the Gemma 4 31B architecture: beside TRL, and at the plan's limit on smaller cards."""

from functools import partial

import torch
from speed.random_models import random_base, random_step
from speed.train import ROUNDED
from speed.trainers import lap

from fixloop.config import TrainSettings
from fixloop.console.progress import say
from fixloop.train.planning import devices, shapes
from fixloop.train.planning.memory import Memory
from gpu.cards import gemma_31b, on_card, whole_card

PEERS = ("trl", "trl-checkpointed")
CARDS = (24, 48)
LONGEST = 32768


def check(tiny):
    config, whole = gemma_31b(tiny), whole_card()
    model = partial(random_base, config)

    def timed(name, gibibytes, step):
        settings = TrainSettings(dropout=0, memory=None if tiny else gibibytes)
        found = on_card(gibibytes, tiny, lap, name, model, [step], settings)
        say(f"{name}, {gibibytes:.0f} GiB: {(row := _row(found, step))}")
        return found, row

    def longest(gibibytes):
        sizes = shapes.measure(config, TrainSettings(), torch.bfloat16)
        return min(Memory(sizes, devices.card(gibibytes)).longest(), 128 if tiny else LONGEST)

    limits = {size: longest(size) for size in CARDS if size < whole or tiny}
    cards = {
        size: timed("fixloop", size, random_step(1, length))[1]
        for size, length in limits.items()
        if length
    }
    step = random_step(4, min(longest(whole), 64 if tiny else 8192))
    laps = {name: timed(name, whole, step) for name in ("fixloop", *PEERS)}
    result = {"trainers": {name: row for name, (_, row) in laps.items()}, "cards": cards}
    ours, *peers = (found for found, _ in laps.values())
    passed = bool(ours) and not any("out_of_memory" in row for row in cards.values())
    if ours and (best := min(filter(None, peers), key=lambda peer: peer.seconds, default=None)):
        loss, gradient = ours.step.distance(best.step)
        passed &= loss < ROUNDED[0] and gradient < ROUNDED[1]
        result |= {
            "ratio": best.seconds / ours.seconds,
            "loss_difference": loss,
            "gradient_difference": gradient,
        }
    return result | {"passed": passed}


def _row(found, step):
    size = {"sequences": len(step), "length": len(step[0].ids)}
    if not found:
        return size | {"out_of_memory": True}
    return size | {
        "tokens_per_second": len(step) * len(step[0].ids) / found.seconds,
        "peak_gib": found.peak / devices.GIB,
        "planned_gib": found.planned and found.planned / devices.GIB,
    }
