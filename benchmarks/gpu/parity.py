"""The loss and gradient of a QLoRA step, against the plain computation."""

from functools import partial

from speed.architectures import gemma, llama
from speed.random_models import random_base, random_step
from speed.trainers import parity


def check(tiny):
    small = 32 if tiny else 1
    configs = {"llama": llama(2, 4 * small), "gemma4": gemma(2, 2 * small)}
    step = random_step(3, 2048 // small)
    found = {name: parity(partial(random_base, config), step) for name, config in configs.items()}
    return found | {"passed": all(each["passed"] for each in found.values())}
