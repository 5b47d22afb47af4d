"""Continuous batching of episodes, with prefix caching and speculative decoding.

An episode joins the batch whenever its tools have returned.
"""

import queue
import threading
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from fixloop.console.progress import say
from fixloop.errors import MachineFault, out_of_memory
from fixloop.models.local.attention import Pass
from fixloop.models.local.cache import KVCache
from fixloop.models.local.sampling import GREEDY, Sampler
from fixloop.models.local.speculative import PromptLookup, as_text

NO_MEMORY = (
    "Out of memory, with one episode of {tokens:,} tokens alone. Free some memory and run the "
    "command again. Or lower --context-tokens, use --precision nf4, or serve the model."
)

_TOKENS_A_PASS = 512
_FEWEST_TOKENS_A_PASS = 32
_PROMPTS_A_GPU_PASS = 4
"""A GPU pass has a high fixed cost, in kernel launches and dequantising, so it takes more."""
_BEFORE_A_TURN = 12
_WORTH_SHARING = 32
"""The fewest tokens of a first prompt that are worth waiting for, and copying from another's."""
_ANY_BATCH = 2**20
_TURNS_TO_GROW = 16
"""After shrinking for lack of memory, the batch grows by one episode every this many turns."""


@dataclass
class _Request:
    cache: KVCache
    tokens: list[int]
    """The prompt, followed by the generated tokens."""
    prompt_length: int
    most: int
    sampler: Sampler
    text: str
    """`tokens` as a string, for prompt lookup."""
    is_first: bool = False
    result: Future[list[int]] = field(default_factory=Future)


class Decoder:
    """The batched decoder. The model must use `attention.attend`, which `open_decoder` sets up."""

    def __init__(self, model: Any, stop_tokens: Collection[int]) -> None:
        self._model, self._stop_tokens = model, stop_tokens
        self._prompts_a_pass = _PROMPTS_A_GPU_PASS if model.device.type == "cuda" else 1
        self._prompt_lookup = PromptLookup()
        self._opening = KVCache()
        """The KV cache of the latest first prompt, whose prefix the next episode will share."""
        self._caches: WeakSet[KVCache] = WeakSet()
        """The KV caches of the live episodes, including those whose tools are running."""
        self._batch, self._tokens_a_pass, self._turns = _ANY_BATCH, _TOKENS_A_PASS, 0
        self._requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self._lock, self._closed = threading.Lock(), False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def complete(
        self, cache: KVCache, prompt: Sequence[int], most: int, sampler: Sampler = GREEDY
    ) -> list[int]:
        """Generates up to `most` tokens, including the stop token if one came. Thread-safe."""
        request = _Request(cache, list(prompt), len(prompt), most, sampler, as_text(prompt))
        with self._lock:
            if self._closed:
                raise MachineFault("The model has been closed.")
            self._requests.put(request)
        return request.result.result()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._requests.put(None)
        self._thread.join()

    def _serve(self) -> None:
        active: list[_Request] = []
        while True:
            while not active or not self._requests.empty():
                if (request := self._requests.get()) is None:
                    return _fail(active, MachineFault("The model has been closed."))
                request.is_first = request.cache not in self._caches
                self._caches.add(request.cache)
                active.append(request)
            running = active[: self._batch]
            self._evict(running)
            try:
                with torch.inference_mode():
                    self._step(running)
            except Exception as error:
                if out_of_memory(error):
                    self._shrink(running)
                else:
                    _fail(running, error)  # Each episode's thread raises the error.
            active = [request for request in active if not request.result.done()]

    def _evict(self, running: Sequence[_Request]) -> None:
        """Evicts KV caches beyond the batch size. They are recomputed when needed."""
        in_use = {request.cache for request in running}
        idle = [cache for cache in self._caches if cache.tokens and cache not in in_use]
        for cache in idle[self._batch - len(running) :]:
            cache.cut(0)

    def _shrink(self, running: Sequence[_Request]) -> None:
        """Recovers from running out of memory: halves the batch, then shortens the pass.

        Only an episode that cannot fit alone fails.
        """
        for cache in (self._opening, *self._caches):  # The pass may have left any half written.
            cache.cut(0)
        self._turns = 0
        if self._batch > 1:
            self._batch = max(len(running) // 2, 1)
            say(f"Out of memory. Going on more slowly, with a batch of {self._batch}.")
        elif self._tokens_a_pass > _FEWEST_TOKENS_A_PASS:
            self._tokens_a_pass //= 4
        else:
            _fail(running, MachineFault(NO_MEMORY.format(tokens=len(running[0].tokens))))
            self._batch, self._tokens_a_pass = _ANY_BATCH, _TOKENS_A_PASS

    def _step(self, active: Sequence[_Request]) -> None:
        """One forward pass: prefills new prompts, and decodes a token and a draft for the rest."""
        scored: list[int] = []
        work, total, is_opening = [], 0, False
        for at, request in enumerate(active):
            cache = request.cache
            was_evicted = len(request.tokens) - len(cache.tokens) > 1
            if len(request.tokens) == request.prompt_length or was_evicted:
                self._reuse(request, active)
                is_full = total >= self._tokens_a_pass * self._prompts_a_pass
                if is_full or (is_opening and not cache.tokens):
                    # In the second case, wait a pass, and then copy the cached system prompt.
                    continue
                if any(_will_cache(other, request) for other in active[:at]):
                    continue
                is_opening |= not cache.tokens
            new = request.tokens[len(cache.tokens) :][: self._tokens_a_pass]
            draft = None
            if len(cache.tokens) + len(new) == len(request.tokens):
                left = request.prompt_length + request.most - len(request.tokens)
                draft = self._prompt_lookup.guess(request.text, left - 1)
                scored += range(total + len(new) - 1, total + len(new) + len(draft))
                new += draft
            work.append((request, new, draft))
            total += len(new)
        scores = Pass([(request.cache, new) for request, new, _ in work]).run(self._model, scored)
        writing = [(request, draft) for request, _, draft in work if draft is not None]
        rows = scores.split([len(draft) + 1 for _, draft in writing])
        for (request, draft), its_rows in zip(writing, rows, strict=False):
            self._write(request, draft, its_rows)

    def _write(self, request: _Request, draft: Sequence[int], rows: Tensor) -> None:
        """Verifies a speculative draft: accepts the model's tokens for as long as they match it."""
        if request.is_first and self._batch > 1 and len(request.tokens) == request.prompt_length:
            self._opening.copy_from(request.cache, request.prompt_length)
        for guess, scores in zip([*draft, None], rows, strict=True):
            token = request.sampler.pick(scores, len(request.tokens))
            request.tokens.append(token)
            request.text += chr(token)
            written = len(request.tokens) - request.prompt_length
            is_over = token in self._stop_tokens or written >= request.most
            if is_over or token != guess:
                break
        request.cache.cut(len(request.tokens) - 1)
        if is_over:
            self._prompt_lookup.remember(request.text[-written - _BEFORE_A_TURN :])
            request.result.set_result(request.tokens[request.prompt_length :])
            self._turns += 1
            if self._turns % _TURNS_TO_GROW == 0:
                self._batch, self._tokens_a_pass = self._batch + 1, _TOKENS_A_PASS

    def _reuse(self, request: _Request, active: Sequence[_Request]) -> None:
        """Prefix caching: keeps the cached prefix of the prompt.

        An empty cache copies another's. So does a first prompt, if another has got further with it.
        """
        # The last token must be run, to predict the next.
        cache, wanted = request.cache, request.tokens[:-1]
        cache.cut(cache.reusable_for(wanted))
        if not cache.tokens or request.is_first:
            donors = [self._opening, *(other.cache for other in active)]
            donor = max(donors, key=lambda donor: donor.reusable_for(wanted))
            shared = donor.reusable_for(wanted)
            if not cache.tokens or shared >= len(cache.tokens) + _WORTH_SHARING:
                cache.copy_from(donor, shared)


def _will_cache(other: _Request, request: _Request) -> bool:
    """Whether `other` is about to compute the next part of this first prompt.

    So the attempts at one task compute its issue once.
    """
    end = len(request.cache.tokens) + _WORTH_SHARING
    is_coming = len(other.cache.tokens) < end < len(request.tokens)
    return request.is_first and is_coming and other.tokens[:end] == request.tokens[:end]


def _fail(requests: Sequence[_Request], error: Exception) -> None:
    for request in requests:
        if not request.result.done():
            request.result.set_exception(error)
