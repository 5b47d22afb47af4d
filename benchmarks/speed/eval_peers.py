"""Other ways to decode recorded turns, for `bench.py eval`."""

import threading
import time
from contextlib import ExitStack
from typing import NamedTuple

import httpx2
import psutil
import torch
import transformers
from llama import llama_server

from fixloop.models.convert.gguf import convert_weights, find_converter
from fixloop.models.local.adapters import adapted
from fixloop.models.local.cache import shared_length
from fixloop.models.local.loading import load_base, load_tokenizer
from fixloop.storage.scratch import scratch

_BLOCK = 32


class Turn(NamedTuple):
    prompt: list[int]
    most: int
    ends: list[int]
    written: list[int]
    """What fixloop wrote."""


def _context(episodes):
    """Tokens enough for any turn, in whole pages."""
    longest = max(len(turn.prompt) + turn.most for turns in episodes for turn in turns)
    return (longest // 256 + 1) * 256


def _shared_prefix(episodes):
    prompts = [turns[0].prompt for turns in episodes]
    return prompts[0][: shared_length(*prompts)]


class Generate:
    """The usual loop: `generate` on the whole history, one turn at a time."""

    def __init__(self, weights, adapter, episodes):
        self.model = adapted(load_base(weights, quantized=False), adapter)
        ends = episodes[0][0].ends
        self.model.generation_config = transformers.GenerationConfig(
            eos_token_id=ends, pad_token_id=ends[0], do_sample=False
        )
        self.lock = threading.Lock()

    def cpu_seconds(self):
        return time.process_time()

    def begin(self):
        pass

    def write(self, episode, turn):
        tokens = torch.tensor([turn.prompt], device=self.model.device)
        with self.lock:
            output = self.model.generate(
                tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=turn.most
            )
        return output[0, len(turn.prompt) :].tolist()

    def close(self):
        del self.model


class Continuous(Generate):
    """Transformers' continuous batching, with its paged cache and prefix sharing."""

    def __init__(self, weights, adapter, episodes):
        super().__init__(weights, adapter, episodes)
        sizes = transformers.ContinuousBatchingConfig(
            block_size=_BLOCK,
            num_blocks=len(episodes) * _context(episodes) // _BLOCK,
            max_batch_tokens=512,
        )
        self.manager = self.model.init_continuous_batching(continuous_batching_config=sizes)
        self.manager.start()
        self.results, self.opening = {}, Turn(_shared_prefix(episodes), 1, [], [])

    def begin(self):
        """Caches the shared prefix, which requests that arrive together would each compute."""
        self.write(0, self.opening)

    def write(self, episode, turn):
        request = self.manager.add_request(turn.prompt, max_new_tokens=turn.most)
        while request not in self.results:
            if self.lock.acquire(timeout=0.05):
                try:
                    if result := self.manager.get_result(timeout=0.05):
                        self.results[result.request_id] = result
                finally:
                    self.lock.release()
            if not self.manager.is_running():
                raise RuntimeError("Continuous batching has stopped.")
        return self.results.pop(request).generated_tokens

    def close(self):
        self.manager.stop()
        super().close()


class Llama:
    """llama-server, with a slot and a prompt cache for each episode. It is sent tokens."""

    def __init__(self, weights, adapter, episodes, kind, flags=()):
        self.stack, self.episodes = ExitStack(), episodes
        folder = self.stack.enter_context(scratch())
        if adapter:  # Merged, which is its fastest form.
            for part in (Generate(weights, adapter, episodes).model, load_tokenizer(weights)):
                part.save_pretrained(folder)
        file = folder / "model.gguf"
        convert_weights(find_converter(None, kind), folder if adapter else weights, kind, file)
        sizes = ["-np", len(episodes), "-c", len(episodes) * _context(episodes)]
        # On a CPU its flash attention is the slower.
        tuned = ["-t", torch.get_num_threads(), "--cache-ram", 0, "-fa", "off"]
        tuned += ["--slot-save-path", folder]
        url = self.stack.enter_context(llama_server(file, *sizes, *tuned, *flags))
        self.client = httpx2.Client(base_url=url.removesuffix("v1"), timeout=None, trust_env=False)
        [self.server] = [c for c in psutil.Process().children() if c.name() == "llama-server"]

    def cpu_seconds(self):
        return time.process_time() + sum(self.server.cpu_times()[:2])

    def begin(self):
        """Computes the shared prefix once, and copies it to every slot."""
        self.write(0, Turn(_shared_prefix(self.episodes), 1, [], []))
        for slot in range(len(self.episodes)):
            self._ask(f"/slots/{slot}?action={'restore' if slot else 'save'}", filename="prefix")

    def write(self, episode, turn):
        request = {"prompt": turn.prompt, "n_predict": turn.most, "id_slot": episode}
        greedy = {"samplers": ["top_k"], "top_k": 1}
        return self._ask("/completion", **request, **greedy, return_tokens=True)["tokens"]

    def _ask(self, path, **request):
        return self.client.post(path, json=request).raise_for_status().json()

    def close(self):
        self.client.close()
        self.stack.close()
