"""The training curves in an adapter's folder: one row for each step."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fixloop.storage.store import Record, read_records, write_whole

CURVES = "curves.jsonl"


class Point(Record):
    step: int
    loss: float
    learning_rate: float
    held_out_loss: float | None = None
    reward: float | None = None
    """For GRPO, the mean over the step's rollouts."""
    resolved: float | None = None
    """The share of them that were clean resolved."""
    stalled: float | None = None
    no_signal: float | None = None
    """The share of the step's groups whose rollouts all got the same reward."""
    logprob_gap: float | None = None
    """The mean distance between a token's log-probability when sampled and when trained on."""


def points_of(history: Iterable[Mapping[str, Any]]) -> list[Point]:
    """The curves in a trainer's log, which may have several entries for a step."""
    steps: dict[int, dict[str, Any]] = {}
    for entry in history:
        named = {"held_out_loss": entry.get("eval_loss"), **entry}
        known = {key: named[key] for key in Point.model_fields if named.get(key) is not None}
        steps.setdefault(entry["step"], {}).update(known)
    return [Point(**fields) for fields in steps.values()]


def write_curves(adapter: Path, points: Iterable[Point]) -> None:
    rows = (f"{point.model_dump_json(exclude_none=True)}\n".encode() for point in points)
    write_whole(adapter / CURVES, rows)


def read_curves(adapter: Path) -> list[Point]:
    """An adapter's curves. A version 1 adapter has none."""
    return [*read_records(adapter / CURVES, Point)] if (adapter / CURVES).exists() else []
