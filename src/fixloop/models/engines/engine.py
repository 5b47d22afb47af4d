"""What fixloop needs from an engine, which is given tokens and returns tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from fixloop.config.eval import Decoding, Precision
from fixloop.models.engines.server import Launch, Server

LIKELIEST = 10
"""How many tokens `Engine.likeliest` asks for."""


@dataclass(frozen=True)
class Serving:
    """A model, and the terms on which it is served."""

    weights: Path
    revision: str
    """The hash of `weights`."""
    config: Mapping[str, Any]
    adapter: Path | None
    precision: Precision
    context: int
    batch: int
    stop_tokens: Mapping[int, str]
    """The tokens that end a turn, each with its name."""
    whole_context: bool = True
    """Whether memory must be set aside for all of `context`. If not, a long episode may fail."""


class Engine(Protocol):
    def launch(self, private: Path) -> Launch:
        """Prepares the server's files. Only this user can open the folder `private`."""
        ...

    def about(self, server: Server) -> dict[str, Any]:
        """The precision and version, for the run's record. Raises if that version is unfit."""
        ...

    def write(
        self, server: Server, prompt: Sequence[int], most: int, seed: int, sampling: Decoding
    ) -> list[int]:
        """Up to `most` tokens, with the one that stopped the server."""
        ...

    def likeliest(self, server: Server, prompt: Sequence[int], tuned: bool) -> dict[int, float]:
        """The log-probabilities of the likeliest next tokens, with or without the adapter."""
        ...
