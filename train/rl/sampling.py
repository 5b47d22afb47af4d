"""Samples turns from the weights being trained, and records exactly what was sampled."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from fixloop.agent.policy import Action, ContextFull
from fixloop.agent.trajectory import Message
from fixloop.config import TrainSettings
from fixloop.config.eval import Decoding
from fixloop.models.chat import Chat
from fixloop.models.local.adapters import adapted
from fixloop.models.local.batch import most_episodes
from fixloop.models.local.cache import KVCache
from fixloop.models.local.decoder import Decoder
from fixloop.models.local.decoders import PlainDecoder, open_decoder
from fixloop.models.local.loading import free_memory
from fixloop.models.local.sampling import Sampler
from fixloop.train.planning.architecture import add_adapters


@dataclass
class Sampled:
    """One training sequence: prompts, each followed by the tokens that were sampled after it."""

    ids: list[int] = field(default_factory=list)
    logprobs: dict[int, float] = field(default_factory=dict)
    """The log-probability of each sampled token, by its position."""


class SamplingModel:
    """A second view of the base, which the decoder may modify, under the trainer's own adapter.

    Make it before the trainer adapts the base.
    """

    def __init__(self, base: Any, chat: Chat, settings: TrainSettings, decoding: Decoding) -> None:
        self.chat, self.decoding = chat, decoding
        self._model = add_adapters(adapted(base, None), settings).get_base_model()
        self._adapter = {name: w for name, w in self._model.named_parameters() if w.requires_grad}
        ends = base.generation_config.eos_token_id or []
        self.stop_tokens = {*chat.stop_tokens, *([ends] if isinstance(ends, int) else ends)}
        with closing(open_decoder(self._model, self.stop_tokens)) as decoder:
            self._kind = type(decoder)

    @contextmanager
    def decoder(self, tuned: Any) -> Iterator[Decoder | PlainDecoder]:
        """A decoder on `tuned`'s present weights. It is new, so it has no older weights' cache."""
        for name, weight in self._adapter.items():
            weight.data = tuned.get_base_model().get_parameter(name).data
        free_memory()
        with closing(self._kind(self._model, self.stop_tokens)) as decoder:
            yield decoder

    def batch(self, most: int) -> int:
        """How many rollouts to play at once: `most`, or fewer if the GPU lacks room for them."""
        return min(most, most_episodes(self._model, self.decoding.context_tokens) or most)


@dataclass(frozen=True)
class _RecordingSampler(Sampler):
    logprobs: dict[int, float] = field(default_factory=dict)

    def pick(self, scores: Tensor, place: int) -> int:
        token = super().pick(scores, place)
        self.logprobs[place] = float((scores.float() / self.temperature).log_softmax(0)[token])
        return token


class RecordingPolicy:
    """The policy of one rollout. Its prompts are the template's, as in evaluation.

    A template may render an earlier turn in other tokens than were sampled. A new sequence then
    begins, so that every token is trained on after exactly the tokens that it was sampled after.
    """

    def __init__(self, model: SamplingModel, decoder: Decoder | PlainDecoder, seed: int) -> None:
        self._model, self._decoder, self._seed, self._cache = model, decoder, seed, KVCache()
        self.sequences: list[Sampled] = []

    def act(self, messages: Sequence[Message]) -> Action | None:
        model, decoding = self._model, self._model.decoding
        prompt = model.chat.prompt(messages)
        if not (room := decoding.room(len(prompt))):
            raise ContextFull
        sampler = _RecordingSampler(decoding.temperature, seed=self._seed)
        written = self._decoder.complete(self._cache, prompt, room, sampler)
        if not self.sequences or prompt[: len(self.sequences[-1].ids)] != self.sequences[-1].ids:
            self.sequences.append(Sampled())
        self.sequences[-1].ids = prompt + written
        self.sequences[-1].logprobs |= sampler.logprobs
        cut_off = written[-1] not in model.stop_tokens
        if cut_off and room < decoding.turn_limit:
            raise ContextFull
        thought, call = model.chat.read(written if cut_off else written[:-1])
        return Action(
            thought, call, prompt_tokens=len(prompt), tokens=len(written), cut_off=cut_off
        )
