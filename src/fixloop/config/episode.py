"""The settings that `generate` and `eval` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt

from fixloop.config.reading import validated
from fixloop.storage.store import Record, begun_with

ProtocolName = Literal["tfd", "react", "bash"]
Toolset = Literal["full", "compact"]


def _by_toolset(full: int, compact: int) -> Callable[[dict[str, Any]], int]:
    return lambda fields: compact if fields.get("tools") == "compact" else full


class EpisodeSettings(Record):
    """An episode's protocol, toolset and budgets. Generation and evaluation share them."""

    protocol: ProtocolName = "tfd"
    tools: Toolset = "full"
    """`full` is for a capable model. `compact` has fewer tools, and spends few tokens."""
    max_turns: PositiveInt = Field(default_factory=_by_toolset(full=50, compact=24))
    max_tokens: PositiveInt | None = None
    """Tokens that the agent may write in all. The turn that exceeds it is the last."""
    max_seconds: PositiveFloat | None = None
    """Wall-clock time, tools included. The turn that exceeds it is the last."""
    view_lines: PositiveInt = Field(default_factory=_by_toolset(full=120, compact=40))
    suspects: bool | None = Field(default=None, exclude_if=lambda given: given is None)
    """Whether a failing reproducer's reply lists suspect functions. By default, under `full`."""

    @property
    def lists_suspects(self) -> bool:
        return self.tools == "full" if self.suspects is None else self.suspects

    def as_begun(self, folder: Path) -> Self:
        """These settings with the toolset that began `folder`, unless they name their own."""
        if not (begun := begun_with(folder).get("episode")):
            return self
        given = self.model_dump(exclude_unset=True)
        return validated(type(self), {"tools": begun.get("tools")} | given, str(folder))
