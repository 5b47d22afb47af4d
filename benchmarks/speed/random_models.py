"""Random NF4 bases, made on the device one matrix at a time, and random data for them."""

import copy
import random

import accelerate
import torch
import transformers

from fixloop.models.local.loading import device_and_dtype, import_bitsandbytes
from fixloop.train.data.tokens import IGNORED, Example


def random_base(config, dtype=None):
    """A random base, as `load_base` would return it. Identical in every process and dtype."""
    torch.backends.cuda.enable_cudnn_sdp(False)
    device, usual = device_and_dtype()
    dtype = dtype or usual
    with accelerate.init_empty_weights(include_buffers=False):
        model = transformers.AutoModelForCausalLM.from_config(copy.deepcopy(config), dtype=dtype)
    chance, head = torch.Generator(device).manual_seed(0), model.get_output_embeddings()

    def drawn(shape):
        return torch.empty(shape, dtype=usual, device=device).normal_(0, 0.02, generator=chance)

    for name, module in list(model.named_modules()):
        if isinstance(module, torch.nn.Linear) and module is not head:
            model.set_submodule(name, _quantised(drawn(module.weight.shape).to(dtype)))
        elif module is not head or not config.tie_word_embeddings:
            for key, old in list(module.named_parameters(recurse=False)):
                # Gemma 4 does not scale its scores: the trained norms of queries and keys do.
                norm = len(old) ** -0.25 if name.endswith(("q_norm", "k_norm")) else 1.0
                new = drawn(old.shape) if old.dim() > 1 else torch.full(old.shape, norm).to(usual)
                setattr(module, key, torch.nn.Parameter(new.to(device, dtype), False))
    if config.tie_word_embeddings:
        head.weight = model.get_input_embeddings().weight
    model.is_loaded_in_4bit = True
    return model.to(device)


def _quantised(matrix):
    bitsandbytes = import_bitsandbytes()
    layer = bitsandbytes.nn.Linear4bit(
        *reversed(matrix.shape), False, matrix.dtype, quant_type="nf4", device="meta"
    )
    weight = bitsandbytes.nn.Params4bit(matrix, False, quant_type="nf4", module=layer)
    layer.weight = weight.to(matrix.device)
    layer.support_avx512bf16_for_cpu = False
    return layer


def random_step(count: int, length: int) -> list[Example]:
    """Random examples: a sixth is a common prompt, and a third of the rest has loss."""
    chance, found = random.Random(0), []
    prompt = chance.choices(range(1, 256), k=length // 6)
    for number in range(count):
        ids = prompt + chance.choices(range(1, 256), k=length - len(prompt))
        labels = [i if at >= len(prompt) and at % 3 == 0 else IGNORED for at, i in enumerate(ids)]
        found.append(Example(str(number), number, ids, labels))
    return found
