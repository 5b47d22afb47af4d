"""What a report shows of training: the choices that were made, and curves by step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

_MOST_POINTS = 100


@dataclass(frozen=True)
class Line:
    label: str
    points: Sequence[tuple[int, float]]
    """(step, value) pairs, in order."""
    round: int
    """It decides the colour. Round 0 is the base, whose one value is drawn across the plot."""

    @cached_property
    def shown(self) -> list[tuple[int, float]]:
        """The points. A long curve is averaged over runs of steps, each shown at its last."""
        size = -(-len(self.points) // _MOST_POINTS)
        runs = (self.points[at : at + size] for at in range(0, len(self.points), size))
        return [(run[-1][0], fmean(value for _, value in run)) for run in runs]


@dataclass(frozen=True)
class Plot:
    """Values against the training step. Coordinates are in percent of its width or height."""

    title: str
    lines: Sequence[Line]
    is_share: bool = False

    @cached_property
    def last_step(self) -> int:
        return max(1, *(line.points[-1][0] for line in self.lines))

    @cached_property
    def levels(self) -> list[float]:
        """The five values on the y axis, from the top. Their range includes 0."""
        values = [0, *(value for line in self.lines for _, value in line.shown)]
        low, high = min(values), max(values) if any(values) else 1
        return [low + (high - low) * part / 4 for part in (4, 3, 2, 1, 0)]

    @property
    def ticks(self) -> list[int]:
        return sorted({self.last_step * part // 4 for part in range(5)})

    def x(self, step: int) -> float:
        return round(100 * step / self.last_step, 2)

    def y(self, value: float) -> float:
        high, *_, low = self.levels
        return round(100 * (high - value) / (high - low), 2)

    def label(self, value: float) -> str:
        return f"{100 * value:.3g}%" if self.is_share else f"{value:.3g}"


@dataclass(frozen=True)
class Training:
    choice: str
    """The sentence that says which model to use."""
    base_wins: bool
    plots: Sequence[Plot]
    notes: Sequence[str] = ()
