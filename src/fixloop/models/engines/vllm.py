"""vLLM as an engine: it quantises the base to NF4 as training does, and applies the LoRA."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

from fixloop.config.eval import Decoding
from fixloop.errors import OutOfReach
from fixloop.models.engines.engine import LIKELIEST, Serving
from fixloop.models.engines.server import LOOPBACK, Launch, Server
from fixloop.storage.textfiles import read_text

_CHECKED = "0.36"
"""The version whose source these flags and fields were checked against."""
_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_VARIABLES = {
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_USE_RUST_FRONTEND": "0",
    # Its processes talk to each other over sockets of their own.
    "VLLM_HOST_IP": LOOPBACK,
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


class Vllm:
    def __init__(self, serving: Serving) -> None:
        self._serving = serving

    def launch(self, private: Path) -> Launch:
        # Not a port, which other users can reach: the key does not guard /invocations.
        serving, address = self._serving, private / "socket"
        command = ["vllm", "serve", serving.weights.absolute(), "--uds", address]
        command += ["--served-model-name", "base", "--language-model-only"]
        # By default it samples by the model's generation_config, such as a repetition penalty.
        command += ["--generation-config", "vllm", "--enable-prefix-caching"]
        # With a number, or with none, it does not start unless an episode of that length fits.
        command += ["--max-model-len", serving.context if serving.whole_context else "auto"]
        command += ["--max-num-seqs", serving.batch]
        command += ["--quantization", "bitsandbytes"] if serving.precision == "nf4" else []
        if adapter := serving.adapter:
            rank = json.loads(read_text(adapter / "adapter_config.json"))["r"]
            allowed = next((each for each in _RANKS if each >= rank), rank)
            lora = json.dumps({"name": "tuned", "path": str(adapter.absolute())})
            command += ["--enable-lora", "--max-lora-rank", allowed, "--lora-modules", lora]
        return Launch(command, address, "VLLM_API_KEY", _VARIABLES)

    def about(self, server: Server) -> dict[str, Any]:
        version, config = server.ask("/version")["version"], self._serving.config
        # The parity check could miss this: it is a small part of the adapter's effect.
        shares_keys = config.get("text_config", config).get("attention_k_eq_v")
        if shares_keys and self._serving.adapter and Version(version) < Version(_CHECKED):
            raise OutOfReach(
                f"This model uses k_proj for its values too, and vLLM {version} may apply the "
                f"adapter to its keys alone. Install vLLM {_CHECKED} or later."
            )
        precision = f"{self._serving.precision} weights, on vllm"
        return {"precision": precision, "versions": {"vllm": version}}

    def write(
        self, server: Server, prompt: Sequence[int], most: int, seed: int, sampling: Decoding
    ) -> list[int]:
        request = {
            "max_tokens": most,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": seed,
            "stop_token_ids": [*self._serving.stop_tokens],
            "return_token_ids": True,
        }
        return list(_complete(server, prompt, bool(self._serving.adapter), request)["token_ids"])

    def likeliest(self, server: Server, prompt: Sequence[int], tuned: bool) -> dict[int, float]:
        request = {"max_tokens": 1, "temperature": 0, "logprobs": LIKELIEST}
        choice = _complete(server, prompt, tuned, request | {"return_tokens_as_token_ids": True})
        [scores] = choice["logprobs"]["top_logprobs"]
        return {int(token.removeprefix("token_id:")): score for token, score in scores.items()}


def _complete(server: Server, prompt: Sequence[int], tuned: bool, fields: dict[str, Any]) -> Any:
    request = {"model": "tuned" if tuned else "base", "prompt": prompt}
    return server.ask("/v1/completions", request | fields)["choices"][0]
