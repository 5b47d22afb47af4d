"""Sizes every stage of a recipe that holds a model: its teacher, its training and its policies."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from fixloop.config import Recipe, TrainSettings, layout
from fixloop.config.eval import Decoding, ModelChoice, Precision
from fixloop.console.progress import say
from fixloop.errors import FixloopError, OutOfReach
from fixloop.models.local.batch import PASS_MEMORY, cache_bytes, episodes_within
from fixloop.models.local.loading import WEIGHTS_SHARE
from fixloop.models.local.precision import trained_on_nf4
from fixloop.storage.store import begun_with
from fixloop.train.planning import devices, shapes
from fixloop.train.planning.devices import GIB, Device
from fixloop.train.planning.memory import Memory
from fixloop.train.planning.plan import SHORTEST, find_config, memory_for, size_up
from fixloop.train.planning.sizing import CARDS, Fit, RecipePlan, StagePlan

LONG_EPISODE = 32_768
"""The tokens of the one episode that must fit, if a recipe sets no `context_tokens`."""


@dataclass(frozen=True)
class _Stage:
    name: str
    model: str
    output: Path
    """Its folder, within the run's."""
    fit: Callable[[Device], Fit]
    memory: float | None
    """The GiB of its `train.memory`."""
    trains: bool

    def share_of(self, device: Device) -> Device:
        """The device as this stage has it. `train.memory` can limit training, but not decoding."""
        given = int(self.memory * GIB) if self.memory else device.memory
        return replace(device, memory=given if self.trains else max(given, device.memory))


def plan_recipe(recipe: Recipe, gpu_memory: float | None = None) -> RecipePlan:
    """Sizes a recipe for this device or a card of `gpu_memory` GiB, and for the usual cards."""
    sizer, stages, settings = _Sizer(recipe), [], recipe.training(1)
    card = devices.card(gpu_memory) if gpu_memory else None
    machine, trains_on = card or devices.detect(), card or devices.detect(settings.memory)
    first = size_up(recipe.model, sizer.memory(1, trains_on), settings, None)
    for stage in sizer.stages():
        try:
            cards = {size: stage.fit(devices.card(size)) for size in CARDS}
            here = stage.fit(card or stage.share_of(machine))
            stages.append(StagePlan(name=stage.name, here=here, cards=cards))
        except FixloopError as error:
            say(f"plan: {stage.name} is not sized. {error}")
    whole = {"stages": stages, "fits": all(stage.here.fits for stage in stages)}
    return RecipePlan.model_validate(dict(first) | whole)


def require_fit(recipe: Recipe, folder: Path) -> None:
    """Refuses a run in `folder` if a stage of the recipe's own model would not fit.

    A stage that has begun is let through: it can no longer change its settings, and may need less.
    A CPU's free memory comes and goes, so there a stage is refused only if no length fits.
    """
    device, faults = devices.detect(), []
    for stage in _Sizer(recipe).stages():
        if stage.model != recipe.model or begun_with(folder / stage.output):
            continue
        with suppress(FixloopError):  # The stage itself reports a model that cannot be read.
            fit = stage.fit(share := stage.share_of(device))
            if not fit.fits and (device.cuda or fit.longest_that_fits < SHORTEST):
                name = f"{stage.name}, which has {share.memory / GIB:.1f} GiB"
                faults.append(fit.describe_shortage(name))
    if faults:
        raise OutOfReach(
            f"The recipe does not fit this machine ({device.name}).\n" + "\n".join(faults) + "\n"
            "`fixloop plan --recipe` shows each stage. To try all the same, set train.memory to "
            "a larger number of GiB."
        )


class _Sizer:
    """Reads each model's shapes once, and only when a stage is sized."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._config: Callable[[str], Any] = cache(lambda model: find_config(model)[0])
        self._measured = cache(self._measure)

    def stages(self) -> Iterator[_Stage]:
        recipe = self._recipe
        if any(policy.tuned for policy in recipe.policies):
            teacher = ModelChoice(model=recipe.model) if recipe.teacher == "auto" else None
            if (teacher := teacher or recipe.named_teacher()) and recipe.plan()[0].method == "sft":
                yield from self._decoded("teacher", teacher, layout.DATA)
            for number, stage in enumerate(recipe.plan(), 1):
                output = Path(layout.round_name(number) if number > 1 else "", layout.ADAPTER)
                name, fit = f"round {number}, {stage.method}", partial(self._training, number)
                limit = recipe.training(number).memory
                yield _Stage(name, recipe.model, output, fit, limit, trains=True)
        for policy in recipe.policies:
            trained = recipe.train.precision if policy.tuned else None
            yield from self._decoded(f"policy {policy.name}", policy, policy.name, trained)

    def memory(self, number: int, device: Device) -> Memory:
        return self._memory(self._recipe.model, self._settings(number), device)

    def _memory(self, model: str, settings: TrainSettings, device: Device) -> Memory:
        memory = self._measured(model, settings, device.cuda, device.dtype)
        return replace(memory, device=replace(device, dtype=memory.device.dtype))

    def _measure(
        self, model: str, settings: TrainSettings, cuda: bool, dtype: torch.dtype
    ) -> Memory:
        return memory_for(self._config(model), settings, Device("", cuda, dtype, 0, 0))

    def _settings(self, number: int) -> TrainSettings:
        """A round's settings. DPO and GRPO have the shape of the adapter that they go on from."""
        settings = self._recipe.training(number)
        if number == 1 or settings.method == "sft":
            return settings
        shape = self._settings(number - 1).model_dump(include={"rank", "target_modules"})
        return settings.model_copy(update=shape)

    def _training(self, number: int, device: Device) -> Fit:
        memory, settings = self.memory(number, device), self._settings(number)
        sized = size_up(self._recipe.model, memory, settings, None)
        remedies = [*sized.remedies]
        if number > 1 and settings.method != "sft":
            remedies = [remedy for remedy in remedies if not remedy.startswith("--rank")]
        table = f"stage {number}'s train table" if self._recipe.stages else "[train]"
        return Fit(
            fits=sized.fits,
            peak_gib=memory.peak([sized.sequence - 1], memory.most_checkpointed) / GIB,
            tokens=sized.sequence,
            longest_that_fits=sized.longest_that_fits,
            precision=settings.precision,
            remedies=tuple(_as_keys(remedy, table) for remedy in remedies),
        )

    def _decoded(
        self, name: str, choice: ModelChoice, output: str, trained: Precision | None = None
    ) -> Iterator[_Stage]:
        if choice.base_url:
            return
        if choice.adapter and trained_on_nf4(Path(choice.adapter)):
            trained = "nf4"
        model, settings = choice.model or self._recipe.model, self._recipe.eval
        # An adapter that was trained unquantised is run like its base.
        precision = settings.precision or ("nf4" if trained == "nf4" else None)
        own = self._settings(1) if model == self._recipe.model else TrainSettings()
        adapter, own = bool(trained or choice.adapter), own.model_copy(update={"precision": "nf4"})

        def fit(device: Device) -> Fit:
            sizes = self._memory(model, own, device).shapes
            asked = settings.model_copy(update={"precision": precision})
            return _decoding(sizes, adapter, asked, settings.batch, device)

        yield _Stage(name, model, Path(output), fit, self._recipe.train.memory, trains=False)


def _decoding(
    sizes: shapes.Shapes, adapter: bool, settings: Decoding, batch: int, device: Device
) -> Fit:
    """Sizes a model with one long episode, and finds the batch that the decoder will choose."""
    # A CPU decodes in float32 at either precision. llama.cpp does not, but its parity check does.
    is_light = settings.engine == "llama.cpp" and not adapter and settings.precision != "nf4"
    dtype = device.dtype if device.cuda else torch.bfloat16 if is_light else torch.float32
    published = sizes.parameters * dtype.itemsize
    is_small = not device.cuda or published <= WEIGHTS_SHARE * device.memory
    precision = settings.precision or ("full" if is_small else "nf4")
    held = device.runtime + adapter * 4 * sizes.adapter_parameters
    tokens = min(settings.context_tokens or LONG_EPISODE, sizes.context)

    def weights(precision: Precision) -> int:
        return held + (sizes.weights if precision == "nf4" and device.cuda else published)

    def peak(tokens: int, precision: Precision = precision) -> int:
        cache = cache_bytes(sizes.cached, tokens, dtype)
        return weights(precision) + device.cuda * PASS_MEMORY + cache

    longest = bisect_right(range(1, sizes.context + 1), device.memory, key=peak)
    remedies = []
    if longest < tokens:
        if peak(tokens, "nf4") <= device.memory:
            remedies.append('precision = "nf4" in [eval]')
        if longest >= max(SHORTEST, 2 * (settings.turn_tokens or 0)):
            remedies.append(f"context_tokens = {longest // 64 * 64} in [eval]")
        remedies += [f"a device with {-(-peak(tokens) * 10 // GIB) / 10:g} GiB", "a smaller model"]
    room = device.memory - weights(precision)
    most = episodes_within(room, sizes.cached, tokens, dtype) if device.cuda else batch
    return Fit(
        fits=longest >= tokens,
        peak_gib=peak(tokens) / GIB,
        tokens=tokens,
        longest_that_fits=longest,
        precision=precision,
        batch=min(batch, most),
        remedies=tuple(remedies),
    )


def _as_keys(remedy: str, table: str) -> str:
    """Rewrites a remedy's flags as a recipe's keys."""
    keys = [
        f"{flag.replace('-', '_')} = {value if value.isdigit() else json.dumps(value)}"
        for flag, value in re.findall(r"--(\S+) (\S+)", remedy)
    ]
    return f"{' and '.join(keys)} in {table}" if keys else remedy
