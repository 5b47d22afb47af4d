"""Switches each of the trainer's savings off in turn, and gives the step's time and peak memory.

Weights are random and NF4. A GPU runs 6 layers of Gemma 4 31B, and a CPU 2 of Granite 4.0 350M.
The vocabulary shrinks as the layers do, so that each part keeps its share of the whole model.
"""

import argparse
import json
import random
from contextlib import ExitStack
from statistics import median
from unittest.mock import patch

import torch
import transformers
from speed.random_models import random_base
from speed.trainers import clock
from torch.nn.functional import scaled_dot_product_attention

from fixloop.config import TrainSettings
from fixloop.console.progress import say
from fixloop.models.local import loading
from fixloop.train.data.prefixes import grow
from fixloop.train.data.tokens import IGNORED, Example
from fixloop.train.kernels import attention, passes
from fixloop.train.planning import shapes
from fixloop.train.planning.architecture import add_adapters

CUDA = torch.cuda.is_available()


def nothing(*unused):
    pass


def bernoulli(x, rate):
    return torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - rate)


def one_mask(query, key, value, window, scale):
    """PyTorch's kernel on all keys at once, as transformers calls it after a prefix."""
    key, value = (t.repeat_interleave(len(query) // len(t), dim=0)[None] for t in (key, value))
    past = key.shape[2] - query.shape[1]
    mask = query.new_ones(query.shape[1], key.shape[2], dtype=torch.bool)
    mask = mask.tril(past).triu(past - window + 1)
    return scaled_dot_product_attention(query[None], key, value, mask, scale=scale)[0].transpose(
        0, 1
    )


# What to replace to switch each saving off. The gated MLP is built on LoRA's pass.
OFF = {
    "none": {},
    "prefix sharing": {},
    "chunked head": {"passes.HEAD_ROWS": 10**9},
    "gated MLP": {"passes.replace_mlps": nothing},
    "gated MLP and LoRA": {"passes.replace_projections": nothing},
    "norms": {"passes.replace_norms": nothing},
    "masked blocks": {"attention.choose": lambda *_: one_mask},
}
if CUDA:
    OFF["FlashAttention"] = {"attention.choose": lambda *_: attention.banded_attention}
else:
    OFF["dropout draws"] = {"projections._keep": bernoulli}


def configuration():
    if CUDA:
        text = shapes.packaged_config("google/gemma-4-31B-it").text_config.to_dict()
        first = {at: layer for at, layer in text["per_layer_config"].items() if int(at) < 6}
        cut = {"layer_types": text["layer_types"][:6], "per_layer_config": first}
        return transformers.Gemma4TextConfig(
            **text | cut | {"num_hidden_layers": 6, "vocab_size": text["vocab_size"] // 1280 * 128}
        )
    return transformers.GraniteMoeHybridConfig(
        num_hidden_layers=2,
        layer_types=["attention"] * 2,
        vocab_size=100352 // 14,
        hidden_size=1024,
        shared_intermediate_size=2048,
        num_attention_heads=16,
        num_key_value_heads=4,
        num_local_experts=0,
        num_experts_per_tok=0,
        position_embedding_type="rope",
        tie_word_embeddings=True,
    )


def examples(count: int, length: int) -> list[Example]:
    """Like trajectories: 1,600 tokens of prompt and schemas, then loss on every third token."""
    chance = random.Random(0)
    prompt = chance.choices(range(1, 256), k=1600)
    rests = [chance.choices(range(1, 256), k=length - len(prompt)) for _ in range(count)]
    return [
        Example("", at, prompt + rest, [IGNORED] * 1600 + [IGNORED if i % 3 else i for i in rest])
        for at, rest in enumerate(rests)
    ]


def measure(tuned, step: list[Example], off: str) -> tuple[float, int]:
    """Runs one step. Returns its seconds, and the peak bytes of tensors, with the weights."""
    trees = grow(step, float("inf") if off == "prefix sharing" else 1)
    losses, now = torch.zeros(len(step), device=tuned.device), clock()
    with ExitStack() as stack:
        for name, replacement in OFF[off].items():
            stack.enter_context(patch(f"fixloop.train.kernels.{name}", replacement))
        if CUDA:
            torch.cuda.reset_peak_memory_stats()
        else:
            profile = stack.enter_context(torch.profiler.profile(profile_memory=True))
        ours = passes.Passes(tuned)
        started = now()
        ours.run(trees, losses, 1, 0)
        float(losses.sum())  # Waits for a GPU.
        seconds = now() - started
        for module in tuned.modules():
            vars(module).pop("forward", None)
        tuned.zero_grad()
    if CUDA:
        return seconds, torch.cuda.max_memory_allocated()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    sizes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    weights = sum(weight.nbytes for weight in tuned.parameters())
    return seconds, weights + int(torch.tensor(sizes).cumsum(0).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=6144 if CUDA else 2400)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--off", nargs="+", choices=OFF, default=list(OFF))
    chosen = parser.parse_args()
    loading._keep_freed_memory()  # As `load_base` does.
    torch.backends.cuda.enable_cudnn_sdp(False)
    tuned = add_adapters(random_base(configuration()), TrainSettings()).train()
    step, laps = examples(2, chosen.length), {name: [] for name in ("none", *chosen.off)}
    measure(tuned, step, "none")  # Warms up.
    for name in [*laps] * chosen.runs:
        laps[name].append(measure(tuned, step, name))
        say(f"{name}: {laps[name][-1][0]:.3f} s, {laps[name][-1][1] / 2**20:,.0f} MiB")
    medians = {name: [*map(median, zip(*found, strict=True))] for name, found in laps.items()}
    seconds, peak = medians.pop("none")
    ratios = {name: {"time": s / seconds, "memory": p / peak} for name, (s, p) in medians.items()}
    print(json.dumps({"seconds": seconds, "peak_gib": peak / 2**30, "off": ratios}, indent=2))


if __name__ == "__main__":
    main()
