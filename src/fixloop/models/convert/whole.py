"""Merges with PEFT, for an adapter on weights that the checkpoint stores in another layout.

A mixture of experts is such a case. This needs the whole model in memory.
"""

from pathlib import Path

import peft
import torch
import transformers
from safetensors import safe_open

from fixloop.console.progress import say
from fixloop.errors import BadInput
from fixloop.models.convert.rounding import as_trained, linear_weights
from fixloop.storage.scratch import scratch


def merge_whole(weights: Path, adapter: Path, folder: Path, base: str, dtype: str | None) -> int:
    """Merges the adapter with the whole model in memory, and returns how many modules changed."""
    say("export: this adapter can only be merged with the whole model in memory")
    model = transformers.AutoModelForCausalLM.from_pretrained(weights, dtype=dtype or "auto")
    with torch.no_grad():
        for weight in linear_weights(model).values() if base == "nf4" else ():
            weight.copy_(as_trained(weight))
    tuned = peft.get_peft_model(model, peft.PeftConfig.from_pretrained(adapter))
    given = set(safe_open(adapter / "adapter_model.safetensors", "pt").keys())
    if lost := given - set(peft.get_peft_model_state_dict(tuned, save_embedding_layers=False)):
        raise BadInput(
            f"{len(lost)} of the adapter's tensors, such as {min(lost)}, match no weight of the "
            f"base. Is {adapter} as `train` wrote it?"
        )
    tuned.load_adapter(adapter, "default", torch_device="cpu")
    with scratch(beside=folder / "config.json") as work:
        tuned.merge_and_unload().save_pretrained(work, max_shard_size="2GB")
        for file in work.glob("model*.safetensors*"):
            file.replace(folder / file.name)
    return len(given) // 2
