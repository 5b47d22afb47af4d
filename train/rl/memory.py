"""Estimates the memory of DPO and GRPO, which checkpoint every layer and share no prefix."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from fixloop.models.local.batch import PASS_MEMORY, cache_bytes
from fixloop.train.data.tokens import Example
from fixloop.train.planning.memory import Memory, Way

HEAD_TILE = 4096, 32768
"""The rows and columns of logits that TRL's fused head computes at one time."""
_TILE_WORK = 29
"""Measured bytes for each logit of a tile on a CPU. On a GPU, Triton works in place."""


@dataclass(frozen=True)
class _Plain(Memory):
    @property
    def most_checkpointed(self) -> int:
        return len(self.shapes.layers)

    def fastest(self, examples: Sequence[Example]) -> Way:
        return self.leanest(examples)

    def _pass(self, sequences: int, tokens: int) -> int:
        """Peak activation bytes of sequences that go through the model together."""
        shapes, size, count = self.shapes, self.device.dtype.itemsize, self.most_checkpointed
        in_layers = sequences * Memory.activations(self, [tokens], count)
        rows, columns = min(sequences * tokens, HEAD_TILE[0]), HEAD_TILE[1]
        work = 0 if self.device.cuda else _TILE_WORK * min(shapes.vocabulary, columns)
        in_head = sequences * tokens * (shapes.token + count * shapes.hidden)
        in_head += rows * (size * columns + work)
        # Padding or a window needs a square mask for each kind of layer, and one in floats.
        masked = {layer.window for layer in shapes.layers if sequences > 1 or layer.window < tokens}
        masks = sequences * tokens**2 * (len(masked) + size) if masked else 0
        return max(in_layers, in_head) + masks


@dataclass(frozen=True)
class DpoMemory(_Plain):
    @property
    def adapters(self) -> int:
        """The trained adapter's bytes, and the reference's."""
        return super().adapters + 4 * self.shapes.adapter_parameters

    def activations(self, path: Sequence[int], checkpointed: int) -> int:
        """Both sides of a pair go through the model together."""
        return self._pass(2, path[-1])


@dataclass(frozen=True)
class GrpoMemory(_Plain):
    rollouts: int
    """Episodes under way at once."""

    @property
    def weights(self) -> int:
        """On a CPU the decoder has its own copy, in float32. On a GPU it shares the trainer's."""
        return self.shapes.weights + (0 if self.device.cuda else 4 * self.shapes.parameters)

    def activations(self, path: Sequence[int], checkpointed: int) -> int:
        """The larger of a training pass and the rollouts' KV caches, which never exist together."""
        if self.device.cuda:  # The decoder sizes its batch to fit.
            decoding = cache_bytes(self.shapes.cached, path[-1], self.device.dtype) + PASS_MEMORY
        else:  # One more cache holds the shared prompt.
            cache = cache_bytes(self.shapes.cached, path[-1], torch.float32)
            decoding = (self.rollouts + 1) * cache
        return max(self._pass(1, path[-1]), decoding)
