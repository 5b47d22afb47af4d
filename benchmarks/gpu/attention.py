"""The attention of training and of decoding, against the plain computation.

This part needs only torch and transformers.
"""

import torch
import transformers
from speed.architectures import gemma, llama

from fixloop.models.local import attention as decoding
from fixloop.models.local.cache import KVCache
from fixloop.train.kernels import attention as training

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def check(tiny):
    dtype, small = (torch.float32, 32) if tiny else (torch.bfloat16, 1)
    kernels = {size: training.choose(DEVICE, dtype, size) for size in (64, 128, 256, 512)}
    agree = all(training.agrees(kernel, DEVICE, dtype, size) for size, kernel in kernels.items())
    configs = {"llama": llama(2, 4 * small), "gemma4": gemma(2, 2 * small)}
    errors = {name: decoding_error(config, 1536 // small) for name, config in configs.items()}
    return {
        "training_kernels": {size: kernel.__name__ for size, kernel in kernels.items()},
        "decoding_error": errors,
        "passed": agree and max(errors.values()) < 1e-3,
    }


@torch.inference_mode()
def decoding_error(config, length):
    """The relative error of two episodes' logits, after a long prompt, a few tokens, and one."""
    torch.manual_seed(0)
    with DEVICE:
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        tokens = torch.randint(1, 256, (2, length))
    expected = model(tokens, use_cache=False, logits_to_keep=1).logits[:, 0]
    model.set_attn_implementation(decoding.NAME)
    caches = KVCache(), KVCache()
    for part in tokens.split([length - 6, 5, 1], 1):
        work = list(zip(caches, part.tolist(), strict=True))
        found = decoding.Pass(work).run(model, [part.shape[1] - 1, part.numel() - 1])
    return float((found - expected).norm() / expected.norm())
