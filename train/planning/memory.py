"""Estimates a step's memory from the model's shapes, and picks the fastest strategy that fits.

`plan` and the trainer use the same arithmetic, so the trainer does what `plan` predicts.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from fixloop.train.data.prefixes import Segment, grow
from fixloop.train.data.tokens import Example
from fixloop.train.kernels.passes import HEAD_ROWS
from fixloop.train.planning.devices import Device
from fixloop.train.planning.shapes import Shapes


class Way(NamedTuple):
    """A strategy for one step: its prefix sharing and gradient checkpointing."""

    trees: list[Segment]
    checkpointed: int
    peak: int


@dataclass(frozen=True)
class Memory:
    """Estimates the memory of training one model on one device."""

    shapes: Shapes
    device: Device

    @property
    def adapters(self) -> int:
        """The adapters' bytes: weights, gradients and Adam's two moments, in float32."""
        return 16 * self.shapes.adapter_parameters

    @property
    def weights(self) -> int:
        return self.shapes.weights

    def activations(self, path: Sequence[int], checkpointed: int) -> int:
        """Peak activation bytes, for a chain of segments that end at these positions."""
        shapes, tokens = self.shapes, path[-1]
        segments = list(zip([0, *path], path, strict=False))
        longest = max(end - start for start, end in segments)
        # The last segment's plain layers are freed before its checkpointed ones are recomputed.
        held, plain, passing, again = shapes.token * tokens, 0, shapes.logits * HEAD_ROWS, 0
        for number, layer in enumerate(shapes.layers):
            # Each segment has its own copy of the keys and values that it sees.
            keys = layer.keys * (layer.groups if self.device.cuda and layer.wide else 1)
            kept = [
                (layer.kept + keys) * (end - start) + keys * min(start, layer.window)
                for start, end in segments
            ]
            # A prefix's keys and values also accumulate a gradient.
            left = sum(layer.keys * min(end, layer.window) for end in path[:-1])
            work = layer.matrix + layer.work * longest
            if number < checkpointed:
                held += shapes.hidden * tokens + 2 * left
                again = max(again, max(kept) + work)
            else:
                held += sum(kept[:-1]) + left * (2 if layer.window < tokens else 1)
                plain += kept[-1]
                passing = max(passing, work)
        return held + max(plain + passing, again)

    def peak(self, path: Sequence[int], checkpointed: int) -> int:
        step = self.activations(path, checkpointed) * (1 + self.device.fragments)
        return self.device.runtime + self.weights + self.adapters + int(step)

    @property
    def most_checkpointed(self) -> int:
        """The most layers worth checkpointing: all but the last, which is needed again at once."""
        return len(self.shapes.layers) - 1

    def fastest(self, examples: Sequence[Example]) -> Way:
        """Shares prefixes and checkpoints as few layers as fit.

        If nothing fits, uses least memory.
        """
        for worth in [inf] if self.shapes.obstacle else [self.device.pass_tokens, inf]:
            if way := self._fewest_checkpointed(grow(examples, worth)):
                return way
        return self.leanest(examples)

    def _fewest_checkpointed(self, trees: list[Segment]) -> Way | None:
        paths = {path for tree in trees for path in tree.paths()}

        def peak(count: int) -> int:
            return max((self.peak(path, count) for path in paths), default=0)

        counts = range(self.most_checkpointed + 1)
        count = bisect_left(counts, True, key=lambda count: peak(count) <= self.device.memory)
        return Way(trees, count, peak(count)) if count in counts else None

    def leanest(self, examples: Sequence[Example]) -> Way:
        trees, count = grow(examples, inf), self.most_checkpointed
        return Way(trees, count, self.peak([max((tree.end for tree in trees), default=0)], count))

    def longest(self) -> int:
        """The most tokens that a sequence can have, within memory and the model's context."""
        low, high = 0, self.shapes.context
        while low < high:
            middle = (low + high + 1) // 2
            # The last token is predicted, never read.
            fits = self.peak([middle - 1], self.most_checkpointed) <= self.device.memory
            low, high = (middle, high) if fits else (low, middle - 1)
        return low
