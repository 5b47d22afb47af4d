"""Expected failures. Each message names the cause and, where there is one, the remedy."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")

# Torch's CPU allocator, cuBLAS, mmap and C++ raise no specific exception type.
_NO_MEMORY = re.compile(r"(?i)can(no|')t allocate memory|out of memory|ALLOC_FAILED|bad_alloc")


class FixloopError(Exception):
    """Shown to the user as one message, without a traceback."""

    exit_code = 2


class BadInput(FixloopError):
    """A file, folder, flag or recipe is wrong."""


class NoPairs(BadInput):
    """The data has no preference pair that DPO can train on."""


class UselessAdapter(BadInput):
    """An adapter changes nothing, or its training diverged."""


class MachineFault(FixloopError):
    """This machine cannot do the work. It is never scored as a model's failure."""

    exit_code = 3


class Unavailable(FixloopError):
    """A model cannot be loaded or reached. Among several policies, it is reported as not run."""


class NoSuchModel(Unavailable, BadInput):
    """The model's name is wrong, or the account has no access to it."""


class OutOfReach(Unavailable, MachineFault):
    """The model's server is down, or the model cannot be downloaded or does not fit in memory."""


class Refused(MachineFault):
    """A server that answers other requests will not answer this one."""


def out_of_memory(error: BaseException) -> bool:
    """Whether the error means that CPU or GPU memory ran out.

    Torch's error is recognised by its name, so that torch is not imported.
    """
    is_typed = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return is_typed or bool(_NO_MEMORY.search(str(error)))


def or_fault(work: Callable[[_Item], _Value], item: _Item) -> _Value | MachineFault:
    """Calls `work(item)`. Returns a `MachineFault` instead of raising it, so other items go on."""
    try:
        return work(item)
    except MachineFault as fault:
        return fault.with_traceback(None)


def unfinished(faults: Sequence[MachineFault], what: str) -> MachineFault:
    """One error for all the items that failed. `what` reads like "episodes were not scored"."""
    own = [fault for fault in faults if not isinstance(fault, OutOfReach)]
    return (MachineFault if own else OutOfReach)(
        f"{len(faults)} {what}, through a fault of {'this machine' if own else 'the server'}: "
        f"{(own or faults)[0]}\nThe others are saved. Run the same command again for these."
    )
