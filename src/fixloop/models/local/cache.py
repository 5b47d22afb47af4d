"""One episode's KV cache, kept from turn to turn."""

from collections.abc import Sequence

from torch import Tensor

_GROWTH = 256
REWIND = 512
"""Tokens that a sliding-window layer keeps before its window, so that a turn can be re-encoded."""


def shared_length(*texts: Sequence[int]) -> int:
    """The length of the prefix that all the texts have."""
    # Whatever the first and the last in order share, those between them share too.
    first, last = min(map(list, texts)), max(map(list, texts))
    pairs = enumerate(zip(first, last, strict=False))
    return next((at for at, (a, b) in pairs if a != b), len(first))


class KVCache:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        self._layers: dict[object, tuple[int, Tensor]] = {}
        """By layer: the position of the first cached token, and [2, heads, capacity, size]."""
        self._shortest = 0
        """The shortest length it can be truncated to, since sliding-window layers drop tokens."""

    def reusable_for(self, tokens: Sequence[int]) -> int:
        """The length of the prefix shared with `tokens`, if decoding can resume from there."""
        shared = shared_length(self.tokens, tokens)
        return shared if shared >= self._shortest else 0

    def cut(self, length: int) -> None:
        del self.tokens[length:]
        if not length:
            self._layers, self._shortest = {}, 0

    def copy_from(self, other: "KVCache", length: int) -> None:
        self.cut(0)
        if length:
            self.tokens, self._shortest = other.tokens[:length], other._shortest
            for layer, (first, held) in other._layers.items():
                self._layers[layer] = first, held[:, :, : length - first].clone()

    def extend(self, layer: object, new: Tensor, window: int | None) -> Tensor:
        """Appends keys and values after `tokens`, and returns all that the new tokens attend to."""
        start = len(self.tokens)
        end = start + new.shape[2]
        first, held = self._layers.get(layer) or (0, new[:, :, :0])
        if first + held.shape[2] < end:
            kept = max(first, start - window - REWIND) if window else 0
            grown = new.new_empty(2, new.shape[1], end - kept + _GROWTH, new.shape[3])
            grown[:, :, : start - kept] = held[:, :, kept - first : start - first]
            first, held = self._layers[layer] = kept, grown
            if window and kept:
                self._shortest = max(self._shortest, kept + window)
        held.narrow(2, start - first, end - start).copy_(new)
        seen = max(start + 1 - window, 0) if window else 0
        return held.narrow(2, seen - first, end - seen)
