"""llama.cpp as an engine: the base as a cached GGUF file, and the adapter as a LoRA beside it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fixloop.config.eval import Decoding
from fixloop.console.progress import say
from fixloop.errors import BadInput, MachineFault
from fixloop.models.convert.gguf import GgufType, convert_adapter, convert_weights, find_converter
from fixloop.models.convert.merge import merge
from fixloop.models.engines.engine import LIKELIEST, Serving
from fixloop.models.engines.server import LOOPBACK, Launch, Server, free_port
from fixloop.models.identity import adapter_digest
from fixloop.models.local.loading import fits_unquantised
from fixloop.models.local.reference import cpu_threads
from fixloop.storage.cache import section
from fixloop.storage.scratch import scratch
from fixloop.storage.store import digest

CACHE_TOKENS = 2**16
"""The size of the KV cache above which episodes share one, rather than have a context each."""
_NO_PARSER = {"chat_parser": '{"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0}'}
"""In build 9222, the default parser fails a request whose answer is not valid UTF-8."""


class LlamaCpp:
    def __init__(self, serving: Serving) -> None:
        self._serving = serving
        # GGUF has no NF4, and its own 4-bit types would move the weights as far again as NF4 did.
        is_tight = serving.precision == "nf4" and not fits_unquantised(serving.weights)
        self._kind: GgufType = "q8_0" if is_tight else "bf16"
        usual = min(serving.context * serving.batch, CACHE_TOKENS)
        self._size = self._free = max(serving.context, usual) if serving.whole_context else usual
        self._freed = threading.Condition()

    def launch(self, private: Path) -> Launch:
        serving, port, converter = self._serving, free_port(), find_converter(None, self._kind)
        command = ["llama-server", "--model", self._base(converter)]
        command += ["--lora", self._lora(converter, serving.adapter)] if serving.adapter else []
        command += ["--host", LOOPBACK, "--port", port, "--offline", "--no-webui"]
        command += ["--ctx-size", self._size, "--parallel", serving.batch]
        is_shared = self._size < serving.context * serving.batch
        command += ["--kv-unified" if is_shared else "--no-kv-unified"]
        # It is sent tokens, but would refuse to start with a template that it cannot parse.
        command += ["--no-jinja", "--chat-template", "chatml", "--threads", cpu_threads()]
        return Launch(command, port, "LLAMA_API_KEY")

    def about(self, server: Server) -> dict[str, Any]:
        return {
            "precision": f"{self._serving.precision} weights, {self._kind} on llama.cpp",
            "versions": {"llama.cpp": server.ask("/props")["build_info"]},
        }

    def write(
        self, server: Server, prompt: Sequence[int], most: int, seed: int, sampling: Decoding
    ) -> list[int]:
        ends = [*self._serving.stop_tokens.values()]
        request = {
            "prompt": prompt,
            "n_predict": most,
            "samplers": ["temperature", "top_p"],  # In the built-in decoder's order, and no others.
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": seed,
            "stop": ends,
            "preserved_tokens": ends,
            "return_tokens": True,
            "response_fields": ["tokens"],
        }
        with self._room(len(prompt) + most):
            return list(server.ask("/completion", request | _NO_PARSER)["tokens"])

    def likeliest(self, server: Server, prompt: Sequence[int], tuned: bool) -> dict[int, float]:
        request = {"prompt": prompt, "n_predict": 1, "temperature": 0, "n_probs": LIKELIEST}
        request |= {"lora": [{"id": 0, "scale": int(tuned)}]} if self._serving.adapter else {}
        reply = server.ask("/completion", request | {"cache_prompt": False} | _NO_PARSER)
        # There are none if the likeliest token is a part of a character.
        steps = reply.get("completion_probabilities", [])[:1]
        return {each["id"]: each["logprob"] for step in steps for each in step["top_logprobs"]}

    @contextmanager
    def _room(self, tokens: int) -> Iterator[None]:
        """Waits for room in the KV cache. When it overflows, the server fails every request."""
        if tokens > self._size:
            raise MachineFault(
                f"A turn needs room for {tokens:,} tokens, and llama.cpp has {self._size:,}. "
                "Start a new run with --context-tokens, which it sets aside."
            )
        with self._freed:
            self._freed.wait_for(lambda: self._free >= tokens)
            self._free -= tokens
        try:
            yield
        finally:
            with self._freed:
                self._free += tokens
                self._freed.notify_all()

    def _base(self, converter: Path) -> Path:
        weights, precision = self._serving.weights, self._serving.precision
        if (path := self._cached(converter, precision, self._kind)).exists():
            return path
        if "quantization_config" in self._serving.config:
            raise BadInput(f"{weights} is stored quantised. llama.cpp needs its original weights.")
        say(f"Converting the model to GGUF ({self._kind}), once: {path}")
        with scratch(beside=path) as rounded:
            if precision == "nf4":
                for file in weights.iterdir():
                    if not file.name.endswith((".safetensors", ".index.json")):
                        (rounded / file.name).symlink_to(file.absolute())
                merge(weights, None, {}, rounded, "nf4", None)
            convert_weights(converter, rounded if precision == "nf4" else weights, self._kind, path)
        return path

    def _lora(self, converter: Path, adapter: Path) -> Path:
        if not (path := self._cached(converter, adapter_digest(adapter))).exists():
            convert_adapter(converter, self._serving.weights, adapter, path)
        return path

    def _cached(self, converter: Path, *content: str) -> Path:
        name = digest(converter.parent.name, self._serving.revision, *content)
        return section("gguf") / f"{name}.gguf"
