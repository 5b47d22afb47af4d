"""`plan`: whether a run fits a device, before any weights are downloaded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fixloop.config import TrainSettings
from fixloop.console.progress import say
from fixloop.errors import FixloopError
from fixloop.models.identity import locate_settings
from fixloop.models.local.loading import load_tokenizer
from fixloop.models.local.untrained import trainable_chat
from fixloop.train.data.preparing import Counts, prepare
from fixloop.train.data.rows import load
from fixloop.train.data.schedule import Schedule
from fixloop.train.data.tokens import Example
from fixloop.train.planning import devices, shapes
from fixloop.train.planning.devices import GIB, Device
from fixloop.train.planning.memory import Memory
from fixloop.train.planning.sizing import Plan
from fixloop.train.rl.memory import DpoMemory, GrpoMemory

# The first step has the longest sequence, and the rest are in random order.
_SAMPLED_STEPS = 200
SHORTEST = 512
"""No shorter sequence is worth suggesting."""


def plan(
    data: Sequence[Path], model: str, settings: TrainSettings, gpu_memory: float | None = None
) -> Plan:
    """Estimates a training run. Without data, it sizes one sequence of `max_tokens`."""
    loaded, prepared = load(data, settings), None
    for report in loaded.read:
        say(f"plan: {report.describe()}")
    config, folder = find_config(model)
    if data and folder:
        chat = trainable_chat(folder, load_tokenizer(folder), settings.calls)
        prepared = prepare(loaded.rows, chat, settings, shapes.context(config))
    here = devices.detect(settings.memory, prepared[0].sequences if prepared else None)
    device = devices.card(gpu_memory) if gpu_memory else here
    memory = memory_for(config, settings, device)
    return size_up(model, memory, settings, prepared).model_copy(update={"read": loaded.read})


def find_config(model: str) -> tuple[Any, Path | None]:
    """A model's configuration and folder or, if it cannot be read, its packaged shapes alone."""
    try:
        folder = locate_settings(model)
    except FixloopError as error:
        if (config := shapes.packaged_config(model)) is None:
            raise
        say(f"plan: {error}\nplan: going by its packaged shapes. No tokens can be counted.")
        return config, None
    return shapes.read_config(folder), folder


def memory_for(config: Any, settings: TrainSettings, device: Device) -> Memory:
    """The estimator for the settings' method and precision."""
    sizes = shapes.measure(config, settings, device.dtype)
    if settings.method == "grpo":
        return GrpoMemory(sizes, device, min(settings.batch, settings.accumulate))
    return (DpoMemory if settings.method == "dpo" else Memory)(sizes, device)


def size_up(
    model: str, memory: Memory, settings: TrainSettings, prepared: tuple[Schedule, Counts] | None
) -> Plan:
    device, length = memory.device, min(settings.max_tokens, memory.shapes.context)
    steps = [[Example("", 0, [0] * length, [0] * length)]]
    if prepared:
        steps, length = prepared[0].steps[:_SAMPLED_STEPS], prepared[1].longest
    ways = [memory.fastest(step) for step in steps]
    peak = max(way.peak for way in ways)
    computed = sum(tree.size for way in ways for tree in way.trees)
    fixed = {"runtime": device.runtime, "weights": memory.weights, "adapters": memory.adapters}
    parts = fixed | {"activations": peak - sum(fixed.values())}
    return Plan(
        model=model,
        method=settings.method,
        quantisation=memory.shapes.quantisation.kind,
        device=device.describe(),
        estimate=device.cuda,
        fits=peak <= device.memory,
        memory_gib=device.memory / GIB,
        peak_gib=peak / GIB,
        parts_gib={name: size / GIB for name, size in parts.items()},
        sequence=length,
        longest_that_fits=memory.longest(),
        layers=len(memory.shapes.layers),
        checkpointed_layers=max(way.checkpointed for way in ways),
        adapter_parameters=memory.shapes.adapter_parameters,
        adapted_matrices=memory.shapes.adapted_matrices,
        frozen_matrices=memory.shapes.frozen_matrices,
        shared_prefix=1 - computed / sum(len(e.ids) - 1 for step in steps for e in step),
        fallback=memory.shapes.obstacle,
        data=prepared[1] if prepared else None,
        tokens=prepared[0].tokens if prepared else None,
        steps=len(prepared[0].steps) if prepared else None,
        remedies=() if peak <= device.memory else tuple(_remedies(memory, settings, length)),
    )


def _remedies(memory: Memory, settings: TrainSettings, length: int) -> Iterator[str]:
    """Yields changes that would make the run fit. Each is enough alone."""
    if (longest := memory.longest()) >= SHORTEST:
        split = " --too-long split" if settings.method == "sft" else ""
        yield f"--max-tokens {longest // 64 * 64}{split}"
    if isinstance(memory, GrpoMemory):
        fewer = range(memory.rollouts - 1, 0, -1)
        if batch := next((n for n in fewer if replace(memory, rollouts=n).longest() >= length), 0):
            yield f"--batch {batch}"
    rank = settings.rank
    while (rank := rank // 2) >= 4:
        count = memory.shapes.adapter_parameters * rank // settings.rank
        smaller = replace(memory, shapes=replace(memory.shapes, adapter_parameters=count))
        if smaller.longest() >= length:
            yield f"--rank {rank} --alpha {max(settings.alpha * rank // settings.rank, 1)}"
            break
    needed = memory.peak([length], memory.most_checkpointed)
    yield f"a device with {-(-needed * 10 // GIB) / 10:g} GiB"
    yield "a smaller model"
