"""The settings of `eval` and `review`, and of any other use of a model."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    SerializationInfo,
    field_serializer,
    model_validator,
)

from fixloop.config.episode import ProtocolName, Toolset
from fixloop.config.layout import ALWAYS_TAKEN
from fixloop.errors import BadInput
from fixloop.storage.store import Record

TURN_TOKENS = 8192
"""The default token limit of a turn: enough for a reasoning model, and it still stops a loop."""

ATTEMPT_TEMPERATURE = 0.7
"""The default temperature when there are several attempts."""

Precision = Literal["nf4", "full"]
""""nf4" is the 4-bit form that adapters are trained on. "full" is the weights as published."""

CallFormat = Literal["native", "text", "xml"]
"""The chat template's own tool calls, or JSON or XML in the turn's text."""

Calls = Literal["auto", CallFormat]
""""auto" is native where the chat template has such calls, and otherwise text."""

EngineName = Literal["builtin", "vllm", "llama.cpp"]

WITH_SECRETS = "with secrets"
"""The context for `model_dump` that keeps each URL whole. Such a dump must not be stored."""


def address(base_url: str) -> str:
    """The URL without the parts that can hold a secret, so that it can be stored and shown."""
    try:
        parts = urlsplit(base_url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise BadInput("--base-url must be an HTTP address, such as http://localhost:8000/v1.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


class ModelChoice(Record):
    """A local model, or one behind an OpenAI-compatible server."""

    model: Annotated[str, Field(min_length=1)]
    adapter: Annotated[str, Field(min_length=1)] | None = None
    """A PEFT folder or, with `base_url`, the name that the server gives the adapter."""
    base_url: str | None = None
    calls: CallFormat | None = None
    style: str | None = None
    """For a served model: the adapter's or export's folder, which records how it was prompted."""
    key_env: Annotated[str, Field(pattern=r"^([A-Z_][A-Z0-9_]*)?$")] | None = None
    """The variable that holds the server's key. By default, only OpenAI's own host is sent a
    key, from OPENAI_API_KEY. Empty for no key."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.base_url is not None:
            address(self.base_url)
        elif self.key_env or self.style:
            raise ValueError("key_env and style are for a served model. Give base_url too")
        return self

    @field_serializer("base_url")
    def _without_secrets(self, base_url: str | None, info: SerializationInfo) -> str | None:
        return base_url if info.context == WITH_SECRETS else base_url and address(base_url)


class Decoding(Record):
    """The sampling settings and token limits of a model."""

    turn_tokens: PositiveInt | None = None
    """The token limit of a turn. By default `TURN_TOKENS`, or the free context if that is less."""
    context_tokens: PositiveInt | None = None
    """By default the model's own context length, or the server's."""
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0
    """Zero is greedy."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    precision: Precision | None = None
    """The precision of a local model's weights. By default, `models.local.precision` chooses."""
    engine: Annotated[EngineName | None, Field(exclude_if=lambda name: name is None)] = None
    """What decodes a local model: fixloop's own decoder, or a server that it starts."""

    @property
    def turn_limit(self) -> int:
        return self.turn_tokens or TURN_TOKENS

    def at_draw(self, draw: int) -> Self:
        """The settings for that sample of a turn. Later ones use the model's own distribution."""
        return self.model_copy(update={"temperature": 1.0, "top_p": 1.0}) if draw else self

    def room(self, prompt_tokens: int) -> int:
        """The tokens that a turn may write after this prompt, or 0 if no turn fits."""
        if self.context_tokens is None:
            return self.turn_limit
        left = self.context_tokens - prompt_tokens
        return min(left, self.turn_limit) if left >= (self.turn_tokens or 1) else 0


class EvalSettings(Decoding):
    samples: PositiveInt = 1
    attempts: Annotated[PositiveInt, Field(exclude_if=lambda count: count == 1)] = 1
    """The episodes of each sample. One of their patches is chosen, from visible evidence."""
    resamples: Annotated[NonNegativeInt, Field(exclude_if=lambda count: not count)] = 0
    """How many times in an episode a turn is sampled again, because it would be futile."""
    seed: int = 0
    example: bool = False
    """Whether a few-shot example comes before the issue."""
    batch: PositiveInt = 16
    allow_leaks: bool = False
    allow_overlap: bool = False

    @model_validator(mode="after")
    def _samples_can_differ(self) -> Self:
        if self.attempts > 1 and "temperature" not in self.model_fields_set:
            # It stays unset, so a flag that goes back to one attempt goes back to greedy too.
            vars(self)["temperature"] = ATTEMPT_TEMPERATURE
        if max(self.samples, self.attempts) > 1 and not self.temperature:
            what = "attempts" if self.attempts > 1 else "samples"
            raise ValueError(f"greedy {what} would all be the same. Set temperature, say to 0.7")
        return self


class PolicyConfig(ModelChoice):
    """One `[[policies]]` table of a recipe. Keys that it omits come from the recipe."""

    name: Annotated[str, Field(pattern=r"^\w[\w.+-]{0,99}$")]
    """The name of the run, and of its folder."""
    model: str = ""
    tuned: bool = False
    """Whether it has the adapter that the recipe trains."""
    protocol: ProtocolName | None = None
    tools: Toolset | None = None
    example: bool | None = None

    @model_validator(mode="after")
    def _has_one_adapter(self) -> Self:
        if self.name in ALWAYS_TAKEN:
            raise ValueError(f"{self.name} is the name of another stage's output. Choose another")
        if self.tuned and (self.adapter or self.base_url or self.model):
            raise ValueError(
                "`tuned` means the recipe's own model and adapter, run locally. "
                "Leave out model, adapter and base_url"
            )
        return self


class ReviewSettings(Record):
    answer_tokens: PositiveInt | None = None
    context_tokens: PositiveInt | None = None
    """Both limits default as in `Decoding`. `context_tokens` is for a local model only."""
    batch: PositiveInt = 8
