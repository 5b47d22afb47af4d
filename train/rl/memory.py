"""Estimates the memory of DPO and GRPO, which checkpoint every layer and share no prefix."""

from collections.abc import Sequence
from dataclasses import dataclass

from fixloop.models.local.cache import REWIND
from fixloop.train.data.tokens import Example
from fixloop.train.planning.memory import Memory, Way


@dataclass(frozen=True)
class _Plain(Memory):
    @property
    def dense(self) -> bool:
        return False

    @property
    def most_checkpointed(self) -> int:
        return len(self.shapes.layers)

    def fastest(self, examples: Sequence[Example]) -> Way:
        return self.leanest(examples)


@dataclass(frozen=True)
class DpoMemory(_Plain):
    @property
    def adapters(self) -> int:
        """The trained adapter's bytes, and the reference's."""
        return super().adapters + 4 * self.shapes.adapter_parameters

    def activations(self, path: Sequence[int], checkpointed: int) -> int:
        """Both sides of a pair go through the model together."""
        return 2 * super().activations(path, checkpointed)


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
        cache = sum(
            layer.keys * min(path[-1], layer.window + REWIND) for layer in self.shapes.layers
        )
        # On a GPU the decoder shrinks its batch to fit. One more cache holds the shared prompt.
        caches = 2 if self.device.cuda else (self.rollouts + 1) * 4 // self.device.dtype.itemsize
        return max(super().activations(path, checkpointed), caches * cache)
