"""Decodes with the Gemma 4 31B architecture, in NF4 with an adapter, as `eval` does."""

import time
from concurrent.futures import ThreadPoolExecutor

from speed.random_models import random_base, random_step

from fixloop.config import TrainSettings
from fixloop.models.local.adapters import adapted
from fixloop.models.local.cache import KVCache
from fixloop.models.local.decoder import Decoder
from fixloop.models.local.decoders import open_decoder
from fixloop.models.local.sampling import Sampler
from fixloop.storage.scratch import scratch
from fixloop.train.kernels.parity import wake
from fixloop.train.planning import devices
from fixloop.train.planning.architecture import add_adapters
from gpu.cards import gemma_31b, on_card, whole_card

WRITTEN = 32


def check(tiny):
    whole = whole_card()
    batches = [size for size in (1, 4, 16) if size == 1 or tiny or 20 + 2 * size < whole]
    found = on_card(whole, tiny, measure, gemma_31b(tiny), batches, 64 if tiny else 4096)
    return found or {"passed": False, "out_of_memory": True}


def measure(config, batches, length):
    tuned = wake(add_adapters(random_base(config), TrainSettings()))
    with scratch() as adapter:
        tuned.save_pretrained(adapter)
        base = tuned.unload()
        model = tuned.get_base_model() if base.device.type == "cpu" else adapted(base, adapter)
    decoder = open_decoder(model, ())
    try:
        _batch(decoder, 2, 48)  # To warm up.
        rows = {size: _batch(decoder, size, length) for size in batches}
    finally:
        decoder.close()
    return {"batches": rows, "passed": isinstance(decoder, Decoder)}


def _batch(decoder, size, length):
    """Times the prompts, then the writing. Tokens are sampled, so no speculation pays."""
    episodes = [(KVCache(), example.ids) for example in random_step(size, length)]

    def seconds(most):
        started = time.perf_counter()
        with ThreadPoolExecutor(size) as pool:
            list(pool.map(lambda each: decoder.complete(*each, most, Sampler(2, 1, 0)), episodes))
        return time.perf_counter() - started

    return {
        "length": length,
        "prompt_tokens_per_second": size * length / seconds(1),
        "written_tokens_per_second": size * WRITTEN / seconds(WRITTEN),
        "peak_gib": devices.peak_memory() / devices.GIB,
    }
