"""What the full-size parts share: Gemma 4 31B, and a process that has a smaller card's memory."""

import torch
from speed.architectures import gemma
from speed.trainers import apart, short_of_memory

from fixloop.train.planning import devices, shapes


def gemma_31b(tiny):
    return gemma(2, 64) if tiny else shapes.packaged_config("google/gemma-4-31B-it")


def whole_card():
    """This device's memory, in GiB."""
    return devices.detect().memory / devices.GIB


def on_card(gibibytes, tiny, function, *given):
    """Calls a function with at most this much GPU memory. Returns None if it runs out."""
    try:
        return function(*given) if tiny else apart(_limited, gibibytes, function, *given)
    except Exception as error:
        if not short_of_memory(error):
            raise
        return None


def _limited(gibibytes, function, *given):
    card = devices.card(gibibytes)
    share = (card.memory - card.runtime) / torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction(share)
    return function(*given)
