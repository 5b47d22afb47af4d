"""The settings of `train`."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from fixloop.config.eval import Calls, Precision
from fixloop.config.reading import validated
from fixloop.storage.store import Record

Method = Literal["sft", "dpo", "grpo"]

_ONLY_FOR: dict[str, Method] = {
    "beta": "dpo",
    **dict.fromkeys(("group_size", "temperature", "turn_tokens", "batch"), "grpo"),
}
_SUITS_ONE_METHOD = {"learning_rate", "dropout", "accumulate", "epochs", "max_steps", *_ONLY_FOR}
_FREE = {"held_out_every", "memory", "checkpoint_seconds", "keep_checkpoints", "report_to"}
_FREE |= {"skip_bad_rows", "batch"}
_NOT_IN_VERSION_1 = {"keep_failed", "method", "schedule", "warmup", "target_modules", "precision"}


def _by_method(**defaults: float) -> Callable[[dict[str, Any]], Any]:
    return lambda fields: defaults[fields.get("method", "sft")]


TooLong = Literal["drop", "split"]
ADAPTER_SHAPE = ("rank", "alpha", "target_modules")
"""The settings that an adapter keeps when it is trained further."""


class TrainSettings(Record):
    model_config = ConfigDict(allow_inf_nan=False)

    method: Method = "sft"
    learning_rate: PositiveFloat = Field(default_factory=_by_method(sft=2e-4, dpo=1e-5, grpo=1e-5))
    dropout: float = Field(default_factory=_by_method(sft=0.05, dpo=0.0, grpo=0.0), ge=0, lt=1)
    accumulate: PositiveInt = Field(default_factory=_by_method(sft=8, dpo=8, grpo=32))
    """Trajectories, pairs or rollouts in an optimiser step, over all processes."""
    rank: PositiveInt = 16
    alpha: PositiveInt = 32
    target_modules: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """The last parts of the names of the layers to adapt, such as `q_proj`. By default, all."""
    precision: Precision = "nf4"
    """The base's weights: `nf4` is QLoRA, and `full` is LoRA on the weights as published."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    warmup: float = Field(default=0.05, ge=0, lt=1)
    """The share of the steps over which the learning rate rises."""
    epochs: PositiveInt = 1
    max_steps: PositiveInt | None = None
    max_tokens: PositiveInt = Field(default_factory=_by_method(sft=8192, dpo=16384, grpo=16384))
    too_long: TooLong = "drop"
    calls: Calls = "auto"
    keep_failed: bool = False
    """Whether to train on rows that are marked as failed, as by `resolved: false`."""
    skip_bad_rows: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    held_out: float = Field(default=0.05, ge=0, lt=1)
    """The share of tasks that is held out, to measure loss on."""
    held_out_every: PositiveInt = 200
    memory: PositiveFloat | None = None
    """GiB that one process may use. By default, all that the device has."""
    checkpoint_seconds: NonNegativeFloat = 120
    keep_checkpoints: NonNegativeInt = 3
    """How many adapters from before the last step are kept, evenly spaced."""
    report_to: tuple[str, ...] = ()

    beta: PositiveFloat = 0.1
    """How strongly DPO holds the model to its reference."""
    group_size: int = Field(default=8, ge=2)
    """The rollouts of one task that GRPO compares."""
    temperature: float = Field(default=1.0, gt=0, le=2)
    turn_tokens: PositiveInt | None = None
    batch: PositiveInt = 16
    """Rollouts under way at once."""

    @model_validator(mode="after")
    def _suits_the_method(self) -> Self:
        for key, method in _ONLY_FOR.items():
            if method != self.method and not self._is_default(key):
                raise ValueError(f"{key} is for the method {method}, not {self.method}")
        if self.dropout and self.method != "sft":
            raise ValueError(f"dropout would distort the probabilities that {self.method} compares")
        if self.method == "grpo" and self.accumulate % self.group_size:
            raise ValueError(
                f"accumulate ({self.accumulate}) must be a multiple of group_size "
                f"({self.group_size}), since a step has whole groups"
            )
        if self.turn_tokens and self.turn_tokens >= self.max_tokens:
            raise ValueError(
                f"turn_tokens ({self.turn_tokens}) leaves no room for a prompt in max_tokens "
                f"({self.max_tokens}), which is a rollout's whole context"
            )
        return self

    def for_method(self, method: str) -> Self:
        """These settings under another method, less those that were chosen to suit this one."""
        if method == self.method:
            return self
        kept = self.model_dump(exclude_unset=True, exclude=_SUITS_ONE_METHOD)
        return validated(type(self), kept | {"method": method})

    def identity(self) -> dict[str, Any]:
        """The settings that affect the adapter. The rest may change when a run resumes."""
        unused = {key for key, method in _ONLY_FOR.items() if method != self.method}
        implied = set(filter(self._is_default, _NOT_IN_VERSION_1))
        return self.model_dump(exclude=_FREE | unused | implied)

    def _is_default(self, key: str) -> bool:
        return bool(getattr(self, key) == type(self).model_fields[key].default)
