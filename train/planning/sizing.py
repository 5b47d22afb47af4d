"""The result of `plan`, and its printed form."""

from fixloop.config.eval import Precision
from fixloop.config.train import Method
from fixloop.storage.store import Record
from fixloop.train.data.preparing import Counts
from fixloop.train.data.report import ReadReport

CARDS = (16, 24, 48, 80)
"""The GiB of the cards that a recipe is sized for."""


class Plan(Record):
    model: str
    quantisation: str
    device: str
    estimate: bool
    """Whether this is only an estimate: the arithmetic has been checked on a CPU only."""
    fits: bool
    memory_gib: float
    peak_gib: float
    parts_gib: dict[str, float]
    sequence: int
    """The length that was sized: the data's longest, or else `max_tokens`."""
    longest_that_fits: int
    layers: int
    checkpointed_layers: int
    adapter_parameters: int
    adapted_matrices: int
    frozen_matrices: tuple[str, ...]
    """The weight matrices of a decoder layer that get no adapter."""
    shared_prefix: float
    fallback: str | None
    data: Counts | None
    tokens: int | None
    """The token count over all steps."""
    steps: int | None
    remedies: tuple[str, ...]
    read: tuple[ReadReport, ...] = ()
    method: Method = "sft"
    rollouts: int | None = None
    """For GRPO, the episodes over all steps."""

    def describe(self) -> str:
        parts = ", ".join(f"{name} {size:.1f}" for name, size in self.parts_gib.items())
        rows = {
            "Model": f"{self.model} in {self.quantisation}; {self.describe_adapters()}",
            "Device": self.device,
            "Data": self.describe_data(),
            "Run": self.steps and f"{self.steps:,} steps, {self._describe_size()}",
            "Speed": self.describe_way(),
            "Memory": f"{self.peak_gib:.1f} of {self.memory_gib:.1f} GiB at {self.sequence:,} "
            f"tokens ({parts})",
            "Longest": f"{self.longest_that_fits:,} tokens fit",
        }
        lines = [f"{label:9}{text}" for label, text in rows.items() if text]
        if self.estimate:
            lines.append("These are estimates: the arithmetic is checked on a CPU, not on a GPU.")
        return "\n".join([*lines, "It fits." if self.fits else self.describe_shortage()])

    def describe_data(self) -> str | None:
        unit = "pairs" if self.method == "dpo" else "trajectories"
        return self.data.describe_data(unit) if self.data else None

    def _describe_size(self) -> str:
        return f"{self.rollouts:,} rollouts" if self.rollouts else f"{self.tokens:,} tokens"

    def describe_adapters(self) -> str:
        count = f"{self.adapter_parameters / 1e6:.1f}M adapter parameters"
        frozen = f", and none on {', '.join(self.frozen_matrices)}" if self.frozen_matrices else ""
        return f"{count} on {self.adapted_matrices} matrices{frozen}"

    def describe_way(self) -> str:
        again = f"{self.checkpointed_layers} of {self.layers} layers checkpointed"
        if self.fallback:
            return f"no prefix is shared, as {self.fallback}; {again}"
        shared = f"{self.shared_prefix:.0%} of tokens are shared prefix, computed once; "
        return shared + again if self.data else again

    def describe_shortage(self) -> str:
        return (
            f"It does not fit: {self.sequence:,} tokens need {self.peak_gib:.1f} GiB, and there "
            f"are {self.memory_gib:.1f}. Use one of: {'; '.join(self.remedies)}."
        )


class Fit(Record):
    """How one stage of a recipe fits one device."""

    fits: bool
    peak_gib: float
    """The least that it needs: for one sequence, or one episode, of `tokens`."""
    tokens: int
    longest_that_fits: int
    precision: Precision
    batch: int | None = None
    """The episodes that run at once. None for training."""
    remedies: tuple[str, ...]

    def describe(self) -> str:
        if not self.fits:
            return f"no: {self.peak_gib:.1f}"
        return f"{self.peak_gib:.1f} {self.precision}{f' x{self.batch}' if self.batch else ''}"

    def describe_shortage(self, stage: str) -> str:
        return (
            f"{stage}: {self.tokens:,} tokens need {self.peak_gib:.1f} GiB. "
            f"Use one of: {'; '.join(self.remedies)}."
        )


class StagePlan(Record):
    name: str
    here: Fit
    cards: dict[int, Fit]
    """By each card's GiB."""


class Hours(Record):
    total: float
    stages: dict[str, float]
    trained_tokens_per_second: float
    written_tokens_per_second: float
    assumes: str

    def describe(self) -> str:
        parts = "; ".join(f"{name} {hours:.1f}" for name, hours in self.stages.items())
        return (
            f"About {self.total:.1f} hours ({parts}), without making tasks or running tests.\n"
            f"The trial trained on {self.trained_tokens_per_second:,.0f} tokens a second, and "
            f"wrote {self.written_tokens_per_second:,.0f}. This assumes {self.assumes}."
        )


class RecipePlan(Plan):
    """The plan of a whole recipe. Except for `fits`, `Plan`'s fields are its first round's."""

    stages: tuple[StagePlan, ...]
    hours: Hours | None = None

    def describe(self) -> str:
        rows = [["", "Tokens", "This device", *(f"{size} GiB" for size in CARDS)]]
        for stage in self.stages:
            fits = (fit.describe() for fit in (stage.here, *stage.cards.values()))
            rows.append([stage.name, f"{stage.here.tokens:,}", *fits])
        widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
        faults = [s.here.describe_shortage(s.name) for s in self.stages if not s.here.fits]
        return "\n".join(
            [
                f"Model    {self.model}; {self.describe_adapters()}",
                f"Device   {self.device}, with {self.memory_gib:.1f} GiB",
                "The least GiB that each stage needs, its precision, and its episodes at once:",
                *("".join(map(str.ljust, row, widths)).rstrip() for row in rows),
                *([self.hours.describe()] if self.hours else []),
                *(["It does not fit.", *faults] if faults else ["It fits."]),
            ]
        )
