"""Distributed training under `accelerate launch` or `torchrun`. Only rank 0 logs and writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def is_first() -> bool:
    return not is_launched() or os.environ.get("RANK", "0") == "0"


def is_launched() -> bool:
    return "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


@contextmanager
def together(word: Any) -> Iterator[Any]:
    """Gives each process its device, and broadcasts `word` from rank 0."""
    if not is_launched():
        yield word
        return
    import torch
    from accelerate import PartialState
    from accelerate.utils import broadcast_object_list

    state = PartialState(cpu=not torch.cuda.is_available())
    yield broadcast_object_list([word])[0]
    state.wait_for_everyone()
    torch.distributed.destroy_process_group()
